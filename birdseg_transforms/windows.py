"""The windows in which a classifier hears a recording."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# BirdNET fills a last window up with silence if it holds 1 s of its 3, and else drops it.
_LEAST_SHARE = 1 / 3
_ROUNDING_S = 1e-4


class Windows(NamedTuple):
    window_s: float
    hop_s: float

    def starts_s(self, since_s: float, until_s: float, duration_s: float) -> NDArray[np.float64]:
        """Of the windows that start in some stretch of a recording. The last is the first that reaches its end."""
        first, end = (math.ceil((time_s - _ROUNDING_S) / self.hop_s) for time_s in (since_s, until_s))
        starts_s = np.round(np.arange(first, end) * self.hop_s, 6)
        is_needed = starts_s - self.hop_s + self.window_s < duration_s - _ROUNDING_S
        is_filled = duration_s - starts_s >= _LEAST_SHARE * self.window_s - _ROUNDING_S
        return np.asarray(starts_s[(starts_s == 0) | (is_needed & is_filled)])
