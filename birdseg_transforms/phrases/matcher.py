"""The candidates of one class."""

from collections.abc import Sequence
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


class Matches(NamedTuple):
    """`times_s` is (matches, 2): start and end. `paths` has each template's matches in turn, as (matches, rows, 2)."""

    times_s: Times
    similarities: Floats
    paths: Sequence[Indices]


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

    def bands_hz(self, spectra: Spectra, times_s: Times) -> Times:
        """Where the energy of each match lies. It is sought near the class's band, so that other birds stay out."""
        frames = np.rint(times_s / self.view.hop_s).astype(np.int64)
        return self.view.grid.edges_hz[_energetic_bands(spectra.levels(self.view.pool), frames, *self._sought_bands)]

    @cached_property
    def _sought_bands(self) -> tuple[int, int]:
        low, high = self.view.grid.edges_hz.searchsorted(self.band_hz).tolist()
        return max(0, low - _BAND_SLACK), min(self.view.grid.bands, high + _BAND_SLACK)

    def candidates(self, spectra: Spectra) -> Candidates:
        matches = self.matches(spectra)
        features = self.features(spectra, matches, np.ones(len(matches.times_s), np.bool_))
        return Candidates(matches.times_s, matches.similarities, features)

    def matches(self, spectra: Spectra) -> Matches:
        levels = spectra.levels(self.view.pool)
        paths, similarities = zip(*(template.match(levels) for template in self.templates), strict=True)
        frames = np.concatenate([outer_frames(spans) for spans in paths])
        return Matches(frames * np.float64(self.view.hop_s), np.concatenate(similarities), paths)

    def features(self, spectra: Spectra, matches: Matches, chosen: NDArray[np.bool_]) -> Floats:
        """What the verifier is shown of the chosen matches."""
        if not self.context:
            return region_features(spectra, self.view, matches.paths[0][chosen], self.templates[0])
        features, first = list[Floats](), 0
        for spans in matches.paths:
            own = spans.compress(chosen[first : first + len(spans)], axis=0)
            first += len(spans)
            if len(own) or not features:
                features.append(self.context.features(spectra, self.view, own))
        return features[0] if len(features) == 1 else np.concatenate(features)


@summing_kernel
def _energetic_bands(levels: Floats, frames: Indices, low: int, high: int) -> Indices:
    """For each first and end frame, the first band and the end."""
    bands, energies = np.empty_like(frames), np.empty(high - low)
    for match in range(len(frames)):
        least, most = 0.0, 0.0
        for band in range(low, high):
            energy = 0.0
            for frame in range(frames[match, 0], min(frames[match, 1], levels.shape[1])):
                energy += levels[band, frame] * levels[band, frame]
            energies[band - low] = energy
            least, most = energy if band == low else min(least, energy), max(most, energy)
        total = 0.0
        for i in range(high - low):
            # Noise leaves a little in every band, which would stretch a faint match over them all.
            total += max(energies[i] - 2 * least - 0.02 * most, 0.0)
            energies[i] = total
        below = within = 0
        for so_far in energies:
            below += int(so_far < BAND_TAIL * total)
            within += int(so_far < (1 - BAND_TAIL) * total)
        bands[match, 0], bands[match, 1] = low + below, low + within + 1 if total > 0 else high
    return bands


def outer_frames(spans: Indices) -> Indices:
    """Where each path starts and ends: (paths, 2)."""
    paths, rows, _ = spans.shape
    return spans.reshape(paths, 2 * rows)[:, :: 2 * rows - 1]


def boundary_errors(times: Times | Indices, start: float | Times, end: float | Times) -> Times:
    """The worse end's distance from a label's, as a share of the label's length: what the paper's RSEC bounds."""
    errors: Times = np.maximum(abs(times[:, 0] - start), abs(times[:, 1] - end)) / (end - start)
    return errors
