"""The candidates of one class."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.compiled import summing_kernel
from birdseg_transforms.phrases.features import Context, region_features
from birdseg_transforms.phrases.spectra import Spectra, View
from birdseg_transforms.phrases.template import Template
from birdseg_transforms.phrases.warping import Indices

Times = NDArray[np.float64]

# A band leaves out this share of the energy at each end.
BAND_TAIL = 0.02
_BAND_SLACK = 5


class Candidates(NamedTuple):
    """`times_s` is (candidates, 2): start and end. `features` is (candidates, values)."""

    times_s: Times
    similarities: Floats
    features: Floats


@dataclass(frozen=True, eq=False)
class Matcher:
    """The templates of a class, the commonest variant first. Without a `context`, there is only one."""

    view: View
    templates: tuple[Template, ...]
    context: Context | None
    low_hz: float
    high_hz: float

    @property
    def stereotypy(self) -> float:
        """From 0, where the examples hardly resemble each other, to 1."""
        return self.context.stereotypy if self.context else 0.0

    @property
    def band_hz(self) -> tuple[float, float]:
        return self.low_hz, self.high_hz

    def band_of(self, spectra: Spectra, time_s: Times) -> tuple[float, float]:
        """Where the energy of one match lies. It is sought near the class's band, so that other birds stay out."""
        edges_hz = self.view.grid.edges_hz
        first, end = (round(seconds / self.view.hop_s) for seconds in time_s.tolist())
        low, high = _energetic_bands(spectra.levels(self.view.pool), first, end, *self._sought_bands)
        return edges_hz.item(low), edges_hz.item(high)

    @cached_property
    def _sought_bands(self) -> tuple[int, int]:
        low, high = self.view.grid.edges_hz.searchsorted(self.band_hz).tolist()
        return max(0, low - _BAND_SLACK), min(self.view.grid.bands, high + _BAND_SLACK)

    def candidates(self, spectra: Spectra) -> Candidates:
        levels = spectra.levels(self.view.pool)
        found: list[tuple[Indices, Floats, Floats]] = []
        for template in self.templates:
            spans, similarities = template.match(levels)
            if found and not len(spans):
                continue
            if self.context:
                features = self.context.features(spectra, self.view, spans)
            else:
                features = region_features(spectra, self.view, spans, template)
            found.append((outer_frames(spans), similarities, features))
        frames, similarities, features = found[0] if len(found) == 1 else map(np.concatenate, zip(*found, strict=True))
        return Candidates(frames * np.float64(self.view.hop_s), similarities, features)


@summing_kernel
def _energetic_bands(levels: Floats, first: int, end: int, low: int, high: int) -> tuple[int, int]:
    energies = np.zeros(high - low)
    for band in range(low, high):
        for level in levels[band, first:end]:
            energies[band - low] += level * level
    # Noise leaves a little in every band, which would stretch a faint match over them all.
    totals = np.cumsum(np.maximum(energies - 2 * energies.min() - 0.02 * energies.max(), 0))
    if totals[-1] <= 0:
        return low, high
    below, within = (totals < BAND_TAIL * totals[-1]).sum(), (totals < (1 - BAND_TAIL) * totals[-1]).sum()
    return low + below, low + within + 1


def outer_frames(spans: Indices) -> Indices:
    """Where each path starts and ends: (paths, 2)."""
    paths, rows, _ = spans.shape
    return spans.reshape(paths, 2 * rows)[:, :: 2 * rows - 1]


def boundary_errors(times: Times | Indices, start: float | Times, end: float | Times) -> Times:
    """The worse end's distance from a label's, as a share of the label's length: what the paper's RSEC bounds."""
    errors: Times = np.maximum(abs(times[:, 0] - start), abs(times[:, 1] - end)) / (end - start)
    return errors
