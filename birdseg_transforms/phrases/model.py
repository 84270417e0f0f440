"""The trained classes of a bank, and how they search a shard."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import cast

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.audio.noise_floor import noise_floor
from birdseg_transforms.audio.shards import MARGIN_S, Shard
from birdseg_transforms.audio.spectrogram import STANDARD_GRID, Grid
from birdseg_transforms.method import Method
from birdseg_transforms.phrases.matcher import Matcher, Matches
from birdseg_transforms.phrases.overlaps import OWN_OVERLAP, Phrase
from birdseg_transforms.phrases.snippets import Snippets
from birdseg_transforms.phrases.spectra import Spectra
from birdseg_transforms.phrases.vectors import NoteVectors, VectorVerifier
from birdseg_transforms.phrases.verifier import BOUT_S, Margins, Verifier, scores_of
from birdseg_transforms.segmentation.network import Network

# Neighbouring shards may place a phrase a little differently, so both report those this near to their edge.
_EDGE_SLACK_S = 0.5
# Such a margin has no say in a bout, and no bout can raise its score to this.
_HOPELESS_MARGIN, _HOPELESS_SCORE = -1.0, 0.15


@dataclass(frozen=True, eq=False)
class PhraseClass:
    label: str
    matcher: Matcher
    verifier: Verifier
    vector_verifier: VectorVerifier | None
    snippets: Snippets | None
    bout_weight: float

    def __post_init__(self) -> None:
        # Compiled loops trust these sizes, and a model file may be damaged.
        matcher, context = self.matcher, self.matcher.context
        bands = matcher.view.grid.bands
        fitting = all(one.reference.shape == one.region.shape == (one.rows, bands) for one in matcher.templates)
        if not fitting or not all(part.fits(bands) for part in (context, self.snippets) if part):
            raise ValueError(f"the parts of {self.label!r} do not fit together")

    def is_heard(self, sample_rate: int) -> bool:
        return self.matcher.low_hz + self.matcher.high_hz < sample_rate

    def scores(
        self, spectra: Spectra, matches: Matches, vectors: Callable[[], NoteVectors], threshold: float
    ) -> Margins:
        """A match that the network has all but ruled out stays below `_HOPELESS_SCORE`, whatever the SVM says.

        The SVM costs the most, so it sees such matches only if the threshold is lower than that.
        """
        times_s, margins = matches.times_s, np.zeros(len(matches.times_s))
        if self.vector_verifier:
            described = vectors().describe(times_s, self.vector_verifier.zones)
            margins += self.vector_verifier.margins(described, matches.similarities)
        # Snippets can still save a long song that another bird has drowned.
        hopeful = margins > (-np.inf if self.snippets else _HOPELESS_MARGIN)
        # Apart, because BLAS rounds a row by its place in the matrix, and no score may depend on the threshold.
        for shown in (hopeful, ~hopeful) if threshold < _HOPELESS_SCORE else (hopeful,):
            if np.count_nonzero(shown):
                margins[shown] += self.verifier.margins(self.matcher.features(spectra, matches, shown))
        np.minimum(margins, _HOPELESS_MARGIN, out=margins, where=~hopeful)
        if self.snippets:
            margins += self.snippets.margins(spectra, self.matcher.view.grid, times_s, margins)
        return scores_of(margins, times_s, self.bout_weight)


@dataclass(frozen=True, eq=False)
class PhraseModel:
    """`rivals` is (classes, classes): the pairs that could be taken for each other, and so compete for a sound.

    The bank has its own copy of the `network`, so that its rows do not depend on a lake's dictionary.
    It uses `floor_margin_s` of a shard's margins, for the noise floor and for phrases that cross the edge.
    """

    method: Method
    classes: tuple[PhraseClass, ...]
    rivals: NDArray[np.bool_]
    network: Network | None
    floor_margin_s: int = MARGIN_S
    measures_bands: bool = True
    own_overlap: float = OWN_OVERLAP

    def __post_init__(self) -> None:
        needs_network = any(one.vector_verifier for one in self.classes)
        if not self.classes or self.rivals.shape != (len(self.classes),) * 2 or needs_network > bool(self.network):
            raise ValueError("the parts of the bank do not fit together")

    @cached_property
    def grids(self) -> frozenset[Grid]:
        return self._matched_grids | {STANDARD_GRID} if self.network else self._matched_grids

    def search(self, shard: Shard, thresholds: Sequence[float]) -> list[Phrase]:
        """The phrases that reach the threshold of their class."""
        origin_s = max(shard.origin_s, shard.start_s - self._reach_s)
        spectra = {grid: self._spectra(shard, grid, origin_s) for grid in self._matched_grids}
        vectors = cache(lambda: NoteVectors.of_shard(cast(Network, self.network), shard, origin_s))
        phrases: list[Phrase] = []
        for one, threshold in zip(self.classes, thresholds, strict=True):
            if not one.is_heard(shard.sample_rate):
                continue
            own_spectra = spectra[one.matcher.view.grid]
            if not len((matches := one.matcher.matches(own_spectra)).times_s):
                continue
            scores = one.scores(own_spectra, matches, vectors, threshold)
            if not len(found := (scores >= threshold).nonzero()[0]):
                continue
            times_s = matches.times_s[found]
            bands_hz = (
                one.matcher.bands_hz(own_spectra, times_s)
                if self.measures_bands
                else [one.matcher.band_hz] * len(found)
            )
            measures = np.round(origin_s + times_s, 6), bands_hz, matches.similarities[found].clip(max=1), scores[found]
            phrases += (Phrase(one.label, *row) for row in np.column_stack(measures).tolist())
        first_s, last_s = shard.start_s - _EDGE_SLACK_S, shard.end_s + _EDGE_SLACK_S
        return [phrase for phrase in phrases if first_s <= (phrase.start_s + phrase.end_s) / 2 <= last_s]

    @cached_property
    def _matched_grids(self) -> frozenset[Grid]:
        return frozenset(one.matcher.view.grid for one in self.classes)

    @cached_property
    def _reach_s(self) -> int:
        """How much of a shard's margins can matter. Whole seconds keep pooled frames in step from shard to shard."""
        matchers = [one.matcher for one in self.classes]
        longest_s = max(template.rows * matcher.view.hop_s for matcher in matchers for template in matcher.templates)
        return min(self.floor_margin_s, math.ceil(BOUT_S + longest_s))

    def _spectra(self, shard: Shard, grid: Grid, origin_s: float) -> Spectra:
        contrast = self.method == Method.ADAPTIVE
        around = shard.power_between(grid, shard.start_s - self.floor_margin_s, shard.end_s + self.floor_margin_s)
        scale = 1 / noise_floor(around) if contrast else np.float32(1)
        return Spectra(shard.power_between(grid, origin_s, shard.end_s + self._reach_s) * scale, contrast=contrast)
