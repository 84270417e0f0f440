"""Which hits a page offers for review. Each way keeps few rows, and none depends on the order of the files."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from birdseg_transforms.review.report.hits import Hit, Hits
from birdseg_transforms.review.selection import Leaders
from birdseg_transforms.units import DAY_S

STRATA = 10
_MIN_SORTED_ROWS = 1 << 14
# A key has this many bits for the site, and for the day counted from the middle of their range.
_KEY_BITS = 23
_UNKNOWN_DAY = (1 << _KEY_BITS) - 1


class Group(NamedTuple):
    """A row of cards. `more` were left for a later page."""

    title: str
    hits: list[Hit]
    more: int = 0


class Chooser(Protocol):
    def add(self, hits: Hits) -> None: ...

    def groups(self, number: int, count: int) -> list[Group]:
        """For one class, once all hits were added. No group has more than `count`."""


class Top:
    """The `count` hits with the highest merit in each of some numbered groups."""

    def __init__(self, groups: int, count: int) -> None:
        self._groups, self._leaders = groups, Leaders(count, "group", itemgetter("rank_by"))
        self._kept: dict[int, list[Hit]] | None = None

    def add(self, rows: pa.Table, groups: NDArray[Any], merits: NDArray[Any], wanted: NDArray[np.bool_]) -> None:
        floors = np.full(self._groups, -np.inf)
        floors[np.array([*self._leaders.floors], np.intp)] = [*self._leaders.floors.values()]
        if len(own := np.flatnonzero(wanted & (merits >= floors[groups]))):
            self._leaders.add(
                rows.take(own).append_column("group", [groups[own]]).append_column("rank_by", [merits[own]])
            )

    def of(self, group: int) -> list[Hit]:
        if self._kept is None:
            self._kept = _by_group(self._leaders.rows())
        return self._kept.get(group, [])


class Best:
    """The best hits, and those nearest the threshold on either side."""

    def __init__(self, classes: int, count: int) -> None:
        self._best, self._nearest = Top(classes, count), Top(classes, 2 * count)

    def add(self, hits: Hits) -> None:
        self._best.add(hits.rows, hits.classes, hits.scores, hits.unjudged_detections)
        self._nearest.add(hits.rows, hits.classes, -abs(hits.scores - hits.threshold), hits.unjudged)

    def groups(self, number: int, count: int) -> list[Group]:
        best = self._best.of(number)[:count]
        shown = set(map(_stretch, best))
        nearest = [hit for hit in self._nearest.of(number) if _stretch(hit) not in shown][:count]
        return [
            Group("Best hits", best),
            Group("Nearest the threshold", sorted(nearest, key=lambda hit: -hit["score"])),
        ]


class Sample:
    """A stratified random sample: as many hits from each range of scores, as far as each has them."""

    def __init__(self, classes: int, count: int, lowest_score: float) -> None:
        self._edges = np.linspace(lowest_score, 1, STRATA + 1)[1:-1]
        self._drawn = Top(classes * STRATA, count)

    def add(self, hits: Hits) -> None:
        strata = hits.classes * STRATA + self._edges.searchsorted(hits.scores, side="right")
        self._drawn.add(hits.rows, strata, _random_numbers(hits.rows), hits.unjudged)

    def groups(self, number: int, count: int) -> list[Group]:
        strata = (self._drawn.of(number * STRATA + stratum) for stratum in range(STRATA))
        turns = [(turn, _shuffled(hit), hit) for own in strata for turn, hit in enumerate(own[:count])]
        drawn = [hit for *_, hit in sorted(turns, key=itemgetter(0, 1))[:count]]
        return [Group("A sample across scores", sorted(drawn, key=_shuffled))]


class Daily:
    """The best detection of each site and local day on which the class has not been confirmed.

    A key packs a class, a site and a day, and sorts in that order. Only the keys are kept of all days.
    """

    def __init__(self, labels: Sequence[str], count: int, sites: Iterable[str], right: Counter[str]) -> None:
        self._count = count
        self._sites = {site: number for number, site in enumerate(sorted(set(sites)))}
        # Any hit that was judged right may yet turn out to confirm one of the days that are kept.
        self._counts = np.array([count + right[label] for label in labels], np.intp)
        self._last_keys = np.full(len(labels), np.iinfo(np.int64).max)
        self._open, self._confirmed = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        self._tables: list[pa.Table] = []
        self._unsorted = 0
        self._kept: dict[int, list[Hit]] | None = None

    def add(self, hits: Hits) -> None:
        keys = self._keys(hits)
        self._confirmed.append(keys[hits.right])
        self._open.append(_distinct(keys[hits.unjudged_detections]))
        own = np.flatnonzero(hits.unjudged_detections & (keys <= self._last_keys[hits.classes]))
        own = own[np.lexsort((-hits.scores[own], keys[own]))]
        own = own[hits.scores[own] == hits.scores[own][keys[own].searchsorted(keys[own])]]
        self._tables.append(hits.rows.take(own).append_column("key", [keys[own]]))
        self._unsorted += len(own) + len(self._open[-1])
        if self._unsorted > max(_MIN_SORTED_ROWS, len(self._open[0]) // 2):
            self._drop_losers()

    def groups(self, number: int, count: int) -> list[Group]:
        if self._kept is None:
            self._kept = _by_group(self._drop_losers() if self._tables else None)
        first, end = self._open[0].searchsorted(np.array([number, number + 1]) << 2 * _KEY_BITS)
        hits = self._kept.get(number, [])[:count]
        return [Group("The best of each site and day", hits, int(end - first) - len(hits))]

    def _keys(self, hits: Hits) -> NDArray[np.int64]:
        timeline, (owners, times_s) = hits.timeline, hits.times
        sites = np.array([self._sites[place.site] for place in timeline.places])[timeline.place_numbers[owners]]
        days, timed = np.full(len(owners), _UNKNOWN_DAY), hits.counted & np.isfinite(times_s)
        days[timed] = timeline.local_s(owners[timed], times_s[timed]) // DAY_S + _UNKNOWN_DAY // 2
        return np.asarray((hits.classes << _KEY_BITS | sites) << _KEY_BITS | days)

    def _drop_losers(self) -> pa.Table:
        confirmed = np.concatenate(self._confirmed)
        every = _distinct(np.concatenate(self._open))
        self._open, self._unsorted = [every[_lacking(every, confirmed)]], 0
        order = [("key", "ascending"), ("score", "descending"), ("uri", "ascending"), ("start_s", "ascending")]
        rows = pa.concat_tables(self._tables).sort_by(order)
        keys, firsts = np.unique(rows["key"].to_numpy(), return_index=True)
        classes = keys >> 2 * _KEY_BITS
        room = self._counts[classes] - 1 - _ranks(classes)
        self._last_keys[classes[room == 0]] = keys[room == 0]
        self._tables = [rows.take(firsts[room >= 0])]
        offered = np.flatnonzero((room >= 0) & _lacking(keys, confirmed))
        offered = offered[_ranks(classes[offered]) < self._count]
        return rows.take(firsts[offered]).append_column("group", [classes[offered]])


def _ranks(groups: NDArray[np.int64]) -> NDArray[np.intp]:
    """The place of each in its group. They are sorted."""
    return np.arange(len(groups)) - groups.searchsorted(groups)


def _distinct(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    """Sorting is several times as fast as the hash table of `np.unique`."""
    keys = np.sort(keys)
    return np.asarray(keys[np.diff(keys, prepend=-1) > 0])


def _lacking(keys: NDArray[np.int64], among: NDArray[np.int64]) -> NDArray[np.bool_]:
    return np.asarray(pc.invert(pc.is_in(pa.array(keys), pa.array(among))))


def _by_group(rows: pa.Table | None) -> dict[int, list[Hit]]:
    groups: dict[int, list[Hit]] = {}
    for hit in rows.to_pylist() if rows else []:
        groups.setdefault(hit["group"], []).append(hit)
    return groups


def _stretch(hit: Hit) -> tuple[str, float, float]:
    return hit["uri"], hit["start_s"], hit["end_s"]


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def _shuffled(hit: Hit) -> int:
    """Not the number that drew it, which tends to be higher in a fuller stratum."""
    return _hash(repr(hit["rank_by"]))


def _random_numbers(rows: pa.Table) -> NDArray[np.float64]:
    """SplitMix64, seeded by each hit's recording, class and start."""
    state = (rows["start_s"].to_numpy() * 1000).round().astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for name in ("recording_id", "label"):
        texts = rows[name].combine_chunks().dictionary_encode()
        state += np.array([*map(_hash, texts.dictionary.to_pylist())], np.uint64)[texts.indices.to_numpy()]
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray(state ^ state >> np.uint64(31), np.float64)
