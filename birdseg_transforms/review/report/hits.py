"""A batch of a lake's hits, with what the verdicts make of them."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from birdseg_transforms.lake.catalog import places_in
from birdseg_transforms.review.timeline import Owners, Timeline, Times
from birdseg_transforms.review.verdicts import Verdicts
from birdseg_transforms.verdict import Verdict

Hit = dict[str, Any]


class Hits:
    """`classes` number the `labels`. `verdicts` number the stored ones, oldest first, and are -1 where none holds."""

    COLUMNS = ("recording_id", "uri", "label", "start_s", "end_s", "low_hz", "high_hz", "score")

    def __init__(
        self, rows: pa.Table, labels: pa.Array, threshold: float, timeline: Timeline, verdicts: Verdicts
    ) -> None:
        self.rows, self.threshold, self.timeline = rows, threshold, timeline
        self.classes = places_in(rows["label"], labels)
        self.scores: NDArray[np.float64] = rows["score"].to_numpy()
        self.verdicts = verdicts.numbers_on(rows)
        self.unjudged = self.verdicts < 0
        self.right = np.zeros(len(rows), np.bool_)
        judged = np.flatnonzero(~self.unjudged)
        self.right[judged] = verdicts.column("verdict", self.verdicts[judged]).to_numpy() == Verdict.RIGHT.value
        self.unjudged_detections = self.unjudged & (self.scores >= threshold)
        self.counted = self.unjudged_detections | self.right

    @cached_property
    def times(self) -> tuple[Owners, Times]:
        return self.timeline.times_of(self.rows)
