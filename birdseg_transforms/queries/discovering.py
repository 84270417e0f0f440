"""What is in here? Types are learned from an even sample of a lake's notes, and then counted in a larger one.

Notes that are probably no bird are left out. Search needs them, but here rumble would be the commonest type.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from birdseg_transforms.blas import one_blas_thread
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.lake import Table
from birdseg_transforms.method import DEFAULT_THRESHOLD
from birdseg_transforms.queries.cut import Cut
from birdseg_transforms.queries.filters import Filters
from birdseg_transforms.queries.index import HITS, Chunk, Index
from birdseg_transforms.queries.notes import Notes
from birdseg_transforms.queries.repertoire import MIN_MEMBERS, Repertoire
from birdseg_transforms.storage import Url
from birdseg_transforms.text import as_list

MAX_TYPES = 300
LEARNED_NOTES, COUNTED_NOTES = 40_000, 3_000_000
# Long enough to hold whole songs.
_STRETCH_NOTES = 200
_MEASURED = ("low_hz", "high_hz", "length_s")


@dataclass(frozen=True)
class SoundType:
    """`kind` is song or note. The band and the length are medians."""

    label: str
    kind: str
    count: int
    low_hz: float
    high_hz: float
    length_s: float
    sites: int


@dataclass(frozen=True)
class Discovered:
    """`types` go by the time that they fill, and `members` by type, most typical first.

    All come from `notes` of the lake's `all_notes`.
    """

    types: Sequence[SoundType]
    members: pa.Table
    notes: int
    all_notes: int
    remarks: Sequence[str]

    @property
    def is_sample(self) -> bool:
        return self.all_notes > COUNTED_NOTES


def discover(lake: Url, *, songs: bool = True, **options: Any) -> Discovered:
    """Group a lake's notes, and its songs that repeat, into types. `options` are the fields of `Filters`.

    >>> [(one.label, one.count) for one in discover("lake").types]  # doctest: +SKIP
    """
    filters = Filters(**options)
    cut, index = Cut.of(filters), Index.open(lake, filters)
    with one_blas_thread():
        repertoire = Repertoire.learn(_stretches(index), with_songs=songs)
        census = _Census(index, repertoire)
        members = cut.best(map(census.add, _sample(index)))
    numbered = census.types()
    remarks = [
        *index.remarks,
        *([f"Only the {MAX_TYPES} commonest of {len(numbered):,} types are kept"] if len(numbered) > MAX_TYPES else []),
    ]
    kept = dict(list(numbered.items())[:MAX_TYPES])
    if wanted := {label.casefold() for label in as_list(filters.labels)}:
        if missing := wanted - {one.label for one in kept.values()}:
            raise BirdsegError(f"there is no type {min(missing)!r}: without --label, all are listed")
        kept = {number: one for number, one in kept.items() if one.label in wanted}
    places = pc.index_in(members["label"], pa.array(map(str, kept), pa.string()))
    names = pa.array([one.label for one in kept.values()], pa.string()).take(places)
    members = members.set_column(HITS.get_field_index("label"), HITS.field("label"), names).filter(places.is_valid())
    members = members.take(pc.sort_indices(places.drop_null()))
    return Discovered(list(kept.values()), members, census.notes, index.notes, remarks)


class _Census:
    """Counts each type at each site. Until all are counted, a type's label is its number."""

    def __init__(self, index: Index, repertoire: Repertoire) -> None:
        self.notes = 0
        self._repertoire = repertoire
        self._medians: dict[int, list[list[float]]] = defaultdict(list)
        self._counts: dict[int, Counter[str]] = defaultdict(Counter)
        listed = index.lake.read(Table.DEPLOYMENTS, ["deployment", "site"]).to_pylist()
        self._sites = {row["deployment"]: row["site"] for row in listed if row["site"]}

    def add(self, chunk: Chunk) -> pa.Table:
        """Returns the rows of the members."""
        self.notes += chunk.notes.size
        chunk = chunk.take(np.flatnonzero(chunk.notes.score >= DEFAULT_THRESHOLD))
        types, matches = self._repertoire.assign(chunk.notes)
        rows = chunk.hits(pa.array(types).cast(pa.string()), matches._replace(score=matches.score.clip(0, 1)))
        measured = rows.append_column("length_s", pc.subtract(rows["end_s"], rows["start_s"]))
        medians = measured.group_by("label", use_threads=False).aggregate(
            [(name, "approximate_median") for name in _MEASURED]
        )
        for label, *values in zip(*medians.to_pydict().values(), strict=True):
            self._medians[int(label)].append(values)
        counts = rows.group_by(["label", "deployment"], use_threads=False).aggregate([([], "count_all")])
        for label, deployment, members in zip(*counts.to_pydict().values(), strict=True):
            self._counts[int(label)][self._sites.get(deployment, deployment)] += members
        return rows

    def types(self) -> dict[int, SoundType]:
        """By their numbers, and in order of the time that they fill."""
        medians = {number: np.median(values, axis=0).tolist() for number, values in self._medians.items()}
        types, places = {}, {"song": count(1), "note": count(1)}
        for number in sorted(medians, key=lambda number: (-medians[number][-1] * self._counts[number].total(), number)):
            kind, by_site = "song" if self._repertoire.is_song(number) else "note", self._counts[number]
            if kind == "song" or by_site.total() >= MIN_MEMBERS:
                low_hz, high_hz, length_s = medians[number]
                label = f"{kind}-{next(places[kind]):02}"
                types[number] = SoundType(label, kind, by_site.total(), low_hz, high_hz, length_s, len(by_site))
        return types


def _sample(index: Index) -> Iterator[Chunk]:
    """Every note, or evenly spaced row groups of a large lake."""
    share = min(1, COUNTED_NOTES / index.notes)
    groups = _every(share) if share < 1 else None
    return (chunk for part in index.parts for chunk in index.chunks(part, groups))


def _stretches(index: Index) -> Notes:
    """Evenly spaced runs of notes from the sample. Each counts as a recording of its own."""
    chosen, stretches, recordings = _every(LEARNED_NOTES / min(index.notes, COUNTED_NOTES)), [], 0
    for notes, _, _ in _sample(index):
        places = np.arange(notes.size) // _STRETCH_NOTES
        own = notes.take(np.fromiter(chosen, np.bool_, places[-1] + 1)[places] & (notes.score >= DEFAULT_THRESHOLD))
        gaps = np.diff(own.recordings, prepend=-1) != 0
        stretches.append(own._replace(recordings=recordings + gaps.cumsum()))
        recordings += int(gaps.sum())
    if not stretches:
        raise BirdsegError("the lake holds no notes of that time")
    return Notes.joined(stretches)


def _every(share: float) -> Iterator[bool]:
    """True for the first, and then for that share, evenly."""
    return (np.ceil((number + 1) * share) > np.ceil(number * share) for number in count())
