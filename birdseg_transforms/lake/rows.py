"""A recording's rows in memory, and the columns that detections take from their recording."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from birdseg_transforms.audio.timing import Gap, elapsed_s
from birdseg_transforms.lake.models import Model
from birdseg_transforms.lake.schemas import (
    ID_COLUMNS,
    SCHEMAS,
    UTC_TIME,
    Failure,
    Status,
    Table,
    count_column,
    detection_schema,
    ledger_schema,
)
from birdseg_transforms.storage import StoredFile
from birdseg_transforms.storage.uris import container_of

Row = dict[str, Any]

# A query for one site or one week reads only the row groups that hold it.
ROW_GROUP_ROWS = 1 << 14
INHERITED = ("recording_id", "uri", "deployment", "start_time")
_TIMED = pa.schema(SCHEMAS[Table.RECORDINGS].field(name) for name in (*INHERITED, "gaps"))


class RecordingRows(NamedTuple):
    """Everything that the lake holds of one recording.

    `row` is its row of `recordings`. `found` holds the detections of each model that has analysed it, by the model's
    id, with only the columns that the model reports. The other columns, and the row's `models` and counts, are added
    when the rows are written.
    """

    row: Row
    found: Mapping[str, pa.Table]

    @property
    def source(self) -> str:
        """The stored file that holds it."""
        return container_of(self.row["uri"])

    @property
    def readable(self) -> bool:
        return bool(self.row["status"] != Status.FAILED)

    @property
    def is_transient_failure(self) -> bool:
        return self.row.get("failure") not in (None, Failure.CONTENT)

    def with_row(self, values: Row) -> RecordingRows:
        return RecordingRows({**self.row, **values}, self.found)


def recording_id(uri: str, attempt: int = 0) -> str:
    """A hash of the URI. If a recording that has moved away still has that id, a later `attempt` gives another."""
    return hashlib.blake2b(uri.encode(), digest_size=12, salt=attempt.to_bytes(8)).hexdigest()


def file_columns(file: StoredFile) -> Row:
    return {
        "recording_id": recording_id(file.uri),
        "uri": file.uri,
        "deployment": "",
        "size_bytes": file.size_bytes,
        "source_version": file.version,
    }


def failed(file: StoredFile, failure: Failure, problem: str) -> RecordingRows:
    return RecordingRows({**file_columns(file), "status": Status.FAILED, "failure": failure, "problem": problem}, {})


def measures_of(model: Model, detections: Sequence[Any] = ()) -> pa.Table:
    rows = list(map(attrgetter(*model.columns), detections))
    return pa.Table.from_struct_array(pa.array(rows, pa.struct(pa.schema(model.columns))))


def split(rows: pa.Table, counts: Iterable[int]) -> list[pa.Table]:
    ends = np.cumsum([0, *counts]).tolist()
    return [rows.slice(first, end - first) for first, end in pairwise(ends)]


def ledger_rows(results: Sequence[RecordingRows], models: Sequence[Model]) -> pa.Table:
    by_id = {model.id: model for model in models}
    schema = ledger_schema(dict.fromkeys(model.table for model in models))
    zeros = {name: 0 for name in schema.names if name.endswith("_count")}
    rows = []
    for row, found in results:
        rows.append({**row, **zeros, "models": sorted(found)})
        for model_id, measures in found.items():
            model = by_id[model_id]
            weak = int((measures["score"].to_numpy() < model.threshold).sum()) if _has_candidates(model) else 0
            rows[-1][count_column(model.table)] += len(measures) - weak
            rows[-1][count_column(Table.CANDIDATES)] += weak
    return pa.Table.from_pylist(rows, schema)


def detection_rows(results: Sequence[RecordingRows], models: Sequence[Model], table: str) -> Iterator[pa.Table]:
    """The full rows of models that share a table, a row group at a time: by recording, and then by time."""
    models = sorted(models, key=attrgetter("id"))
    ids = [model.id for model in models]
    pieces = [
        (owner, number, found[one])
        for owner, (_, found) in enumerate(results)
        for number, one in enumerate(ids)
        if len(found.get(one, ()))
    ]
    if not pieces:
        return
    owners, numbers, tables = zip(*pieces, strict=True)
    owner_of, number_of = (np.repeat(values, list(map(len, tables))) for values in (owners, numbers))
    measures = pa.concat_tables(tables).combine_chunks()
    order = np.lexsort((measures["start_s"].to_numpy(), owner_of))
    if table in (Table.PHRASES, Table.CANDIDATES):
        thresholds = np.array([model.threshold * _has_candidates(model) for model in models])
        is_weak = measures["score"].to_numpy() < thresholds[number_of]
        order = order[is_weak[order] == (table == Table.CANDIDATES)]
    recordings = pa.Table.from_pylist([result.row for result in results], _TIMED)
    for first in range(0, len(order), ROW_GROUP_ROWS):
        some = order[first : first + ROW_GROUP_ROWS]
        rows = measures.take(some).append_column("model", pa.array(ids).take(number_of[some]))
        yield _completed(models[0], rows, recordings, owner_of[some])


def _has_candidates(model: Model) -> bool:
    return model.lowest_score < model.threshold


def _completed(model: Model, measures: pa.Table, recordings: pa.Table, owners: NDArray[np.intp]) -> pa.Table:
    inherited = recordings.select(INHERITED).take(owners)
    columns = {name: rows[name] for rows in (inherited, measures) for name in rows.column_names}
    start_s, end_s = measures["start_s"].to_numpy(), measures["end_s"].to_numpy()
    since_start_us = np.rint(_elapsed_s(start_s, recordings["gaps"], owners) * 1e6).astype(np.int64)
    columns["start_time"] = pc.add(inherited["start_time"].cast(pa.int64()), since_start_us).cast(UTC_TIME)
    if model.table in ID_COLUMNS:
        milliseconds = [pa.array(np.rint(times * 1e3).astype(np.int64)).cast(pa.string()) for times in (start_s, end_s)]
        # What tells apart two rows of the same time.
        rest = [columns["label"]] if "label" in columns else []
        rest += [columns["low_hz"].cast(pa.int64()).cast(pa.string())] if model.table == Table.NOTES else []
        columns[ID_COLUMNS[model.table]] = pc.binary_join_element_wise(
            columns["recording_id"], *milliseconds, *rest, "-"
        )
    schema = detection_schema(model.table, model.columns)
    return pa.table([columns[name] for name in schema.names], schema=schema)


def _elapsed_s(start_s: NDArray[np.float64], gaps: pa.ChunkedArray, owners: NDArray[np.intp]) -> NDArray[np.float64]:
    elapsed = start_s.copy()
    for owner in np.intersect1d(np.flatnonzero(gaps.is_valid()), owners):
        own = slice(*np.searchsorted(owners, [owner, owner + 1]))
        elapsed[own] = elapsed_s(start_s[own], [Gap(**gap) for gap in gaps[owner].as_py()])
    return elapsed
