"""The tables' contract. `python -m birdseg_transforms.lake FOLDER` publishes it in BigQuery's form."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Any

import pyarrow as pa


class Table(StrEnum):
    RECORDINGS = "recordings"
    SEGMENTS = "segments"
    PHRASES = "phrases"
    CANDIDATES = "candidates"
    NOTES = "notes"
    SPECIES = "species"
    MODELS = "models"
    DEPLOYMENTS = "deployments"
    VERDICTS = "verdicts"


class Status(StrEnum):
    OK = "ok"
    PARTIAL = "partial"
    FAILED = "failed"


class Failure(StrEnum):
    """Only bad content is settled. The next run tries the others again."""

    CONTENT = "content"
    UNAVAILABLE = "unavailable"
    ERROR = "error"


UTC_TIME = pa.timestamp("us", "UTC")
COUNT_COLUMNS: dict[str, str] = {
    Table.SEGMENTS: "segment_count",
    Table.PHRASES: "phrase_count",
    Table.NOTES: "note_count",
    Table.SPECIES: "species_count",
    Table.CANDIDATES: "candidate_count",
}
# Each of these is one file, and is not divided into parts.
WHOLE_TABLES = (Table.MODELS, Table.DEPLOYMENTS, Table.VERDICTS)
ID_COLUMNS: dict[str, str] = {
    Table.SEGMENTS: "segment_id",
    Table.PHRASES: "phrase_id",
    Table.NOTES: "note_id",
    Table.SPECIES: "species_id",
}


def _column(name: str, kind: pa.DataType, description: str, *, nullable: bool = False) -> pa.Field:
    return pa.field(name, kind, nullable, {"description": description})


def _optional(name: str, kind: pa.DataType, description: str) -> pa.Field:
    return _column(name, kind, description, nullable=True)


def _list_of(kind: pa.DataType) -> pa.DataType:
    return pa.list_(pa.field("element", kind))


_TEXT, _INTEGER, _NUMBER = pa.string(), pa.int64(), pa.float64()
_ORIGIN = [
    _column("recording_id", _TEXT, "It joins the tables, and stays the same when the recording moves."),
    _column("uri", _TEXT, "The recording's full URL, not percent-encoded. In a container: tar://name::URL."),
    _column("deployment", _TEXT, "What --deployment-pattern picks from uri, or else the folder's whole path."),
]
_START_TIME = _optional("start_time", UTC_TIME, "The start in UTC. Null if the recording's time is not known.")
_MODEL = _column("model", _TEXT, "The id of the model, as in the table models.")
_EXTENT = [
    _column("start_s", _NUMBER, "The start, in seconds into the file."),
    _column("end_s", _NUMBER, "The end, in seconds into the file."),
    _START_TIME,
    _column("low_hz", _NUMBER, "The lower edge of the sound's band."),
    _column("high_hz", _NUMBER, "The upper edge of the sound's band."),
]
_GAP = pa.struct(
    [
        _optional("offset_s", _NUMBER, "Where the gap lies, in seconds into the file."),
        _optional("skipped_s", _NUMBER, "How long the gap lasted."),
    ]
)

SCHEMAS: dict[str, pa.Schema] = {
    Table.RECORDINGS: pa.schema(
        [
            *_ORIGIN,
            _column("status", _TEXT, "ok, partial (damaged, and analysed as far as it goes) or failed."),
            _optional("problem", _TEXT, "Why the status is not ok. Null if it is."),
            _optional("failure", _TEXT, "If failed: content, or else unavailable or error, which every run retries."),
            _column("size_bytes", _INTEGER, "The size of the file."),
            _column("source_version", _TEXT, "The generation or ETag, or size and modification time, of the file."),
            _optional("fingerprint", _TEXT, "The file's size and a hash of its two ends, to know it after a move."),
            _optional("sample_rate", _INTEGER, "Samples per second. Null if failed."),
            _optional("channels", _INTEGER, "The number of channels in the file. Null if failed."),
            _optional("duration_s", _NUMBER, "The seconds of audio that were analysed. Null if failed."),
            _optional("start_time", UTC_TIME, "When the recording began, in UTC. Null if that cannot be known."),
            _optional("utc_offset_s", _INTEGER, "How far the recorder's clock ran ahead of UTC."),
            _optional("time_source", _TEXT, "clock_source, with +timezone added if --timezone gave the offset."),
            _optional("clock_time", pa.timestamp("us"), "What the recorder's clock showed at the start."),
            _optional("clock_utc_offset_s", _INTEGER, "The clock's offset from UTC as the file states it."),
            _optional("clock_source", _TEXT, "Where clock_time was read: guano, audiomoth, wamd, filename or pattern."),
            _optional("gaps", _list_of(_GAP), "Quiet stretches that a triggered recorder left out. Null if none."),
            _optional("recorder_id", _TEXT, "The recorder's serial number or name."),
            _optional("latitude", _NUMBER, "Degrees north, as the file states it."),
            _optional("longitude", _NUMBER, "Degrees east, as the file states it."),
            _column("segment_count", _INTEGER, "The number of this recording's rows in segments."),
            _column("phrase_count", _INTEGER, "The number of this recording's rows in phrases."),
            _optional("unheard_labels", _list_of(_TEXT), "Classes above the file's Nyquist frequency. Null if none."),
            _column("indexed_at", UTC_TIME, "When the run that analysed the recording began."),
            _optional("models", _list_of(_TEXT), "The ids of the models that have analysed it. Empty if failed."),
            _optional("note_count", _INTEGER, "The number of this recording's rows in notes."),
            _optional("species_count", _INTEGER, "The number of this recording's rows in species."),
            _optional("candidate_count", _INTEGER, "The number of this recording's rows in candidates."),
        ]
    ),
    Table.SEGMENTS: pa.schema(
        [
            *_ORIGIN,
            _column("segment_id", _TEXT, "recording_id, then the start and the end in milliseconds."),
            *_EXTENT,
            _column("peak_hz", _NUMBER, "The frequency with the most power above the noise."),
            _column("snr_db", _NUMBER, "The level above the noise at peak_hz."),
            _column("score", _NUMBER, "Confidence that this is a bird, from 0 to 1."),
        ]
    ),
    Table.PHRASES: pa.schema(
        [
            *_ORIGIN,
            _column("phrase_id", _TEXT, "recording_id, the start and the end in milliseconds, and label."),
            _column("label", _TEXT, "The class of the matching template, as it was labelled."),
            *_EXTENT,
            _column("similarity", _NUMBER, "The time-warped match to the template."),
            _column("score", _NUMBER, "Confidence that this is the phrase, from 0 to 1. The default cut is 0.5."),
            _MODEL,
        ]
    ),
    Table.NOTES: pa.schema(
        [
            *_ORIGIN,
            _column("note_id", _TEXT, "recording_id, the start and the end in milliseconds, and low_hz."),
            *_EXTENT,
            _column("snr_db", _NUMBER, "The level of the note's peak above the noise."),
            _column("score", _NUMBER, "Confidence that a bird sounds at this time and pitch, from 0 to 1."),
            _column("embedding", pa.binary(), "176 signed values of 4 bits. Like sounds have a high cosine."),
            _MODEL,
        ]
    ),
    Table.SPECIES: pa.schema(
        [
            *_ORIGIN,
            _column("species_id", _TEXT, "recording_id, the window's start and end in milliseconds, and label."),
            _column("label", _TEXT, "The class: its common name, if the classifier's labels give two names."),
            _optional("scientific_name", _TEXT, "Null unless the classifier's labels give two names."),
            *_EXTENT[:3],
            _column("score", _NUMBER, "The classifier's score for this class in this window, from 0 to 1."),
            _MODEL,
        ]
    ),
    Table.MODELS: pa.schema(
        [
            _MODEL,
            _column("name", _TEXT, "The name of the model's file, or built-in."),
            _column("kind", _TEXT, "dictionary, embedder, template bank, classifier or analyser."),
            _optional("labels", _list_of(_TEXT), "The classes that it searches for."),
            _column("threshold", _NUMBER, "The threshold that it was run with."),
            _column("replaced", pa.bool_(), "Whether it is kept only for recordings that its successor has not seen."),
        ]
    ),
    Table.DEPLOYMENTS: pa.schema(
        [
            _column("deployment", _TEXT, "The deployment, as the other tables name it."),
            _optional("site", _TEXT, "The place. Several deployments may share one."),
            _optional("timezone", _TEXT, "The zone that the recorder's clock was set to."),
            _optional("latitude", _NUMBER, "Degrees north."),
            _optional("longitude", _NUMBER, "Degrees east."),
        ]
    ),
    Table.VERDICTS: pa.schema(
        [
            _optional("recording_id", _TEXT, "Null while the lake has no recording with the audio that was judged."),
            *_ORIGIN[1:],
            _column("label", _TEXT, "The class that was judged, or bird for a segment."),
            *_EXTENT[:2],
            *(one.with_nullable(True) for one in _EXTENT[3:]),
            _column("verdict", _TEXT, "right, wrong, or unsure, which takes back an earlier verdict."),
            _column("judged_at", UTC_TIME, "When it was judged. Where two stretches overlap, the latest holds."),
            _optional("score", _NUMBER, "The score that the hit had when it was judged."),
            _optional("review", _TEXT, "How the page had chosen the hit: best, daily or sample."),
            _optional("fingerprint", _TEXT, "Of the audio that was judged, to know it again."),
        ]
    ),
}
SCHEMAS[Table.CANDIDATES] = SCHEMAS[Table.PHRASES]

# What only a part's ledger says of each recording.
BOOKKEEPING = [
    _optional("change_stamp", _TEXT, "The inode and ctime of a local file."),
    _optional("member_fingerprint", _TEXT, "The fingerprint of a container's member itself."),
    _optional("timezone", _TEXT, "The zone that it was given."),
    _optional("force_timezone", pa.bool_(), "Whether that zone overrules its header."),
    _optional("zone_offset_s", _INTEGER, "That zone's offset for this recording, once it is settled."),
    _optional("time_pattern", _TEXT, "The pattern that it was given."),
    _optional("listed_timezone", _TEXT, "The zone that the list of deployments gives it, which comes first."),
]


ADDED_COLUMNS = frozenset(one.name for one in (*_ORIGIN, _START_TIME, _MODEL))


def count_column(table: str) -> str:
    return COUNT_COLUMNS.get(table, f"{table}_count")


def detection_schema(table: str, columns: Mapping[str, str]) -> pa.Schema:
    """The published schema, or else one for a model's own columns."""
    return SCHEMAS.get(table) or pa.schema([*_ORIGIN, *columns.items(), _START_TIME, _MODEL])


def ledger_schema(tables: Iterable[str]) -> pa.Schema:
    counts = [(count_column(table), _INTEGER) for table in tables if table not in COUNT_COLUMNS]
    return pa.schema([*SCHEMAS[Table.RECORDINGS], *BOOKKEEPING, *counts])


_BIGQUERY_TYPES = {
    _TEXT: "STRING",
    _INTEGER: "INTEGER",
    _NUMBER: "FLOAT",
    pa.bool_(): "BOOLEAN",
    pa.binary(): "BYTES",
    UTC_TIME: "TIMESTAMP",
    pa.timestamp("us"): "DATETIME",
}


def bigquery_schema(table: Table) -> list[dict[str, Any]]:
    return [_bigquery_field(field) for field in SCHEMAS[table]]


def _bigquery_field(field: pa.Field) -> dict[str, Any]:
    repeated = pa.types.is_list(field.type)
    kind = field.type.value_type if repeated else field.type
    nested = pa.types.is_struct(kind)
    return {
        "name": field.name,
        "type": "RECORD" if nested else _BIGQUERY_TYPES[kind],
        "mode": "REPEATED" if repeated else "NULLABLE" if field.nullable else "REQUIRED",
        "description": field.metadata[b"description"].decode(),
        **({"fields": [_bigquery_field(inner) for inner in kind]} if nested else {}),
    }
