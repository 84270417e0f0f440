"""Reports on made-up lakes."""

import json
import re
from datetime import timedelta

import pyarrow as pa

from birdseg_transforms import storage
from birdseg_transforms.lake import SCHEMAS, Lake, Table
from birdseg_transforms.lake.verdicts import steps_to_store
from birdseg_transforms.review.report import write_report
from tests.review.lakes import NOW, entry, made_up_lake


def page_of(folder, bank, recordings, *, listed=(), verdicts=(), judged_at=NOW, **options):
    """The page and its data. A verdict is (recording, start_s, verdict) on a second of wren, oldest first."""
    entries = {name: entry(f"file://{folder}/{name}", **columns) for name, columns in recordings.items()}
    lake = Lake.open(made_up_lake(folder / "lake", [*entries.values()], bank, deployments=listed))
    rows = [
        entries[name][Table.RECORDINGS][0]
        | {"label": "wren", "start_s": start_s, "end_s": start_s + 1, "verdict": verdict, "review": "sample"}
        | {"judged_at": judged_at + timedelta(seconds=number)}
        for number, (name, start_s, verdict) in enumerate(verdicts)
    ]
    for path, content in steps_to_store(lake, pa.Table.from_pylist(rows, SCHEMAS[Table.VERDICTS])):
        storage.write_bytes(storage.join(lake.uri, path), content)
    write_report(lake.uri, folder / "report.html", **options)
    html = (folder / "report.html").read_text("utf-8")
    return html, json.loads(re.search(r'id="data">(.*?)</script>', html)[1])
