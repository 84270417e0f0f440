"""Fitting a class's vector verifier to its examples."""

from collections.abc import Mapping
from functools import cache

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.audio.spectrogram import STANDARD_GRID
from birdseg_transforms.phrases.assessment import held_out_vector_margins, neutral_level
from birdseg_transforms.phrases.lessons import Lessons
from birdseg_transforms.phrases.matcher import Matcher, Times
from birdseg_transforms.phrases.reel import Mark, Reel
from birdseg_transforms.phrases.svm import Mask
from birdseg_transforms.phrases.vectors import NoteVectors, VectorVerifier
from birdseg_transforms.phrases.verifier import Margins
from birdseg_transforms.segmentation.network import VECTOR_LENGTH, ZONES, Network

_WEIGHT, _BIRD_WEIGHT = 3.0, 1.0
# A match that has the neutral values changes nothing.
_NEUTRAL_LIKENESS = 0.6
# For a variable class, and for one whose examples agree: its hits have to fit the template well too.
_SIMILARITY_WEIGHTS, _NEUTRAL_SIMILARITIES = (1.5, 4.5), (0.7, 0.85)
# The network sees half a second at once, so of a shorter phrase it mostly describes the neighbours.
_LENGTHS_S, _SAYS = (0.075, 0.25), (0.3, 1.0)
# With complete labels the SVM has real negatives to learn from, and the vectors mostly serve to rule out.
_MOST_GAIN, _MOST_GAIN_IF_COMPLETE = 1.2, 0.2
_RIDGE = 0.7
_MAX_RIVALS_PER_EXAMPLE = 10
_ALIKE_COSINE = 0.3
_MIN_FRAMES = 2


class VectorLessons:
    """The network's reading of the user's recordings, which is made once for all classes."""

    def __init__(self, network: Network, reel: Reel) -> None:
        self._network = network
        self._marks = [mark for mark in reel.marks if mark.source]
        padded = (np.pad(power, ((0, 0), (0, max(0, _MIN_FRAMES - power.shape[1])))) for power in reel.powers())
        self._activations = [network.read(power).activations for power in padded]
        self._described_marks = cache(lambda zones: self._describe(reel, _times_of(self._marks), zones))

    def teach(
        self, name: str, lessons: Lessons, reel: Reel, zones: tuple[int, int], length_s: float, complete: bool
    ) -> tuple[VectorVerifier, Margins]:
        """The verifier, and its cross-validated margins for the real candidates, which were found in `reel`."""
        own, wrong = self._masks(name)
        marks = self._described_marks(zones)
        say = float(np.interp(length_s, _LENGTHS_S, _SAYS))
        stereotypy = lessons.stereotypy if len(lessons.sources) > 1 else 0
        most_gain = _MOST_GAIN_IF_COMPLETE if complete else _MOST_GAIN

        def fit(examples: Mask) -> VectorVerifier:
            return _fit(
                zones,
                say,
                most_gain,
                stereotypy,
                marks[own & ~wrong][examples],
                marks[~own & ~wrong],
                marks[own & wrong],
            )

        margins = held_out_vector_margins(lessons, self._describe(reel, lessons.times_s, zones), fit)
        return fit(np.ones(len(lessons.sources), bool)), margins

    def alike(self, matchers: Mapping[str, Matcher]) -> Mask:
        """(classes, classes). A class that the network cannot hear is taken to be like all others."""
        means = np.zeros((len(matchers), VECTOR_LENGTH))
        for mean, (name, matcher) in zip(means, matchers.items(), strict=True):
            if zones := zones_of(matcher):
                own, wrong = self._masks(name)
                mean += self._described_marks(zones)[own & ~wrong, :-1].mean(axis=0)
        lengths = np.linalg.norm(means, axis=1)
        return np.asarray(means @ means.T >= _ALIKE_COSINE * np.outer(lengths, lengths))

    def _masks(self, name: str) -> tuple[Mask, Mask]:
        return np.array([mark.name == name for mark in self._marks]), np.array([mark.wrong for mark in self._marks])

    def _describe(self, reel: Reel, times_s: Times, zones: tuple[int, int]) -> Floats:
        """As `NoteVectors.describe`, for times in any reel of the same excerpts."""
        described = np.zeros((len(times_s), VECTOR_LENGTH + 1), np.float32)
        clips, starts_s = reel.locate(times_s.mean(axis=1))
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


def _times_of(marks: list[Mark]) -> Times:
    return np.array([(mark.start_s, mark.end_s) for mark in marks], float).reshape(-1, 2)


def _fit(
    zones: tuple[int, int],
    say: float,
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
        weight=say * _WEIGHT,
        similarity_weight=say * similarity_weight,
        bird_weight=say * _BIRD_WEIGHT,
        bias=-say * (_WEIGHT * neutral**2 + similarity_weight * neutral_similarity),
        most_gain=most_gain,
    )


def _scatter(vectors: NDArray[np.floating], per: float) -> NDArray[np.float64]:
    return np.asarray(vectors.T @ vectors / per, np.float64)
