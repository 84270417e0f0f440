"""The trained classes of a bank, and how they search a shard."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.audio.noise_floor import noise_floor
from birdseg_transforms.audio.shards import MARGIN_S, Shard
from birdseg_transforms.audio.spectrogram import STANDARD_GRID, Grid
from birdseg_transforms.method import Method
from birdseg_transforms.phrases.matcher import Matcher
from birdseg_transforms.phrases.overlaps import OWN_OVERLAP, Phrase
from birdseg_transforms.phrases.snippets import Snippets
from birdseg_transforms.phrases.spectra import Spectra
from birdseg_transforms.phrases.vectors import NoteVectors, VectorVerifier
from birdseg_transforms.phrases.verifier import BOUT_S, Verifier, scores_of
from birdseg_transforms.segmentation.network import Network

# Neighbouring shards may place a phrase a little differently, so both report those this near to their edge.
_EDGE_SLACK_S = 0.5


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

    def search(self, shard: Shard, threshold: float) -> list[Phrase]:
        origin_s = max(shard.origin_s, shard.start_s - self._reach_s)
        spectra = {grid: self._spectra(shard, grid, origin_s) for grid in self._matched_grids}
        first_s, last_s = shard.start_s - _EDGE_SLACK_S, shard.end_s + _EDGE_SLACK_S
        vectors, phrases = None, []
        for one in self.classes:
            matcher, own_spectra = one.matcher, spectra[one.matcher.view.grid]
            times_s, similarities, features = matcher.candidates(own_spectra)
            if not len(times_s) or not one.is_heard(shard.sample_rate):
                continue
            margins = one.verifier.margins(features)
            if one.vector_verifier and self.network:
                vectors = vectors or NoteVectors.of_shard(self.network, shard)
                described = vectors.describe(origin_s + times_s, one.vector_verifier.zones)
                margins += one.vector_verifier.margins(described, similarities)
            if one.snippets:
                margins += one.snippets.margins(own_spectra, matcher.view.grid, times_s, margins)
            scores = scores_of(margins, times_s, one.bout_weight)
            for i in (scores >= threshold).nonzero()[0].tolist():
                start_s, end_s = (round(origin_s + time_s, 6) for time_s in times_s[i].tolist())
                if first_s <= (start_s + end_s) / 2 <= last_s:
                    band_hz = matcher.band_of(own_spectra, times_s[i]) if self.measures_bands else matcher.band_hz
                    similarity = min(1.0, similarities.item(i))
                    phrases.append(Phrase(one.label, start_s, end_s, *band_hz, similarity, scores.item(i)))
        return phrases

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
