"""Super-frames, and their projections on a dictionary's atoms: the directional embeddings."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from birdseg_transforms.audio.sound import Floats


def super_frames(spectrogram: Floats, bands: int, frames: int) -> Floats:
    """A view of each frame with its neighbours, in half-overlapping ranges: (ranges, time, bands, frames)."""
    return sliding_window_view(padded_in_time(spectrogram, frames), (bands, frames))[:: bands // 2]


def embed(spectrogram: Floats, atoms: Floats) -> Floats:
    """The paper's embedding, (atoms, time), on `atoms` of shape (atoms, all bands, frames).

    One wide product and a sum of its shifts equal the projections, without building the super-frames.
    """
    frames, length = atoms.shape[2], spectrogram.shape[1]
    products = np.tensordot(atoms.transpose(2, 0, 1), padded_in_time(spectrogram, frames), axes=1)
    return np.asarray(sum(products[shift, :, shift : shift + length] for shift in range(frames)))


def padded_in_time(spectrogram: Floats, frames: int) -> Floats:
    before, after = [spectrogram[:, :1]] * (frames // 2), [spectrogram[:, -1:]] * ((frames - 1) // 2)
    return np.concatenate([*before, spectrogram, *after], axis=1)
