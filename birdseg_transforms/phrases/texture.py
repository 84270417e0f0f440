"""Which way the strokes of a spectrogram run. A species keeps that when its notes vary."""

import numpy as np

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.compiled import summing_kernel

TEXTURE_POOL = 2
TEXTURE_ZONES = 8
# A step along each kind of stroke, in bands and frames: level, two gentle and two steep slopes, and a click.
_STROKES = ((0, 2), (1, 2), (-1, 2), (2, 1), (-2, 1), (3, 0))
TEXTURE_CHANNELS = 1 + len(_STROKES)
_REACH = 3
_SPECKLE = 0.25


@summing_kernel
def texture(levels: Floats) -> Floats:
    """In each of `TEXTURE_ZONES` overlapping ranges of bands, the level and each stroke's lead over the average stroke.

    The result is (TEXTURE_ZONES * TEXTURE_CHANNELS, frames).
    A stroke is as strong as the weakest of three points along it.
    """
    bands, frames = levels.shape
    zero, one = np.float32(0), np.float32(1)
    smooth = np.zeros((bands + 2 * _REACH, frames + 2 * _REACH), np.float32)
    for band in range(1, bands):
        upper, lower, target = levels[band], levels[band - 1], smooth[band + _REACH, _REACH + 1 :]
        for j in range(frames - 1):
            level = np.float32(0.25) * (upper[j] + upper[j + 1] + lower[j] + lower[j + 1]) - np.float32(_SPECKLE)
            target[j] = np.float32(2) * (np.sqrt(np.sqrt(one + np.float32(2) * max(zero, level))) - one)

    zones = np.zeros((TEXTURE_ZONES * TEXTURE_CHANNELS, frames), np.float32)
    strengths, mean = np.empty((len(_STROKES), frames), np.float32), np.empty(frames, np.float32)
    for band in range(bands):
        centre = smooth[band + _REACH, _REACH:]
        for j in range(frames):
            mean[j] = 0
        for stroke in range(len(_STROKES)):
            up, on = _STROKES[stroke]
            ahead, behind = smooth[band + _REACH + up, _REACH + on :], smooth[band + _REACH - up, _REACH - on :]
            strength = strengths[stroke]
            for j in range(frames):
                strength[j] = min(centre[j], min(ahead[j], behind[j]))
                mean[j] += strength[j] * np.float32(1 / len(_STROKES))
        position = (band + 0.5) * (TEXTURE_ZONES - 1) / bands
        zone, share = int(position), np.float32(position % 1)
        for channel in range(TEXTURE_CHANNELS):
            below, above = zones[zone * TEXTURE_CHANNELS + channel], zones[(zone + 1) * TEXTURE_CHANNELS + channel]
            strength = strengths[max(0, channel - 1)]
            for j in range(frames):
                value = np.float32(len(_STROKES)) * max(zero, strength[j] - mean[j]) if channel else centre[j]
                below[j] += (one - share) * value
                above[j] += share * value
    return zones
