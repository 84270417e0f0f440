"""From verdicts on some hits of a class to the precision of all its hits, at any threshold.

The chance that a hit is right is taken to be a logistic function of the logit of its score. Curves are drawn from the
posterior, and each is averaged over the scores of all the lake's hits above a threshold.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit, logit

Values = NDArray[np.float64]

SCORE_BINS = 1000
CONFIDENCE = 0.9
LEAST_VERDICTS = 10
_QUANTILES = (0.5, (1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2)
_LOGITS = logit((np.arange(SCORE_BINS) + 0.5) / SCORE_BINS)
# Wide normal priors: on the log-odds at a score of 0.5, and on the log of the slope.
_OFFSET_SPREAD, _LOG_SLOPE_SPREAD = 4, 1.25
_GRID, _DRAWS = 40, 500


class Estimate(NamedTuple):
    """The median, and the ends of the range that holds the truth with `CONFIDENCE`. None is out of reach."""

    value: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Calibration:
    """For each draw, the number of right hits from each bin up: (draws, bins). `hits` counts all from each bin up."""

    right: Values
    hits: Values

    @classmethod
    def fit(cls, scores: Values, is_right: NDArray[np.bool_], histogram: NDArray[np.int64]) -> Self:
        """From the judged hits, which have to be chosen by nothing but their score, and a histogram of all."""
        bins = score_bins(scores)
        right, wrong = (np.bincount(bins[own], minlength=SCORE_BINS) for own in (is_right, ~is_right))
        offsets, slopes = _draw_curves(right, wrong)
        chances = expit(offsets[:, np.newaxis] + slopes[:, np.newaxis] * _LOGITS)
        unjudged = np.random.default_rng(0).binomial(histogram - right - wrong, chances)
        return cls(_from_each_up(unjudged + right), _from_each_up(histogram))

    def precision(self, threshold: float) -> Estimate | None:
        first = score_bins(np.array([threshold]))[0]
        return (
            Estimate(*np.quantile(self.right[:, first] / self.hits[first], _QUANTILES).tolist())
            if self.hits[first]
            else None
        )

    def threshold(self, precision: float, lowest: float) -> Estimate:
        """The lowest hundredth that gives this precision. At `high`, it is reached in nearly all draws."""
        thresholds = [lowest, *(step / 100 for step in range(100) if step / 100 > lowest)]
        reached = [(one, found) for one in thresholds if (found := self.precision(one))]
        value, high, low = (
            next((one for one, found in reached if (found[n] or 0) >= precision), None) for n in range(3)
        )
        return Estimate(value, low, high)


def score_bins(scores: Values) -> NDArray[np.intp]:
    return np.clip(scores * SCORE_BINS + 1e-9, 0, SCORE_BINS - 1).astype(np.intp)


def _draw_curves(right: NDArray[np.intp], wrong: NDArray[np.intp]) -> tuple[Values, Values]:
    """The posterior is laid out on a grid, which closes in on where it is not negligible."""
    used = np.flatnonzero(right + wrong)
    spreads = np.array([_OFFSET_SPREAD, _LOG_SLOPE_SPREAD])
    lows, highs = -4 * spreads, 4 * spreads
    for _ in range(3):
        steps = (highs - lows) / (_GRID - 1)
        points = lows + steps * np.indices((_GRID, _GRID)).reshape(2, -1).T
        odds = points[:, :1] + np.exp(points[:, 1:]) * _LOGITS[used]
        fit = (log_expit(odds) * (right + wrong)[used] - odds * wrong[used]).sum(axis=1)
        fit -= ((points / spreads) ** 2).sum(axis=1) / 2
        weights = np.exp(fit - fit.max())
        lows, highs = points[weights > 1e-4].min(axis=0) - steps, points[weights > 1e-4].max(axis=0) + steps
    drawn = np.random.default_rng(0).choice(points, _DRAWS, p=weights / weights.sum())
    return drawn[:, 0], np.exp(drawn[:, 1])


def _from_each_up(counts: NDArray[np.int64]) -> Values:
    return np.flip(np.flip(counts, -1).cumsum(-1, dtype=np.float64), -1)
