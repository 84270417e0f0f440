"""Grouping unit vectors without a given number of groups.

Average linkage first makes clusters that are too tight. Clusters are then joined where many of their members are one
another's nearest neighbours. So a note that changes gradually is one type, and two that are close but distinct are two.
"""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.notes.embedding import unit
from birdseg_transforms.queries.notes import Doubles, Indices

NO_TYPE = -1
_TIGHT_COSINE = 0.76
# A member may be this much less like a cluster's centre than its usual member is: at first, and in the end.
_CORE_SLACK, _SLACK = 0.15, 0.25
_NEIGHBOURS, _SHARED_NEIGHBOURS, _JOINED_COSINE = 10, 0.05, 0.72
# Linkage takes the square of this in memory. Each round starts from the vectors that fit no cluster yet.
_LINKED_AT_ONCE, _ROUNDS = 3_000, 4
# Among many members, few have a neighbour in another cluster, and a larger lake would get more types.
_GRAPH_MEMBERS, _MAX_GRAPH_VECTORS = 50, 16_000
_COMPARED_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Clusters:
    """Each cluster has a centre, the `usual` cosine of a member with it, and the number of its type."""

    centres: Floats
    usual: Floats
    types: Indices

    def assign(self, vectors: Floats, slack: float = _SLACK) -> tuple[Indices, Doubles]:
        """Each vector's type, and its cosine with the nearest centre."""
        types, cosines = np.full(len(vectors), NO_TYPE), np.zeros(len(vectors))
        for rows in _blocks(len(vectors), len(self.centres)) if len(self.centres) else ():
            products = vectors[rows] @ self.centres.T
            nearest = products.argmax(axis=1)
            cosines[rows] = products[np.arange(len(nearest)), nearest]
            types[rows] = np.where(cosines[rows] > self.usual[nearest] - slack, self.types[nearest], NO_TYPE)
        return types, cosines

    def only(self, types: Indices) -> Clusters:
        kept = np.isin(self.types, types)
        return Clusters(self.centres[kept], self.usual[kept], self.types[kept])


def find_clusters(vectors: Floats, min_size: int) -> Clusters:
    centres, usual, left = np.zeros((0, vectors.shape[1]), np.float32), np.zeros(0, np.float32), vectors
    for _ in range(_ROUNDS if len(vectors) > _LINKED_AT_ONCE else 1):
        for members in _tight_groups(_evenly(left, _LINKED_AT_ONCE), min_size):
            centre = unit(members.sum(axis=0))
            centres, usual = np.vstack([centres, centre]), np.append(usual, np.median(members @ centre))
        clusters = Clusters(centres, usual, np.arange(len(centres)))
        left = left[clusters.assign(left, _CORE_SLACK)[0] == NO_TYPE]
    numbers, most = (
        clusters.assign(vectors, _CORE_SLACK)[0],
        min(_GRAPH_MEMBERS, _MAX_GRAPH_VECTORS // max(1, len(centres))),
    )
    chosen = [member for one in clusters.types for member in _evenly(np.flatnonzero(numbers == one), most)]
    return Clusters(centres, usual, _joined(vectors[chosen], numbers[chosen], centres))


def _tight_groups(vectors: Floats, min_size: int) -> list[Floats]:
    if len(vectors) < min_size:
        return []
    distances = squareform(np.maximum(0, 1 - vectors @ vectors.T), checks=False)
    groups = fcluster(linkage(distances, "average"), 1 - _TIGHT_COSINE, "distance")
    return [vectors[groups == group] for group in np.flatnonzero(np.bincount(groups) >= min_size)]


def _joined(vectors: Floats, numbers: Indices, centres: Floats) -> Indices:
    """The type of each cluster. `numbers` gives the cluster of each vector."""
    count, types = len(centres), np.arange(len(centres))
    if count < 2 or len(vectors) <= _NEIGHBOURS:
        return types
    links = np.zeros((count, count))
    for rows in _blocks(len(vectors), len(vectors)):
        nearest = np.argpartition(vectors[rows] @ vectors.T, -_NEIGHBOURS - 1)[:, -_NEIGHBOURS - 1 :]
        np.add.at(links, (numbers[rows, np.newaxis], numbers[nearest]), 1 / (2 * _NEIGHBOURS))
    links += links.T
    np.fill_diagonal(links, 0)
    sizes = np.maximum(1, np.bincount(numbers, minlength=count))
    sums = centres * sizes[:, np.newaxis].astype(np.float32)

    def shares(one: int) -> np.ndarray:
        alike = sums @ unit(sums[one]) >= _JOINED_COSINE * np.sqrt(np.vecdot(sums, sums))
        return np.asarray(links[one] / np.minimum(sizes, sizes[one]) * alike)

    shared = np.array([shares(one) for one in range(count)])
    while shared.max() >= _SHARED_NEIGHBOURS:
        kept, gone = divmod(int(shared.argmax()), count)
        types[types == gone] = kept
        sums[kept], sizes[kept] = sums[kept] + sums[gone], sizes[kept] + sizes[gone]
        links[kept] = links[:, kept] = links[kept] + links[gone]
        links[gone] = links[:, gone] = shared[gone] = shared[:, gone] = links[kept, kept] = 0
        shared[kept] = shared[:, kept] = shares(kept)
    return types


def _evenly(rows: np.ndarray, count: int) -> np.ndarray:
    return rows[np.arange(count) * len(rows) // count] if len(rows) > count else rows


def _blocks(rows: int, columns: int) -> list[slice]:
    step = max(1, _COMPARED_AT_ONCE // columns)
    return [slice(first, first + step) for first in range(0, rows, step)]
