"""Holding a lake's verdicts against its hits."""

from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from birdseg_transforms.lake import Lake
from birdseg_transforms.lake.catalog import places_in
from birdseg_transforms.lake.verdicts import read_verdicts
from birdseg_transforms.verdict import Verdict, covers


class Verdicts:
    """`rows` are those of the table `verdicts` whose audio the lake has, oldest first."""

    def __init__(self, rows: pa.Table) -> None:
        self.rows = rows.filter(pc.field("recording_id").is_valid()).sort_by("judged_at").combine_chunks()
        self._ids, self._labels = (self.rows[name].unique() for name in ("recording_id", "label"))
        self._groups = self._groups_of(self.rows)
        self._spans_s = self.rows["start_s"].to_numpy(), self.rows["end_s"].to_numpy()
        self._counts = np.append(pc.not_equal(self.rows["verdict"], Verdict.UNSURE.value), False).astype(np.bool_)

    @classmethod
    def of(cls, lake: Lake) -> Self:
        return cls(read_verdicts(lake))

    def __len__(self) -> int:
        return int(self._counts.sum())

    def on(self, hits: pa.Table) -> pa.ChunkedArray:
        """`right`, `wrong` or null for each row of recording_id, label, start_s and end_s."""
        return self.column("verdict", self.numbers_on(hits))

    def column(self, name: str, numbers: NDArray[np.intp]) -> pa.ChunkedArray:
        return self.rows[name].take(pa.array(numbers, mask=numbers < 0))

    def numbers_on(self, hits: pa.Table) -> NDArray[np.intp]:
        """The row of the verdict that holds for each hit, or -1."""
        latest = self.latest_on(hits)
        return np.where(self._counts[latest], latest, -1)

    def latest_on(self, hits: pa.Table) -> NDArray[np.intp]:
        """The same, with those that are `unsure`."""
        latest = np.full(len(hits), -1, np.intp)
        if not len(self.rows) or not len(near := np.flatnonzero((groups := self._groups_of(hits)) >= 0)):
            return latest
        start_s, end_s = hits["start_s"].to_numpy(), hits["end_s"].to_numpy()
        # Complex numbers sort by their real part first: here by recording and class, and then by time.
        keys = groups[near] + 1j * (start_s + end_s)[near] / 2
        order = np.argsort(keys)
        relevant = np.flatnonzero(np.isin(self._groups, groups[near]))
        firsts, ends = (keys[order].searchsorted((self._groups + 1j * edge_s)[relevant]) for edge_s in self._spans_s)
        counts = ends - firsts
        judged = np.repeat(relevant, counts)
        inside = near[order[np.arange(len(judged)) + np.repeat(firsts - counts.cumsum() + counts, counts)]]
        reached = covers(self._spans_s[0][judged], self._spans_s[1][judged], start_s[inside], end_s[inside])
        np.maximum.at(latest, inside[reached], judged[reached])
        return latest

    def _groups_of(self, rows: pa.Table) -> NDArray[np.intp]:
        """A number for each recording and class, or -1 where no verdict can be."""
        recordings, classes = places_in(rows["recording_id"], self._ids), places_in(rows["label"], self._labels)
        return np.where((recordings < 0) | (classes < 0), -1, recordings * len(self._labels) + classes)
