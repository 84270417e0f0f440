"""What the segmenter's network makes of a match. A template knows one rendition; the network knows a kind of sound."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from birdseg_transforms.audio.shards import Shard
from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.compiled import summing_kernel
from birdseg_transforms.phrases.matcher import Times
from birdseg_transforms.segmentation.network import STEP_S, VECTOR_LENGTH, ZONES, Activations, Network

# The second on both sides of a match has this say, where the match itself has 1.
_AROUND_STEPS, _AROUND_WEIGHT = 25, 0.7


class NoteVectors:
    """The vector of any box in a stretch that the network has read, for one subtraction."""

    def __init__(self, network: Network, activations: Activations, start_s: float) -> None:
        self._start_s = start_s
        self._totals = _running_totals(activations.cells.transpose(1, 2, 0) @ network.projection)
        self._bird = expit(activations.zone_odds)

    @classmethod
    def of_shard(cls, network: Network, shard: Shard) -> Self:
        reading = network.read_shard(shard)
        return cls(network, reading.activations, reading.start_s)

    def describe(self, times_s: Times, zones: tuple[int, int]) -> Floats:
        """For each start and end, a unit vector and then the chance of a bird: (boxes, VECTOR_LENGTH + 1)."""
        return _describe(self._totals, self._bird, times_s, self._start_s, *zones)


@dataclass(frozen=True, eq=False)
class VectorVerifier:
    """Adds to the SVM's margin where a match's vector points as the examples' do, and takes from it elsewhere.

    `direction` gives the examples 1 on average. A match also loses where it is less like a bird than `bird`.
    It gains at most `most_gain`: being the right kind of sound must not outvote an SVM that is sure.
    """

    zones: tuple[int, int]
    direction: Floats
    bird: float
    weight: float
    similarity_weight: float
    bird_weight: float
    bias: float
    most_gain: float

    def __post_init__(self) -> None:
        if not 0 <= self.zones[0] < self.zones[1] <= ZONES or self.direction.shape != (VECTOR_LENGTH,):
            raise ValueError("the vector verifier does not fit the network")

    def margins(self, described: Floats, similarities: Floats) -> Floats:
        likeness = np.maximum(described[:, :-1] @ self.direction, 0)
        unlike_a_bird = np.minimum(described[:, -1] - self.bird, 0)
        margins = self.weight * likeness**2 + self.bird_weight * unlike_a_bird + self.similarity_weight * similarities
        margins += np.float32(self.bias)
        return np.asarray(np.minimum(margins, self.most_gain * np.tanh(np.maximum(margins, 0) / self.most_gain)))


@summing_kernel
def _running_totals(vectors: Floats) -> Floats:
    """Over both zones and steps: (zones + 1, steps + 1, VECTOR_LENGTH)."""
    zones, steps, length = vectors.shape
    totals = np.zeros((zones + 1, steps + 1, length), np.float32)
    for zone in range(zones):
        so_far = np.zeros(length, np.float32)
        for step in range(steps):
            own, below, total = vectors[zone, step], totals[zone, step + 1], totals[zone + 1, step + 1]
            for i in range(length):
                so_far[i] += own[i]
                total[i] = below[i] + so_far[i]
    return totals


@summing_kernel
def _describe(totals: Floats, bird: Floats, times_s: Times, start_s: float, low: int, high: int) -> Floats:
    steps, length = bird.shape[1], totals.shape[2]
    described = np.zeros((len(times_s), length + 1), np.float32)
    part = np.empty(length, np.float32)
    for box in range(len(times_s)):
        first = min(max(0, int((times_s[box, 0] - start_s) / STEP_S + 0.26)), steps - 1)
        end = min(max(first + 1, int((times_s[box, 1] - start_s) / STEP_S + 0.74)), steps)
        vector = described[box]
        for around in (0, _AROUND_STEPS):
            before, after = max(0, first - around), min(steps, end + around)
            a, b, c, d = totals[high, after], totals[high, before], totals[low, after], totals[low, before]
            energy = np.float32(1e-20)
            for i in range(length):
                part[i] = (a[i] - b[i]) - (c[i] - d[i])
                energy += part[i] * part[i]
            scale = np.float32(_AROUND_WEIGHT if around else 1) / np.sqrt(energy)
            energy = np.float32(1e-20)
            for i in range(length):
                vector[i] += scale * part[i]
                energy += vector[i] * vector[i]
        scale = np.float32(1) / np.sqrt(energy)
        for i in range(length):
            vector[i] *= scale
        for step in range(first, end):
            likeliest = np.float32(0)
            for zone in range(low, high):
                likeliest = max(likeliest, bird[zone, step])
            vector[length] += likeliest / (end - first)
    return described
