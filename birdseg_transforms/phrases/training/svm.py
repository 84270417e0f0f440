"""Fitting the verifier.

An ordinary radial SVM keeps about 800 support vectors here, too many to evaluate at archive speed. This is a reduced
SVM: the supports are cluster centres of the right and of the hardest wrong candidates, and only their weights are fit.
"""

from dataclasses import replace

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.phrases.training.candidates import LabelledCandidates, Target
from birdseg_transforms.phrases.verifier import Margins, Verifier

Mask = NDArray[np.bool_]

_HARD_NEGATIVES = 1_000
_MIN_SUPPORTS, _SUPPORTS_PER_EXAMPLE, _MAX_SUPPORTS = 48, 8, 320
_GAMMA = 1.25
_COST = 2.0
# Factors on `_COST`. An augmented copy counts for less, since noise may have buried its phrase. That happens more often
# in a variable class (the first value) than in a stereotyped one.
_COPY_COSTS = (0.4, 0.7)
_REJECTED_COST = 5.0
_EASY_MARGIN = -1.2
_NEWTON_STEPS = 20


def fit_verifier(labelled: LabelledCandidates, *, radial: bool) -> tuple[Verifier, Mask]:
    """The verifier, and the candidates that it was fit to.

    An unmarked candidate may be a phrase that the user passed over. It joins the negatives only if a verifier that
    has learnt from the sure ones rejects it.
    """
    right = labelled.targets == Target.POSITIVE
    wrong = (labelled.targets == Target.NEGATIVE) | (labelled.targets == Target.REJECTED)
    used = right | _highest(np.random.default_rng(0).random(len(wrong)), wrong)
    verifier = fit_to(labelled, used, radial=radial)
    for informed in (False, True):
        margins = verifier.margins(labelled.features)
        if informed:
            wrong |= (labelled.targets == Target.UNMARKED) & labelled.real & (margins < 0)
        used = right | _highest(margins, wrong) | (used & (margins > _EASY_MARGIN))
        verifier = fit_to(labelled, used, radial=radial)
    return verifier, used


def fit_to(labelled: LabelledCandidates, used: Mask, *, radial: bool) -> Verifier:
    """Fit once, to the `used` candidates. Every one that is not a positive counts as a negative."""
    features, targets, real = labelled.features[used], labelled.targets[used], labelled.real[used]
    right = targets == Target.POSITIVE
    copy_cost = np.interp(labelled.stereotypy, (0, 1), _COPY_COSTS)
    costs = _COST * np.select([real & (targets == Target.REJECTED), right & ~real], [_REJECTED_COST, copy_cost], 1)
    if right.all() or not right.any():
        nothing = np.zeros((0, features.shape[1]), np.float32)
        return Verifier(nothing, np.zeros(0, np.float32), bias=1.0 if right.any() else -1.0, gamma=0.0)
    if not radial:
        normal, bias = _solve(features, right, costs, np.eye(features.shape[1]))
        return Verifier(normal[np.newaxis], np.ones(1, np.float32), bias, gamma=0.0)
    each = min(_MAX_SUPPORTS, _MIN_SUPPORTS + _SUPPORTS_PER_EXAMPLE * len(labelled.origins)) // 2
    supports = np.concatenate([_centres(features[right], each), _centres(features[~right], each)])
    # Supports are most of a bank's size, and Beam holds several copies of a bank.
    verifier = Verifier(supports.astype(np.float16), np.zeros(len(supports), np.float32), bias=0.0, gamma=_GAMMA)
    weights, bias = _solve(
        verifier.kernels(features), right, costs, verifier.kernels(verifier.supports.astype(np.float32))
    )
    return replace(verifier, weights=weights, bias=bias)


def _solve(design: Floats, right: Mask, costs: Margins, penalty: NDArray[np.floating]) -> tuple[Floats, float]:
    """The weights and bias that minimize w' penalty w plus the squared hinge loss, by Newton's method.

    Each step is a ridge regression on the candidates that are inside the margin.
    """
    roots = np.sqrt(costs)
    rows = np.column_stack([design, np.ones(len(design))]) * (np.where(right, 1, -1) * roots)[:, np.newaxis]
    ridge = np.pad(penalty, (0, 1)) + 1e-4 * np.eye(rows.shape[1])
    inside = np.ones(len(rows), bool)
    for _ in range(_NEWTON_STEPS):
        active = rows[inside]
        solution = scipy.linalg.cho_solve(scipy.linalg.cho_factor(active.T @ active + ridge), roots[inside] @ active)
        before, inside = inside, rows @ solution < roots
        if (before != inside).mean() < 0.005 or not inside.any():
            break
    return solution[:-1].astype(np.float32), float(solution[-1])


def _centres(points: Floats, count: int) -> Floats:
    """Three rounds of k-means. The centres need only be spread out, and scikit-learn would spend longer seeding."""
    centres = points[np.random.default_rng(0).permutation(len(points))[:count]]
    for _ in range(3):
        nearest = (points @ centres.T - np.vecdot(centres, centres) / 2).argmax(axis=1)
        members = (np.unique(nearest)[:, np.newaxis] == nearest).astype(np.float32)
        centres = members @ points / members.sum(axis=1, keepdims=True)
    return centres


def _highest(values: Margins, among: Mask) -> Mask:
    chosen = np.zeros(len(values), bool)
    chosen[np.argsort(np.where(among, -values, np.inf))[:_HARD_NEGATIVES]] = True
    return chosen & among
