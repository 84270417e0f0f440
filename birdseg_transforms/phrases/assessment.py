"""How well a class was learnt, judged on examples that its verifier has not seen."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.method import DEFAULT_THRESHOLD
from birdseg_transforms.phrases.lessons import Lessons, Verdict
from birdseg_transforms.phrases.overlaps import survivors
from birdseg_transforms.phrases.recipe import Recipe
from birdseg_transforms.phrases.reel import Source
from birdseg_transforms.phrases.svm import Mask, fit_to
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
    """Precision leaves out `unmarked_hits`, which may be right or wrong. `misfits` has the worst first."""

    precision: float | None
    recall: float
    unmarked_hits: int
    misfits: tuple[Source, ...]


def held_out_vector_margins(lessons: Lessons, described: Floats, fit: Callable[[Mask], VectorVerifier]) -> Margins:
    """For the real candidates. `fit` takes a mask of the examples, so that none is judged by itself."""
    folds, examples = _example_folds(lessons.sources), lessons.examples[: len(described)]
    margins = fit(np.ones(len(folds), bool)).margins(described, lessons.similarities).astype(np.float64)
    for fold in np.unique(folds) if len(folds) > 1 else ():
        own = (examples >= 0) & (folds[examples] == fold)
        margins[own] = fit(folds != fold).margins(described[own], lessons.similarities[own])
    return margins


def held_out_margins(lessons: Lessons, used: Mask, recipe: Recipe) -> Margins:
    """For the real candidates, from verifiers fit without their fold of examples and copies. The templates stay."""
    count = len(lessons.times_s)
    folds = np.arange(len(used)) % _FOLDS
    folds[:count] = lessons.times_s[:, 0] // _FOLD_STRETCH_S % _FOLDS
    folds = np.where(lessons.examples >= 0, _example_folds(lessons.sources)[lessons.examples], folds)
    margins = np.empty(count)
    for fold in range(_FOLDS):
        verifier = fit_to(
            lessons, used & ((folds != fold) | ((lessons.examples < 0) & ~lessons.real)), radial=recipe.radial
        )
        held_out = np.flatnonzero(folds[:count] == fold)
        margins[held_out] = verifier.margins(lessons.features[held_out])
    return margins


def neutral_level(usual: float, rejected: NDArray[np.floating]) -> float:
    """The level of a measure that speaks neither for a hit nor against it. Wrong hits must not gain by it."""
    return max(usual, float(np.quantile(rejected, 0.75))) if len(rejected) else usual


def caution(lessons: Lessons, held_out: Margins) -> float:
    """The margin at which to cut. A class whose unseen examples pass with room to spare can afford to be strict."""
    margins = held_out[lessons.verdicts[: len(held_out)] == Verdict.RIGHT]
    typical = np.median(margins) if len(lessons.sources) > 1 and len(margins) else 1.0
    return float(np.clip((typical - 0.1) / 2, -_MAX_CUT, _MAX_CUT))


def best_cut(lessons: Lessons, held_out: Margins, bout_weight: float, usual: float) -> float:
    """Complete labels show the false hits too. The cut with the best F1, which is drawn towards the `usual` one."""
    verdicts = lessons.verdicts[: len(held_out)]
    scores = scores_of(held_out, lessons.times_s, bout_weight)
    likeliest = np.argsort(-scores)[: _HITS_PER_EXAMPLE * len(lessons.sources)]
    kept = _distinct(lessons, scores, likeliest)
    wrong = kept[np.isin(verdicts[kept], [Verdict.WRONG, Verdict.REJECTED])]
    cuts = usual + np.linspace(-_MAX_SHIFT, _MAX_SHIFT, 33)
    hits, false_hits = (
        expit((margins_of(scores[some])[:, np.newaxis] - cuts) / _CUT_BLUR).sum(axis=0)
        for some in (verdicts == Verdict.RIGHT, wrong)
    )
    f1 = 2 * hits / (hits + false_hits + len(lessons.sources))
    return float(cuts[np.argmax(f1 - _PULL / len(lessons.sources) * (cuts - usual) ** 2)])


def assess(lessons: Lessons, margins: Margins, bout_weight: float) -> Assessment:
    count = len(margins)
    scores, verdicts = scores_of(margins, lessons.times_s, bout_weight), lessons.verdicts[:count]

    right = verdicts == Verdict.RIGHT
    example_scores = np.zeros(len(lessons.sources))
    example_scores[lessons.examples[:count][right]] = scores[right]
    hits = int((example_scores >= DEFAULT_THRESHOLD).sum())
    others = verdicts[_distinct(lessons, scores, np.flatnonzero(scores >= DEFAULT_THRESHOLD))].tolist()
    false_hits = others.count(Verdict.WRONG) + others.count(Verdict.REJECTED)
    return Assessment(
        precision=hits / (hits + false_hits) if hits + false_hits else None,
        recall=hits / len(example_scores),
        unmarked_hits=others.count(Verdict.UNMARKED),
        misfits=tuple(lessons.sources[i] for i in example_scores.argsort() if example_scores[i] < _MISFIT_SCORE),
    )


def _example_folds(sources: list[Source]) -> Indices:
    """Whole recordings where there are enough: a bird resembles itself more than it does its neighbour."""
    recordings, numbers = np.unique([source.recording for source in sources], return_inverse=True)
    return (numbers if len(recordings) >= _FOLDS else np.arange(len(sources))) % _FOLDS


def _distinct(lessons: Lessons, scores: Margins, candidates: Indices) -> Indices:
    """Those of the candidates that would be reported."""
    candidates = candidates[lessons.times_s[candidates, 0].argsort(kind="stable")]
    boxes = np.column_stack([lessons.times_s[candidates], np.zeros((len(candidates), 3))])
    return np.asarray(candidates[survivors(boxes, scores[candidates], np.ones((1, 1), np.bool_))])
