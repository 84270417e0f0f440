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
        self._by_zones: dict[tuple[int, int], tuple[Floats, Times]] = {}

    @classmethod
    def of_shard(cls, network: Network, shard: Shard, origin_s: float) -> Self:
        """For times that are counted from `origin_s`."""
        reading = network.read_shard(shard)
        return cls(network, reading.activations, reading.start_s - origin_s)

    def describe(self, times_s: Times, zones: tuple[int, int]) -> Floats:
        """For each start and end, a unit vector and then the chance of a bird: (boxes, VECTOR_LENGTH + 1)."""
        if zones not in self._by_zones:
            low, high = zones
            bird_totals = np.append(0, self._bird[low:high].max(axis=0)).cumsum(dtype=np.float64)
            self._by_zones[zones] = self._totals[high] - self._totals[low] if low else self._totals[high], bird_totals
        return _describe(*self._by_zones[zones], times_s, self._start_s)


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
        weights = self.weight, self.bird_weight, self.similarity_weight, self.bias
        return _margins(described, similarities, self.direction, self.bird, *weights, self.most_gain)


@summing_kernel
def _margins(
    described: Floats,
    similarities: Floats,
    direction: Floats,
    bird: float,
    weight: float,
    bird_weight: float,
    similarity_weight: float,
    bias: float,
    most_gain: float,
) -> Floats:
    margins = np.empty(len(described), np.float32)
    for box in range(len(described)):
        likeness = np.float32(0)
        for i in range(VECTOR_LENGTH):
            likeness += described[box, i] * direction[i]
        margin = weight * max(likeness, np.float32(0)) ** 2 + similarity_weight * similarities[box] + bias
        margin += bird_weight * min(described[box, VECTOR_LENGTH] - bird, 0.0)
        margins[box] = most_gain * np.tanh(margin / most_gain) if margin > 0 else margin
    return margins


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
def _describe(totals: Floats, bird_totals: Times, times_s: Times, start_s: float) -> Floats:
    """From running totals over the steps."""
    steps = len(totals) - 1
    described, part = np.zeros((len(times_s), VECTOR_LENGTH + 1), np.float32), np.empty(VECTOR_LENGTH, np.float32)
    for box in range(len(times_s)):
        first = min(max(0, int((times_s[box, 0] - start_s) / STEP_S + 0.26)), steps - 1)
        end = min(max(first + 1, int((times_s[box, 1] - start_s) / STEP_S + 0.74)), steps)
        for around in (0, _AROUND_STEPS):
            before, after, energy = max(0, first - around), min(steps, end + around), np.float32(1e-20)
            for i in range(VECTOR_LENGTH):
                part[i] = totals[after, i] - totals[before, i]
                energy += part[i] * part[i]
            scale = np.float32(_AROUND_WEIGHT if around else 1) / np.sqrt(energy)
            energy = np.float32(1e-20)
            for i in range(VECTOR_LENGTH):
                described[box, i] += scale * part[i]
                energy += described[box, i] * described[box, i]
        scale = np.float32(1) / np.sqrt(energy)
        for i in range(VECTOR_LENGTH):
            described[box, i] *= scale
        described[box, VECTOR_LENGTH] = (bird_totals[end] - bird_totals[first]) / (end - first)
    return described
