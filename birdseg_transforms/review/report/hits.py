"""A batch of a lake's hits, with what the verdicts make of them."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from birdseg_transforms.lake.arrow import indices_in
from birdseg_transforms.review.timeline import Owners, Seconds, Timeline
from birdseg_transforms.review.verdicts import Verdicts
from birdseg_transforms.verdict import Verdict

Hit = dict[str, Any]


class Hits:
    """`classes` number the `labels`. `counted` are those judged right, and the unjudged that reach the threshold."""

    COLUMNS = ("recording_id", "uri", "label", "start_s", "end_s", "low_hz", "high_hz", "score")

    def __init__(
        self, rows: pa.Table, labels: pa.Array, threshold: float, timeline: Timeline, verdicts: Verdicts
    ) -> None:
        self.rows, self.threshold, self.timeline = rows, threshold, timeline
        self.classes = indices_in(rows["label"], labels)
        self.scores: NDArray[np.float64] = rows["score"].to_numpy()
        self.verdict_numbers = numbers = verdicts.numbers_on(rows)
        self.unjudged, judged = numbers < 0, np.flatnonzero(numbers >= 0)
        self.right, self.judged_at = np.zeros(len(rows), np.bool_), np.zeros(len(rows))
        self.right[judged] = verdicts.column("verdict", numbers[judged]).to_numpy() == Verdict.RIGHT.value
        self.judged_at[judged] = verdicts.column("judged_at", numbers[judged]).cast(pa.int64())
        self.unjudged_detections = self.unjudged & (self.scores >= threshold)
        self.counted = self.unjudged_detections | self.right

    @cached_property
    def times(self) -> tuple[Owners, Seconds]:
        return self.timeline.times_of(self.rows)
