"""Staged batches: what a worker has found, in one file that never changes, until it is published."""

import io
import json
import zipfile
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from birdseg_transforms.lake import parquet
from birdseg_transforms.lake.catalog import Lake
from birdseg_transforms.lake.layout import STAGED, files_in, read_if_there
from birdseg_transforms.lake.placement import TimingRequest
from birdseg_transforms.lake.rows import RecordingRows, ledger_rows, split
from birdseg_transforms.lake.schemas import ledger_schema
from birdseg_transforms.storage import join, write_bytes

_SUFFIX = ".batch"


class Move(NamedTuple):
    """The stored file that the lake has as `old` was seen at `uri`, which may be the same place."""

    old: str
    fingerprint: str | None
    uri: str
    version: str
    change_stamp: str | None


class Staged(NamedTuple):
    run_id: str = ""
    timing: TimingRequest = TimingRequest()
    moves: Sequence[Move] = ()
    results: Sequence[RecordingRows] = ()


def staged_uri(lake: Lake, name: str, files: int) -> str:
    """Batches are published in order of name."""
    return join(lake.uri, STAGED, f"{lake.generation}-{name}-{files}{_SUFFIX}")


def staged_uris(lake: Lake) -> list[str]:
    files = files_in(lake.uri, STAGED).items()
    return [file.uri for name, file in files if name.startswith(f"{lake.generation}-") and name.endswith(_SUFFIX)]


def others_staged(lake: Lake) -> list[str]:
    """What an unfinished `--overwrite` has staged for the lake that it would make."""
    files = files_in(lake.uri, STAGED).items()
    return [file.uri for name, file in files if not name.startswith(f"{lake.generation}-") and name.endswith(_SUFFIX)]


def count_files(uris: Sequence[str]) -> int:
    """How many of the archive's files these batches hold."""
    return sum(int(count) for uri in uris if (count := uri.removesuffix(_SUFFIX).rpartition("-")[2]).isdecimal())


def stage(lake: Lake, uri: str, staged: Staged) -> None:
    recordings, packed = ledger_rows(staged.results, lake.models), io.BytesIO()
    counts = {}
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("recordings", parquet.encode(recordings.schema, [recordings]))
        for model in lake.models:
            if own := {n: found[model.id] for n, (_, found) in enumerate(staged.results) if model.id in found}:
                rows = pa.concat_tables(own.values()).combine_chunks()
                archive.writestr(model.id, parquet.encode(rows.schema, [rows]))
                counts[model.id] = {number: len(measures) for number, measures in own.items()}
        header = {"run_id": staged.run_id, "timing": staged.timing, "moves": staged.moves, "counts": counts}
        archive.writestr("header", json.dumps(header), zipfile.ZIP_DEFLATED)
    write_bytes(uri, packed.getvalue())


def read_staged(lake: Lake, uri: str) -> Staged | None:
    """Without the models that the lake no longer has. None if the file is damaged, and empty if it is gone."""
    if (data := read_if_there(uri)) is None:
        return Staged()
    if not (opened := _opened(lake, data)):
        return None
    header, recordings, members = opened
    found: list[dict[str, pa.Table]] = [{} for _ in range(len(recordings))]
    for model in lake.models:
        if (counts := header["counts"].get(model.id)) and not model.removed:
            measures = parquet.read(parquet.open_file(members[model.id]), pa.schema(model.columns))
            for number, own in zip(counts, split(measures, counts.values()), strict=True):
                found[int(number)][model.id] = own
    moves = [Move(*move) for move in header["moves"]]
    return Staged(
        header["run_id"],
        TimingRequest(*header["timing"]),
        moves,
        list(map(RecordingRows, recordings.to_pylist(), found, strict=True)),
    )


def staged_recordings(lake: Lake, uri: str) -> tuple[str, pa.Table] | None:
    """The id of the run that staged a batch, and its recordings. None if it is damaged or gone."""
    opened = _opened(lake, read_if_there(uri) or b"")
    return opened and (opened[0]["run_id"], opened[1])


def _opened(lake: Lake, data: bytes) -> tuple[dict[str, Any], pa.Table, dict[str, bytes]] | None:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        recordings = parquet.read(parquet.open_file(members["recordings"]), ledger_schema(lake.tables))
        return json.loads(members["header"]), recordings, members
    except Exception:  # zipfile has an error of another type for nearly every byte that can be wrong.
        return None
