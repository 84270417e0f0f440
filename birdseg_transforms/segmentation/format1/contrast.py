"""How far each band stands above its own recent noise. Gain, microphone and steady sounds all cancel."""

from dataclasses import dataclass

import numpy as np

from birdseg_transforms.audio.noise_floor import FLOOR_QUANTILE, band_quantiles, drift_windows
from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.audio.spectrogram import pooled
from birdseg_transforms.compiled import summing_kernel

FAST_PER_SLOW = 4
# About 5 s: longer than most songs, shorter than a gust or a wave.
WINDOW_SLOW_FRAMES = 128
_BUSY_QUANTILE = 0.85
# A lossy codec drops weak bands whenever a loud sound needs its bits. The floor must not sink into those holes.
_ABOVE_HOLES_QUANTILE, _MAX_HOLE_DEPTH = 0.42, 1.6
# A band that a codec has emptied lies this far below the middle band, and flickers.
_EMPTY_BAND = 1e-4
_MAX_RATIO = 1e9


@dataclass(frozen=True)
class Contrast:
    """Natural logarithms of power ratios, none below zero. `fast` is (bands, frames), the rest (bands, slow frames).

    `busy` is how far a band's usual loud moments stand above its floor: high where insects keep on calling.
    `floor` itself is a power.
    """

    fast: Floats
    slow: Floats
    busy: Floats
    floor: Floats


def contrast_of(power: Floats) -> Contrast:
    """From the power of 10 ms frames, whose number is a multiple of `FAST_PER_SLOW`."""
    slow_power = pooled(power, FAST_PER_SLOW)
    log_floor, log_busy = _drifting_levels(slow_power)
    floor = np.exp(log_floor)
    fast, slow = _ratios(power, slow_power, floor)
    return Contrast(np.log(fast, out=fast), np.log(slow, out=slow), log_busy - log_floor, floor)


def _drifting_levels(slow_power: Floats) -> Floats:
    """The log floor and the log busy level of each window, joined by straight lines: (2, bands, slow frames)."""
    starts, shares = drift_windows(slow_power.shape[1], WINDOW_SLOW_FRAMES)
    windows = (slow_power[:, start : start + WINDOW_SLOW_FRAMES] for start in starts)
    quantiles = (FLOOR_QUANTILE, _ABOVE_HOLES_QUANTILE, _BUSY_QUANTILE)
    floor, above_holes, busy = np.array([band_quantiles(window, quantiles) for window in windows]).T
    floor = np.maximum(floor, above_holes / _MAX_HOLE_DEPTH)
    lowest = _EMPTY_BAND * np.sort(floor, axis=0)[len(floor) // 2]
    return np.asarray(np.log(np.maximum([floor, busy], lowest)) @ shares)


@summing_kernel
def _ratios(power: Floats, slow_power: Floats, floor: Floats) -> tuple[Floats, Floats]:
    fast, slow = np.empty_like(power), np.empty_like(slow_power)
    for band in range(len(power)):
        for t in range(slow.shape[1]):
            scale = np.float32(1) / floor[band, t]
            slow[band, t] = min(max(slow_power[band, t] * scale, np.float32(1)), np.float32(_MAX_RATIO))
            for i in range(FAST_PER_SLOW):
                ratio = power[band, t * FAST_PER_SLOW + i] * scale
                fast[band, t * FAST_PER_SLOW + i] = min(max(ratio, np.float32(1)), np.float32(_MAX_RATIO))
    return fast, slow
