"""What the verifier is shown of a match."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.compiled import summing_kernel
from birdseg_transforms.phrases.spectra import RunningTotals, Spectra, View, average_spans
from birdseg_transforms.phrases.template import Template
from birdseg_transforms.phrases.texture import TEXTURE_CHANNELS, TEXTURE_POOL, TEXTURE_ZONES
from birdseg_transforms.phrases.warping import Indices

_PAPER_POWER = np.float32(0.1)
_FLANKS = 4
_SIDE_EDGES_S = (0.0, 0.1, 0.2, 0.44)
_SIDES = 2 * (len(_SIDE_EDGES_S) - 1)
_TEXTURE_REACH_S = 1.0
# The patch, its mean spectrum, the sides, the texture inside and the texture around are each scaled to a length,
# which is their say in the distance between two matches. A nearly silent part stays shorter.
_VARIABLE = np.array([0.7, 0.6, 0.6, 1.0, 1.4])
_STEREOTYPED = np.array([1.0, 0.5, 1.0, 0.35, 0.35])
_NEAR_SILENCE = 0.004
_DURATION_WEIGHT = 0.3
_STRENGTH_WEIGHT = 0.025


def region_features(spectra: Spectra, view: View, spans: Indices, template: Template) -> Floats:
    """The paper's: the aligned magnitudes inside the prominent region, compressed."""
    aligned = average_spans(spectra.totals(view.pool, halved=False), spans)
    return np.maximum(aligned[:, template.region], 0) ** _PAPER_POWER


@dataclass(frozen=True)
class Context:
    """The aligned patch in `cells` steps of time, with its surroundings, in a range of bands and of texture zones.

    Its size is the same for every template of a class, so they share one verifier.
    As `stereotypy` goes from 0 to 1, the exact patch counts for more and the texture for less.
    """

    cells: int
    bands: tuple[int, int]
    zones: tuple[int, int]
    stereotypy: float

    @cached_property
    def _lengths(self) -> Floats:
        return np.asarray(_VARIABLE + self.stereotypy * (_STEREOTYPED - _VARIABLE), np.float32)

    def fits(self, bands: int) -> bool:
        return (
            self.cells > 0
            and 0 <= self.bands[0] < self.bands[1] <= bands
            and 0 <= self.zones[0] <= self.zones[1] <= TEXTURE_ZONES
        )

    def features(self, spectra: Spectra, view: View, spans: Indices) -> Floats:
        return _describe(
            spectra.totals(view.pool, halved=True),
            spectra.texture_totals,
            spans,
            self.cells,
            self.bands[0] // 2,
            (self.bands[1] + 1) // 2,
            self.zones[0] * TEXTURE_CHANNELS,
            self.zones[1] * TEXTURE_CHANNELS,
            view.pool,
            view.hop_s,
            self._lengths,
        )


@summing_kernel
def _describe(
    totals: RunningTotals,
    textures: RunningTotals,
    spans: Indices,
    cells: int,
    low: int,
    high: int,
    first_texture: int,
    end_texture: int,
    pool: int,
    hop_s: float,
    lengths: Floats,
) -> Floats:
    rows, width, grain = spans.shape[1], high - low, end_texture - first_texture
    reach = round(_TEXTURE_REACH_S / hop_s)
    # The stretches that are averaged: cells, flanks, the whole, the sides, then two of texture.
    whole = cells + _FLANKS
    spectra = whole + 1 + _SIDES
    firsts, ends = np.empty(spectra + 2, np.int64), np.empty(spectra + 2, np.int64)
    grain_at = spectra * width
    parts = (0, whole * width, (whole + 1) * width, grain_at, grain_at + grain, grain_at + 2 * grain)
    features = np.empty((len(spans), parts[-1] + 2), np.float32)
    for path in range(len(spans)):
        start, end = spans[path, 0, 0], spans[path, rows - 1, 1]
        for cell in range(cells):
            first_row = cell * rows // cells
            last_row = max(first_row, (cell + 1) * rows // cells - 1)
            firsts[cell], ends[cell] = spans[path, first_row, 0], spans[path, last_row, 1]
        step = max(1, (end - start) // 4)
        for flank, first in enumerate((start - 2 * step, start - step, end, end + step)):
            firsts[cells + flank], ends[cells + flank] = first, first + step
        firsts[whole], ends[whole] = start, end
        for k in range(_SIDES // 2):
            near, far = round(_SIDE_EDGES_S[k] / hop_s), round(_SIDE_EDGES_S[k + 1] / hop_s)
            firsts[whole + 1 + 2 * k], ends[whole + 1 + 2 * k] = start - far, start - near
            firsts[whole + 2 + 2 * k], ends[whole + 2 + 2 * k] = end + near, end + far
        for k, around in enumerate((0, reach)):
            firsts[spectra + k] = (start - around) * pool // TEXTURE_POOL
            ends[spectra + k] = (end + around) * pool // TEXTURE_POOL + 1

        # Unsigned indices spare numba the test for negative ones, which would stop these loops from vectorizing.
        for k in range(spectra):
            before, after = (min(max(0, firsts[k]), len(totals) - 1), min(max(0, ends[k]), len(totals) - 1))
            share = 1 / (ends[k] - firsts[k])
            for i in range(width):
                band = np.uint64(low + i)
                features[path, np.uint64(k * width + i)] = (totals[after, band] - totals[before, band]) * share
        for k in range(spectra, spectra + 2):
            before, after = (min(max(0, firsts[k]), len(textures) - 1), min(max(0, ends[k]), len(textures) - 1))
            share, at = 1 / (ends[k] - firsts[k]), parts[3 + k - spectra]
            for i in range(grain):
                channel = np.uint64(first_texture + i)
                mean = np.float32((textures[after, channel] - textures[before, channel]) * share)
                features[path, np.uint64(at + i)] = np.sqrt(max(np.float32(0), mean))

        for part, length in enumerate(lengths):
            at, size = parts[part], parts[part + 1] - parts[part]
            energy = np.float32(_NEAR_SILENCE * (size + 1))
            for i in range(size):
                energy += features[path, np.uint64(at + i)] ** 2
            factor = length / np.sqrt(energy)
            for i in range(size):
                features[path, np.uint64(at + i)] *= factor
            if part == 0:
                features[path, -1] = _STRENGTH_WEIGHT * np.log(energy / size)
        features[path, -2] = _DURATION_WEIGHT * np.log((end - start) * hop_s)
    return features
