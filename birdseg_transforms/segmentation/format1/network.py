"""Two stacks of convolutions in time. A slow one reads seconds of context, and a fast one places the edges."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.compiled import summing_kernel

Weights = Mapping[str, Floats]
Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Stack:
    """A rectified projection, then residual layers that each look one of `dilations` back and ahead."""

    name: str
    channels: int
    dilations: Sequence[int]

    def shapes(self, inputs: int) -> Shapes:
        return {
            f"{self.name}.in": (self.channels, inputs),
            f"{self.name}.bias": (1 + len(self.dilations), self.channels, 1, 1),
            f"{self.name}.taps": (len(self.dilations), 3 * self.channels, self.channels),
        }

    def forward(self, weights: Weights, inputs: Floats) -> Floats:
        """(channels, frames)"""
        bias = weights[f"{self.name}.bias"][..., 0]
        state: Floats = np.maximum(weights[f"{self.name}.in"] @ inputs + bias[0], 0)
        for layer, dilation in enumerate(self.dilations):
            state = _add_rectified_taps(state, weights[f"{self.name}.taps"][layer] @ state, bias[1 + layer], dilation)
        return state


_SLOW = Stack("slow", channels=40, dilations=(1, 2, 4, 8, 16, 32))
_FAST = Stack("fast", channels=24, dilations=(1, 2, 4))


def weight_shapes(fast_inputs: int, slow_inputs: int) -> Shapes:
    stacks = _SLOW.shapes(slow_inputs) | _FAST.shapes(fast_inputs + _FAST.channels)
    return stacks | {"context": (_FAST.channels, _SLOW.channels), "out": (1, _FAST.channels)}


def log_odds(weights: Weights, fast: Floats, slow: Floats) -> Floats:
    """(frames,). `fast` has a whole number of frames for each frame of `slow`."""
    context = np.repeat(weights["context"] @ _SLOW.forward(weights, slow), fast.shape[1] // slow.shape[1], axis=1)
    return np.asarray((weights["out"] @ _FAST.forward(weights, np.concatenate([context, fast])))[0])


@summing_kernel
def _add_rectified_taps(state: Floats, products: Floats, bias: Floats, dilation: int) -> Floats:
    """`products` holds the state times the past, the present and the future tap. It is overwritten."""
    channels, frames = state.shape
    updated = np.empty_like(state)
    for channel in range(channels):
        past, present = products[channel], products[channels + channel]
        later, future = present[dilation:], products[2 * channels + channel, dilation:]
        for t in range(frames - dilation):
            later[t] += past[t]
        for t in range(frames - dilation):
            present[t] += future[t]
        before, after, offset = state[channel], updated[channel], bias[channel, 0]
        for t in range(frames):
            after[t] = before[t] + max(present[t] + offset, np.float32(0))
    return updated
