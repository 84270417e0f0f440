"""The last step: in a faint song, frames near confident detections get a higher score."""

import numpy as np
from scipy import ndimage

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.segmentation.second_pass import SURE_BIRD, without_flickers

_SONG_FRAMES = 201
_SONG_BONUS = 1.3
# In natural log of power, about 35 dB.
_LOUD_CONTRAST = 8


def tidied(log_odds: Floats, contrast: Floats) -> Floats:
    loudest = ndimage.maximum_filter1d(contrast.max(axis=0), _SONG_FRAMES)
    faintness = np.clip((_LOUD_CONTRAST - loudest) / 2, 0, 1)
    sure_share = ndimage.uniform_filter1d((log_odds > SURE_BIRD).astype(np.float32), _SONG_FRAMES // 2 + 1)
    return without_flickers(log_odds + _SONG_BONUS * faintness * sure_share)
