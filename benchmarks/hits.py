"""Rows of a lake or of a search, in the form that the benchmarks score."""

from collections import defaultdict

import pyarrow as pa

from birdseg_transforms.phrases.bank import Phrase


def hits_by_file(rows: pa.Table, label_column: str = "label") -> dict[str, list[Phrase]]:
    """By the recording's path. A recording without hits gives an empty list."""
    hits: dict[str, list[Phrase]] = defaultdict(list)
    for row in rows.to_pylist():
        extent = row["start_s"], row["end_s"], row.get("low_hz", 0), row.get("high_hz", 0)
        hits[row["uri"].removeprefix("file://")].append(Phrase(row[label_column], *extent, row["score"], row["score"]))
    return hits
