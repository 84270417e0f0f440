"""What the lake has of each stored file, whether published or staged."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from birdseg_transforms.indexing.opening import Run
from birdseg_transforms.indexing.tally import Tally
from birdseg_transforms.lake import Lake
from birdseg_transforms.lake.journal import digest
from birdseg_transforms.lake.layout import Part
from birdseg_transforms.lake.parts import is_intact, read_ledger, read_part
from birdseg_transforms.lake.rows import ledger_rows
from birdseg_transforms.lake.staging import staged_recordings, staged_uris
from birdseg_transforms.lake.totals import Totals
from birdseg_transforms.storage import StoredFile
from birdseg_transforms.storage.local import change_stamp
from birdseg_transforms.storage.uris import container_of

_COLUMNS = ("uri", "source_version", "change_stamp", "fingerprint", "duration_s", "failure", "models")


class Entry(NamedTuple):
    """A stored file as the lake has it. `part` is empty while it is staged.

    `models` have analysed all its readable recordings, and are None if it has none. Each of a container's `members`,
    followed by `uri`, is a recording's URI.
    """

    uri: str
    version: str
    change_stamp: str | None
    fingerprint: str | None
    duration_s: float | None
    failures: tuple[str, ...]
    models: tuple[str, ...] | None
    members: list[str] | None
    indexed_at_us: int
    part: str


class Holding(NamedTuple):
    """A part, or the URI of a staged batch. If `thorough`, a part is checked even if unchanged."""

    stored: Part | str
    thorough: bool = False


def holdings(run: Run) -> Iterator[Holding]:
    """All of the lake's parts and staged batches. Each day another part is checked in full, to find silent damage."""
    parts = [] if run.overwrites else run.lake.parts()
    for number, part in enumerate(parts):
        yield Holding(part, run.job.settings.verify or number == run.lake.indexed_at.toordinal() % len(parts))
    yield from map(Holding, staged_uris(run.lake))


def entries_in(holding: Holding, run: Run) -> tuple[list[Entry], Tally]:
    """The entry of each stored file in one part or staged batch, and what was learnt of the part's health."""
    lake, stored = run.lake, holding.stored
    if isinstance(stored, str):
        if not (staged := staged_recordings(lake, stored)):
            return [], Tally()
        run_id, rows = staged
        # A runner that restarts a job finds here what the job had done.
        return _entries(rows, ""), Tally(indexed=Totals.of(rows) if run_id == run.job.run_id else Totals())
    ledger, state = read_ledger(lake, stored), _state(stored)
    if (state in lake.checked and ledger.digests is not None and not holding.thorough) or is_intact(stored, ledger):
        return _entries(ledger.recordings, stored.name), Tally(checked=(state,))
    return _entries(_salvaged(lake, stored), stored.name), Tally(suspects=(stored.name,))


def _salvaged(lake: Lake, part: Part) -> pa.Table:
    return ledger_rows(read_part(lake, part).results, lake.models)


def _state(part: Part) -> str:
    """It changes when any file of the part does."""
    files = [
        (file.uri, file.version, change_stamp(file.uri)) if isinstance(file, StoredFile) else None
        for file in part.files.values()
    ]
    return digest(repr(files).encode())


def _entries(recordings: pa.Table, part: str) -> list[Entry]:
    entries: dict[str, Entry] = {}
    shared: dict[tuple[str, ...], tuple[str, ...]] = {}
    columns = [*recordings.select(_COLUMNS).to_pydict().values(), recordings["indexed_at"].cast(pa.int64()).to_pylist()]
    for uri, version, stamp, fingerprint, duration_s, failure, named, indexed_at_us in zip(*columns, strict=True):
        source, named = container_of(uri), tuple(named)
        failures, models = ((failure,), None) if failure else ((), shared.setdefault(named, named))
        members = None if uri == source else [uri.removesuffix(source)]
        entry = Entry(source, version, stamp, fingerprint, duration_s, failures, models, members, indexed_at_us, part)
        entries[source] = _with_member(entries[source], entry) if source in entries else entry
    return list(entries.values())


def _with_member(container: Entry, member: Entry) -> Entry:
    both = [set(one.models) for one in (container, member) if one.models is not None]
    members = container.members or []
    members += member.members or []
    return container._replace(
        version=container.version if container.version == member.version else "",
        failures=tuple({*container.failures, *member.failures}),
        models=tuple(set.intersection(*both)) if both else None,
        members=members,
        indexed_at_us=max(container.indexed_at_us, member.indexed_at_us),
    )
