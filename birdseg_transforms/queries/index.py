"""A lake as an index: which of its recordings a question covers, and their notes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.lake import SCHEMAS, Lake, Table
from birdseg_transforms.lake.arrow import indices_in, lists_contain, rows_where
from birdseg_transforms.lake.layout import Part
from birdseg_transforms.lake.models import Model
from birdseg_transforms.notes.embedder import Embedder
from birdseg_transforms.queries.filters import Filters
from birdseg_transforms.queries.notes import MEASURES, Indices, Notes, NoteSpans
from birdseg_transforms.review.lookup import resolve_deployments
from birdseg_transforms.review.selection import Selection
from birdseg_transforms.review.time_bounds import time_bounds
from birdseg_transforms.storage import Url
from birdseg_transforms.text import as_list
from birdseg_transforms.wording import shown

ORIGIN = ("recording_id", "uri", "deployment")
# The rows that `search` and `discover` give.
HITS = pa.schema(
    SCHEMAS[Table.PHRASES].field(name).remove_metadata()
    for name in (*ORIGIN, "label", "start_s", "end_s", "start_time", "low_hz", "high_hz", "score")
).append(pa.field("verified", pa.bool_(), nullable=False))
_RECORDING_COLUMNS = (*ORIGIN, "models", "duration_s", "sample_rate", "start_time", "gaps", "note_count")
_NOTES = pa.schema(
    [
        ("recording_id", pa.dictionary(pa.int32(), pa.string())),
        *map(SCHEMAS[Table.NOTES].field, ("start_time", *MEASURES, "embedding")),
    ]
)
_UPGRADE = "`birdseg index` with --upgrade"


class Chunk(NamedTuple):
    """Notes, their times in UTC, and the `recordings` that their numbers refer to."""

    notes: Notes
    start_times: pa.ChunkedArray
    recordings: pa.Table

    def take(self, which: Indices) -> Chunk:
        return Chunk(self.notes.take(which), self.start_times.take(which), self.recordings)

    @property
    def deployments(self) -> list[str]:
        numbers = np.flatnonzero(np.bincount(self.notes.recordings))
        return list(self.recordings["deployment"].take(numbers).unique().to_pylist())

    def hits(self, labels: pa.Array, matches: NoteSpans) -> pa.Table:
        first, end_s, low_hz, high_hz, score = matches
        origins = self.recordings.select(ORIGIN).take(self.notes.recordings[first]).columns
        extent = self.notes.start_s[first], end_s, self.start_times.take(first), low_hz, high_hz
        return pa.table([*origins, labels, *extent, score, pa.repeat(False, len(first))], schema=HITS)


def with_neighbours(chunks: Iterable[Chunk], reach_s: float) -> Iterator[tuple[Chunk, slice]]:
    """Each chunk, with the last notes of the chunk before it put in front, so that a hit can span the two.

    The slice gives the notes at which this chunk's hits may begin. Hits that begin near its end are left to the next
    chunk.
    """
    held, done = None, 0
    for chunk in chunks:
        if held:
            count = held.notes.size
            same = held.notes.recordings == chunk.notes.recordings[0]
            near, nearer = (
                int((same & (held.notes.start_s > chunk.notes.start_s[0] - reach)).sum())
                for reach in (2 * reach_s, reach_s)
            )
            yield held, slice(done, max(done, count - nearer))
            done = max(done, count - nearer) - (count - near)
            if near:
                tail = held.take(np.arange(count - near, count))
                times = pa.chunked_array([*tail.start_times.chunks, *chunk.start_times.chunks])
                chunk = Chunk(Notes.joined([tail.notes, chunk.notes]), times, chunk.recordings)
        held = chunk
    if held:
        yield held, slice(done, held.notes.size)


@dataclass(frozen=True)
class Index:
    """The notes that a search or a discovery covers.

    `parts` are those that hold any of them, and `notes` is their number. `remarks` say which recordings are left out.
    """

    lake: Lake
    model: Model
    selection: Selection
    parts: Sequence[Part]
    notes: int
    recordings: int
    audio_s: float
    highest_hz: float
    remarks: Sequence[str]

    @classmethod
    def open(cls, lake_url: Url, filters: Filters) -> Self:
        lake = Lake.open(lake_url)
        if not (model := lake.embedder):
            raise BirdsegError(f"{shown(lake.uri)} has no notes: {_UPGRADE} reads its audio once, and adds them")
        since, until = time_bounds(lake, filters.since, filters.until, filters.timezone)
        deployments = resolve_deployments(lake, as_list(filters.deployments))
        selection = Selection(Table.NOTES, deployments=deployments, since=since, until=until)
        older = [one.id for one in lake.models_of(Table.NOTES) if one.id != model.id]
        parts, notes, recordings, audio_s, rate, outdated, lacking, untimed = [], 0, 0, 0.0, 0, 0, 0, 0
        for part in lake.parts():
            rows = _recordings(lake, selection, part)
            own = rows.filter(_analysed_by(rows, [model.id]))
            outdated += (count := int(_analysed_by(rows, older).sum()))
            lacking += len(rows) - len(own) - count
            untimed += own["start_time"].null_count if since or until else 0
            own = _during(own, selection)
            notes += (count := pc.sum(own["note_count"]).as_py() or 0)
            parts += [part] if count else []
            recordings, audio_s = recordings + len(own), audio_s + (pc.sum(own["duration_s"]).as_py() or 0)
            rate = max(rate, pc.max(own["sample_rate"]).as_py() or 0)
        left_out = (
            (outdated, f"their notes are of an older embedding version, which {_UPGRADE} renews"),
            (lacking, f"they have no notes yet, which {_UPGRADE} adds"),
            (untimed, "their time in UTC is not known"),
        )
        remarks = [f"Recordings left out: {count:,}, because {cause}" for count, cause in left_out if count]
        if not notes:
            cause = f"no bird was heard in {recordings:,} recordings" if recordings else "there is no recording"
            chosen = " among those chosen" if selection.where is not None else ""
            raise BirdsegError(
                ". ".join([f"there are no notes to search in {shown(lake.uri)}: {cause}{chosen}", *remarks])
            )
        return cls(lake, model, selection, parts, notes, recordings, audio_s, rate / 2, remarks)

    def embedder(self) -> Embedder:
        embedder = self.lake.load(self.model)
        assert isinstance(embedder, Embedder)
        return embedder

    def chunks(self, part: Part, groups: Iterator[bool] | None = None) -> Iterator[Chunk]:
        """The chosen notes of a part, a row group at a time. `groups` is as for `Lake.row_groups`."""
        recordings = _recordings(self.lake, self.selection, part)
        recordings = _during(recordings.filter(_analysed_by(recordings, [self.model.id])), self.selection)
        during = Selection(Table.NOTES, since=self.selection.since, until=self.selection.until)
        yield from self._chunks(part, recordings, during.where, groups)

    def notes_of(self, uris: Iterable[str]) -> Iterator[tuple[str, Notes]]:
        """Those of some recordings, chosen or not. A recording's notes may come in several pieces."""
        wanted = pc.field("uri").isin(pa.array(uris, pa.string()))
        for part in self.lake.parts():
            recordings = _recordings(self.lake, Selection(Table.NOTES), part).filter(wanted)
            recordings = recordings.filter(_analysed_by(recordings, [self.model.id]))
            for notes, _, _ in self._chunks(part, recordings) if len(recordings) else ():
                for number in np.unique(notes.recordings):
                    yield recordings["uri"][number].as_py(), notes.take(notes.recordings == number)

    def _chunks(
        self, part: Part, recordings: pa.Table, where: pc.Expression | None = None, groups: Iterator[bool] | None = None
    ) -> Iterator[Chunk]:
        ids = recordings["recording_id"].combine_chunks()
        for rows in self.lake.row_groups(part, Table.NOTES, _NOTES, groups):
            rows = rows if where is None else rows.filter(where)
            numbers = indices_in(rows["recording_id"], ids)
            if len(rows := rows_where(rows, numbers >= 0)):
                yield Chunk(Notes.of_rows(rows, numbers[numbers >= 0]), rows["start_time"], recordings)


def _recordings(lake: Lake, selection: Selection, part: Part) -> pa.Table:
    """The readable ones of the chosen deployments."""
    where = Selection(Table.RECORDINGS, deployments=selection.deployments).where
    return lake.read(Table.RECORDINGS, _RECORDING_COLUMNS, where, parts=[part]).filter(
        pc.field("duration_s").is_valid()
    )


def _analysed_by(recordings: pa.Table, model_ids: Sequence[str]) -> np.ndarray:
    return np.asarray(lists_contain(recordings["models"], model_ids).any(axis=1))


def _during(recordings: pa.Table, selection: Selection) -> pa.Table:
    """Those that may hold a note of the chosen time. One with gaps lasts longer than its audio."""
    if selection.until:
        recordings = recordings.filter(pc.field("start_time") < selection.until)
    if selection.since:
        ends = pc.add(
            recordings["start_time"],
            pc.multiply(recordings["duration_s"], 1e6).cast(pa.int64(), safe=False).cast(pa.duration("us")),
        )
        has_gaps = pc.and_(recordings["gaps"].is_valid(), ends.is_valid())
        recordings = recordings.filter(pc.or_(pc.greater(ends, selection.since), has_gaps))
    return recordings
