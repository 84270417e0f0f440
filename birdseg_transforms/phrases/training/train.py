"""Training a bank of templates from labelled recordings."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import cast

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.audio.labelled import LabelledRecording
from birdseg_transforms.audio.spectrogram import STANDARD_GRID, Grid
from birdseg_transforms.blas import one_blas_thread
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.method import MAX_PHRASE_S, MIN_PHRASE_S, Method
from birdseg_transforms.phrases.bank import TemplateBank
from birdseg_transforms.phrases.matcher import Matcher
from birdseg_transforms.phrases.model import PhraseClass, PhraseModel
from birdseg_transforms.phrases.overlaps import SHARED_BAND
from birdseg_transforms.phrases.spectra import HIGH_GRID, LOW_GRID, PAPER_PHRASE_GRID
from birdseg_transforms.phrases.training.assessment import (
    Assessment,
    assess,
    best_f1_cut,
    calibrate_cut,
    held_out_margins,
)
from birdseg_transforms.phrases.training.augment import (
    augment_examples,
    augment_rejections,
    in_surroundings,
    pitch_shifted_negatives,
)
from birdseg_transforms.phrases.training.candidates import label_candidates
from birdseg_transforms.phrases.training.dataset import Dataset, ExampleOrigin, LabelledSpectrogram, portioned
from birdseg_transforms.phrases.training.excerpts import (
    TILES_BUDGET_S,
    Excerpt,
    choose_excerpts,
    distinct_labels,
    is_usable,
)
from birdseg_transforms.phrases.training.matchers import fit_matcher
from birdseg_transforms.phrases.training.negatives import background_noises, loud_noises, synthetic_birds
from birdseg_transforms.phrases.training.recipe import Recipe
from birdseg_transforms.phrases.training.snippets import cut_snippets, held_out_snippet_margins
from birdseg_transforms.phrases.training.svm import fit_verifier
from birdseg_transforms.phrases.training.vectors import VectorTrainer, zones_of
from birdseg_transforms.sampling import evenly_spaced
from birdseg_transforms.segmentation.dictionary import builtin_scorer
from birdseg_transforms.segmentation.network import Network

# Below this frequency, the standard grid has too few bands to tell calls apart.
_LOW_CALL_HZ = 400
# How much a nearby hit adds to a score, for a variable and for a stereotyped class. The second is told by its shape.
_BOUT_WEIGHTS = (0.4, 0.1)
_SONG_S = 0.8
_COPIES = 200
# Bounds the memory that copies of a long phrase take.
_MAX_COPIES_S, _MAX_SHARED_COPIES_S = 350, 90
_COPIES_PER_SHIFTED_NEGATIVE = 6
_SHARED_COPIES = 300
_MAX_SHARED_COPIES_OF_A_CLASS = 40


@dataclass(frozen=True)
class ClassReport:
    """What was learnt of one class. Of its `marked` labels, `examples` were used. With one, `assessment` is None."""

    label: str
    marked: int
    examples: int
    low_hz: float
    high_hz: float
    length_s: float
    assessment: Assessment | None


@dataclass(frozen=True)
class Training:
    """A trained bank, with a report on each class and the labels that were left out.

    `unusable` labels were too short or too long to be a phrase. `nameless` ones had no name while others did: as a
    class of their own, they would compete with the class that they belong to.
    """

    bank: TemplateBank
    reports: tuple[ClassReport, ...]
    unusable: tuple[ExampleOrigin, ...]
    nameless: tuple[ExampleOrigin, ...]


def train_templates(
    recordings: Sequence[LabelledRecording],
    *,
    method: Method | Recipe = Method.ADAPTIVE,
    complete_labels: bool = False,
    tiles_s: float = TILES_BUDGET_S,
    progress: Callable[[float], object] = lambda share_done: None,
) -> Training:
    """Learn every labelled class. Without `complete_labels`, other occurrences may have been left unmarked.

    Beside the examples, up to `tiles_s` of their recordings is read for what else is to be heard there.
    """
    recipe = method if isinstance(method, Recipe) else Recipe.of(Method(method))
    recordings, nameless = _without_nameless(recordings)
    marked = Counter(label.name for one in recordings for label in distinct_labels(one) if not label.wrong)
    if not marked:
        lengths = (
            f": one in {one.name} has {x.end_s - x.start_s:.3g} s"
            for one in recordings
            for x in one.labels
            if not x.wrong
        )
        limits = f"from {MIN_PHRASE_S:g} to {MAX_PHRASE_S:g} s long"
        raise BirdsegError(f"no label marks an example of a phrase {limits}{next(lengths, '')}")
    trainer = _Trainer(
        choose_excerpts(recordings, tiles_s), recipe, sorted(marked), complete=complete_labels or not recipe.cautious
    )
    with one_blas_thread():
        matchers = {name: trainer.matcher_of(name) for name in sorted(marked)}
        fitted = []
        alike = trainer.alike(matchers)
        for name, own_alike in zip(matchers, alike, strict=True):
            fitted.append(trainer.fit_class(name, matchers, [*compress(matchers, ~own_alike)], marked[name]))
            progress(len(fitted) / len(matchers))
        classes, reports = zip(*fitted, strict=True)
        model = PhraseModel(recipe.method, classes, alike & recipe.rivalry, trainer.network)
    unusable = (ExampleOrigin(one.name, label) for one in recordings for label in one.labels if not is_usable(label))
    return Training(TemplateBank.of(model), reports, tuple(unusable), nameless)


def _without_nameless(
    recordings: Sequence[LabelledRecording],
) -> tuple[Sequence[LabelledRecording], tuple[ExampleOrigin, ...]]:
    """Labels of which none has a name are one class. A recording that loses a label becomes partly labelled."""
    nameless = tuple(ExampleOrigin(one.name, label) for one in recordings for label in one.labels if not label.name)
    if len(nameless) in (0, sum(len(one.labels) for one in recordings)):
        return recordings, ()
    kept = []
    for one in recordings:
        named = tuple(label for label in one.labels if label.name)
        kept.append(replace(one, labels=named, partly_labelled=one.partly_labelled or named != one.labels))
    return kept, nameless


class _Trainer:
    """Fits one class after another. It keeps the datasets that classes share, one for each grid that is needed."""

    def __init__(self, excerpts: Sequence[Excerpt], recipe: Recipe, names: list[str], *, complete: bool) -> None:
        self._excerpts = excerpts
        self.network = builtin_scorer().network if recipe.vectors else None
        self._recipe = recipe
        self._names = names
        self._complete = complete
        self._rng = np.random.default_rng(0)
        self._real: dict[Grid, Dataset] = {}
        self._negatives: dict[Grid, list[Dataset]] = {}

    def matcher_of(self, name: str) -> Matcher:
        """Fit a class's matcher. The standard grid is preferred, since indexing computes that spectrogram anyway."""
        if not self._recipe.contrast:
            return fit_matcher(name, self._real_dataset(PAPER_PHRASE_GRID), self._recipe)
        labels = [label for excerpt in self._excerpts for label in excerpt.examples if label.name == name]
        bands_hz = [(label.low_hz or 0, label.high_hz) for label in labels if label.high_hz]
        lowest_hz, highest_hz = np.median(bands_hz, axis=0) if bands_hz else (0, STANDARD_GRID.high_hz)
        middle_hz = (lowest_hz + highest_hz) / 2
        high = lowest_hz > HIGH_GRID.low_hz and middle_hz > STANDARD_GRID.high_hz
        grid = HIGH_GRID if high else LOW_GRID if middle_hz < _LOW_CALL_HZ else STANDARD_GRID
        matcher = fit_matcher(name, self._real_dataset(grid), self._recipe)
        if grid == STANDARD_GRID and (matcher.low_hz + matcher.high_hz) / 2 < _LOW_CALL_HZ:
            matcher = fit_matcher(name, self._real_dataset(LOW_GRID), self._recipe)
        return matcher

    def fit_class(
        self, name: str, matchers: dict[str, Matcher], unlike: list[str], marked: int
    ) -> tuple[PhraseClass, ClassReport]:
        """Fit and calibrate a class's verifiers. `unlike` names the classes that sound nothing like it."""
        matcher, recipe = matchers[name], self._recipe
        real = self._real_dataset(matcher.view.grid)
        length_s = _length_s(real, name)
        datasets = [real, *(self._synthetic_datasets(real, name, unlike, length_s) if recipe.copies else ())]
        rivals = {other for other in matchers if other != name and _share_a_band(matcher, matchers[other])}
        labelled = label_candidates(name, matcher, datasets, rivals)
        verifier, used = fit_verifier(labelled, radial=recipe.radial)
        held_out = held_out_margins(labelled, used, recipe)
        cut = calibrate_cut(labelled, held_out) if recipe.calibrated else 0.0
        vector_verifier = None
        if self.network and (zones := zones_of(matcher)):
            vector_verifier, vector_margins = self._vector_trainer.fit_class(
                name, labelled, real, zones, length_s, self._complete
            )
            held_out += vector_margins
        snippets = cut_snippets(name, matcher, real, length_s) if recipe.snippets else None
        if snippets:
            held_out += held_out_snippet_margins(snippets, labelled, real, held_out - cut)
        bout_weight = float(np.interp(matcher.stereotypy, (0, 1), _BOUT_WEIGHTS)) if recipe.bouts else 0.0
        if recipe.calibrated and self._complete:
            cut = best_f1_cut(labelled, held_out, bout_weight, cut)
        verifier = replace(verifier, bias=verifier.bias - cut)
        examples = len(labelled.origins)
        assessment = assess(labelled, held_out - cut, bout_weight) if examples > 1 else None
        report = ClassReport(name, marked, examples, matcher.low_hz, matcher.high_hz, length_s, assessment)
        return PhraseClass(name, matcher, verifier, vector_verifier, snippets, bout_weight), report

    def alike(self, matchers: Mapping[str, Matcher]) -> NDArray[np.bool_]:
        """(classes, classes). Where two classes that sound nothing alike are both found, two birds sing at once."""
        return self._vector_trainer.alike(matchers) if self.network else np.ones((len(matchers),) * 2, np.bool_)

    @cached_property
    def _vector_trainer(self) -> VectorTrainer:
        return VectorTrainer(cast(Network, self.network), self._real_dataset(STANDARD_GRID))

    def _synthetic_datasets(self, real: Dataset, name: str, unlike: list[str], length_s: float) -> list[Dataset]:
        count = round(min(_COPIES / max(1, length_s) ** 0.5, _MAX_COPIES_S / length_s))
        # Other classes' songs are negatives. Laying them over some copies teaches that a song under one still counts.
        overlays = [
            real.around(real.examples(other)[0], 0)
            for other in unlike
            if min(length_s, _length_s(real, other)) > _SONG_S
        ]
        copies = augment_examples(real, name, count, self._rng, overlays=overlays)
        copies += pitch_shifted_negatives(real, name, count // _COPIES_PER_SHIFTED_NEGATIVE, self._rng)
        copies += augment_rejections(real, name, count, self._rng)
        return [*self._shared_negatives(real), *portioned(copies, real.grid)]

    def _real_dataset(self, grid: Grid) -> Dataset:
        if grid not in self._real:
            clips = (self._read(excerpt, grid) for excerpt in self._excerpts)
            self._real[grid] = Dataset(clips, grid, contrast=self._recipe.contrast)
        return self._real[grid]

    def _read(self, excerpt: Excerpt, grid: Grid) -> LabelledSpectrogram:
        clip = excerpt.read(grid, contrast=self._recipe.contrast, complete=self._complete)
        return in_surroundings(clip, grid) if excerpt.recording.is_clip and self._recipe.contrast else clip

    def _shared_negatives(self, real: Dataset) -> list[Dataset]:
        """Noises, synthetic birds, and augmented copies of every class.

        Without the other classes' copies, the verifier could learn that added noise is a sign of its own class.
        """
        if real.grid not in self._negatives:
            names = evenly_spaced(self._names, _SHARED_COPIES)
            count = min(_MAX_SHARED_COPIES_OF_A_CLASS, _SHARED_COPIES // len(names))
            counts = {name: min(count, round(_MAX_SHARED_COPIES_S / _length_s(real, name))) for name in names}
            copies = [copy for name in names for copy in augment_examples(real, name, counts[name], self._rng)]
            clips = background_noises(real.grid) + loud_noises(real.grid) + synthetic_birds(real.grid) + copies
            self._negatives[real.grid] = portioned(clips, real.grid)
        return self._negatives[real.grid]


def _length_s(dataset: Dataset, name: str) -> float:
    return float(np.median([annotation.end_s - annotation.start_s for annotation in dataset.examples(name)]))


def _share_a_band(one: Matcher, other: Matcher) -> bool:
    shared_hz = min(one.high_hz, other.high_hz) - max(one.low_hz, other.low_hz)
    return shared_hz > SHARED_BAND * min(one.high_hz - one.low_hz, other.high_hz - other.low_hz)
