"""One source of sound as a spectrogram with its labels: what scenes are mixed from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.audio.activity import Flags, activity_of, clip_floor, contrast_db
from birdseg_transforms.audio.sound import Floats

NO_CLASS = -1


@dataclass(frozen=True)
class Track:
    """`power` is (bands, frames) and `floor` (bands, 1). The rest is (frames,).

    The source sounds in the `active` frames. Frames that are not `known` may hold a bird that nobody marked.
    `classes` numbers the kinds of sound, for the note vectors to tell apart.
    """

    power: Floats
    floor: Floats
    active: Flags
    known: Flags
    classes: NDArray[np.int64]
    is_bird: bool

    @classmethod
    def by_energy(cls, power: Floats, sound_class: int, *, is_bird: bool) -> Self:
        """For a clip with no times: its source is taken to be what stands out most."""
        floor = clip_floor(power)
        active, quiet = activity_of(power, floor)
        return cls(power, floor, active, active | quiet | (not is_bird), np.full(len(active), sound_class), is_bird)

    def __len__(self) -> int:
        return len(self.active)

    @cached_property
    def clearness_db(self) -> float:
        """How far the source's usual frame stands above the recording's own noise."""
        return float(np.median(contrast_db(self.power, self.floor)[self.active])) if self.active.any() else 0.0

    def take(self, frames: NDArray[np.intp]) -> Self:
        """The frames in this order. Frame -1 is silence."""
        sounding = frames >= 0
        return replace(
            self,
            power=self.power.take(frames, axis=1) * sounding,
            active=self.active[frames] & sounding,
            known=self.known[frames] | ~sounding,
            classes=self.classes[frames],
        )

    def scaled(self, gains: Floats | np.float32) -> Self:
        """By one gain, or by one for each band: (bands, 1)."""
        return replace(self, power=self.power * gains, floor=self.floor * gains)
