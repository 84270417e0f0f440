"""Embeddings of the contrast, pooled into five zones and read by a network in time alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar, Self

import numpy as np
from scipy.special import expit

from birdseg_transforms.audio.shards import Shard
from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.audio.spectrogram import STANDARD_GRID
from birdseg_transforms.method import Method
from birdseg_transforms.segmentation.contrast import frame_power
from birdseg_transforms.segmentation.format1 import network
from birdseg_transforms.segmentation.format1.contrast import FAST_PER_SLOW, Contrast, contrast_of
from birdseg_transforms.segmentation.format1.embedding import embed_at_any_pitch
from birdseg_transforms.segmentation.format1.tidying import tidied
from birdseg_transforms.segmentation.second_pass import second_pass
from birdseg_transforms.segmentation.segments import FRAME_S, ScoredFrames

ATOM_BANDS = 8
ATOM_FRAMES = 5
_ZONES = 5
# The rows that `features` puts before the embeddings.
_FAST_STRENGTHS, _SLOW_STRENGTHS = 16, 48
_MARGIN_FRAMES = 200


@dataclass(frozen=True)
class Format1Scorer:
    """`atoms` is (atoms, ATOM_BANDS, ATOM_FRAMES). Each is tried at every pitch, and at two speeds."""

    atoms: Floats
    weights: network.Weights

    method: ClassVar = Method.ADAPTIVE
    grid: ClassVar = STANDARD_GRID

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats]) -> Self:
        """The compiled loops do not check their bounds, so every shape is checked here."""
        count = len(arrays["atoms"])
        shapes = network.weight_shapes(_FAST_STRENGTHS + count * _ZONES, _SLOW_STRENGTHS + 2 * count * _ZONES)
        shapes["atoms"] = count, ATOM_BANDS, ATOM_FRAMES
        if any(
            (arrays[name].shape, arrays[name].dtype) != (shape, np.dtype(np.float32)) for name, shape in shapes.items()
        ):
            raise ValueError("an array has the wrong shape or type")
        return cls(arrays["atoms"], arrays)

    def score(self, shard: Shard) -> ScoredFrames:
        core = shard.core(FRAME_S)
        first = max(0, core.start - _MARGIN_FRAMES)
        grid_power = shard.powers[self.grid][:, 2 * first : 2 * (core.stop + _MARGIN_FRAMES)]
        power = frame_power(grid_power.copy())
        power = np.pad(power, ((0, 0), (0, -power.shape[1] % FAST_PER_SLOW)), mode="edge")
        contrast = contrast_of(power)
        fast, slow = features(contrast, self.atoms)
        first_pass = network.log_odds(self.weights, fast, slow)
        log_odds = tidied(second_pass(first_pass, contrast.fast), contrast.fast)
        own = slice(core.start - first, core.stop - first)
        floor = contrast.floor[:, own.start // FAST_PER_SLOW : 1 + own.stop // FAST_PER_SLOW].copy()
        return ScoredFrames(expit(log_odds[own]), np.ascontiguousarray(power[:, own]), floor)


def features(contrast: Contrast, atoms: Floats) -> tuple[Floats, Floats]:
    """The network's inputs: (channels, frames) and (channels, slow frames), each scaled to a spread near 1."""
    fast_embedding, slow_embedding = (embed_at_any_pitch(c, atoms, _ZONES) for c in (contrast.fast, contrast.slow))
    fast_zones, slow_zones = _in_groups(contrast.fast, 8), _in_groups(contrast.slow, 8)
    strongest = reduce(np.maximum, (fast_embedding[..., i::FAST_PER_SLOW] for i in range(FAST_PER_SLOW)))
    fast = [
        0.7 * fast_zones.mean(axis=1) - 0.5,
        0.35 * fast_zones.max(axis=1) - 0.5,
        fast_embedding.reshape(-1, fast_embedding.shape[2]),
    ]
    slow = [
        0.7 * _in_groups(contrast.slow, 16).mean(axis=1) - 0.4,
        0.4 * slow_zones.max(axis=1) - 0.5,
        0.7 * slow_zones.min(axis=1),
        0.7 * np.maximum(_in_groups(contrast.slow - contrast.busy, 8).max(axis=1), 0),
        0.5 * _in_groups(contrast.busy, 8).max(axis=1) - 0.5,
        np.concatenate([strongest, slow_embedding], axis=1).reshape(-1, strongest.shape[2]),
    ]
    return np.concatenate(fast), np.concatenate(slow)


def _in_groups(contrast: Floats, groups: int) -> Floats:
    return contrast.reshape(groups, -1, contrast.shape[1])
