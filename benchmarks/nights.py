"""Time nightly runs on large synthetic lakes: python -m benchmarks.nights

The old recordings are empty files with made-up rows, since a night only lists them. It needs a million free inodes.
"""

import argparse
import secrets
import tempfile
import time
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from benchmarks.output import print_table
from benchmarks.timing import BIRDSEG, best_seconds, process_cost
from benchmarks.workloads import Archive
from birdseg_transforms.indexing.finishing import publish_early
from birdseg_transforms.lake import Lake
from birdseg_transforms.lake.rows import RecordingRows, file_columns, split
from birdseg_transforms.lake.staging import Staged, stage, staged_uri
from birdseg_transforms.storage import StoredFile, stat
from birdseg_transforms.storage.local import change_stamp

_SITES, _FILES_A_DAY, _SEGMENTS = 50, 20, 20
_FIRST_DAY = datetime(2024, 1, 1)
_QUERIES = {
    "all": "true",
    "one site": "deployment = '{archive}/site07'",
    "one week": "start_time >= '2024-02-01' AND start_time < '2024-02-08'",
}


def made_up_results(lake: Lake, clock_times: Mapping[str, datetime], segments: int) -> list[RecordingRows]:
    """Recordings of five minutes, by URI, with random segments."""
    model, rng = lake.model(lake.settings.dictionary_id), np.random.default_rng(len(clock_times))
    columns = {name: rng.uniform(0, 1, len(clock_times) * segments) for name in model.columns}
    columns["start_s"] = np.sort(rng.integers(0, 29_900, (len(clock_times), segments))).ravel() / 100
    measures = pa.table({**columns, "end_s": columns["start_s"] + 0.5})
    results = []
    for (uri, clock_time), own in zip(clock_times.items(), split(measures, [segments] * len(clock_times)), strict=True):
        stamp = change_stamp(uri)
        row = file_columns(stat(uri) if stamp else StoredFile(uri, 0, "1"))
        row |= {"status": "ok", "duration_s": 300, "clock_time": clock_time, "clock_source": "filename"}
        row |= {"fingerprint": f"1-{secrets.token_hex(8)}", "change_stamp": stamp, "indexed_at": lake.indexed_at}
        results.append(RecordingRows(row, {model.id: own}))
    return results


def nights(folder: Path, recordings: int) -> Iterator[list[object]]:
    archive, lake = _started(folder)
    for day in range(recordings // (_SITES * _FILES_A_DAY)):
        _stage_day(archive, lake, day)
    index: list[object] = [BIRDSEG, "index", archive, "--output", lake]

    def night(name: str, command: list[object]) -> list[object]:
        began, cost = time.time(), process_cost(command, cores=2)
        written = sum(
            path.stat().st_size for path in lake.rglob("*") if path.is_file() and path.stat().st_mtime > began
        )
        return [f"{recordings:,}", name, f"{cost.seconds:.1f}", f"{cost.peak_mb:,.0f}", f"{written / 1e6:,.3f}"]

    yield night("publishing all, from staged batches", index)
    yield night("the next night, which reads all that back", index)
    yield night("a night with nothing new", index)
    Archive(1_000, 5).write(archive / "site00", "new")
    yield night("a night with 1,000 new clips of 5 s", index)
    yield night("`status`", [BIRDSEG, "status", lake])
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    for name, condition in _QUERIES.items():
        query = f"SELECT avg(snr_db), max(segment_id) FROM '{lake}/segments/*.parquet' WHERE "
        seconds = best_seconds(partial(database.execute, query + condition.format(archive=archive)))
        yield [f"{recordings:,}", f"DuckDB over `segments`: {name}", f"{seconds:.2f}", "", ""]


def year(folder: Path) -> Iterator[list[object]]:
    archive, lake = _started(folder)
    for day in range(365):
        _stage_day(archive, lake, day, sites=2)
        publish_early(Lake.open(lake).uri)
    rows = len(Lake.open(lake).read("recordings", ["uri"]))
    yield [f"{rows:,}", len(list(lake.glob("segments/*"))), sum(path.is_file() for path in lake.rglob("*"))]


def _started(folder: Path) -> tuple[Path, Path]:
    archive, lake = Archive(1, 5).write(Path(tempfile.mkdtemp(dir=folder))), Path(tempfile.mkdtemp(dir=folder))
    process_cost([BIRDSEG, "index", archive, "--output", lake, "--timezone", "UTC", "--no-notes"], cores=2)
    return archive, lake


def _stage_day(archive: Path, lake_path: Path, day: int, sites: int = _SITES) -> None:
    clock_times = {}
    for site in (archive / f"site{number:02}" for number in range(sites)):
        site.mkdir(exist_ok=True)
        for clock_time in (_FIRST_DAY + timedelta(days=day, hours=hour) for hour in range(_FILES_A_DAY)):
            (path := site / f"{clock_time:%Y%m%d_%H%M%S}.WAV").touch()
            clock_times[f"file://{path}"] = clock_time
    lake = Lake.open(lake_path)
    staged = Staged(results=made_up_results(lake, clock_times, _SEGMENTS))
    stage(lake, staged_uri(lake, f"{day:05}", len(clock_times)), staged)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recordings", type=int, action="append", help="a lake's size; may be repeated")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        rows = (row for size in parser.parse_args().recordings or (100_000, 1_000_000) for row in nights(folder, size))
        print_table("nights", ["Recordings", "Run", "Seconds", "Peak MB", "MB of files changed"], rows)
        print_table("365 nights", ["Recordings", "Files in `segments`", "Files in the lake"], year(folder))


if __name__ == "__main__":
    main()
