"""Spectrogram fusion: one template from several examples. The paper only cites it, so this is a reconstruction."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.phrases.spectra import average_spans, running_totals
from birdseg_transforms.phrases.template import Template

_MIN_ROWS = 3
_ROUNDS = 3
_TINY = 1e-30


@dataclass(frozen=True)
class Patch:
    """One example: the frames of `levels`, (bands, frames), from position `start` to `end`."""

    levels: Floats
    start: float
    end: float

    @property
    def length(self) -> float:
        return self.end - self.start

    def stretched(self, rows: int, slack: int = 0) -> Floats:
        """The example in `rows` even steps, with `slack` more on both sides: (rows + 2 slack, bands)."""
        edges = np.round(self.start + np.arange(-slack, rows + slack + 1) * self.length / rows).astype(np.int64)
        spans = np.stack([edges[:-1], np.maximum(edges[1:], edges[:-1] + 1)], axis=1)
        return average_spans(running_totals(self.levels), spans)


def fuse(examples: Sequence[Patch], *, contrast: bool, seed: Patch | None = None) -> Template:
    """Start from the seed or the example of median length, align the others to it, and take each cell's median."""
    outline = _contrast_template if contrast else _paper_template
    middle = sorted(examples, key=lambda example: example.length)[len(examples) // 2]
    rows = max(_MIN_ROWS, round(middle.length))
    template = outline((seed or middle).stretched(rows))
    if len(examples) > 1:
        patches = [np.ascontiguousarray(example.stretched(rows, slack=rows // 6).T) for example in examples]
        for _ in range(_ROUNDS):
            aligned = np.stack([average_spans(running_totals(patch), template.align(patch)) for patch in patches])
            aligned /= np.linalg.norm(aligned, axis=(1, 2), keepdims=True) + _TINY
            template = outline(np.median(aligned, axis=0))
    return template


def _paper_template(reference: Floats) -> Template:
    reference = reference / np.float32(reference.max() + _TINY)
    region = _widened(reference > 0.2 * reference.max(axis=1, keepdims=True), bands=2)
    return Template(reference, region, _weights(reference, region, half_at=0.2))


def _contrast_template(reference: Floats) -> Template:
    """Fourth roots of power span a narrower range than magnitudes, so prominence starts higher."""
    padded = np.pad(reference, ((0, 0), (1, 1)))
    reference = reference + np.float32(0.5) * (padded[:, 2:] + padded[:, :-2])
    reference /= reference.max() + _TINY
    region = _widened(reference > np.maximum(0.2, 0.4 * reference.max(axis=1, keepdims=True)), bands=3)
    weights = _weights(reference, region, half_at=0.4)
    return Template(reference, region, weights, softness=0.04, stiffness=0.1, gate=0.2, separation=0.35)


def _widened(region: NDArray[np.bool_], bands: int) -> NDArray[np.bool_]:
    for _ in range(bands):
        padded = np.pad(region, ((0, 0), (1, 1)))
        region = region | padded[:, 2:] | padded[:, :-2]
    return region


def _weights(reference: Floats, region: NDArray[np.bool_], half_at: float) -> Floats:
    """A sigmoid of each row's peak."""
    weights = region.any(axis=1) / (1 + np.exp(-10 * (reference.max(axis=1) - half_at)))
    return np.asarray(weights / (weights.sum() + _TINY), np.float32)
