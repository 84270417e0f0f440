"""A detection history: for each class, site and occasion, how long was listened and what was found."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.lake import Table
from birdseg_transforms.lake.arrow import indices_in
from birdseg_transforms.lake.layout import Part
from birdseg_transforms.method import SEGMENT_LABEL
from birdseg_transforms.review.copies import Copies
from birdseg_transforms.review.detections import Detections, judged
from birdseg_transforms.review.export_options import Keep
from birdseg_transforms.review.occasions import Occasions
from birdseg_transforms.review.places import Place
from birdseg_transforms.review.selection import Selection
from birdseg_transforms.review.timeline import Timeline
from birdseg_transforms.units import HOUR_S
from birdseg_transforms.verdict import Verdict

MAX_OCCASIONS = 5_000
# Of a classifier with more classes than this, only those that were found get a history.
_MAX_UNFOUND_CLASSES = 300
_KEYS = ["group", "site", "occasion"]


class ClassHistory(NamedTuple):
    """Each array is (sites, occasions). `detected` is 1, 0, or NaN where that is not known."""

    label: str
    effort_h: NDArray[np.float64]
    detections: NDArray[np.float64]
    confirmed: NDArray[np.float64]
    rejected: NDArray[np.float64]
    detected: NDArray[np.float64]


@dataclass(frozen=True)
class History:
    """`dates` are the first days of the occasions. `labels` gives each class's group in `hits`.

    `searched` says which groups of `effort` count for each class. A key may stand in several rows of either table.
    """

    sites: Sequence[str]
    dates: Sequence[date]
    labels: Mapping[str, int]
    first_occasion: int
    effort: pa.Table
    searched: NDArray[np.bool_]
    hits: pa.Table
    keep: Keep
    notes: Sequence[str]

    def classes(self) -> Iterator[ClassHistory]:
        for (label, number), searched in zip(self.labels.items(), self.searched.T, strict=True):
            (effort_s,) = self._grids(self.effort.filter(searched[self.effort["group"].to_numpy()]))
            hits, detections, confirmed, rejected = self._grids(self.hits.filter(pc.equal(self.hits["group"], number)))
            is_known = effort_s > 0
            if self.keep is Keep.CONFIRMED:
                is_known &= (confirmed > 0) | (rejected == hits)
            counts = (np.where(effort_s > 0, each, np.nan) for each in (detections, confirmed, rejected))
            yield ClassHistory._make([label, effort_s / HOUR_S, *counts, np.where(is_known, detections > 0, np.nan)])

    def _grids(self, sums: pa.Table) -> list[NDArray[Any]]:
        shape = len(self.sites), len(self.dates)
        cells = np.ravel_multi_index(
            (sums["site"].to_numpy(), sums["occasion"].to_numpy() - self.first_occasion), shape
        )
        return [np.bincount(cells, one.to_numpy(), np.prod(shape)).reshape(shape) for one in sums.columns[len(_KEYS) :]]


def history_of(detections: Detections, occasions: Occasions, places: Mapping[str, Place]) -> History:
    """`places` are those of the deployments to count."""
    if occasions.hours and not any(place.position for place in places.values()):
        raise BirdsegError("--hours needs the sites' latitude and longitude: give them with `index --deployments`")
    counter = _Counter(detections, occasions, places)
    for part in detections.lake.parts():
        counter.add(part)
    return counter.history()


class _Counter:
    def __init__(self, detections: Detections, occasions: Occasions, places: Mapping[str, Place]) -> None:
        self._detections, self._occasions, self._places = detections, occasions, places
        self._lake, self._selection = detections.lake, detections.selection
        self._sites = {site: number for number, site in enumerate(sorted({one.site for one in places.values()}))}
        labels = (
            [SEGMENT_LABEL] if self._selection.table is Table.SEGMENTS else self._lake.labels(self._selection.table)
        )
        self._labels = pa.array(sorted({*(self._selection.labels or labels)}), pa.string())
        self._effort: list[pa.Table] = []
        self._hits = [_summed(*np.zeros((len(_KEYS) + 4, 0), np.intp))]
        # Effort is summed for each group of recordings that were searched for the same classes.
        self._groups: dict[str, int] = {}
        self._searched: list[NDArray[np.bool_]] = []
        self._left_out: Counter[str] = Counter()
        self._copies = Copies()

    def add(self, part: Part) -> None:
        chosen = Selection(Table.RECORDINGS, deployments=self._selection.deployments)
        if not (recordings := list(chosen.scan(self._lake, Copies.COLUMNS, [part]))):
            return
        timeline = Timeline(pa.concat_tables(recordings).combine_chunks(), self._places)
        self._note_left_out(timeline)
        self._leave_out_copies(timeline)
        sites = np.array([self._sites[place.site] for place in timeline.places])[timeline.place_numbers]
        owners, numbers, seconds = self._occasions.of_listening(timeline)
        self._effort.append(_summed(self._groups_of(timeline)[owners], sites[owners], numbers, seconds))
        for hits in self._hits_in(part) if len(owners) else ():
            owners, times_s = timeline.times_of(hits)
            which, numbers = self._occasions.of_moments(timeline, owners, times_s)
            hits = hits.select(["label", "verdict"]).take(which)
            counts = self._detections.counted(hits), judged(hits, Verdict.RIGHT), judged(hits, Verdict.WRONG)
            classes = indices_in(hits["label"], self._labels)
            self._hits.append(_summed(classes, sites[owners[which]], numbers, np.ones(len(hits)), *counts))

    def _hits_in(self, part: Part) -> Iterator[pa.Table]:
        yield from chain(*self._detections.hits((), part))
        yield self._detections.confirmed_without_hit(self._labels)

    def _leave_out_copies(self, timeline: Timeline) -> None:
        is_copy = self._copies.among(timeline).at_site
        timeline.start_s[is_copy] = timeline.end_s[is_copy] = np.nan
        self._left_out["that are copies of others"] += int(is_copy.sum())

    def history(self) -> History:
        if not any(self._effort):
            why = "".join(f" {note}" for note in self._notes())
            raise BirdsegError(f"there is no history, as nothing was recorded at a known time that counts.{why}")
        effort, hits = pa.concat_tables(self._effort), pa.concat_tables(self._hits)
        recorded = np.concatenate([rows["occasion"].to_numpy() for rows in (effort, hits)])
        edges = [recorded.min(), recorded.max(), *(one for one in self._occasions.asked_range if one is not None)]
        first, last = int(min(edges)), int(max(edges))
        if last - first >= MAX_OCCASIONS:
            raise BirdsegError(
                f"a history from {self._occasions.first_date(first)} to {self._occasions.first_date(last)} has over "
                f"{MAX_OCCASIONS:,} occasions: is a clock wrong? Narrow it with --since and --until"
            )
        numbers = list(range(len(self._labels)))
        notes = [*self._detections.notes(), *self._notes()]
        if (
            self._selection.table is Table.SPECIES
            and not self._selection.labels
            and len(numbers) > _MAX_UNFOUND_CLASSES
        ):
            numbers = sorted(hits["group"].unique().to_pylist())
            notes.append("Species without a hit have no history, unless --label names them.")
        dates = [self._occasions.first_date(number) for number in range(first, last + 1)]
        labels = {self._labels[number].as_py(): number for number in numbers}
        searched = np.array(self._searched)[:, numbers]
        return History(list(self._sites), dates, labels, first, effort, searched, hits, self._detections.keep, notes)

    def _groups_of(self, timeline: Timeline) -> NDArray[np.int64]:
        lists = (timeline.recordings[name].cast(pa.list_(pa.string())) for name in ("models", "unheard_labels"))
        keys = pc.binary_join_element_wise(*(pc.binary_join(one, "\n").fill_null("") for one in lists), "\n\n")
        distinct = keys.unique()
        for key in distinct.to_pylist():
            if key not in self._groups:
                one = Timeline(timeline.recordings.slice(pc.index(keys, key).as_py(), 1), self._places)
                self._groups[key] = len(self._searched)
                self._searched += [*one.searched(self._lake.models, self._selection.table, self._labels.to_pylist())]
        return np.array([self._groups[key] for key in distinct.to_pylist()])[indices_in(keys, distinct)]

    def _note_left_out(self, timeline: Timeline) -> None:
        readable, timed = np.asarray(timeline.recordings["duration_s"].is_valid()), np.isfinite(timeline.end_s)
        placed = np.array([bool(place.position) for place in timeline.places])[timeline.place_numbers]
        self._left_out["that failed"] += int((~readable).sum())
        self._left_out["without a time"] += int((readable & ~timed).sum())
        if self._occasions.hours:
            self._left_out["without a time zone, which the sun needs"] += int((timed & ~timeline.in_utc).sum())
            self._left_out["without a position, which the sun needs"] += int((timed & timeline.in_utc & ~placed).sum())

    def _notes(self) -> Iterator[str]:
        return (f"Left out, recordings {why}: {count:,}." for why, count in (+self._left_out).items())


def _summed(*columns: NDArray[Any]) -> pa.Table:
    """The first columns are `_KEYS`, and the others are summed for each distinct key."""
    keys, values = columns[: len(_KEYS)], columns[len(_KEYS) :]
    lows = [key.min(initial=0) for key in keys]
    shifted = [key - low for key, low in zip(keys, lows, strict=True)]
    cells = np.ravel_multi_index(shifted, [key.max(initial=0) + 1 for key in shifted])
    _, firsts, which = np.unique(cells, return_index=True, return_inverse=True)
    sums = {str(number): np.bincount(which, one).astype(np.float64) for number, one in enumerate(values)}
    return pa.table({name: key[firsts].astype(np.int32) for name, key in zip(_KEYS, keys, strict=True)} | sums)
