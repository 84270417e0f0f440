"""Cross-validation of one class: calibrating its decision boundary (the cut), and estimating precision and recall."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.method import DEFAULT_THRESHOLD
from birdseg_transforms.phrases.overlaps import survivors
from birdseg_transforms.phrases.training.candidates import LabelledCandidates, Target
from birdseg_transforms.phrases.training.dataset import ExampleOrigin
from birdseg_transforms.phrases.training.recipe import Recipe
from birdseg_transforms.phrases.training.svm import Mask, fit_to
from birdseg_transforms.phrases.vectors import VectorVerifier
from birdseg_transforms.phrases.verifier import Margins, margins_of, scores_of
from birdseg_transforms.phrases.warping import Indices

_FOLDS = 3
_FOLD_STRETCH_S = 5
_MAX_CUT = 0.2
_MAX_SHIFT, _CUT_BLUR, _PULL = 0.8, 0.12, 1.0
_HITS_PER_EXAMPLE = 20
_MISFIT_SCORE = 0.25


@dataclass(frozen=True)
class Assessment:
    """Cross-validated figures for one class.

    `unmarked_hits` may be right or wrong, so `precision` leaves them out. `misfits` are the examples that score lowest,
    the worst first.
    """

    precision: float | None
    recall: float
    unmarked_hits: int
    misfits: tuple[ExampleOrigin, ...]


def held_out_vector_margins(
    labelled: LabelledCandidates, described: Floats, fit: Callable[[Mask], VectorVerifier]
) -> Margins:
    """The vector verifier's margin for each real candidate, from a fit that has not seen the candidate's example.

    `fit` makes a verifier from a mask of the examples.
    """
    folds, examples = _example_folds(labelled.origins), labelled.examples[: len(described)]
    margins = fit(np.ones(len(folds), bool)).margins(described, labelled.similarities).astype(np.float64)
    for fold in np.unique(folds) if len(folds) > 1 else ():
        own = (examples >= 0) & (folds[examples] == fold)
        margins[own] = fit(folds != fold).margins(described[own], labelled.similarities[own])
    return margins


def held_out_margins(labelled: LabelledCandidates, used: Mask, recipe: Recipe) -> Margins:
    """The SVM's margin for each real candidate, from a fit without the candidate's fold.

    An example and its augmented copies share a fold. The templates are not fit again.
    """
    count = len(labelled.times_s)
    folds = np.arange(len(used)) % _FOLDS
    folds[:count] = labelled.times_s[:, 0] // _FOLD_STRETCH_S % _FOLDS
    folds = np.where(labelled.examples >= 0, _example_folds(labelled.origins)[labelled.examples], folds)
    margins = np.empty(count)
    for fold in range(_FOLDS):
        verifier = fit_to(
            labelled, used & ((folds != fold) | ((labelled.examples < 0) & ~labelled.real)), radial=recipe.radial
        )
        held_out = np.flatnonzero(folds[:count] == fold)
        margins[held_out] = verifier.margins(labelled.features[held_out])
    return margins


def neutral_level(usual: float, rejected: NDArray[np.floating]) -> float:
    """The value of a measure that should leave a score unchanged. It is raised if rejected hits reach `usual`."""
    return max(usual, float(np.quantile(rejected, 0.75))) if len(rejected) else usual


def calibrate_cut(labelled: LabelledCandidates, held_out: Margins) -> float:
    """The margin from which a candidate counts as a hit. It is stricter if held-out examples pass by a wide margin."""
    margins = held_out[labelled.targets[: len(held_out)] == Target.POSITIVE]
    typical = np.median(margins) if len(labelled.origins) > 1 and len(margins) else 1.0
    return float(np.clip((typical - 0.1) / 2, -_MAX_CUT, _MAX_CUT))


def best_f1_cut(labelled: LabelledCandidates, held_out: Margins, bout_weight: float, usual: float) -> float:
    """The cut with the best held-out F1, with a penalty for straying from `usual`. It needs complete labels."""
    targets = labelled.targets[: len(held_out)]
    scores = scores_of(held_out, labelled.times_s, bout_weight)
    likeliest = np.argsort(-scores)[: _HITS_PER_EXAMPLE * len(labelled.origins)]
    kept = _distinct(labelled, scores, likeliest)
    wrong = kept[np.isin(targets[kept], [Target.NEGATIVE, Target.REJECTED])]
    cuts = usual + np.linspace(-_MAX_SHIFT, _MAX_SHIFT, 33)
    hits, false_hits = (
        expit((margins_of(scores[some])[:, np.newaxis] - cuts) / _CUT_BLUR).sum(axis=0)
        for some in (targets == Target.POSITIVE, wrong)
    )
    f1 = 2 * hits / (hits + false_hits + len(labelled.origins))
    return float(cuts[np.argmax(f1 - _PULL / len(labelled.origins) * (cuts - usual) ** 2)])


def assess(labelled: LabelledCandidates, margins: Margins, bout_weight: float) -> Assessment:
    count = len(margins)
    scores, targets = scores_of(margins, labelled.times_s, bout_weight), labelled.targets[:count]

    right = targets == Target.POSITIVE
    example_scores = np.zeros(len(labelled.origins))
    example_scores[labelled.examples[:count][right]] = scores[right]
    hits = int((example_scores >= DEFAULT_THRESHOLD).sum())
    others = targets[_distinct(labelled, scores, np.flatnonzero(scores >= DEFAULT_THRESHOLD))].tolist()
    false_hits = others.count(Target.NEGATIVE) + others.count(Target.REJECTED)
    return Assessment(
        precision=hits / (hits + false_hits) if hits + false_hits else None,
        recall=hits / len(example_scores),
        unmarked_hits=others.count(Target.UNMARKED),
        misfits=tuple(labelled.origins[i] for i in example_scores.argsort() if example_scores[i] < _MISFIT_SCORE),
    )


def _example_folds(origins: list[ExampleOrigin]) -> Indices:
    """Each example's fold. Folds are whole recordings if there are enough, as one bird's phrases are too alike."""
    recordings, numbers = np.unique([origin.recording for origin in origins], return_inverse=True)
    return (numbers if len(recordings) >= _FOLDS else np.arange(len(origins))) % _FOLDS


def _distinct(labelled: LabelledCandidates, scores: Margins, candidates: Indices) -> Indices:
    """The candidates that remain once each overlap is settled in favour of the higher score, as in detection."""
    candidates = candidates[labelled.times_s[candidates, 0].argsort(kind="stable")]
    boxes = np.column_stack([labelled.times_s[candidates], np.zeros((len(candidates), 3))])
    return np.asarray(candidates[survivors(boxes, scores[candidates], np.ones((1, 1), np.bool_))])
