"""The forms of a spectrogram that matching and verifying read, each made once for all classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.audio.spectrogram import Grid, pooled
from birdseg_transforms.compiled import summing_kernel
from birdseg_transforms.phrases.texture import TEXTURE_POOL, texture
from birdseg_transforms.phrases.warping import Indices

RunningTotals = NDArray[np.float64]

PAPER_PHRASE_GRID = Grid(window_s=0.025, hop_s=0.01, low_hz=7 * 10_000 / 64, high_hz=10_000, bands=57, taper="hamming")
LOW_GRID = Grid(window_s=2048 / 48_000, hop_s=0.02, low_hz=40, high_hz=1_640, bands=64)
HIGH_GRID = Grid(window_s=256 / 48_000, hop_s=0.005, low_hz=8_000, high_hz=24_000, bands=64)

# The fourth root of steady noise's median power, in noise floors.
_NOISE_LEVEL = 1.15


@dataclass(frozen=True)
class View:
    """How a class looks at a spectrogram: `pool` frames of the grid make one."""

    grid: Grid
    pool: int

    @property
    def hop_s(self) -> float:
        return self.grid.hop_s * self.pool


class Spectra:
    """`power` is (bands, frames). With `contrast`, it is in multiples of each band's noise floor."""

    def __init__(self, power: Floats, *, contrast: bool) -> None:
        self.power = power
        self._contrast = contrast
        self._pooled = {1: power}
        self._levels: dict[int, Floats] = {}
        self._totals: dict[tuple[int, bool], RunningTotals] = {}

    def fresh(self) -> Spectra:
        """The same power, without the forms made so far. Those of minutes of sound are too large to keep."""
        return Spectra(self.power, contrast=self._contrast)

    def pooled(self, pool: int) -> Floats:
        if pool not in self._pooled:
            self._pooled[pool] = _pooled_by(self.power, pool)
        return self._pooled[pool]

    def levels(self, pool: int) -> Floats:
        """What templates are matched against: (bands, frames // pool)."""
        if pool not in self._levels:
            power = _pooled_by(self.power, pool)
            self._levels[pool] = _above_noise(power) if self._contrast else np.sqrt(power)
        return self._levels[pool]

    def totals(self, pool: int, *, halved: bool) -> RunningTotals:
        """Running totals of the levels. Halving the bands makes them forgive a small change of pitch."""
        if (pool, halved) not in self._totals:
            levels = self.levels(pool)
            self._totals[pool, halved] = running_totals(_halved(levels) if halved else levels)
        return self._totals[pool, halved]

    @cached_property
    def texture_totals(self) -> RunningTotals:
        return running_totals(texture(self.levels(TEXTURE_POOL)))


def average_spans(totals: RunningTotals, spans: Indices) -> Floats:
    """The mean spectrum from each `spans[..., 0]` up to `spans[..., 1]`. Frames out of range count as zero."""
    first, end = (totals.take(spans[..., side], axis=0, mode="clip") for side in (0, 1))
    means: Floats = ((end - first) / np.diff(spans)).astype(np.float32)
    return means


@summing_kernel
def running_totals(values: Floats) -> RunningTotals:
    """(frames + 1, bands) from (bands, frames): the mean over any stretch then costs one subtraction."""
    bands, frames = values.shape
    totals = np.empty((frames + 1, bands), np.float64)
    for band in range(bands):
        totals[0, band] = 0
    for frame in range(frames):
        for band in range(bands):
            totals[frame + 1, band] = totals[frame, band] + values[band, frame]
    return totals


@summing_kernel
def _above_noise(power: Floats) -> Floats:
    levels = np.empty(power.shape, np.float32)
    for band in range(len(power)):
        for frame in range(power.shape[1]):
            levels[band, frame] = max(np.float32(0), np.sqrt(np.sqrt(power[band, frame])) - np.float32(_NOISE_LEVEL))
    return levels


def _pooled_by(power: Floats, pool: int) -> Floats:
    """In fours where it can be, for which `pooled` has a fast loop."""
    if pool > 4 and not pool % 4:
        return _pooled_by(pooled(power, 4), pool // 4)
    return pooled(power, pool) if pool > 1 else power


def _halved(levels: Floats) -> Floats:
    halved, odd = levels[::2] * np.float32(2), levels[1::2]
    halved += odd
    halved[1:] += odd[:-1]
    halved *= np.float32(0.25)
    return halved
