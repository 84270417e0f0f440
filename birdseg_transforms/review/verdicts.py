"""Holding a lake's verdicts against its hits."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from birdseg_transforms.lake import Lake
from birdseg_transforms.lake.verdicts import read_verdicts, with_copies
from birdseg_transforms.verdict import Verdict, covers

# What it takes to hold a hit against verdicts and a threshold.
HIT_COLUMNS = ("recording_id", "label", "start_s", "end_s", "score")


class Verdicts:
    """`rows` are those of the table `verdicts` whose audio the lake has, oldest first."""

    def __init__(self, rows: pa.Table) -> None:
        self.rows = rows.filter(pc.field("recording_id").is_valid()).sort_by("judged_at").combine_chunks()
        self._ids, self._labels = (
            {text: number for number, text in enumerate(self.rows[name].unique().to_pylist())}
            for name in ("recording_id", "label")
        )
        self._groups = self._groups_of(self.rows)
        self._by_group = np.argsort(self._groups, kind="stable")
        self._sorted_groups = self._groups[self._by_group]
        self._spans_s = self.rows["start_s"].to_numpy(), self.rows["end_s"].to_numpy()
        self._counts = np.append(pc.not_equal(self.rows["verdict"], Verdict.UNSURE.value), False).astype(np.bool_)

    @classmethod
    def of(cls, lake: Lake) -> Self:
        return cls(with_copies(lake, read_verdicts(lake)))

    def __len__(self) -> int:
        return int(self._counts.sum())

    def right_among(self, chosen: NDArray[np.bool_], labels: pa.Array) -> pa.Table:
        """The chosen rows that confirm one of these classes."""
        rows = self.rows.filter(chosen)
        return rows.filter((pc.field("verdict") == Verdict.RIGHT.value) & pc.field("label").isin(labels))

    def column(self, name: str, numbers: NDArray[np.intp]) -> pa.ChunkedArray:
        return self.rows[name].take(pa.array(numbers, mask=numbers < 0))

    def numbers_on(self, hits: pa.Table) -> NDArray[np.intp]:
        """For each hit, the index in `rows` of the verdict that applies to it, or -1."""
        latest = self.latest_on(hits)
        return np.where(self._counts[latest], latest, -1)

    def latest_on(self, hits: pa.Table) -> NDArray[np.intp]:
        """As `numbers_on`, but an `unsure` verdict is given too."""
        latest = np.full(len(hits), -1, np.intp)
        if not len(self.rows):
            return latest
        groups = self._groups_of(hits)
        distinct = np.unique(groups)
        relevant = self._by_group[
            _ranges(self._sorted_groups.searchsorted(distinct), self._sorted_groups.searchsorted(distinct, "right"))
        ]
        near = np.flatnonzero(np.isin(groups, self._groups[relevant]))
        start_s, end_s = hits["start_s"].to_numpy(), hits["end_s"].to_numpy()
        # Complex numbers sort by their real part first: here by recording and class, and then by time.
        keys = groups[near] + 1j * (start_s + end_s)[near] / 2
        order = np.argsort(keys)
        firsts, ends = (
            keys[order].searchsorted(self._groups[relevant] + 1j * edge_s[relevant]) for edge_s in self._spans_s
        )
        judged, inside = np.repeat(relevant, ends - firsts), near[order[_ranges(firsts, ends)]]
        reached = covers(self._spans_s[0][judged], self._spans_s[1][judged], start_s[inside], end_s[inside])
        np.maximum.at(latest, inside[reached], judged[reached])
        return latest

    def _groups_of(self, rows: pa.Table) -> NDArray[np.intp]:
        """A number for each recording and class, or -1 where no verdict can be."""
        recordings, classes = _numbered(rows["recording_id"], self._ids), _numbered(rows["label"], self._labels)
        return np.where((recordings < 0) | (classes < 0), -1, recordings * len(self._labels) + classes)


def _numbered(texts: pa.ChunkedArray, numbers: Mapping[str, int]) -> NDArray[np.intp]:
    """Arrow would hash all the known texts again for each table of hits."""
    encoded = texts.combine_chunks().dictionary_encode()
    distinct = np.array([numbers.get(text, -1) for text in encoded.dictionary.to_pylist()], np.intp)
    return distinct.take(np.asarray(encoded.indices, np.intp))


def _ranges(firsts: NDArray[np.intp], ends: NDArray[np.intp]) -> NDArray[np.intp]:
    """The numbers of all these ranges, one range after another."""
    counts = ends - firsts
    return np.asarray(np.arange(counts.sum()) + np.repeat(ends - counts.cumsum(), counts), np.intp)
