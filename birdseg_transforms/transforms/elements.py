"""The schema-aware elements of the parts. Detections have the columns of their tables."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
from apache_beam.coders.row_coder import RowCoder
from apache_beam.coders.typecoders import registry
from apache_beam.utils.timestamp import Timestamp

from birdseg_transforms.lake import Table


class Recording(NamedTuple):
    """A stored file: one recording, or a tar or zip of them. `access_url` is set if reading needs a signed URL."""

    uri: str
    size_bytes: int
    version: str
    access_url: str | None = None


class SegmentRow(NamedTuple):
    recording_id: str
    uri: str
    deployment: str
    segment_id: str
    start_s: float
    end_s: float
    start_time: Timestamp | None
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
    start_time: Timestamp | None
    low_hz: float
    high_hz: float
    similarity: float
    score: float
    model: str


class HitRow(NamedTuple):
    recording_id: str
    uri: str
    deployment: str
    label: str
    start_s: float
    end_s: float
    start_time: Timestamp | None
    low_hz: float
    high_hz: float
    score: float
    verified: bool


class FailedRecording(NamedTuple):
    recording_id: str
    uri: str
    failure: str
    problem: str


ROW_TYPES: dict[str, Any] = {Table.SEGMENTS: SegmentRow, Table.PHRASES: PhraseRow}

for row_type in (Recording, SegmentRow, PhraseRow, HitRow, FailedRecording):
    registry.register_coder(row_type, RowCoder)


def as_elements(rows: pa.Table, row_type: Any) -> Iterator[Any]:
    columns = rows.drop_columns("start_time").to_pydict()
    micros = rows["start_time"].cast(pa.int64()).to_pylist()
    columns["start_time"] = [None if time is None else Timestamp(micros=time) for time in micros]
    return map(row_type, *(columns[name] for name in row_type._fields))
