"""Reading a part into memory, even a damaged one, and the steps that write it anew."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from birdseg_transforms.audio.timing import parse_zone
from birdseg_transforms.lake import parquet
from birdseg_transforms.lake.catalog import Lake
from birdseg_transforms.lake.journal import Step, digest
from birdseg_transforms.lake.layout import LEDGERS, Part, part_path
from birdseg_transforms.lake.rows import INHERITED, RecordingRows, Row, detection_rows, ledger_rows
from birdseg_transforms.lake.schemas import SCHEMAS, Table, count_column, ledger_schema

_FOOTER_KEY = "birdseg.part"
_RECORDINGS_IN_A_ROW_GROUP = 2048


class Ledger(NamedTuple):
    """A part's recordings, the digest of its file in each table, and the pattern that named its deployments.

    `digests` is None if the ledger was not there to read, and the rows are those of the published table.
    """

    recordings: pa.Table
    digests: Mapping[str, str] | None = None
    pattern: str | None = None


class Contents(NamedTuple):
    """A part in memory. `files` holds its bytes by folder, and `damaged` names the folders whose file is bad.

    If some of a model's rows for a recording are missing, that model is left out of the recording, so the next run
    redoes it.
    """

    results: list[RecordingRows]
    files: Mapping[str, bytes | None]
    damaged: Sequence[str] = ()


def read_ledger(lake: Lake, part: Part) -> Ledger:
    schema = ledger_schema(lake.tables)
    with suppress(*parquet.DAMAGE):
        file = parquet.open_file(part.read(LEDGERS))
        return Ledger(parquet.read(file, schema), **json.loads(file.metadata.metadata[_FOOTER_KEY.encode()]))
    groups = () if lake.is_discarded(part) else parquet.salvage(part.read(Table.RECORDINGS), schema)
    rows = pa.concat_tables([schema.empty_table(), *groups]).filter(pc.field("status").is_valid())
    return Ledger(lake.with_format_1_models(rows, Table.RECORDINGS) if part.is_format_1 else rows)


def is_intact(part: Part, ledger: Ledger) -> bool:
    return ledger.digests is not None and all(digest(part.read(table)) == one for table, one in ledger.digests.items())


def read_part(lake: Lake, part: Part) -> Contents:
    files = {folder: part.read(folder) for folder in part.files}
    ledger = read_ledger(lake, Part(part.name, {folder: data for folder, data in files.items() if data is not None}))
    rows = ledger.recordings.to_pylist()
    if ledger.digests is None:
        rows = [{**row, **_zone_columns(lake, row)} for row in rows]
        damaged = _damaged_without_ledger(part, files, len(rows))
    else:
        damaged = {table for table, one in ledger.digests.items() if digest(files.get(table)) != one}
    found: list[dict[str, pa.Table]] = [{} for _ in rows]
    candidates: list[dict[str, pa.Table]] = [{} for _ in rows]
    for table in lake.tables:
        if not _deal_out(lake, table, files.get(table), rows, candidates if table == Table.CANDIDATES else found):
            damaged.add(table)
    for bank, (own, weak) in product(lake.models_of(Table.CANDIDATES), zip(found, candidates, strict=True)):
        if bank.id not in weak:
            own.pop(bank.id, None)
        elif bank.id in own and len(weak[bank.id]):
            own[bank.id] = pa.concat_tables([own[bank.id], weak[bank.id]])
    return Contents(
        list(map(RecordingRows, rows, found, strict=True)), files, () if lake.is_discarded(part) else sorted(damaged)
    )


def steps_to_write(
    lake: Lake, name: str, before: Contents, results: Sequence[RecordingRows]
) -> tuple[list[Step], Ledger]:
    """The writes that turn the part `before` into `results`, and the new ledger.

    If a recording's detections change, its row of `recordings` is deleted first and written again last. So a reader
    never sees a recording with only some of its detections.
    """
    results = sorted(results, key=_place_in_part)
    recordings = ledger_rows(results, lake.models)
    files = {
        table: parquet.encode(schema, detection_rows(results, lake.models_of(table), table))
        for table, schema in lake.tables.items()
        if table in SCHEMAS or any(model.id in result.found for model in lake.models_of(table) for result in results)
    }
    files[Table.RECORDINGS] = _published(recordings)
    footer = {
        "digests": {table: digest(data) for table, data in files.items()},
        "pattern": lake.settings.deployment_pattern,
    }
    files[LEDGERS] = parquet.encode(recordings.schema, [recordings], {_FOOTER_KEY: json.dumps(footer)})

    now = {result.row["recording_id"]: result for result in results}
    steady = [old for old in before.results if _same_detections(old, now.get(old.row["recording_id"]))]
    steps: list[tuple[str, bytes | None]] = []
    if len(steady) < len(before.results) or before.damaged:
        steps.append((Table.RECORDINGS, _published(ledger_rows(steady, lake.models))))
    current = {**before.files, **dict(steps)}
    # A user's own table has a file only where its model has run, so that it leaves none when it is removed.
    steps += [(table, None) for table in lake.tables if table not in files and current.get(table) is not None]
    steps += [(folder, data) for folder, data in files.items() if data != current.get(folder)]
    ledger = Ledger(recordings, {}, lake.settings.deployment_pattern)
    return [(part_path(folder, name), data) for folder, data in steps], ledger


def _deal_out(
    lake: Lake, table: str, data: bytes | None, rows: Sequence[Row], found: list[dict[str, pa.Table]]
) -> bool:
    """Put one table's detections into `found`, by recording and model. Returns whether all the counts were right."""
    models = lake.models_of(table)
    ids, measured = [model.id for model in models], pa.schema(models[0].columns if models else {})
    text = [("recording_id", pa.string()), ("model", pa.string())]
    recording_ids = pa.array([row["recording_id"] for row in rows], pa.string())
    keys, pieces = [np.zeros(0, np.int64)], [measured.empty_table()]
    for group in parquet.salvage(data, pa.schema([*measured, *text])):
        owners = pc.index_in(group["recording_id"], recording_ids).fill_null(-1).to_numpy().astype(np.int64)
        # The last place of each recording is for rows that name no model, as in a table that only one can fill.
        numbers = pc.index_in(group["model"], pa.array(ids, pa.string())).fill_null(len(ids)).to_numpy()
        keys.append(owners * (len(ids) + 1) + numbers)
        pieces.append(group.select(measured.names))
    all_keys = np.concatenate(keys)
    order = np.argsort(all_keys, kind="stable")
    measures = pa.concat_tables(pieces).take(order) if models else pieces[0]
    edges = np.searchsorted(all_keys[order], np.arange(len(rows) * (len(ids) + 1) + 1)).tolist()

    whole = edges[0] == 0
    for owner, row in enumerate(rows):
        own = edges[owner * (len(ids) + 1) : (owner + 1) * (len(ids) + 1) + 1]
        named = [number for number, one in enumerate(ids) if one in row["models"]]
        spans = [(own[0], own[-1])] if len(named) == 1 else [(own[number], own[number + 1]) for number in named]
        count = sum(end - first for first, end in spans)
        if count == own[-1] - own[0] and row[count_column(table)] in (count, None):
            for number, (first, end) in zip(named, spans, strict=True):
                found[owner][ids[number]] = measures.slice(first, end - first)
        else:
            whole = False
    return bool(whole)


def _damaged_without_ledger(part: Part, files: Mapping[str, bytes | None], readable_rows: int) -> set[str]:
    damaged = set() if part.is_format_1 or not any(files.values()) else {LEDGERS}
    if files.get(Table.RECORDINGS) is not None:
        with suppress(*parquet.DAMAGE):
            if parquet.open_file(files[Table.RECORDINGS]).metadata.num_rows == readable_rows:
                return damaged
        damaged.add(Table.RECORDINGS)
    return damaged


def _zone_columns(lake: Lake, row: Row) -> Row:
    """Rebuild the time zone columns of a lost ledger from a published row, so that its time does not change."""
    offset_s = row["utc_offset_s"] if (row["time_source"] or "").endswith("+timezone") else None
    given = lake.settings.timezone and parse_zone(lake.settings.timezone)
    zone = given or (offset_s is not None and timezone(timedelta(seconds=offset_s)))
    forced = lake.settings.force_timezone or (offset_s is not None and row["clock_utc_offset_s"] is not None)
    return {"timezone": str(zone) if zone else None, "force_timezone": forced, "zone_offset_s": offset_s}


def _published(recordings: pa.Table) -> bytes:
    schema = SCHEMAS[Table.RECORDINGS]
    groups = recordings.select(schema.names).to_batches(_RECORDINGS_IN_A_ROW_GROUP)
    return parquet.encode(schema, map(pa.table, groups))


def _same_detections(old: RecordingRows, new: RecordingRows | None) -> bool:
    if new is None or any(old.row[name] != new.row[name] for name in (*INHERITED, "gaps")):
        return False
    return old.found is new.found or old.found == new.found


def _place_in_part(result: RecordingRows) -> tuple[str, datetime, str]:
    return result.row["deployment"], result.row.get("clock_time") or datetime.max, result.row["uri"]
