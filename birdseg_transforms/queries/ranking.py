"""Ranking notes by their likeness to examples.

Each note in turn is taken as the start of a hit. The hit holds the notes that follow within the example's length, and
its vector is their weighted sum. So one rule serves a single note and a whole song. The order of the notes is
checked afterwards, for the few hits that are left.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.notes.embedding import EMBEDDING_LENGTH, unit
from birdseg_transforms.queries.notes import Doubles, Indices, Notes, NoteSpans, order_weights
from birdseg_transforms.queries.ranking_kernels import (
    LENGTH_SLACK,
    PADDED_LENGTH,
    PROTOTYPE_SCALE,
    HitSpans,
    best_fits,
    fill_best_spans,
    fill_cosines,
    may_reach,
    order_products,
    unbeaten,
)

_LEAST_SIMILARITY = 0.05
_LOUD_DB = 15
# Only an order that contradicts the example's costs. Asking for agreement would lose the calls that vary.
_ORDER_COST = 1.2
_REJECTED_WEIGHT, _REJECTED_MARGIN = 1.5, 0.05
_EVEN_SIMILARITY, _LOGITS_PER_SIMILARITY = 0.6, 10


@dataclass(frozen=True)
class Example:
    """`orders` are the sums that `order_weights` gives, on the scale of `vector`. `bird` is its notes' mean score.

    A `wrong` one is a stretch that was judged not to be `label`.
    """

    label: str
    wrong: bool
    vector: Floats
    orders: Floats
    length_s: float
    low_hz: float
    high_hz: float
    bird: float

    @classmethod
    def of(cls, notes: Notes, label: str, wrong: bool, marked_s: float) -> Self:
        """A faint note outside the band of the loud ones is taken for another sound."""
        loud = notes.take(notes.snr_db >= notes.snr_db.max() - _LOUD_DB)
        notes = notes.take((notes.low_hz < loud.high_hz.max()) & (notes.high_hz > loud.low_hz.min()))
        vectors, weights, start_s = notes.vectors(), notes.weights(), notes.start_s.min()
        length_s, total = notes.end_s.max() - start_s, weights @ vectors
        orders = order_weights((notes.centres_s - start_s) / length_s, weights, np.zeros(notes.size, np.intp)) @ vectors
        orders *= (notes.size > 1) / np.linalg.norm(total)
        band_hz, bird = (notes.low_hz.min(), notes.high_hz.max()), float(np.average(notes.score, weights=weights))
        return cls(label, wrong, unit(total), orders, min(marked_s, length_s), *band_hz, bird)


class _Class(NamedTuple):
    """One class of a query, with indices into the query's examples.

    `own` are its examples, shortest first. `rivals` are the other classes' examples, and `rejected` the stretches that
    were judged not to be this class.
    """

    label: str
    own: Indices
    rivals: Indices
    rejected: Indices
    low_hz: float
    high_hz: float
    bird: float


@dataclass(frozen=True)
class Query:
    examples: Sequence[Example]

    @cached_property
    def labels(self) -> list[str]:
        return sorted({one.label for one in self.examples if not one.wrong})

    @property
    def reach_s(self) -> float:
        """How far from a hit a note can matter to it."""
        return float(4 * self._lengths_s.max() + 2)

    def rank(
        self, notes: Notes, least_score: Callable[[str], float] = lambda label: 0
    ) -> Iterator[tuple[str, NoteSpans]]:
        """Each class's hits. Those below its `least_score` are left out, which saves most of the time."""
        cosines, scales = np.empty((len(self.examples), notes.size), np.float32), np.empty(notes.size, np.float32)
        fill_cosines(notes.embeddings, self._prototypes, cosines, scales)
        weights = notes.weights()
        for label, own, rivals, rejected, low_hz, high_hz, bird in self._classes:
            least = max(
                _LEAST_SIMILARITY, _EVEN_SIMILARITY + float(logit(least_score(label))) / _LOGITS_PER_SIMILARITY - 1e-9
            )
            shares = weights * ((notes.low_hz < high_hz) & (notes.high_hz > low_hz))
            likeness = cosines[own].max(axis=0) * (shares > 0)
            first = np.flatnonzero(may_reach(notes, likeness, LENGTH_SLACK * self._lengths_s[own[-1]], least))
            spans = HitSpans.starting_at(first)
            fill_best_spans(notes, scales, shares, cosines, own, self._lengths_s, bird, spans)
            spans = spans.take(spans.similarity >= least)
            rival, refusal = (
                best_fits(notes, shares, cosines, others, self._lengths_s, spans) for others in (rivals, rejected)
            )
            # A hit loses by as much as another class fits it better, and by more if a rejected example does.
            losses = rival - spans.similarity, _REJECTED_WEIGHT * (refusal + _REJECTED_MARGIN - spans.similarity)
            spans.similarity[:] -= np.maximum(0, np.maximum(*losses)) + self._disorder(notes, shares, spans)
            spans = spans.take(unbeaten(notes, spans) & (spans.similarity >= least))
            scores = expit(_LOGITS_PER_SIMILARITY * (spans.similarity - _EVEN_SIMILARITY))
            yield label, NoteSpans(spans.first, spans.end_s, spans.low_hz, spans.high_hz, scores)

    def _disorder(self, notes: Notes, shares: Floats, spans: HitSpans) -> Doubles:
        """What each hit loses for having its example's notes in another order."""
        orders, counts = self._orders, spans.last - spans.first + 1
        if not len(counts) or not orders[spans.example].any():
            return np.zeros(len(counts))
        hits = np.repeat(np.arange(len(counts)), counts)
        members = np.arange(len(hits)) + (spans.last + 1 - counts.cumsum())[hits]
        starts_s = notes.start_s[spans.first]
        positions = (notes.centres_s[members] - starts_s[hits]) / (spans.end_s - starts_s)[hits]
        products = order_products(notes.embeddings, members, orders, spans.example[hits])
        agreements = (
            np.bincount(hits, (order_weights(positions, shares[members], hits) * products).sum(axis=0)) / spans.norm
        )
        return np.asarray(_ORDER_COST * np.maximum(0, -agreements))

    @cached_property
    def _orders(self) -> Floats:
        return np.array([one.orders for one in self.examples])

    @cached_property
    def _lengths_s(self) -> Doubles:
        return np.array([one.length_s for one in self.examples])

    @cached_property
    def _classes(self) -> list[_Class]:
        order, classes = np.argsort(self._lengths_s, kind="stable"), []
        labels = np.array([self.examples[number].label for number in order], object)
        wrong = np.array([self.examples[number].wrong for number in order])
        for label in self.labels:
            own = [self.examples[number] for number in order[(labels == label) & ~wrong]]
            numbers = (
                order[(labels == label) & ~wrong],
                order[(labels != label) & ~wrong],
                order[(labels == label) & wrong],
            )
            band_hz = min(one.low_hz for one in own), max(one.high_hz for one in own)
            classes.append(_Class(label, *numbers, *band_hz, float(np.median([one.bird for one in own]))))
        return classes

    @cached_property
    def _prototypes(self) -> NDArray[np.int16]:
        """Halfway from each example to its class's mean. That evens out noise, and keeps unlike calls apart."""
        vectors = np.array([one.vector for one in self.examples])
        for own in (one.own for one in self._classes):
            vectors[own] = unit(vectors[own] + unit(vectors[own].sum(axis=0)))
        return np.pad(vectors * PROTOTYPE_SCALE, ((0, 0), (0, PADDED_LENGTH - EMBEDDING_LENGTH))).astype(np.int16)
