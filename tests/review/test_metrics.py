import numpy as np
import pytest

from birdseg_transforms.audio.labelled import Label
from birdseg_transforms.phrases.bank import Phrase
from birdseg_transforms.review.metrics import (
    Curve,
    best_threshold,
    frame_curve,
    match_to_labels,
    mean_scores,
    phrase_curves,
)


def found(start_s, end_s, score=1.0, label="a"):
    return Phrase(label, start_s, end_s, 0, 0, 0, score)


def random_recording(seed):
    rng = np.random.default_rng(seed)
    spans = [(start_s, start_s + rng.choice([0.2, 0.5, 1])) for start_s in rng.uniform(0, 10, 40).round(2)]
    labels = [Label(*span, "a") for span in sorted(spans[:8])]
    return labels, [found(*span, rng.integers(10) / 10) for span in spans[8:]]


@pytest.mark.parametrize("threshold", [0, 0.5, 0.9])
def test_frame_scores_equal_a_count_frame_by_frame(threshold):
    recordings = [(10, *random_recording(seed)) for seed in range(3)]
    frames = [
        [any(event.start_s <= (frame + 0.5) * 0.01 < event.end_s for event in events) for events in (labels, kept)]
        for _, labels, segments in recordings
        for kept in [[segment for segment in segments if segment.score >= threshold]]
        for frame in range(1000)
    ]
    labelled, marked = np.transpose(frames)
    precision, recall = labelled[marked].mean(), marked[labelled].mean()
    expected = precision, recall, 2 * precision * recall / (precision + recall)
    assert frame_curve(recordings).at(threshold) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(20))
def test_judging_equals_trying_every_label(seed):
    labels, detections = random_recording(seed)
    unclaimed, expected = list(labels), [False] * len(detections)
    for index, detection in sorted(enumerate(detections), key=lambda pair: -pair[1].score):
        for label in unclaimed:
            errors_s = abs(detection.start_s - label.start_s), abs(detection.end_s - label.end_s)
            if max(errors_s) <= 0.5 * (label.end_s - label.start_s):
                unclaimed.remove(label)
                expected[index] = True
                break
    assert match_to_labels(detections, labels) == expected


def test_a_worked_example():
    labels = [Label(0, 1, "a"), Label(2, 3, "a"), Label(4, 5, "a"), Label(6, 7, "b"), Label(8, 9, "a", wrong=True)]
    phrases = [found(0, 1, 0.9), found(0.1, 1, 0.8), found(2.5, 3.5, 0.7), found(4, 5.6, 0.6), found(8, 9, 0.2)]
    curves = phrase_curves([(labels, phrases), ([], [found(6, 7, 0.9, "b"), found(0, 1, 0.9, "c")])])
    assert [*curves] == ["a", "b"]
    assert curves["a"].at(0.5) == pytest.approx((2 / 4, 2 / 3, 4 / 7))
    assert (curves["a"].eer, curves["b"].eer) == pytest.approx((1 / 3, 1))
    assert mean_scores(curves.values()).f1 == pytest.approx(2 / 7)
    assert best_threshold([curves["a"]]) == 0.66


def test_tied_scores_are_kept_or_cut_together():
    assert Curve.of([0.7, 0.7], [1, 1], [1, 0], wanted=1).eer == 0.5


def test_nothing_found():
    curve = phrase_curves([([Label(0, 1, "a")], [])])["a"]
    assert (curve.at(), curve.eer, best_threshold([curve])) == ((0, 0, 0), 1, 0.5)
