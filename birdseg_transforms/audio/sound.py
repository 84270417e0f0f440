"""Samples in memory."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from birdseg_transforms.errors import BirdsegError

Floats = NDArray[np.float32]
# (samples, channels): int16 at full scale 32,768, or float32 at full scale 1.
Samples = NDArray[Any]

MIN_SAMPLE_RATE = 1_000
MAX_SAMPLE_RATE = 2_000_000
MAX_CHANNELS = 64
INT16_FULL_SCALE = 32_768


@dataclass(frozen=True)
class Sound:
    samples: Samples
    sample_rate: int

    @classmethod
    def of(cls, samples: ArrayLike, sample_rate: int) -> Self:
        """Check a user's array of shape (samples,) or (samples, channels)."""
        array = np.asarray(samples)
        if array.ndim == 1:
            array = array[:, np.newaxis]
        if array.ndim != 2 or array.dtype.kind not in "if":
            raise BirdsegError("samples must be signed integers or floats, shaped (samples,) or (samples, channels)")
        check_format(sample_rate, array.shape[1])
        if array.dtype.kind == "i" and array.dtype != np.int16:
            array = array / -float(np.iinfo(array.dtype).min)
        return cls(np.ascontiguousarray(array, np.int16 if array.dtype == np.int16 else np.float32), int(sample_rate))

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.sample_rate

    def excerpt(self, start_s: float, end_s: float) -> Sound:
        first, last = (max(0, round(seconds * self.sample_rate)) for seconds in (start_s, end_s))
        return Sound(self.samples[first:last], self.sample_rate)

    def loudest_channel(self) -> Floats:
        """(samples,) at full scale 1. A mean of the channels would cancel where one is inverted."""
        channels = np.nan_to_num(self.samples * np.float32(sample_scale(self.samples)), posinf=0, neginf=0)
        loudest: Floats = channels[:, channels.var(axis=0).argmax() if len(channels) else 0]
        return loudest


def sample_scale(samples: Samples) -> float:
    """The factor that brings samples to full scale 1."""
    return 1 / INT16_FULL_SCALE if samples.dtype == np.int16 else 1.0


def check_format(sample_rate: int, channels: int) -> None:
    if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
        raise BirdsegError(f"a sample rate of {sample_rate:,} Hz is outside {MIN_SAMPLE_RATE:,} to {MAX_SAMPLE_RATE:,}")
    if not 1 <= channels <= MAX_CHANNELS:
        raise BirdsegError(f"{channels:,} channels is outside 1 to {MAX_CHANNELS}; the shape is (samples, channels)")
