"""The SVM that tells a class from other sounds that resemble its templates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.compiled import kernel
from birdseg_transforms.phrases.matcher import Times
from birdseg_transforms.phrases.warping import Indices

Margins = NDArray[np.float64]

BOUT_S = 3.0
# A neighbour's margin counts within this range, and its middle changes nothing.
_BOUT_LOW, _BOUT_HIGH, _BOUT_NEUTRAL = -1.0, 0.5, -0.5
_LOGITS_PER_MARGIN = 3.0


@dataclass(frozen=True, eq=False)
class Verifier:
    """A weighted sum of kernels around `supports`, (supports, values). The kernel is radial, or linear at gamma 0."""

    supports: NDArray[np.floating]
    weights: Floats
    bias: float
    gamma: float

    def margins(self, features: Floats) -> Margins:
        """Positive for the class. The SVM aims its training examples at 1 and -1."""
        return (self.kernels(features) @ self.weights).astype(np.float64) + self.bias

    def kernels(self, features: Floats) -> Floats:
        """(candidates, supports)"""
        scaled, offsets = self._expanded
        exponents: Floats = features @ scaled
        if not self.gamma:
            return exponents
        exponents -= offsets
        exponents -= self.gamma * np.vecdot(features, features)[:, np.newaxis]
        np.exp(exponents, out=exponents)
        return exponents

    @cached_property
    def _expanded(self) -> tuple[Floats, Floats]:
        supports, gamma = self.supports.astype(np.float32), np.float32(self.gamma)
        return np.ascontiguousarray((2 * gamma or 1) * supports.T), gamma * np.vecdot(supports, supports)


def scores_of(margins: Margins, times_s: Times, bout_weight: float) -> Margins:
    """From 0 to 1. Birds repeat themselves, so the best other candidate nearby has a say."""
    starts_s, likely = times_s[:, 0], (margins > _BOUT_LOW).nonzero()[0]
    likely = likely[starts_s[likely].argsort()]
    firsts = starts_s[likely].searchsorted(starts_s - BOUT_S)
    return _scores(margins, times_s, likely, firsts, bout_weight)


def margins_of(scores: Margins) -> Margins:
    return np.asarray(logit(scores) / _LOGITS_PER_MARGIN)


@kernel
def _scores(margins: Margins, times_s: Times, likely: Indices, firsts: Indices, bout_weight: float) -> Margins:
    """`likely` are those that can have a say, by their start. `firsts` is where each one's neighbours begin."""
    scores = np.empty(len(margins))
    for i in range(len(margins)):
        start_s, end_s, best = times_s[i, 0], times_s[i, 1], _BOUT_LOW
        for position in range(firsts[i], len(likely)):
            other = likely[position]
            if times_s[other, 0] > start_s + BOUT_S:
                break
            if margins[other] > best and (times_s[other, 0] >= end_s or times_s[other, 1] <= start_s):
                best = margins[other]
        margin = margins[i] + bout_weight * (min(best, _BOUT_HIGH) - _BOUT_NEUTRAL)
        scores[i] = 1 / (1 + np.exp(-_LOGITS_PER_MARGIN * margin))
    return scores
