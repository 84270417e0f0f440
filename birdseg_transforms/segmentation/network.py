"""The stored network, run by onnxruntime. `training/network.py` defines its layers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.audio.shards import Shard
from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.audio.spectrogram import STANDARD_GRID
from birdseg_transforms.onnx_runtime import onnx_session
from birdseg_transforms.segmentation.contrast import (
    FRAMES_PER_STEP,
    Contrast,
    contrast_of,
    frame_power,
    in_whole_steps,
    with_hiss,
)
from birdseg_transforms.segmentation.segments import FRAME_S

INPUTS = ("contrast", "levels")
ZONES = 8
VECTOR_LENGTH = 64
STEP_S = FRAMES_PER_STEP * FRAME_S
_MARGIN_FRAMES = 200
_FLOAT = np.dtype(np.float32)


class Activations(NamedTuple):
    """A zone is an eighth of the bands, and a step is 40 ms.

    `log_odds` of a bird is (frames,), and `zone_odds` the same for (ZONES, steps).
    `cells` is (channels, ZONES, steps), and describes the half second around each step.
    """

    log_odds: Floats
    zone_odds: Floats
    cells: Floats


OUTPUTS = Activations._fields


class Reading(NamedTuple):
    """A stretch of a recording as the network read it. `power` is (bands, frames), and begins at `start_s`."""

    start_s: float
    power: Floats
    contrast: Contrast
    activations: Activations


@dataclass(frozen=True, eq=False)
class Network:
    """`graph` is an ONNX model, whose first layer is the dictionary's atoms.

    `projection` is (ZONES, channels, VECTOR_LENGTH). The vector of any box in time and frequency is the direction of
    the sum of its cells, each projected by its zone's matrix. Notes of one kind have vectors of one direction.
    """

    graph: bytes
    projection: Floats

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Raises a `ValueError` unless they make a network that runs."""
        network = cls(arrays["graph"].tobytes(), arrays["projection"])
        frames = 4 * FRAMES_PER_STEP
        try:
            found = network.run(contrast_of(np.ones((STANDARD_GRID.bands, frames), np.float32)))
        except ImportError:
            raise
        except Exception as error:  # The errors of onnxruntime have no other base in common.
            raise ValueError("the network does not run") from error
        channels = len(found.cells)
        shapes = [(frames,), (ZONES, 4), (channels, ZONES, 4), (ZONES, channels, VECTOR_LENGTH)]
        if [(one.shape, one.dtype) for one in (*found, network.projection)] != [(one, _FLOAT) for one in shapes]:
            raise ValueError("the network has another shape")
        return network

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        return {"graph": np.frombuffer(self.graph, np.uint8), "projection": self.projection}

    def read_shard(self, shard: Shard) -> Reading:
        """The shard and a little of its margins. Models that hold the same network share one reading."""
        if self.graph not in shard.derived:
            core = shard.core(FRAME_S)
            first = max(0, core.start - _MARGIN_FRAMES)
            grid_power = shard.powers[STANDARD_GRID][:, 2 * first : 2 * (core.stop + _MARGIN_FRAMES)]
            shard.derived[self.graph] = self.read(grid_power, shard.origin_s + first * FRAME_S)
        reading: Reading = shard.derived[self.graph]
        return reading

    def read(self, grid_power: Floats, start_s: float = 0.0) -> Reading:
        """From at least two frames of the standard grid."""
        power = in_whole_steps(frame_power(np.ascontiguousarray(grid_power)))
        contrast = contrast_of(with_hiss(power))
        return Reading(start_s, power, contrast, self.run(contrast))

    def run(self, contrast: Contrast) -> Activations:
        inputs = contrast.frames[np.newaxis, np.newaxis], contrast.levels[np.newaxis]
        outputs = _session(self.graph).run(OUTPUTS, dict(zip(INPUTS, inputs, strict=True)))
        return Activations(*(output[0] for output in outputs))

    def step_vectors(self, cells: Floats, zones: slice = slice(None)) -> Floats:
        """Each step's share of the vector of a box that spans `zones`: (VECTOR_LENGTH, steps)."""
        return np.asarray(np.tensordot(self.projection[zones], cells[:, zones], ((1, 0), (0, 1))))


_session = lru_cache(maxsize=8)(onnx_session)
