"""The default segmentation: directional embeddings of the contrast, read by a network that knows what is no bird."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from birdseg_transforms.audio.shards import Shard
from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.audio.spectrogram import STANDARD_GRID
from birdseg_transforms.method import Method
from birdseg_transforms.segmentation.adaptation import Adaptation
from birdseg_transforms.segmentation.contrast import FRAMES_PER_STEP
from birdseg_transforms.segmentation.network import Network, Reading
from birdseg_transforms.segmentation.second_pass import second_pass, without_flickers
from birdseg_transforms.segmentation.segments import FRAME_S, ScoredFrames

# In log-odds. A missed bird is worse than a marked frog.
_BIRD_BIAS = 0.15


@dataclass(frozen=True)
class AdaptiveScorer:
    """`atoms` is (atoms, bands, frames), and each is tried at every pitch. A user's dictionary has an `adaptation`."""

    atoms: Floats
    network: Network
    adaptation: Adaptation | None = None

    method: ClassVar = Method.ADAPTIVE
    grid: ClassVar = STANDARD_GRID

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        return cls(arrays["atoms"], Network.from_arrays(arrays), Adaptation.from_arrays(arrays))

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        return {"atoms": self.atoms, **self.network.arrays, **(self.adaptation.arrays if self.adaptation else {})}

    def score(self, shard: Shard) -> ScoredFrames:
        reading, core = self.network.read_shard(shard), shard.core(FRAME_S)
        first = round((shard.start_s - reading.start_s) / FRAME_S)
        own = slice(first, first + core.stop - core.start)
        floor = reading.contrast.floor[:, own.start // FRAMES_PER_STEP : 1 + own.stop // FRAMES_PER_STEP].copy()
        return ScoredFrames(expit(self.log_odds(reading)[own]), np.ascontiguousarray(reading.power[:, own]), floor)

    def log_odds(self, reading: Reading) -> Floats:
        """Of a bird: (frames,)."""
        log_odds = second_pass(reading.activations.log_odds + _BIRD_BIAS, reading.contrast.frames)
        if self.adaptation:
            log_odds = self.adaptation.corrected(log_odds, self.network, reading)
        return without_flickers(log_odds)
