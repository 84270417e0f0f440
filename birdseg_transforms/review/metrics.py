"""Precision, recall, F1 and equal error rate, on plain values."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from birdseg_transforms.audio.labelled import Label
from birdseg_transforms.method import DEFAULT_THRESHOLD, RSEC

SCORING_FRAME_S = 0.01


class Detection(Protocol):
    """A `Segment`, a `Phrase` or a row of the lake."""

    @property
    def start_s(self) -> float: ...
    @property
    def end_s(self) -> float: ...
    @property
    def score(self) -> float: ...


class NamedDetection(Detection, Protocol):
    @property
    def label(self) -> str: ...


class Scores(NamedTuple):
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Curve:
    """At each distinct score, highest first: how many detections reach it and how many of those are right.

    `wanted` is the number that a perfect detector would find.
    """

    thresholds: NDArray[np.float64]
    kept: NDArray[np.float64]
    right: NDArray[np.float64]
    wanted: int

    @classmethod
    def of(cls, scores: ArrayLike, kept: ArrayLike, right: ArrayLike, wanted: int) -> Self:
        """From detections in any order, each of which stands for `kept` units, `right` of them rightly."""
        negated, rank = np.unique(-np.asarray(scores, np.float64), return_inverse=True)
        totals = (np.bincount(rank, np.asarray(each, np.float64), len(negated)).cumsum() for each in (kept, right))
        return cls(-negated, next(totals).astype(np.float64), next(totals).astype(np.float64), wanted)

    def counts(self, threshold: float = DEFAULT_THRESHOLD) -> tuple[int, int]:
        """How many are kept at a threshold, and how many of them are right."""
        reached = int(np.searchsorted(-self.thresholds, -threshold, side="right"))
        return (int(self.kept[reached - 1]), int(self.right[reached - 1])) if reached else (0, 0)

    def at(self, threshold: float = DEFAULT_THRESHOLD) -> Scores:
        """A ratio with nothing to count is 0."""
        kept, right = self.counts(threshold)
        return Scores(right / max(kept, 1), right / max(self.wanted, 1), 2 * right / max(kept + self.wanted, 1))

    @property
    def eer(self) -> float:
        """The lowest value, over thresholds, of the larger of the miss rate and the share of wrong detections."""
        return float(np.min(1 - self.right / np.maximum(self.kept, self.wanted), initial=1))


def frame_curve(recordings: Iterable[tuple[float, Sequence[Label], Sequence[Detection]]]) -> Curve:
    """Pool the 10 ms frames of recordings, each given as its duration, its labels and its segments."""
    scores: list[float] = []
    kept: list[int] = []
    right: list[int] = []
    wanted = 0
    for duration_s, labels, segments in recordings:
        centres_s = (np.arange(int(duration_s / SCORING_FRAME_S)) + 0.5) * SCORING_FRAME_S
        labelled = _covering([label for label in labels if not label.wrong], centres_s) > 0
        ranked = sorted(segments, key=lambda segment: segment.score)
        best = _covering(ranked, centres_s)
        scores += (segment.score for segment in ranked)
        kept += np.bincount(best, minlength=len(ranked) + 1)[1:].tolist()
        right += np.bincount(best[labelled], minlength=len(ranked) + 1)[1:].tolist()
        wanted += int(labelled.sum())
    return Curve.of(scores, kept, right, wanted)


def phrase_curves(
    recordings: Iterable[tuple[Sequence[Label], Sequence[NamedDetection]]], rsec: float = RSEC
) -> dict[str, Curve]:
    """A curve for each labelled class, from recordings given as their labels and their phrases.

    A detection is right if both its ends lie within `rsec` label lengths of a label's. Each label is found once.
    """
    scores: dict[str, list[float]] = defaultdict(list)
    right: dict[str, list[bool]] = defaultdict(list)
    wanted: dict[str, int] = defaultdict(int)
    for labels, phrases in recordings:
        truth: dict[str, list[Label]] = defaultdict(list)
        found: dict[str, list[Detection]] = defaultdict(list)
        for label in labels:
            if not label.wrong:
                truth[label.name].append(label)
                wanted[label.name] += 1
        for phrase in phrases:
            found[phrase.label].append(phrase)
        for name, detections in found.items():
            scores[name] += (detection.score for detection in detections)
            right[name] += match_to_labels(detections, truth[name], rsec)
    return {
        name: Curve.of(scores[name], np.ones(len(scores[name])), right[name], wanted[name]) for name in sorted(wanted)
    }


def window_curves(
    recordings: Iterable[tuple[Sequence[Label], Sequence[NamedDetection], Mapping[str, NDArray[np.float64]]]],
) -> dict[str, Curve]:
    """A curve for each labelled class, from each recording's labels, species, and windows for each class: (windows, 2).

    A window should be found if it holds half of a label, or a label fills half of it. A grazed one is left out.
    """
    scores: dict[str, list[float]] = defaultdict(list)
    right: dict[str, list[bool]] = defaultdict(list)
    wanted: Counter[str] = Counter()
    for labels, species, windows in recordings:
        for name, spans_s in windows.items():
            is_wanted, is_touched = np.zeros((2, len(spans_s)), np.bool_)
            for label in (label for label in labels if label.name == name and not label.wrong):
                shared_s = np.diff(spans_s.clip(label.start_s, label.end_s)).ravel()
                is_wanted |= shared_s >= np.minimum(np.diff(spans_s).ravel(), label.end_s - label.start_s) / 2
                is_touched |= shared_s > 0
            wanted[name] += int(is_wanted.sum())
            for hit in (hit for hit in species if hit.label == name):
                window = min(int(spans_s[:, 0].searchsorted(hit.start_s - 1e-4)), len(spans_s) - 1)
                if is_wanted[window] or not is_touched[window]:
                    scores[name].append(hit.score)
                    right[name].append(bool(is_wanted[window]))
    return {
        name: Curve.of(scores[name], np.ones(len(scores[name])), right[name], wanted[name]) for name in sorted(+wanted)
    }


def match_to_labels(detections: Sequence[Detection], labels: Sequence[Label], rsec: float = RSEC) -> list[bool]:
    """Whether each detection of one class and recording is right. The best ones claim their labels first."""
    unclaimed: list[Label | None] = [*sorted(labels, key=lambda label: label.start_s)]
    label_starts_s = np.sort([label.start_s for label in labels])
    reach_s = rsec * max((label.end_s - label.start_s for label in labels), default=0) + SCORING_FRAME_S
    starts_s = np.array([detection.start_s for detection in detections])
    firsts, ends = (np.searchsorted(label_starts_s, starts_s + shift_s) for shift_s in (-reach_s, reach_s))
    right = [False] * len(detections)
    for i in sorted(np.flatnonzero(ends > firsts).tolist(), key=lambda i: -detections[i].score):
        for k in range(firsts[i], ends[i]):
            if (label := unclaimed[k]) and _fits(detections[i], label, rsec):
                unclaimed[k], right[i] = None, True
                break
    return right


def mean_scores(curves: Iterable[Curve], threshold: float = DEFAULT_THRESHOLD) -> Scores:
    """Each class counts alike, however rare it is."""
    return Scores(*np.mean([curve.at(threshold) for curve in curves], axis=0).tolist())


def mean_eer(curves: Iterable[Curve]) -> float:
    return float(np.mean([curve.eer for curve in curves]))


def best_threshold(curves: Sequence[Curve], lowest: float = 0) -> float:
    """The hundredth, from `lowest` up, with the best mean F1: of several, the default or the middle one."""
    thresholds = [lowest, *(step / 100 for step in range(101) if step / 100 > lowest)]
    f1 = np.array([mean_scores(curves, threshold).f1 for threshold in thresholds])
    best = [thresholds[index] for index in np.flatnonzero(f1 == f1.max())]
    return DEFAULT_THRESHOLD if DEFAULT_THRESHOLD in best else best[len(best) // 2]


def _fits(detection: Detection, label: Label, rsec: float) -> bool:
    slack_s = rsec * (label.end_s - label.start_s)
    return abs(detection.start_s - label.start_s) <= slack_s and abs(detection.end_s - label.end_s) <= slack_s


def _covering(events: Sequence[Label | Detection], centres_s: NDArray[np.floating]) -> NDArray[np.int32]:
    """For each frame, the number from 1 of the last event that covers its centre, or 0."""
    numbers = np.zeros(len(centres_s), np.int32)
    spans = np.searchsorted(centres_s, [(event.start_s, event.end_s) for event in events])
    for number, (first, end) in enumerate(spans.tolist(), 1):
        numbers[first:end] = number
    return numbers
