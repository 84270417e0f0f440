"""Which of the many hits of a question are kept."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.queries.filters import MAX_TOP, Filters
from birdseg_transforms.queries.index import HITS
from birdseg_transforms.review.export_options import Grouping
from birdseg_transforms.review.selection import Leaders


@dataclass(frozen=True)
class Cut:
    """The `top` of each class, or of each class in each deployment, among those whose score is in range."""

    top: int
    per: Grouping
    min_score: float = 0
    max_score: float = 1

    @classmethod
    def of(cls, filters: Filters) -> Self:
        top, per, min_score, max_score = filters.top, filters.per, filters.min_score, filters.max_score
        if not isinstance(top, int) or not 1 <= top <= MAX_TOP:
            raise BirdsegError(f"--top must be a whole number from 1 to {MAX_TOP:,}, not {top}")
        if per not in (*Grouping,):
            raise BirdsegError(f"--per must be {' or '.join(Grouping)}, not {per!r}")
        cut = cls(top, Grouping(per), min_score or 0, 1 if max_score is None else max_score)
        if not 0 <= cut.min_score <= cut.max_score <= 1:
            raise BirdsegError("--min-score and --max-score must lie between 0 and 1, and in that order")
        return cut

    def best(self, tables: Iterable[pa.Table]) -> pa.Table:
        best = TopHits(self)
        for hits in tables:
            best.add(hits)
        return best.hits()


class TopHits:
    """Keeps the best hits that pass a cut, as tables of hits are added."""

    def __init__(self, cut: Cut) -> None:
        self._cut, self._leaders = cut, Leaders(cut.top, "group")

    def add(self, hits: pa.Table) -> None:
        scores = hits["score"].to_numpy()
        if len(hits := hits.filter((scores >= self._cut.min_score) & (scores <= self._cut.max_score))):
            self._leaders.add(
                hits.append_column("group", pc.binary_join_element_wise(hits["label"], hits[self._cut.per], "\n"))
            )

    def least_score(self, label: str, deployments: Iterable[str]) -> float:
        """The score that a further hit of this class needs in order to be kept, in any of these deployments."""
        names = [label] if self._cut.per is Grouping.LABEL else deployments
        return max(self._cut.min_score, min(self._leaders.floors.get(f"{label}\n{name}", 0) for name in names))

    def hits(self) -> pa.Table:
        """By class, best first."""
        best = self._leaders.rows() or HITS.empty_table()
        return best.select(HITS.names).sort_by([("label", "ascending"), ("score", "descending")])
