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
from birdseg_transforms.method import Method
from birdseg_transforms.phrases.assessment import Assessment, assess, best_cut, caution, held_out_margins
from birdseg_transforms.phrases.bank import TemplateBank
from birdseg_transforms.phrases.copies import (
    commotion,
    decoys,
    in_surroundings,
    noisy_copies,
    rejected_copies,
    strangers,
    weather,
)
from birdseg_transforms.phrases.excerpts import (
    MAX_PHRASE_S,
    MIN_PHRASE_S,
    TILES_BUDGET_S,
    Excerpt,
    choose_excerpts,
    distinct_labels,
    is_usable,
    spread,
)
from birdseg_transforms.phrases.lessons import gather_lessons
from birdseg_transforms.phrases.matcher import Matcher
from birdseg_transforms.phrases.model import PhraseClass, PhraseModel
from birdseg_transforms.phrases.overlaps import SHARED_BAND
from birdseg_transforms.phrases.recipe import Recipe
from birdseg_transforms.phrases.reel import Clip, Reel, Source
from birdseg_transforms.phrases.shaping import shape_matcher
from birdseg_transforms.phrases.snippet_cutting import cut_snippets, held_out_snippet_margins
from birdseg_transforms.phrases.spectra import HIGH_GRID, LOW_GRID, PAPER_GRID
from birdseg_transforms.phrases.svm import fit_verifier
from birdseg_transforms.phrases.vector_fitting import VectorLessons, zones_of
from birdseg_transforms.segmentation.dictionary import builtin_scorer
from birdseg_transforms.segmentation.network import Network

# Below this, the standard grid has too few bands to tell calls apart.
_LOW_CALL_HZ = 400
# For a variable and for a stereotyped class. The second is told by its shape, and neighbours would only blur that.
_BOUT_WEIGHTS = (0.4, 0.1)
_SONG_S = 0.8
_COPIES = 200
# Bounds the memory that copies of a long phrase take.
_MAX_COPIES_S, _MAX_SHARED_COPIES_S = 350, 90
_COPIES_PER_DECOY = 6
_SHARED_COPIES = 300
_MAX_SHARED_COPIES_OF_A_CLASS = 40


@dataclass(frozen=True)
class ClassReport:
    """`examples` of the `marked` ones were learnt from. A single example allows no `assessment`."""

    label: str
    marked: int
    examples: int
    low_hz: float
    high_hz: float
    length_s: float
    assessment: Assessment | None


@dataclass(frozen=True)
class Training:
    """`unusable` holds the labels that were too short or too long to be a phrase.

    `nameless` holds those whose name was forgotten. As a class they would compete with the one that they belong to.
    """

    bank: TemplateBank
    reports: tuple[ClassReport, ...]
    unusable: tuple[Source, ...]
    nameless: tuple[Source, ...]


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
        matchers = {name: trainer.shape(name) for name in sorted(marked)}
        taught = []
        alike = trainer.alike(matchers)
        for name, own_alike in zip(matchers, alike, strict=True):
            taught.append(trainer.teach(name, matchers, [*compress(matchers, ~own_alike)], marked[name]))
            progress(len(taught) / len(matchers))
        classes, reports = zip(*taught, strict=True)
        model = PhraseModel(recipe.method, classes, alike & recipe.rivalry, trainer.network)
    unusable = (Source(one.name, label) for one in recordings for label in one.labels if not is_usable(label))
    return Training(TemplateBank.of(model), reports, tuple(unusable), nameless)


def _without_nameless(
    recordings: Sequence[LabelledRecording],
) -> tuple[Sequence[LabelledRecording], tuple[Source, ...]]:
    """Labels of which none has a name are one class. A recording that loses a label becomes partly labelled."""
    nameless = tuple(Source(one.name, label) for one in recordings for label in one.labels if not label.name)
    if len(nameless) in (0, sum(len(one.labels) for one in recordings)):
        return recordings, ()
    kept = []
    for one in recordings:
        named = tuple(label for label in one.labels if label.name)
        kept.append(replace(one, labels=named, partly_labelled=one.partly_labelled or named != one.labels))
    return kept, nameless


class _Trainer:
    """Holds the material that classes share, made once for each grid that is needed."""

    def __init__(self, excerpts: Sequence[Excerpt], recipe: Recipe, names: list[str], *, complete: bool) -> None:
        self._excerpts = excerpts
        self.network = builtin_scorer().network if recipe.vectors else None
        self._recipe = recipe
        self._names = names
        self._complete = complete
        self._rng = np.random.default_rng(0)
        self._real: dict[Grid, Reel] = {}
        self._others: dict[Grid, Reel] = {}

    def shape(self, name: str) -> Matcher:
        """Stay on the standard grid wherever it serves: the segmenter pays for that spectrogram anyway."""
        if not self._recipe.contrast:
            return shape_matcher(name, self._real_reel(PAPER_GRID), self._recipe)
        labels = [label for excerpt in self._excerpts for label in excerpt.examples if label.name == name]
        bands_hz = [(label.low_hz or 0, label.high_hz) for label in labels if label.high_hz]
        lowest_hz, highest_hz = np.median(bands_hz, axis=0) if bands_hz else (0, STANDARD_GRID.high_hz)
        middle_hz = (lowest_hz + highest_hz) / 2
        high = lowest_hz > HIGH_GRID.low_hz and middle_hz > STANDARD_GRID.high_hz
        grid = HIGH_GRID if high else LOW_GRID if middle_hz < _LOW_CALL_HZ else STANDARD_GRID
        matcher = shape_matcher(name, self._real_reel(grid), self._recipe)
        if grid == STANDARD_GRID and (matcher.low_hz + matcher.high_hz) / 2 < _LOW_CALL_HZ:
            matcher = shape_matcher(name, self._real_reel(LOW_GRID), self._recipe)
        return matcher

    def teach(
        self, name: str, matchers: dict[str, Matcher], unlike: list[str], marked: int
    ) -> tuple[PhraseClass, ClassReport]:
        matcher, recipe = matchers[name], self._recipe
        real = self._real_reel(matcher.view.grid)
        length_s = _length_s(real, name)
        reels = [real, *(self._made_up_reels(real, name, unlike, length_s) if recipe.copies else ())]
        rivals = {other for other in matchers if other != name and _share_a_band(matcher, matchers[other])}
        lessons = gather_lessons(name, matcher, reels, rivals)
        verifier, used = fit_verifier(lessons, radial=recipe.radial)
        held_out = held_out_margins(lessons, used, recipe)
        cut = caution(lessons, held_out) if recipe.calibrated else 0.0
        vector_verifier = None
        if self.network and (zones := zones_of(matcher)):
            vector_verifier, vector_margins = self._vector_lessons.teach(
                name, lessons, real, zones, length_s, self._complete
            )
            held_out += vector_margins
        snippets = cut_snippets(name, matcher, real, length_s) if recipe.snippets else None
        if snippets:
            held_out += held_out_snippet_margins(snippets, lessons, real, held_out - cut)
        bout_weight = float(np.interp(matcher.stereotypy, (0, 1), _BOUT_WEIGHTS)) if recipe.bouts else 0.0
        if recipe.calibrated and self._complete:
            cut = best_cut(lessons, held_out, bout_weight, cut)
        verifier = replace(verifier, bias=verifier.bias - cut)
        examples = len(lessons.sources)
        assessment = assess(lessons, held_out - cut, bout_weight) if examples > 1 else None
        report = ClassReport(name, marked, examples, matcher.low_hz, matcher.high_hz, length_s, assessment)
        return PhraseClass(name, matcher, verifier, vector_verifier, snippets, bout_weight), report

    def alike(self, matchers: Mapping[str, Matcher]) -> NDArray[np.bool_]:
        """(classes, classes). Where two classes that sound nothing alike are both found, two birds sing at once."""
        return self._vector_lessons.alike(matchers) if self.network else np.ones((len(matchers),) * 2, np.bool_)

    @cached_property
    def _vector_lessons(self) -> VectorLessons:
        return VectorLessons(cast(Network, self.network), self._real_reel(STANDARD_GRID))

    def _made_up_reels(self, real: Reel, name: str, unlike: list[str], length_s: float) -> list[Reel]:
        count = round(min(_COPIES / max(1, length_s) ** 0.5, _MAX_COPIES_S / length_s))
        # Other classes' examples are negatives, and would teach that a song under one of them is a negative too.
        over = [
            real.around(real.examples(other)[0], 0)
            for other in unlike
            if min(length_s, _length_s(real, other)) > _SONG_S
        ]
        copies = noisy_copies(real, name, count, self._rng, over=over)
        copies += decoys(real, name, count // _COPIES_PER_DECOY, self._rng)
        copies += rejected_copies(real, name, count, self._rng)
        return [self._others_reel(real), Reel(copies, real.grid, contrast=True)]

    def _real_reel(self, grid: Grid) -> Reel:
        if grid not in self._real:
            clips = (self._read(excerpt, grid) for excerpt in self._excerpts)
            self._real[grid] = Reel(clips, grid, contrast=self._recipe.contrast)
        return self._real[grid]

    def _read(self, excerpt: Excerpt, grid: Grid) -> Clip:
        clip = excerpt.read(grid, contrast=self._recipe.contrast, complete=self._complete)
        return in_surroundings(clip, grid) if excerpt.recording.is_clip and self._recipe.contrast else clip

    def _others_reel(self, real: Reel) -> Reel:
        """Weather, strange birds, and noisy copies of every class, so that noise is no sign of the class itself."""
        if real.grid not in self._others:
            names = spread(self._names, _SHARED_COPIES)
            count = min(_MAX_SHARED_COPIES_OF_A_CLASS, _SHARED_COPIES // len(names))
            counts = {name: min(count, round(_MAX_SHARED_COPIES_S / _length_s(real, name))) for name in names}
            copies = [copy for name in names for copy in noisy_copies(real, name, counts[name], self._rng)]
            clips = weather(real.grid) + commotion(real.grid) + strangers(real.grid) + copies
            self._others[real.grid] = Reel(clips, real.grid, contrast=True)
        return self._others[real.grid]


def _length_s(reel: Reel, name: str) -> float:
    return float(np.median([mark.end_s - mark.start_s for mark in reel.examples(name)]))


def _share_a_band(one: Matcher, other: Matcher) -> bool:
    shared_hz = min(one.high_hz, other.high_hz) - max(one.low_hz, other.low_hz)
    return shared_hz > SHARED_BAND * min(one.high_hz - one.low_hz, other.high_hz - other.low_hz)
