import numpy as np
import pytest
from scipy.special import expit, logit

from birdseg_transforms.review.calibration import SCORE_BINS, Calibration, score_bins

CHANCES = {
    "logistic": lambda scores: expit(2 * logit(scores) - 1),
    "linear": lambda scores: scores,
    "step": lambda scores: np.where(scores > 0.7, 0.99, 0.1),
}


def fitted(rng, chance, count):
    """Most hits are weak, and the verdicts are spread evenly over the scores."""
    scores = 0.2 + 0.8 * rng.beta(0.6, 1.2, 5_000)
    is_right = rng.random(len(scores)) < chance(scores)
    weights = 1 / np.bincount((scores * 10).astype(int))[(scores * 10).astype(int)]
    judged = rng.choice(len(scores), count, replace=False, p=weights / weights.sum())
    histogram = np.bincount(score_bins(scores), minlength=SCORE_BINS)
    return Calibration.fit(scores[judged], is_right[judged], histogram), lambda cut: is_right[scores >= cut].mean()


@pytest.mark.parametrize("shape", CHANCES)
def test_the_ranges_hold_the_truth_about_as_often_as_they_claim(shape):
    rng, held, kept = np.random.default_rng(0), [], []
    for _ in range(25):
        calibration, true_precision = fitted(rng, CHANCES[shape], 50)
        _, low, high = calibration.precision(0.5)
        held.append(low <= true_precision(0.5) <= high)
        sure = calibration.threshold(0.9, 0.2).high
        kept += [true_precision(sure) >= 0.9] if sure else []
    assert min(np.mean(held), np.mean(kept)) >= 0.8
    assert len(kept) > 8


def test_more_verdicts_narrow_the_range_around_the_true_threshold():
    few, many = (fitted(np.random.default_rng(1), CHANCES["logistic"], count) for count in (40, 2_000))
    (_, few_low, few_high), (value, low, high) = (one.threshold(0.9, 0.2) for one, _ in (few, many))
    assert low <= value <= high < low + (few_high - few_low) / 3
    assert many[1](value) == pytest.approx(0.9, abs=0.02)


def test_a_class_that_is_always_wrong_has_no_threshold():
    calibration, _ = fitted(np.random.default_rng(2), np.zeros_like, 50)
    assert calibration.threshold(0.9, 0.2) == (None, None, None)
