"""The steady background of a spectrogram."""

from functools import lru_cache

import numpy as np

from birdseg_transforms.audio.sound import Floats

FLOOR_QUANTILE = 0.25
_SAMPLED_FRAMES = 1_000
# Codecs and resamplers leave some bands almost empty. Their residue must not pass for a signal.
_DYNAMIC_RANGE = 1e-9
_SILENCE = 1e-30


def noise_floor(power: Floats) -> Floats:
    """Each band's lower quartile: (bands, 1)."""
    return band_quantiles(power[:, :: max(1, power.shape[1] // _SAMPLED_FRAMES)], (FLOOR_QUANTILE,))


def band_quantiles(power: Floats, quantiles: tuple[float, ...]) -> Floats:
    """Quantiles of each band over the frames that are not digital silence: (bands, quantiles), always positive."""
    ranked = power.compress(power.any(axis=0), axis=1)
    if not ranked.size:
        return np.full((len(power), len(quantiles)), _SILENCE, np.float32)
    ranked.sort(axis=1)
    levels = ranked[:, [int(quantile * ranked.shape[1]) for quantile in quantiles]]
    return np.asarray(np.maximum(levels, max(_SILENCE, _DYNAMIC_RANGE * float(ranked[:, -1].max()))))


@lru_cache(maxsize=32)
def drift_windows(length: int, window: int) -> tuple[list[int], Floats]:
    """For a level that drifts: where its windows start, and each one's share of each frame, (windows, length)."""
    count = max(1, round(length / window + 0.3))
    starts = np.linspace(0, max(0, length - window), count).astype(int)
    position = np.interp(np.arange(length), starts + window / 2, np.arange(count))
    return starts.tolist(), np.maximum(0, 1 - np.abs(position - np.arange(count)[:, np.newaxis])).astype(np.float32)
