"""Publishing staged batches: about a part's worth at a time, each file's rows into the part that holds it."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import batched
from operator import attrgetter

from birdseg_transforms.lake.catalog import Lake
from birdseg_transforms.lake.identity import audio_of
from birdseg_transforms.lake.layout import read_if_there, set_aside
from birdseg_transforms.lake.merging import Edit, Merger
from birdseg_transforms.lake.migration import migrate
from birdseg_transforms.lake.outline import PART_WEIGHT, by_source, weight_of
from birdseg_transforms.lake.placement import TimingRequest, deployment_of
from birdseg_transforms.lake.publisher import Changes, Publisher
from birdseg_transforms.lake.rows import RecordingRows, recording_id
from birdseg_transforms.lake.staging import Staged, read_staged, staged_uris
from birdseg_transforms.storage import delete, is_local
from birdseg_transforms.storage.concurrency import concurrently

_READ_AT_ONCE = 8
_MOVE_WEIGHT = 10


def publish(publisher: Publisher, asked: Mapping[str, TimingRequest] | None = None, *, settle: bool = False) -> None:
    """Migrate, take in all that is staged, and bring the other parts into line.

    `asked` are the zones of a run's deployments, and `settle` says that the run has seen all of its recordings.
    """
    migrate(publisher)
    placement, uris = publisher.placement, staged_uris(publisher.lake)
    placement.asked |= asked or {}
    for batches in _in_rounds(publisher, uris):
        placement.settling = settle and uris[-1] in batches
        _take(publisher, sorted(batches.values(), key=_age), asked or {})
        publisher.journal.check_lease()
        concurrently(delete, batches, remote=not is_local(publisher.lake.uri))
    placement.settling = settle
    publisher.bring_up_to_date()


def _in_rounds(publisher: Publisher, uris: Sequence[str]) -> Iterator[dict[str, Staged]]:
    """A round ends when it would fill the open part, so that a part is seldom written twice."""
    batches, weight = dict[str, Staged](), 0
    for uri, batch in zip(uris, _read(publisher.lake, uris), strict=True):
        if not batches:
            enough = max(PART_WEIGHT // 2, next(iter(publisher.room().values())))
        if batch is None:
            copy = set_aside(publisher.lake.uri, uri.removeprefix(f"{publisher.lake.uri}/"), read_if_there(uri) or b"")
            publisher.changes += Changes(damaged=(uri,), set_aside=(copy,))
        batches[uri] = batch = batch or Staged()
        weight += weight_of(batch.results) + _MOVE_WEIGHT * len(batch.moves)
        if weight >= enough or uri == uris[-1]:
            yield batches
            batches.clear()
            weight = 0


def _read(lake: Lake, uris: Sequence[str]) -> Iterator[Staged | None]:
    at_once = 1 if is_local(lake.uri) else _READ_AT_ONCE
    for some in batched(uris, at_once):
        yield from concurrently(partial(read_staged, lake), some, remote=at_once > 1)


def _take(publisher: Publisher, staged: Sequence[Staged], asked: Mapping[str, TimingRequest]) -> None:
    """Merge one round of staged batches into the parts."""
    placement = publisher.placement
    for batch in (batch for batch in staged if batch.timing != TimingRequest()):
        own = {deployment_of(row["uri"], placement.pattern) for row, _ in batch.results}
        placement.asked |= dict.fromkeys(own - asked.keys(), batch.timing)
    placement.renew_default()
    for row, _ in (result for batch in staged for result in batch.results):
        placement.note_row(row)
    edits = _by_part(publisher, staged)
    merger = Merger(publisher.models, _id_giver(publisher, staged))
    newcomers = dict(_shared_out(publisher, merger.merge([], edits.pop(None, []))))

    def change(name: str, results: list[RecordingRows]) -> list[RecordingRows]:
        merged = merger.merge(results, edits.get(name, []))
        if merger.displaced:
            publisher.set_aside(merger.displaced)
            merger.displaced = []
        return merged + newcomers.get(name, [])

    for name in sorted(filter(None, {*edits, *newcomers})):
        publisher.rewrite(name, partial(change, name))
    publisher.changes += Changes(kept=len(merger.kept), kept_causes=tuple(merger.kept[:1]))


def _by_part(publisher: Publisher, staged: Sequence[Staged]) -> dict[str | None, list[Edit]]:
    """None stands for files that are new to the lake."""
    sources = {uri for batch in staged for move in batch.moves for uri in (move.old, move.uri)}
    homes = publisher.parts_holding(sources | {result.source for batch in staged for result in batch.results})
    # A new file may have the audio of one that changes, and is to inherit its id there.
    if changing := {*homes.values()}:
        new = {one.source: audio_of(one.row) for batch in staged for one in batch.results if one.source not in homes}
        places = publisher.parts_with_audio({*new.values()})
        homes |= {source: places[audio] for source, audio in new.items() if places.get(audio) in changing}
    edits: dict[str | None, list[Edit]] = defaultdict(list)
    for batch in staged:
        for move in batch.moves:
            home = homes.get(move.old)
            if homes.get(move.uri, home) == home:
                edits[home].append(move)
                homes |= {move.uri: home} if home else {}
        for source, results in itertools.groupby(batch.results, attrgetter("source")):
            edits[homes.get(source)].append(list(results))
    return edits


def _id_giver(publisher: Publisher, staged: Sequence[Staged]) -> Callable[[str], str]:
    taken = {*publisher.taken_ids([row["recording_id"] for batch in staged for row, _ in batch.results])}

    def new_id(uri: str) -> str:
        for attempt in itertools.count():
            one = recording_id(uri, attempt)
            if one not in taken and not (attempt and publisher.taken_ids([one])):
                break
        taken.add(one)
        return one

    return new_id


def _shared_out(publisher: Publisher, results: Sequence[RecordingRows]) -> Iterator[tuple[str, list[RecordingRows]]]:
    """Assign new recordings to the parts that have room, in order of URI, so that a site stays together.

    A container is never divided, and the last part takes whatever is left.
    """
    sources = by_source(results)[::-1]
    *others, (last, _) = publisher.room().items()
    for name, room in [*others, (last, float("inf"))]:
        taken: list[RecordingRows] = []
        while sources and room > 0:
            room -= weight_of(sources[-1])
            taken += sources.pop()
        if taken:
            yield name, taken


def _age(staged: Staged) -> datetime:
    began: datetime = staged.results[0].row["indexed_at"] if staged.results else datetime.max.replace(tzinfo=UTC)
    return began
