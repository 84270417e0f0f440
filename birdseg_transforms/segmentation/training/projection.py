"""The projection that makes a note's vector from the network's cells, by linear discriminant analysis."""

from collections.abc import Iterable

import numpy as np
import scipy.linalg

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.segmentation.contrast import contrast_of
from birdseg_transforms.segmentation.mixture import unit_rows
from birdseg_transforms.segmentation.network import VECTOR_LENGTH, ZONES, Network
from birdseg_transforms.segmentation.training.scenes import Scene

_SHRINKAGE = 0.05
# What all sounds share would otherwise fill most of every vector.
_MAX_VARIANCE = 4


def learn_projection(network: Network, scenes: Iterable[Scene]) -> Floats:
    """The directions along which classes differ most, scaled by how much the notes of one class differ."""
    sums, classes = [], []
    for scene in scenes:
        cells = network.run(contrast_of(scene.power)).cells
        sums += [(cells * box).sum(axis=2).T.ravel() + np.float32(1e-9) for box, _ in scene.notes]
        classes += [sound_class for _, sound_class in scene.notes]
    points = unit_rows(np.array(sums)).astype(np.float64)
    _, members, counts = np.unique(classes, return_inverse=True, return_counts=True)
    means = np.zeros((len(counts), points.shape[1]))
    np.add.at(means, members, points / counts[members, np.newaxis])
    deviations = points - means[members]
    within = deviations.T @ deviations / max(1, len(points) - len(counts))
    within += (_SHRINKAGE * np.trace(within) / len(within) + 1e-9) * np.eye(len(within))
    variances, directions = (part[..., ::-1] for part in scipy.linalg.eigh(points.T @ points / len(points), within))
    scaled = directions / np.sqrt(np.maximum(1, variances / _MAX_VARIANCE))
    return np.asarray(scaled[:, :VECTOR_LENGTH].reshape(ZONES, -1, VECTOR_LENGTH), np.float32, order="C")
