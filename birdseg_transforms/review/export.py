"""Streaming detections out of a lake as label files or clips."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby, islice
from operator import itemgetter

import pyarrow as pa
import pyarrow.compute as pc

from birdseg_transforms import storage
from birdseg_transforms.audio.names import CLIP_LIST_NAME
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels import writing
from birdseg_transforms.lake import SCHEMAS, Lake, Table
from birdseg_transforms.review.clips import CLIP_LIST, ClipWriter
from birdseg_transforms.review.detections import VERDICT_COLUMNS, Detections
from birdseg_transforms.review.export_options import ExportFormat, Grouping
from birdseg_transforms.review.file_names import FileNames, common_folder, require_outside_tables
from birdseg_transforms.review.places import places_of
from birdseg_transforms.review.selection import Leaders, Selection
from birdseg_transforms.storage import Url
from birdseg_transforms.storage.concurrency import run_overlapped
from birdseg_transforms.wording import shown

_LABEL_COLUMNS = ("uri", "start_s", "end_s", "label", "low_hz", "high_hz", "score", "deployment")
_ENDINGS = {
    ExportFormat.RAVEN: ".{table}.selections.txt",
    ExportFormat.AUDACITY: ".{table}.labels.txt",
    ExportFormat.CSV: "/{table}.csv",
    ExportFormat.CLIPS: f"/{CLIP_LIST_NAME}",
    ExportFormat.HISTORY: "/{table}.history.csv",
}
_ROWS_AT_ONCE = 1 << 15
_NAMED_LOSSES = 20


@dataclass
class Exported:
    rows: int = 0
    files: int = 0
    notes: list[str] = field(default_factory=list)


def export(
    detections: Detections,
    export_format: ExportFormat,
    output_url: Url,
    *,
    top: int | None = None,
    per: Grouping = Grouping.LABEL,
    pad_s: float = 0.5,
    overwrite: bool = False,
) -> Exported:
    """Write the selected rows, or the `top` of each class or deployment, into a folder."""
    lake, selection = detections.lake, detections.selection
    folder, ending = checked_output(lake, selection.table, export_format, output_url, overwrite=overwrite)
    is_listing = export_format in (ExportFormat.CSV, ExportFormat.CLIPS)
    columns = list(dict.fromkeys([*_LABEL_COLUMNS, *(SCHEMAS[selection.table].names if is_listing else ())]))
    tables = detections.scan(columns)
    if top is not None:
        tables = _top_rows(tables, top, per)
    if export_format is ExportFormat.CSV:
        exported = _export_csv(tables, [*columns, *(VERDICT_COLUMNS if detections.verdicts else ())], folder + ending)
    elif export_format is ExportFormat.CLIPS:
        exported = _export_clips(lake, tables, folder, folder + ending, pad_s)
    elif export_format is ExportFormat.RAVEN:
        table = partial(writing.raven_table, channel=lake.settings.channel or 1)
        exported = _export_each(lake, map(_with_file_names, tables), writing.raven_lines, table, folder, ending)
    else:
        exported = _export_each(lake, tables, writing.audacity_lines, writing.audacity_track, folder, ending)
    exported.notes += [*detections.notes(), *_time_notes(lake, selection)]
    return exported


def export_recordings(lake: Lake, selection: Selection, output_url: Url, *, overwrite: bool = False) -> Exported:
    """Write `recordings.csv`, with each one's site. A list is written as JSON."""
    folder, ending = checked_output(lake, Table.RECORDINGS, ExportFormat.CSV, output_url, overwrite=overwrite)
    schema, places = SCHEMAS[Table.RECORDINGS], places_of(lake)

    def cells(rows: pa.Table) -> pa.Table:
        columns = {name: _as_cells(rows[name]) for name in schema.names}
        return pa.table(columns | {"site": [places[name].site for name in rows["deployment"].to_pylist()]})

    with storage.open_for_writing(folder + ending) as file:
        count = writing.write_csv(file, [*schema.names, "site"], map(cells, selection.scan(lake, schema.names)))
    return Exported(count, 1, _time_notes(lake, selection))


def _as_cells(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    if pa.types.is_list(column.type):
        return pa.array(
            [(one and json.dumps(one, ensure_ascii=False)) or None for one in column.to_pylist()], pa.string()
        )
    return column.cast(pa.string()) if column.type == pa.timestamp("us") else column


def checked_output(
    lake: Lake, table: Table, export_format: ExportFormat, output_url: Url, *, overwrite: bool
) -> tuple[str, str]:
    """The folder's URI, and how the names of this kind of export end."""
    folder, ending = storage.canonical_uri(output_url), _ENDINGS[export_format].format(table=table)
    require_outside_tables(folder, lake.uri)
    # People correct exported labels in place.
    files = () if overwrite else storage.list_files(folder)
    if earlier := next((file.uri for file in files if file.uri.endswith(ending)), None):
        raise BirdsegError(f"{shown(earlier)} is from an earlier export: choose another folder, or add --overwrite")
    return folder, ending


def _top_rows(tables: Iterable[pa.Table], count: int, per: Grouping) -> Iterator[pa.Table]:
    leaders = Leaders(count, per.value)
    for rows in tables:
        leaders.add(rows)
    if best := leaders.rows():
        yield best.sort_by([("uri", "ascending"), ("start_s", "ascending")])


def _export_csv(tables: Iterable[pa.Table], columns: list[str], uri: str) -> Exported:
    names = ["file", *columns[1:]]
    renamed = (rows.select(columns).rename_columns(names) for rows in tables)
    with storage.open_for_writing(uri) as file:
        return Exported(writing.write_csv(file, names, renamed), files=1)


def _export_clips(lake: Lake, tables: Iterable[pa.Table], folder: str, list_uri: str, pad_s: float) -> Exported:
    clips = ClipWriter(lake, folder, pad_s)
    with storage.open_for_writing(list_uri) as file:
        count = writing.write_csv(file, CLIP_LIST.names, clips.write(tables))
        losses = [f"{shown(uri)}: {cause}" for uri, cause in islice(clips.losses.items(), _NAMED_LOSSES)]
        if losses and not count:
            raise BirdsegError(f"no clip could be read, starting with {losses[0]}")
    notes = [f"Clips that could not be read: {clips.lost_count:,}, from {len(clips.losses):,} of the recordings:"]
    notes += [f"  {loss}" for loss in losses] + (["  and others"] if len(losses) < len(clips.losses) else [])
    return Exported(count, count + 1, notes if clips.lost_count else [])


def _export_each(
    lake: Lake,
    tables: Iterable[pa.Table],
    lines_of: Callable[[pa.Table], list[str]],
    file_of: Callable[[list[str]], bytes],
    folder: str,
    ending: str,
) -> Exported:
    """One file for each recording that has a row, in folders that mirror the archive's."""
    root = common_folder(uri for rows in lake.scan(Table.RECORDINGS, ["uri"]) for uri in rows["uri"].to_pylist())
    names, exported = FileNames(), Exported()

    def runs() -> Iterator[tuple[str, list[str]]]:
        for rows in chain.from_iterable(table.to_batches(_ROWS_AT_ONCE) for table in tables):
            lines, uris = lines_of(pa.table(rows)), pc.run_end_encode(rows["uri"])
            ends = uris.run_ends.to_pylist()
            for uri, first, end in zip(uris.values.to_pylist(), [0, *ends], ends, strict=False):
                yield uri, lines[first:end]

    def files() -> Iterator[tuple[str, bytes]]:
        for uri, parts in groupby(runs(), itemgetter(0)):
            lines = [line for _, part in parts for line in part]
            exported.rows += len(lines)
            exported.files += 1
            yield storage.join(folder, names.claim_beside(uri, root) + ending), file_of(lines)

    run_overlapped(lambda file: storage.write_bytes(*file), files(), remote=not storage.is_local(folder))
    return exported


def _with_file_names(rows: pa.Table) -> pa.Table:
    uris = rows["uri"].combine_chunks().dictionary_encode()
    names = pa.array(map(storage.file_name, uris.dictionary.to_pylist()), pa.string())
    return rows.append_column("file", names.take(uris.indices))


def _time_notes(lake: Lake, selection: Selection) -> list[str]:
    if not (selection.since or selection.until):
        return []
    untimed = pc.field("start_time").is_null() & pc.field("duration_s").is_valid()
    count = sum(map(len, lake.scan(Table.RECORDINGS, ["duration_s"], untimed)))
    bounds = {"from": selection.since, "before": selection.until}
    span = " and ".join(f"{word} {time:%Y-%m-%d %H:%M}" for word, time in bounds.items() if time)
    left_out = [f"Recordings left out because their time in UTC is not known: {count:,}."] if count else []
    return [f"Only rows {span} UTC. --timezone sets the zone of --since and --until.", *left_out]
