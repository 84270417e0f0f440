"""Time search and discover on large synthetic lakes: python -m benchmarks.queries

Each recording has the notes of one synthetic soundscape, with noise added to their embeddings. It needs 12 GB of disk.
"""

import argparse
import secrets
import tempfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.output import print_table
from benchmarks.timing import BIRDSEG, process_cost, times_real_time
from benchmarks.workloads import LOOP_S, Archive, write_examples
from birdseg_transforms.indexing.finishing import publish_early
from birdseg_transforms.lake import Lake
from birdseg_transforms.lake.rows import RecordingRows, file_columns
from birdseg_transforms.lake.staging import Staged, stage, staged_uri
from birdseg_transforms.notes.embedding import PACKED_LENGTH, pack_embeddings
from birdseg_transforms.queries.notes import embeddings_of
from birdseg_transforms.storage import StoredFile
from birdseg_transforms.units import HOUR_S

# As in field recordings that are rich in birds.
NOTES_PER_S = 2.4
_SITES, _FILES_A_BATCH = 50, 100


def grow(lake_path: Path, hours: int) -> None:
    """From a lake that holds the soundscape."""
    lake, rng = Lake.open(lake_path), np.random.default_rng(0)
    model = lake.model("notes")
    real = lake.read("notes", list(model.columns))
    real = real.take(np.sort(rng.choice(len(real), round(NOTES_PER_S * LOOP_S), replace=False)))
    embeddings = embeddings_of(real["embedding"])
    for batch in range(hours * HOUR_S // LOOP_S // _FILES_A_BATCH):
        results = []
        for number in range(batch * _FILES_A_BATCH, (batch + 1) * _FILES_A_BATCH):
            noisy = pack_embeddings((embeddings + rng.integers(-1, 2, embeddings.shape, np.int8)).clip(-7, 7))
            column = pa.Array.from_buffers(pa.binary(PACKED_LENGTH), len(real), [None, pa.py_buffer(noisy)]).cast(
                pa.binary()
            )
            row = file_columns(StoredFile(f"file:///archive/site{batch % _SITES:02}/{number:07}.wav", 0, "1"))
            row |= {"status": "ok", "duration_s": LOOP_S, "sample_rate": 48_000, "indexed_at": lake.indexed_at}
            row |= {"clock_time": datetime(2026, 1, 1) + timedelta(seconds=number * LOOP_S), "clock_source": "filename"}
            notes = real.drop_columns("embedding").append_column("embedding", column)
            results.append(RecordingRows(row | {"fingerprint": f"1-{secrets.token_hex(8)}"}, {model.id: notes}))
        stage(lake, staged_uri(lake, f"{batch:05}", len(results)), Staged(results=results))
        if batch % 100 == 99:
            publish_early(lake.uri)
    publish_early(lake.uri)


def questions(folder: Path, hours: int) -> Iterator[list[object]]:
    """With no hours, the lake holds only the soundscape, and its audio is there."""
    folder.mkdir()
    lake, output = folder / "lake", ["--output", folder / "hits.csv"]
    archive, examples = Archive(1, LOOP_S, singers=2).write(folder / "archive"), write_examples(folder / "examples", 30)
    process_cost([BIRDSEG, "index", archive, "--output", lake, "--timezone", "UTC"], cores=2)
    grow(lake, hours)
    one_class: list[object] = ["search", lake, examples, "--label", "class 0"]
    commands: dict[str, list[object]] = {
        "`search --index-only`, 1 class": [*one_class, "--index-only"],
        "`search --index-only`, 30 classes": ["search", lake, examples, "--index-only"],
        **({} if hours else {"`search`, 1 class": one_class}),
        "`discover`": ["discover", lake],
    }
    for name, words in commands.items():
        cost = min(process_cost([BIRDSEG, *words, *output]) for _ in range(1 if hours else 3))
        speed = times_real_time(hours * HOUR_S, cost.seconds) if hours else ""
        yield [f"{hours:,} hours" if hours else "5 minutes", name, f"{cost.seconds:.1f}", speed, f"{cost.peak_mb:,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, action="append", help="a lake's size; may be repeated")
    with tempfile.TemporaryDirectory() as name:
        sizes = parser.parse_args().hours or (0, 1_000, 10_000)
        rows = (row for hours in sizes for row in questions(Path(name).resolve() / str(hours), hours))
        print_table("questions", ["Lake", "Command", "Seconds", "Times real time", "Peak MB"], rows)


if __name__ == "__main__":
    main()
