"""When the main sound of a clip is there, going by its energy. Spectrograms are 10 ms frames of the standard grid."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.audio.spectrogram import STANDARD_GRID

Flags = NDArray[np.bool_]

# Below about 1 kHz most of a field recording's power is wind and traffic.
_WEIGHTS = np.minimum(1, STANDARD_GRID.centres_hz / 1_000).astype(np.float32)[:, np.newaxis] ** 2
SHORT_FRAMES = 250
# Where examples take more of a clip than this, its usual floor would lie inside them.
FILLED_SHARE = 0.65
_WIDEST_CALL_BANDS, _ABOVE_LOWEST, _DYNAMIC_RANGE = 41, 2, np.float32(1e-6)
_NEARBY_FRAMES = 301
_CLEAR_DB, _AUDIBLE_DB = 14, 7.5
_BELOW_NEARBY_DB, _BELOW_LOUDEST_DB, _ECHO_DB = 20, 30, 30


class ActiveFrames(NamedTuple):
    """Frames that are neither hold a fainter sound, which may or may not be of the same source."""

    active: Flags
    quiet: Flags


def activity_of(power: Floats, floor: Floats) -> ActiveFrames:
    contrast = contrast_db(power, floor)
    energy_db = _decibels((np.maximum(power - 3 * floor, 0) * _WEIGHTS).sum(axis=0))
    nearby_db = ndimage.maximum_filter1d(energy_db, _NEARBY_FRAMES)
    loud = energy_db > np.maximum(nearby_db - _BELOW_NEARBY_DB, energy_db.max() - _BELOW_LOUDEST_DB)
    clear = ndimage.binary_opening(loud & (contrast > min(_CLEAR_DB, float(contrast.max()) - 3)), np.ones(3))
    echo = ndimage.binary_dilation(clear, iterations=15) & (energy_db < nearby_db - _ECHO_DB)
    quiet = echo | (contrast < min(_AUDIBLE_DB, float(contrast.max()) - 8))
    active = ndimage.binary_dilation(clear, iterations=3, mask=loud & ~quiet | clear)
    edges = ndimage.binary_dilation(active, iterations=3) & ~loud
    return ActiveFrames(active, (quiet | edges) & ~active)


def clip_floor(power: Floats, *, filled: bool | None = None) -> Floats:
    """A clip's own noise: (bands, 1). In one `filled` with sound, as short ones are, only other bands show it."""
    filled = power.shape[1] < SHORT_FRAMES if filled is None else filled
    smooth = ndimage.uniform_filter1d(power, 4, axis=1)[:, ::2]
    floor = np.quantile(smooth, 0.08 if filled else 0.25, axis=1, keepdims=True)
    if filled:
        floor = np.minimum(floor, 4 * ndimage.median_filter(floor, (15, 1)))
    return np.asarray(np.maximum(floor, 1e-7 * power.max() + 1e-24), np.float32)


def floor_under_call(power: Floats) -> Floats:
    """For a clip that may be all call. A background falls smoothly with frequency, so any hump in it is the call."""
    under_humps = ndimage.grey_opening(clip_floor(power, filled=True), (_WIDEST_CALL_BANDS, 1), mode="nearest")
    return np.asarray(np.maximum(_ABOVE_LOWEST * under_humps, _DYNAMIC_RANGE * power.max()))


def contrast_db(power: Floats, floor: Floats) -> Floats:
    """How far each frame's strongest band stands above its noise."""
    return _decibels(ndimage.uniform_filter(power / floor, (2, 5)).max(axis=0))


def _decibels(power: Floats) -> Floats:
    return np.asarray(10 * np.log10(np.maximum(power, 1e-30)))
