"""Fitting a class's vector verifier to its examples."""

from collections.abc import Mapping
from functools import cache

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.audio.spectrogram import STANDARD_GRID
from birdseg_transforms.phrases.matcher import Matcher, Times
from birdseg_transforms.phrases.training.assessment import held_out_vector_margins, neutral_level
from birdseg_transforms.phrases.training.candidates import LabelledCandidates
from birdseg_transforms.phrases.training.dataset import Annotation, Dataset
from birdseg_transforms.phrases.training.svm import Mask
from birdseg_transforms.phrases.vectors import NoteVectors, VectorVerifier
from birdseg_transforms.phrases.verifier import Margins
from birdseg_transforms.segmentation.network import VECTOR_LENGTH, ZONES, Network

_WEIGHT, _BIRD_WEIGHT = 3.0, 1.0
# A match with the neutral likeness and similarity keeps the SVM's margin as it is.
_NEUTRAL_LIKENESS = 0.6
# For a variable class, and for one whose examples agree: its hits have to fit the template well too.
_SIMILARITY_WEIGHTS, _NEUTRAL_SIMILARITIES = (1.5, 4.5), (0.7, 0.85)
# The network sees half a second at once, so of a shorter phrase it mostly describes the neighbours.
_LENGTHS_S, _INFLUENCES = (0.075, 0.25), (0.3, 1.0)
# With complete labels the SVM has real negatives to learn from, and the vectors mostly serve to rule out.
_MOST_GAIN, _MOST_GAIN_IF_COMPLETE = 1.2, 0.2
_RIDGE = 0.7
_MAX_RIVALS_PER_EXAMPLE = 10
_ALIKE_COSINE = 0.3
_MIN_FRAMES = 2


class VectorTrainer:
    """Runs the segmenter's network over the user's recordings once, and fits each class's vector verifier from that."""

    def __init__(self, network: Network, dataset: Dataset) -> None:
        self._network = network
        self._annotations = [annotation for annotation in dataset.annotations if annotation.origin]
        padded = (np.pad(power, ((0, 0), (0, max(0, _MIN_FRAMES - power.shape[1])))) for power in dataset.powers())
        self._activations = [network.read(power).activations for power in padded]
        self._described_annotations = cache(lambda zones: self._describe(dataset, _times_of(self._annotations), zones))

    def fit_class(
        self,
        name: str,
        labelled: LabelledCandidates,
        dataset: Dataset,
        zones: tuple[int, int],
        length_s: float,
        complete: bool,
    ) -> tuple[VectorVerifier, Margins]:
        """The verifier, and its cross-validated margins for the real candidates, which were found in `dataset`."""
        own, wrong = self._masks(name)
        described = self._described_annotations(zones)
        influence = float(np.interp(length_s, _LENGTHS_S, _INFLUENCES))
        stereotypy = labelled.stereotypy if len(labelled.origins) > 1 else 0
        most_gain = _MOST_GAIN_IF_COMPLETE if complete else _MOST_GAIN

        def fit(examples: Mask) -> VectorVerifier:
            return _fit(
                zones,
                influence,
                most_gain,
                stereotypy,
                described[own & ~wrong][examples],
                described[~own & ~wrong],
                described[own & wrong],
            )

        margins = held_out_vector_margins(labelled, self._describe(dataset, labelled.times_s, zones), fit)
        return fit(np.ones(len(labelled.origins), bool)), margins

    def alike(self, matchers: Mapping[str, Matcher]) -> Mask:
        """Which pairs of classes sound alike: (classes, classes). One outside the network's band is alike to all."""
        means = np.zeros((len(matchers), VECTOR_LENGTH))
        for mean, (name, matcher) in zip(means, matchers.items(), strict=True):
            if zones := zones_of(matcher):
                own, wrong = self._masks(name)
                mean += self._described_annotations(zones)[own & ~wrong, :-1].mean(axis=0)
        lengths = np.linalg.norm(means, axis=1)
        return np.asarray(means @ means.T >= _ALIKE_COSINE * np.outer(lengths, lengths))

    def _masks(self, name: str) -> tuple[Mask, Mask]:
        return np.array([annotation.name == name for annotation in self._annotations]), np.array(
            [annotation.wrong for annotation in self._annotations]
        )

    def _describe(self, dataset: Dataset, times_s: Times, zones: tuple[int, int]) -> Floats:
        """As `NoteVectors.describe`, for times in any dataset of the same excerpts."""
        described = np.zeros((len(times_s), VECTOR_LENGTH + 1), np.float32)
        clips, starts_s = dataset.locate(times_s.mean(axis=1))
        for clip in np.unique(clips):
            inside = clips == clip
            vectors = NoteVectors(self._network, self._activations[clip], starts_s[inside][0])
            described[inside] = vectors.describe(times_s[inside], zones)
        return described


def zones_of(matcher: Matcher) -> tuple[int, int] | None:
    """The zones around a class's band, unless most of it lies outside what the network hears."""
    grid = STANDARD_GRID
    if not 1.25 * grid.low_hz < (matcher.low_hz + matcher.high_hz) / 2 < grid.high_hz:
        return None
    first, end = grid.edges_hz.searchsorted([matcher.low_hz + 1, matcher.high_hz - 1]) + np.array([-2, 1])
    size = grid.bands // ZONES
    return max(0, int(first) // size), min(ZONES, -(-int(end) // size))


def _times_of(annotations: list[Annotation]) -> Times:
    return np.array([(annotation.start_s, annotation.end_s) for annotation in annotations], float).reshape(-1, 2)


def _fit(
    zones: tuple[int, int],
    influence: float,
    most_gain: float,
    stereotypy: float,
    examples: Floats,
    rivals: Floats,
    rejected: Floats,
) -> VectorVerifier:
    """By ridge regression, from the descriptions of the examples, of other classes' examples, and of wrong verdicts.

    The vectors of all the world's sounds are spread evenly over directions, so the ridge stands for them as negatives.
    """
    own = examples[:, :-1].astype(np.float64)
    scatter = _RIDGE * np.eye(VECTOR_LENGTH) + _scatter(own, len(own))
    scatter += _scatter(rivals[:, :-1], max(len(own), len(rivals) / _MAX_RIVALS_PER_EXAMPLE))
    scatter += _scatter(rejected[:, :-1], max(1, len(rejected) / _MAX_RIVALS_PER_EXAMPLE))
    direction = np.linalg.solve(scatter, own.mean(axis=0))
    direction /= own.mean(axis=0) @ direction + 1e-12
    neutral = neutral_level(_NEUTRAL_LIKENESS, rejected[:, :-1] @ direction)
    similarity_weight, neutral_similarity = (
        float(np.interp(stereotypy, (0, 1), ends)) for ends in (_SIMILARITY_WEIGHTS, _NEUTRAL_SIMILARITIES)
    )
    return VectorVerifier(
        zones,
        direction.astype(np.float32),
        bird=float(examples[:, -1].mean()),
        weight=influence * _WEIGHT,
        similarity_weight=influence * similarity_weight,
        bird_weight=influence * _BIRD_WEIGHT,
        bias=-influence * (_WEIGHT * neutral**2 + similarity_weight * neutral_similarity),
        most_gain=most_gain,
    )


def _scatter(vectors: NDArray[np.floating], per: float) -> NDArray[np.float64]:
    return np.asarray(vectors.T @ vectors / per, np.float64)
