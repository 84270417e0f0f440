"""What verdicts say of each class: its precision, and the threshold that would give a wanted one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from birdseg_transforms.lake import Lake, Table
from birdseg_transforms.lake.arrow import indices_in
from birdseg_transforms.method import SEGMENT_LABEL
from birdseg_transforms.review.calibration import LEAST_VERDICTS, SCORE_BINS, Calibration, Estimate, score_bins
from birdseg_transforms.review.selection import Selection
from birdseg_transforms.review.thresholds import indexed_threshold, working_threshold
from birdseg_transforms.review.verdicts import HIT_COLUMNS, Verdicts
from birdseg_transforms.verdict import Review, Verdict

# No estimate reaches further than this below the lowest score that was judged.
_REACH = 0.1


@dataclass(frozen=True)
class JudgedClass:
    """`right` and `wrong` count all judged hits. The estimates rest on the `sampled` ones, and are of all hits."""

    table: Table
    label: str
    right: int
    wrong: int
    sampled: int
    threshold: float
    estimated_precision: Estimate | None
    wanted_threshold: Estimate | None

    @property
    def precision(self) -> float:
        return self.right / (self.right + self.wrong)


@dataclass(frozen=True)
class JudgedHits:
    wanted_precision: float
    classes: Sequence[JudgedClass]
    notes: Sequence[str]


def judged_hits(lake: Lake, verdicts: Verdicts, threshold: float | None, wanted_precision: float) -> JudgedHits:
    classes, reached, rescored = [], set[int](), 0
    for table in (Table.PHRASES, Table.SPECIES, Table.SEGMENTS):
        own = {SEGMENT_LABEL} - {*lake.labels()} if table is Table.SEGMENTS else {*lake.labels(table)}
        labels = sorted(own & {*verdicts.rows["label"].unique().to_pylist()})
        if not labels:
            continue
        histograms, numbers, of_class, scores = _scan(lake, verdicts, table, labels)
        is_right = np.asarray(pc.equal(verdicts.column("verdict", numbers), Verdict.RIGHT.value))
        # A model that scores a hit anew may have been trained on its verdict.
        is_rescored = _differ(verdicts.column("score", numbers).to_numpy(), scores)
        # The best hit of a day is not typical of its score: a weak one means that the day had no better.
        is_daily = np.asarray(pc.equal(verdicts.column("review", numbers), Review.DAILY.value).fill_null(False))
        reached |= {*numbers.tolist()}
        rescored += int(is_rescored.sum())
        cut, lowest = working_threshold(lake, table, threshold), indexed_threshold(lake, table)
        for number in np.unique(of_class).tolist():
            sampled = (judged := of_class == number) & ~is_rescored & ~is_daily
            counts = int(is_right[judged].sum()), int((~is_right[judged]).sum()), int(sampled.sum())
            estimates: tuple[Estimate | None, Estimate | None] = None, None
            if sampled.sum() >= LEAST_VERDICTS:
                fitted = Calibration.fit(scores[sampled], is_right[sampled], histograms[number])
                known_from = max(lowest, round(scores[sampled].min() - _REACH, 2))
                precision = fitted.precision(cut) if cut >= known_from else None
                estimates = precision, fitted.threshold(wanted_precision, known_from)
            classes.append(JudgedClass(table, labels[number], *counts, cut, *estimates))
    return JudgedHits(wanted_precision, classes, list(_notes(classes, len(verdicts) - len(reached), rescored)))


def _differ(noted: NDArray[np.float64], scores: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Files and spreadsheets round scores, so each is compared to the decimals that it has. A missing one agrees."""
    slack = np.full(len(noted), 1e-6)
    for decimals in (5, 4, 3, 2):
        slack[noted == noted.round(decimals)] = 0.5 * 10.0**-decimals + 1e-9
    return np.asarray(abs(noted - scores) > slack)


def _scan(lake: Lake, verdicts: Verdicts, table: Table, labels: Sequence[str]) -> tuple[NDArray[Any], ...]:
    """Each class's histogram of scores, and for each judged hit its verdict's row, its class's number and its score."""
    histograms, names = np.zeros((len(labels), SCORE_BINS), np.int64), pa.array(labels)
    found = [(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0))]
    for hits in Selection(table, () if table is Table.SEGMENTS else labels).scan(lake, HIT_COLUMNS):
        numbers, classes, scores = verdicts.numbers_on(hits), indices_in(hits["label"], names), hits["score"].to_numpy()
        np.add.at(histograms.reshape(-1), classes * SCORE_BINS + score_bins(scores), 1)
        found.append((numbers[numbers >= 0], classes[numbers >= 0], scores[numbers >= 0]))
    return histograms, *map(np.concatenate, zip(*found, strict=True))


def _notes(classes: Sequence[JudgedClass], unreached: int, rescored: int) -> Iterator[str]:
    if unreached:
        yield f"Verdicts on stretches where the lake has no hit of their class: {unreached:,}."
    if rescored:
        yield f"Left out of the estimates, as judged under an earlier model that they may have corrected: {rescored:,}."
    if any(one.estimated_precision is None for one in classes):
        yield f"An estimate needs {LEAST_VERDICTS} verdicts on a sample of scores: `report --review sample` offers one."
    if any(one.wanted_threshold and one.wanted_threshold.high is None for one in classes):
        yield "Where a range has no end, no threshold is sure to give that precision. More verdicts narrow it."
