"""The schema-aware elements of the parts. Detections have the columns of their tables.

A time is ISO 8601 text in UTC. Beam's own sinks for Parquet, Avro and CSV cannot write its `Timestamp`.
An embedding is hexadecimal text, since those for JSON and CSV cannot write bytes.
"""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple, Optional

import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.coders.row_coder import RowCoder
from apache_beam.coders.typecoders import registry

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.lake import Table

# Beam takes `str | None` for a type that it does not know.
OptionalText = Optional[str]  # noqa: UP045


class Recording(NamedTuple):
    """A stored file: one recording, or a tar or zip of them. `access_url` is set if reading needs a signed URL."""

    uri: str
    size_bytes: int
    version: str
    access_url: OptionalText = None


class SegmentRow(NamedTuple):
    recording_id: str
    uri: str
    deployment: str
    segment_id: str
    start_s: float
    end_s: float
    start_time: OptionalText
    low_hz: float
    high_hz: float
    peak_hz: float
    snr_db: float
    score: float


class PhraseRow(NamedTuple):
    recording_id: str
    uri: str
    deployment: str
    phrase_id: str
    label: str
    start_s: float
    end_s: float
    start_time: OptionalText
    low_hz: float
    high_hz: float
    similarity: float
    score: float
    model: str


class NoteRow(NamedTuple):
    recording_id: str
    uri: str
    deployment: str
    note_id: str
    start_s: float
    end_s: float
    start_time: OptionalText
    low_hz: float
    high_hz: float
    snr_db: float
    score: float
    embedding: str
    model: str


class HitRow(NamedTuple):
    recording_id: str
    uri: str
    deployment: str
    label: str
    start_s: float
    end_s: float
    start_time: OptionalText
    low_hz: float
    high_hz: float
    score: float
    verified: bool


class FailedRecording(NamedTuple):
    recording_id: str
    uri: str
    failure: str
    problem: str


ROW_TYPES: dict[str, Any] = {Table.SEGMENTS: SegmentRow, Table.NOTES: NoteRow, Table.PHRASES: PhraseRow}

for row_type in (Recording, SegmentRow, NoteRow, PhraseRow, HitRow, FailedRecording):
    registry.register_coder(row_type, RowCoder)


def as_elements(rows: pa.Table, row_type: Any) -> Iterator[Any]:
    columns = rows.drop_columns("start_time").to_pydict()
    columns["start_time"] = pc.strftime(rows["start_time"].cast(pa.timestamp("us")), "%Y-%m-%dT%H:%M:%SZ").to_pylist()
    if "embedding" in columns:
        columns["embedding"] = [embedding.hex() for embedding in columns["embedding"]]
    return map(row_type, *(columns[name] for name in row_type._fields), strict=True)


def url_of(element: Any) -> str:
    """Of text, a path, a `Recording`, a row with `uri` or `path`, or what Beam's `fileio` matches and reads."""
    if isinstance(element, str | os.PathLike):
        return str(os.fspath(element))
    element = getattr(element, "metadata", element)
    if url := next(filter(None, (getattr(element, name, None) for name in ("access_url", "uri", "path"))), None):
        return str(url)
    raise BirdsegError(f"expected a URL, a Recording or a FileMetadata, not a {type(element).__name__}")
