"""Hits and types as a label file."""

from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa

from birdseg_transforms import storage
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels.writing import write_csv
from birdseg_transforms.review.file_names import require_outside_tables
from birdseg_transforms.storage import Url
from birdseg_transforms.wording import shown

_COLUMNS = ("file", "start_s", "end_s", "label", "low_hz", "high_hz", "score")


def write_hits(url: Url, hits: pa.Table) -> None:
    with storage.open_for_writing(url) as file:
        write_csv(file, _COLUMNS, [hits.append_column("file", hits["uri"])])


def require_replaceable(url: Url, lake_url: Url, inputs: Iterable[Url] = ()) -> None:
    """Hits may be written over earlier ones, and over nothing else."""
    uri, header = storage.canonical_uri(url), f"{','.join(_COLUMNS)}\n".encode()
    if not uri.lower().endswith(".csv"):
        raise BirdsegError("the result is one file: give --output a name that ends in .csv")
    require_outside_tables(uri, storage.canonical_uri(lake_url))
    if uri in map(storage.canonical_uri, inputs):
        raise BirdsegError(f"{shown(uri)} holds the examples: choose another --output")
    with suppress(storage.Missing), storage.open_binary(url) as file:
        if file.read(len(header)) not in (header, b""):
            raise BirdsegError(f"{shown(uri)} exists, and holds no earlier hits: choose another --output")
