"""What the network is shown: how far each band stands above its own recent noise, and below the loudest sound near it.

Both are ratios, so the recorder's gain cancels.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

from birdseg_transforms.audio.noise_floor import FLOOR_QUANTILE, drift_windows
from birdseg_transforms.audio.sound import Floats, Sound
from birdseg_transforms.audio.spectrogram import STANDARD_GRID, band_power, pooled
from birdseg_transforms.compiled import kernel, summing_kernel

FRAMES_PER_STEP = 4
# About 5 s: longer than most songs, shorter than a gust or a wave.
WINDOW_STEPS = 128
LEVELS = 3
_BUSY_QUANTILE = 0.85
# The floor is never further than 55 dB below the loudest sound nearby. So a bird over digital silence, a noise gate
# or a codec's holes looks like the same bird over faint hiss.
_DYNAMIC_RANGE = np.float32(10**-5.5)
_HISS_LEVEL = np.float32(10**-5.2)
_LOUDEST_STEPS, _SMOOTHING_STEPS = 101, 25
# Rumble is often the strongest sound of a recording, and masks no bird.
_LOUDNESS_WEIGHTS = np.minimum(1, STANDARD_GRID.centres_hz / 1_500).astype(np.float32)[:, np.newaxis] ** 2
_SILENCE = 1e-24
# A ratio below this is mostly chance.
_SOFT_ZERO = 0.5


@dataclass(frozen=True)
class Contrast:
    """A frame is 10 ms, and a step is `FRAMES_PER_STEP` of them.

    `frames` is the log of power over `floor`: (bands, frames). `floor` is a power: (bands, steps).
    `levels` is (LEVELS, bands, steps), in logs too: the contrast, the level below the loudest sound nearby, and how far
    the band's usual loud moments stand above its floor, which is high where insects keep on calling.
    """

    frames: Floats
    levels: Floats
    floor: Floats


def frame_power(grid_power: Floats) -> Floats:
    """The standard grid's frames in pairs."""
    return pooled(grid_power, 2)


def in_whole_steps(power: Floats) -> Floats:
    """Filled up to a pair of steps with its mirror image. A repeated frame would look like a note."""
    missing = -power.shape[1] % (2 * FRAMES_PER_STEP)
    return np.pad(power, ((0, 0), (0, missing)), mode="reflect") if missing else power


def with_hiss(power: Floats) -> Floats:
    """With faint hiss below the loudest sound nearby, so that a recording can be no cleaner than the field.

    Most of the spotless sounds that the network has met were edited effects, and it would hold that against a bird.
    """
    levels = np.repeat(_HISS_LEVEL * _loudest_nearby(pooled(power, FRAMES_PER_STEP)), FRAMES_PER_STEP)
    return _with_looped(power, hiss_power(), levels)


def contrast_of(power: Floats) -> Contrast:
    """From the power of a whole number of steps."""
    step_power = pooled(power, FRAMES_PER_STEP)
    floor, busy = _drifting_levels(step_power)
    frames, levels = _ratios(power, step_power, floor, busy, _loudest_nearby(step_power))
    return Contrast(np.log(frames, out=frames), np.log(levels, out=levels), floor)


@cache
def hiss_power() -> Floats:
    """(bands, frames), with a mean of 1."""
    samples = np.random.RandomState(0).standard_normal(10 * 24_000)  # Unlike a Generator's, its stream is frozen.
    power = frame_power(band_power(Sound.of(samples, 24_000), STANDARD_GRID))
    return np.asarray(power / power.mean(axis=1, keepdims=True))


def _drifting_levels(step_power: Floats) -> Floats:
    """The floor and the busy level of each window, joined smoothly: (2, bands, steps)."""
    starts, shares = drift_windows(step_power.shape[1], WINDOW_STEPS)
    ranked = np.stack([step_power[:, start : start + WINDOW_STEPS] for start in starts], axis=1)
    ranked.sort()
    quantiles = ranked[..., [int(quantile * ranked.shape[2]) for quantile in (FLOOR_QUANTILE, _BUSY_QUANTILE)]]
    lowest = np.maximum(_DYNAMIC_RANGE * (ranked[..., -1] * _LOUDNESS_WEIGHTS).max(axis=0), np.float32(_SILENCE))
    return np.asarray(np.exp(np.log(np.maximum(quantiles.transpose(2, 0, 1), lowest)) @ shares))


def _loudest_nearby(step_power: Floats) -> Floats:
    loudest = np.log(np.maximum((step_power * _LOUDNESS_WEIGHTS).max(axis=0), np.float32(_SILENCE)))
    held = ndimage.maximum_filter1d(loudest, _LOUDEST_STEPS)
    return np.asarray(np.exp(ndimage.uniform_filter1d(held, _SMOOTHING_STEPS)))


@kernel
def _with_looped(power: Floats, loop: Floats, levels: Floats) -> Floats:
    total = np.empty_like(power)
    for band in range(len(power)):
        for first in range(0, len(levels), loop.shape[1]):
            source, target, level = power[band, first:], total[band, first:], levels[first:]
            for t in range(min(loop.shape[1], len(level))):
                target[t] = source[t] + loop[band, t] * level[t]
    return total


@summing_kernel
def _ratios(power: Floats, step_power: Floats, floor: Floats, busy: Floats, loudest: Floats) -> tuple[Floats, Floats]:
    """Raises `floor` in place where it lies outside the dynamic range."""
    bands, steps = step_power.shape
    frames, levels = np.empty_like(power), np.empty((LEVELS, bands, steps), np.float32)
    zero = np.float32(_SOFT_ZERO)
    for band in range(bands):
        for t in range(steps):
            floor[band, t] = max(floor[band, t], _DYNAMIC_RANGE * loudest[t])
            levels[0, band, t] = step_power[band, t] / floor[band, t] + zero
            levels[1, band, t] = step_power[band, t] / loudest[t] + _DYNAMIC_RANGE
            levels[2, band, t] = busy[band, t] / floor[band, t] + zero
        for t in range(steps):
            scale = np.float32(1) / floor[band, t]
            for i in range(FRAMES_PER_STEP):
                frames[band, t * FRAMES_PER_STEP + i] = power[band, t * FRAMES_PER_STEP + i] * scale + zero
    return frames, levels
