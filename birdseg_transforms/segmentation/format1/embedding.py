"""Directional embeddings that keep each zone's best pitch."""

import numpy as np

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.compiled import summing_kernel
from birdseg_transforms.segmentation.embedding import padded_in_time

_BLOCK_FRAMES = 128


def embed_at_any_pitch(spectrogram: Floats, atoms: Floats, zones: int) -> Floats:
    """Project each range on `atoms`, (atoms, bands, frames), and keep each zone's best: (atoms, zones, time).

    A projection p is given as sqrt(max(p, 0) + 0.5) - 1.2, which tames loud birds and is about 0 in noise.
    """
    count, bands, frames = atoms.shape
    embedding = np.empty((count, zones, spectrogram.shape[1]), np.float32)
    _embed_halves(padded_in_time(spectrogram, frames), atoms.reshape(2 * count, -1), bands // 2, embedding)
    return embedding


@summing_kernel
def _embed_halves(padded: Floats, halves: Floats, step: int, embedding: Floats) -> None:
    """Neighbouring ranges share a half, so one product of half-atoms and half-ranges serves them all."""
    count, zones, length = embedding.shape
    frames, steps = halves.shape[1] // step, len(padded) // step
    ranges_per_zone = (steps - 1) // zones
    stacked = np.zeros((step * frames, steps, _BLOCK_FRAMES), np.float32)
    products = np.empty((len(halves), steps, _BLOCK_FRAMES), np.float32)
    best = np.empty(_BLOCK_FRAMES, np.float32)
    for first in range(0, length, _BLOCK_FRAMES):
        width = min(_BLOCK_FRAMES, length - first)
        for band in range(len(padded)):
            for shift in range(frames):
                source, row, column = padded[band, first + shift :], band % step * frames + shift, band // step
                for t in range(width):
                    stacked[row, column, t] = source[t]
        np.dot(halves, stacked.reshape(len(stacked), -1), products.reshape(len(products), -1))
        for atom in range(count):
            for zone in range(zones):
                for t in range(_BLOCK_FRAMES):
                    best[t] = 0
                for position in range(zone * ranges_per_zone, (zone + 1) * ranges_per_zone):
                    for t in range(_BLOCK_FRAMES):
                        projection = products[2 * atom, position, t] + products[2 * atom + 1, position + 1, t]
                        best[t] = projection if projection > best[t] else best[t]
                target = embedding[atom, zone, first:]
                for t in range(width):
                    target[t] = np.sqrt(best[t] + np.float32(0.5)) - np.float32(1.2)
