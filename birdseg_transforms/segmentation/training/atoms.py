"""The default method's dictionary: the dominant directions of small patches of bird sound."""

from collections.abc import Iterable

import numpy as np

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.segmentation.contrast import contrast_of
from birdseg_transforms.segmentation.embedding import super_frames
from birdseg_transforms.segmentation.mixture import fit_mixture, unit_rows
from birdseg_transforms.segmentation.training.scenes import Scene

ATOM_BANDS, ATOM_FRAMES = 6, 4
_PATCHES_PER_SCENE = 40
_WHITENING_FLOOR = 0.3


def learn_atoms(scenes: Iterable[Scene], count: int) -> Floats:
    """Cluster the shape of the strongest part of bird frames: (count, ATOM_BANDS, ATOM_FRAMES)."""
    rng, shapes = np.random.default_rng(0), []
    for scene in scenes:
        frames = rng.permutation(np.flatnonzero(scene.bird))[:_PATCHES_PER_SCENE]
        patches = super_frames(contrast_of(scene.power).frames, ATOM_BANDS, ATOM_FRAMES)[:, frames]
        strongest = patches[patches.var(axis=(2, 3)).argmax(axis=0), np.arange(len(frames))]
        shapes.append(strongest - strongest.mean(axis=(1, 2), keepdims=True))
    points = unit_rows(np.concatenate(shapes).reshape(-1, ATOM_BANDS * ATOM_FRAMES))
    whitening = _whitening(points)
    directions = fit_mixture(points @ whitening, components=count + count // 4).most_concentrated(count)
    return unit_rows(directions @ whitening).reshape(count, ATOM_BANDS, ATOM_FRAMES)


def _whitening(points: Floats) -> Floats:
    """Without it broad slopes, which every sound has, would take all the atoms from narrow ridges."""
    variances, axes = np.linalg.eigh(np.cov(points.T))
    return np.asarray(axes / np.sqrt(variances + _WHITENING_FLOOR * variances.max()) @ axes.T, np.float32)
