"""Band powers on a grid of seconds and hertz, so that one model serves every sample rate."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import cv2
import numpy as np
import scipy.fft
from numpy.typing import NDArray

from birdseg_transforms.audio.sound import Floats, Samples, Sound, sample_scale
from birdseg_transforms.compiled import kernel, summing_kernel

# OpenCV would share a larger block among threads.
_BLOCK_VALUES = 1 << 16
# Float files may hold any value. Beyond this they are garbage, whose power would overflow.
_MAX_SAMPLE = 1e12
_RAISED_COSINE_MEAN = {"hann": 0.5, "hamming": 0.54}


@dataclass(frozen=True)
class Grid:
    """Frame i stands for the time from i to i + 1 hops. Bands are even in log(f + bend_hz), or in f without a bend."""

    window_s: float
    hop_s: float
    low_hz: float
    high_hz: float
    bands: int
    bend_hz: float | None = None
    taper: str = "hann"

    @cached_property
    def edges_hz(self) -> NDArray[np.float64]:
        """(bands + 1,)"""
        if self.bend_hz is None:
            return np.linspace(self.low_hz, self.high_hz, self.bands + 1)
        return np.geomspace(self.low_hz + self.bend_hz, self.high_hz + self.bend_hz, self.bands + 1) - self.bend_hz

    @property
    def centres_hz(self) -> NDArray[np.float64]:
        return (self.edges_hz[:-1] + self.edges_hz[1:]) / 2

    def transposition(self, factor: float) -> Floats:
        """The (bands, bands) matrix that divides every frequency by a factor."""
        sources = np.interp(self.centres_hz * factor, self.centres_hz, np.arange(self.bands))
        return np.asarray(np.maximum(0, 1 - abs(sources[:, np.newaxis] - np.arange(self.bands))), np.float32)

    def frames_in(self, seconds: float) -> int:
        """The number of whole hops."""
        return math.floor(seconds / self.hop_s + 1e-6)


# Models that use the same grid share one FFT pass.
STANDARD_GRID = Grid(window_s=512 / 48_000, hop_s=0.005, low_hz=200, high_hz=11_000, bands=64, bend_hz=5_500)


def band_power(sound: Sound, grid: Grid) -> Floats:
    """The spectrogram of a whole sound: (bands, frames)."""
    spectrograph = Spectrograph.of(grid, sound.sample_rate)
    return spectrograph.power(sound.samples, 0, 0, spectrograph.frame_count(len(sound.samples)))


@kernel
def pooled(power: Floats, factor: int) -> Floats:
    """The mean of every `factor` frames. Frames left over are dropped."""
    means = np.zeros((len(power), power.shape[1] // factor), np.float32)
    share = np.float32(1 / factor)
    for band in range(len(power)):
        source, target = power[band], means[band]
        # Constant strides vectorize, and these two are on the hot path.
        if factor == 2:
            for t in range(len(target)):
                target[t] = (source[2 * t] + source[2 * t + 1]) * share
        elif factor == 4:
            for t in range(len(target)):
                target[t] = (source[4 * t] + source[4 * t + 1] + source[4 * t + 2] + source[4 * t + 3]) * share
        else:
            for t in range(len(target)):
                for i in range(factor):
                    target[t] += source[factor * t + i] * share
    return means


class Spectrograph:
    """Turns samples at one rate into power per hertz on one grid, averaged over the channels.

    Averaging power, not samples, keeps a signal that is inverted or missing in one channel.
    Bands that reach above the Nyquist frequency are zero.
    """

    def __init__(self, grid: Grid, sample_rate: int) -> None:
        self.grid = grid
        self.sample_rate = sample_rate
        self.window_length = max(2, round(grid.window_s * sample_rate))
        self._hop_length = grid.hop_s * sample_rate
        resolving_length = round(sample_rate / np.diff(grid.edges_hz).min())
        self._fft_length = scipy.fft.next_fast_len(max(self.window_length, resolving_length), real=True)
        mean = _RAISED_COSINE_MEAN[grid.taper]
        window = mean - (1 - mean) * np.cos(2 * np.pi * np.arange(self.window_length) / self.window_length)
        self._window = (window / np.sqrt(np.sum(window**2) * sample_rate / 2)).astype(np.float32)
        self._bands, self._bins, self._shares = self._overlaps()

    @classmethod
    @lru_cache(maxsize=64)
    def of(cls, grid: Grid, sample_rate: int) -> Self:
        return cls(grid, sample_rate)

    def frame_count(self, sample_count: int) -> int:
        """The frames of a finished recording."""
        return self.grid.frames_in(sample_count / self.sample_rate) if sample_count >= self.window_length else 0

    def first_sample(self, frame: Any) -> Any:
        """Where the window of a frame, or of each of an array of frames, starts."""
        return np.floor((frame + 0.5) * self._hop_length - self.window_length / 2 + 0.5).astype(np.int64)

    def power(self, samples: Samples, offset: int, first_frame: int, end_frame: int) -> Floats:
        """(bands, end_frame - first_frame), from samples that start `offset` samples into the recording.

        Windows that overhang the samples are moved inside: padding would show as a click.
        """
        starts = self.first_sample(np.arange(first_frame, end_frame)) - offset
        starts = np.clip(starts, 0, len(samples) - self.window_length)
        channels = samples.shape[1]
        power = np.zeros((self.grid.bands, len(starts)), np.float32)
        block_frames = max(1, _BLOCK_VALUES // self._fft_length)
        frames = np.zeros((min(block_frames, len(starts)), self._fft_length), np.float32)
        # OpenCV leaves out the imaginary parts that are always zero. A column on each side takes their place.
        spectra = np.zeros((len(frames), self._fft_length + 2), np.float32)
        window = self._window * np.float32(sample_scale(samples))
        shares = self._shares / np.float32(channels)
        for channel in range(channels if len(self._bins) else 0):
            signal = np.ascontiguousarray(samples[:, channel])
            if signal.dtype != np.int16:
                signal = _without_garbage(signal)
            for first in range(0, len(starts), block_frames):
                block = starts[first : first + block_frames]
                _cut_frames(signal, block, window, frames)
                cv2.dft(
                    frames[: len(block)], spectra[: len(block), 1:-1], cv2.DFT_ROWS
                )  # Three times as fast as scipy's.
                _add_band_power(spectra[: len(block)], self._bands, self._bins, shares, power, first)
        return power

    def _overlaps(self) -> tuple[NDArray[np.int64], NDArray[np.int64], Floats]:
        """For each band and FFT bin that overlap: the band, the bin, and the bin's share of the band."""
        edges_hz = self.grid.edges_hz[:, np.newaxis]
        bin_hz = self.sample_rate / self._fft_length
        centres_hz = np.arange(min(self._fft_length // 2, math.ceil(self.grid.high_hz / bin_hz)) + 1) * bin_hz
        overlap_hz = np.minimum(edges_hz[1:], centres_hz + bin_hz / 2)
        overlap_hz -= np.maximum(edges_hz[:-1], centres_hz - bin_hz / 2)
        shares = overlap_hz / np.diff(edges_hz, axis=0)
        heard = edges_hz[1:] <= (self.sample_rate + bin_hz) / 2 + 1e-6
        bands, bins = np.nonzero(heard & (shares > 1e-4))
        return bands.copy(), bins.copy(), shares[bands, bins].astype(np.float32)


@kernel
def _without_garbage(signal: Floats) -> Floats:
    clean = np.empty_like(signal)
    for i in range(len(signal)):
        clean[i] = signal[i] if abs(signal[i]) < np.float32(_MAX_SAMPLE) else np.float32(0)
    return clean


@summing_kernel
def _cut_frames(signal: Samples, starts: NDArray[np.int64], window: Floats, frames: Floats) -> None:
    """Fill `frames` with windowed stretches of the signal, each less its mean, which removes any DC offset."""
    length = len(window)
    for row in range(len(starts)):
        stretch, frame = signal[starts[row] : starts[row] + length], frames[row]
        # Taking the first sample off beforehand makes a constant signal exactly silent.
        base, total = np.float32(stretch[0]), np.float32(0)
        for i in range(length):
            frame[i] = np.float32(stretch[i]) - base
            total += frame[i]
        mean = total / np.float32(length)
        for i in range(length):
            frame[i] = (frame[i] - mean) * window[i]


@kernel
def _add_band_power(
    spectra: Floats, bands: NDArray[np.int64], bins: NDArray[np.int64], shares: Floats, power: Floats, first: int
) -> None:
    """Add spectra of interleaved real and imaginary parts to `power`, from column `first` on."""
    frames, used_bins = len(spectra), bins[-1] + 1
    # The odd row length keeps a column from falling into one cache set.
    bin_power = np.empty((used_bins, frames | 1), np.float32)
    row = np.empty(used_bins, np.float32)
    for frame in range(frames):
        spectrum = spectra[frame]
        for k in range(used_bins):
            row[k] = spectrum[2 * k] * spectrum[2 * k] + spectrum[2 * k + 1] * spectrum[2 * k + 1]
        for k in range(used_bins):
            bin_power[k, frame] = row[k]
    for i in range(len(shares)):
        source, target, share = bin_power[bins[i]], power[bands[i], first : first + frames], shares[i]
        for frame in range(frames):
            target[frame] += share * source[frame]
