"""The fine structure of a long song, which tells one male from his neighbour.

A template of a whole song is too coarse for that, and bends to fit. Snippets of it are matched rigidly, anywhere inside
a candidate, on a spectrogram that keeps only its strokes. So distance, echo and a louder bird change little.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.audio.spectrogram import Grid
from birdseg_transforms.compiled import summing_kernel
from birdseg_transforms.phrases.matcher import Times
from birdseg_transforms.phrases.spectra import Spectra, View

# A candidate whose margin is already below this is not worth the time.
_HOPELESS_MARGIN = -1.6
_NOISE_FLOORS = 3
_REACH = 2
_SLACK_S = 0.1
_OUTSIDE_WEIGHT = 0.1


@dataclass(frozen=True, eq=False)
class Snippets:
    """`strokes` is (examples, snippets, frames, bands), from band `low` up. Each snippet has a length of 1.

    It is zero away from the song's own strokes, and what is heard there hardly counts.

    A candidate gains `weight` for each unit of correlation above `neutral`, and loses down to `least`.
    """

    pool: int
    low: int
    strokes: Floats
    weight: float
    neutral: float
    least: float

    def fits(self, bands: int) -> bool:
        shaped = self.strokes.ndim == 4 and self.strokes.size > 0 and self.strokes.dtype == np.float32
        return shaped and self.pool > 0 and 0 <= self.low <= bands - self.strokes.shape[3]

    def margins(self, spectra: Spectra, grid: Grid, times_s: Times, so_far: Times) -> Times:
        correlations = np.full(len(times_s), self.least)
        for i in np.flatnonzero(so_far > _HOPELESS_MARGIN):
            correlations[i] = max(self.least, self.correlations(spectra, grid, *times_s[i]).max())
        margins = self.weight * (correlations - self.neutral)
        # Scores would otherwise round to 1, and no longer rank the hits.
        return np.asarray(np.minimum(margins, np.log1p(np.maximum(margins, 0))))

    def correlations(self, spectra: Spectra, grid: Grid, start_s: float, end_s: float) -> Floats:
        """With each example: the mean over its snippets of the best correlation within that stretch."""
        examples, count, frames, bands = self.strokes.shape
        heard = strokes_of(
            spectra, View(grid, self.pool), (self.low, self.low + bands), start_s - _SLACK_S, end_s + _SLACK_S
        )
        rows, masks = self._rows
        best = _best_correlations(heard @ rows, np.square(heard) @ masks, frames)
        return np.asarray(best.reshape(examples, count).mean(axis=1))

    @cached_property
    def _rows(self) -> tuple[Floats, Floats]:
        """Each frame of each snippet, and what each of its cells counts for: (bands, frames of all snippets)."""
        rows = np.ascontiguousarray(self.strokes.reshape(-1, self.strokes.shape[3]).T)
        return rows, np.where(rows, np.float32(1), np.float32(_OUTSIDE_WEIGHT))


def strokes_of(spectra: Spectra, view: View, bands: tuple[int, int], start_s: float, end_s: float) -> Floats:
    """The log spectrogram less its local mean: (frames, bands)."""
    first, end = (max(0, round(time_s / view.hop_s)) for time_s in (start_s, end_s))
    power = spectra.pooled(view.pool)[bands[0] : bands[1], first:end]
    return _sharpened(np.log(np.add(power.T, np.float32(_NOISE_FLOORS), order="C")))


@summing_kernel
def _sharpened(levels: Floats) -> Floats:
    frames, bands = levels.shape
    strokes, around = np.empty_like(levels), np.empty(bands + 2 * _REACH, np.float32)
    share = np.float32(1 / (2 * _REACH + 1) ** 2)
    for frame in range(frames):
        for band in range(bands):
            around[_REACH + band] = 0
        for other in range(frame - _REACH, frame + _REACH + 1):
            row = levels[min(max(0, other), frames - 1)]
            for band in range(bands):
                around[_REACH + band] += row[band]
        for i in range(_REACH):
            around[i], around[_REACH + bands + i] = around[_REACH], around[_REACH + bands - 1]
        for band in range(bands):
            total = np.float32(0)
            for i in range(2 * _REACH + 1):
                total += around[band + i]
            strokes[frame, band] = (levels[frame, band] + levels[frame, max(0, band - 1)]) / 2 - share * total
    return strokes


@summing_kernel
def _best_correlations(products: Floats, energies: Floats, frames: int) -> Floats:
    """Both are (frames heard, snippets * frames): each frame that was heard against each frame of a snippet."""
    best = np.zeros(products.shape[1] // frames, np.float32)
    for t in range(len(products) - frames + 1):
        for snippet in range(len(best)):
            product, energy = np.float32(0), np.float32(1e-3)
            for i in range(frames):
                product += products[t + i, snippet * frames + i]
                energy += energies[t + i, snippet * frames + i]
            best[snippet] = max(best[snippet], product / np.sqrt(energy))
    return best
