"""Time the commands that review a lake and take results from it: python -m benchmarks.results

The lake has 10 million made-up detections of 30 classes, from 100 sites over a year, and 50,000 verdicts.
"""

import argparse
import os
import shutil
import tempfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.output import print_table
from benchmarks.timing import BIRDSEG, process_cost
from benchmarks.workloads import LOOP_S, Archive, write_examples
from birdseg_transforms.indexing.finishing import publish_early
from birdseg_transforms.labels.writing import write_csv
from birdseg_transforms.lake import Lake, Table
from birdseg_transforms.lake.rows import RecordingRows, file_columns
from birdseg_transforms.lake.staging import Staged, stage, staged_uri
from birdseg_transforms.storage import StoredFile

_SITES, _DAYS, _HOURS, _CLASSES = 100, 365, (6, 18), 30
# Four in five reach the threshold, and the others are candidates.
_HITS_A_RECORDING, _VERDICTS = 172, 50_000


def write_lake(folder: Path) -> None:
    """Writes `lake` and `verdicts.csv` there. The recordings are links to one soundscape."""
    first, bank, listed = Archive(1, LOOP_S).write(folder / "first"), folder / "songs.templates", folder / "sites.csv"
    lines = (f"site{n:02},Site {n},Europe/Madrid,{37 + n / 20},{-7 + n / 12}\n" for n in range(_SITES))
    listed.write_text("".join(["deployment,site,timezone,latitude,longitude\n", *lines]))
    process_cost([BIRDSEG, "train", "templates", write_examples(folder / "examples", _CLASSES), "--output", bank])
    process_cost([BIRDSEG, "index", first, "--templates", bank, "--deployments", listed, "--output", folder / "lake"])
    lake, rng = Lake.open(folder / "lake"), np.random.default_rng(0)
    for site in range(_SITES):
        results = list(_results(lake, folder / f"archive/site{site:02}", first / "00000.wav", rng))
        stage(lake, staged_uri(lake, f"{site:05}", len(results)), Staged(results=results))
    publish_early(lake.uri)
    columns = ["uri", "start_s", "end_s", "label", "score"]
    share = _VERDICTS / (_SITES * _DAYS * len(_HOURS) * _HITS_A_RECORDING)
    batches = (rows for table in (Table.PHRASES, Table.CANDIDATES) for rows in lake.scan(table, columns))
    hits = pa.Table.from_batches(rows.filter(rng.random(len(rows)) < share) for rows in batches)
    verdicts = pc.if_else(rng.random(len(hits)) < hits["score"].to_numpy(), "right", "wrong")
    with (folder / "verdicts.csv").open("wb") as file:
        write_csv(file, [*columns, "verdict"], [hits.append_column("verdict", verdicts)])


def _results(lake: Lake, site: Path, audio: Path, rng: np.random.Generator) -> Iterator[RecordingRows]:
    site.mkdir(parents=True)
    original, (bank,) = shutil.copy(audio, site / "original"), lake.models_of(Table.PHRASES)
    start_s = np.linspace(0, LOOP_S - 2, _HITS_A_RECORDING)
    same = {"low_hz": 2_000.0, "high_hz": 6_000.0, "similarity": 0.8}
    for time in (datetime(2026, 1, 1, hour) + timedelta(day) for day in range(_DAYS) for hour in _HOURS):
        os.link(original, path := site / f"{time:%Y%m%d_%H%M%S}.wav")
        row = file_columns(StoredFile(path.as_uri(), 0, "1"))
        row |= {"status": "ok", "duration_s": LOOP_S, "sample_rate": 48_000, "indexed_at": lake.indexed_at}
        row |= {"clock_time": time, "clock_source": "filename"}
        labels = pa.array(bank.labels).take(rng.integers(0, _CLASSES, len(start_s)))
        scores = np.where(rng.random(len(start_s)) < 0.8, *rng.uniform([0.5, 0.2], [1, 0.5], (len(start_s), 2)).T)
        hits = {"label": labels, "start_s": start_s, "end_s": start_s + 0.6, "score": scores}
        hits |= {name: np.full(len(start_s), value) for name, value in same.items()}
        yield RecordingRows(row, {bank.id: pa.table(hits, schema=pa.schema(bank.columns))})


def costs(folder: Path) -> Iterator[list[object]]:
    commands = [
        "judge verdicts.csv",
        "status",
        *(f"report --review {review} --output page.html" for review in ("best", "daily", "sample")),
        "evaluate",
        "export --format history",
        "export --format history --occasion week --keep confirmed",
        "export --format history --hours sunrise-1..sunrise+3",
        "export --format csv --table recordings",
        "export --format csv --keep confirmed",
        "export --format clips --top 20",
        "export --format csv",
    ]
    for command in commands:
        name, *words = (folder / word if word.endswith((".csv", ".html")) else word for word in command.split())
        output = ["--output", folder / "export", "--overwrite"] if name == "export" else []
        cost = process_cost([BIRDSEG, name, folder / "lake", *words, *output])
        yield [f"`{command.removesuffix(' --output page.html')}`", f"{cost.seconds:.1f}", f"{cost.peak_mb:,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keep the lake here, or use the one that is here")
    with tempfile.TemporaryDirectory() as name:
        folder = (parser.parse_args().folder or Path(name)).resolve()
        if not (folder / "verdicts.csv").exists():
            folder.mkdir(exist_ok=True)
            write_lake(folder)
        print_table("results", ["Command", "Seconds", "Peak MB"], costs(folder))


if __name__ == "__main__":
    main()
