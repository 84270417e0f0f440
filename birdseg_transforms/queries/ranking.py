"""Ranking notes by their likeness to examples.

Each note in turn is taken as the start of a hit. The hit holds the notes that follow within the example's length, and
its vector is their weighted sum. So one rule serves a single note and a whole song. The order of the notes is
checked afterwards, for the few hits that are left.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.compiled import summing_kernel
from birdseg_transforms.notes.embedding import EMBEDDING_LENGTH, Embeddings, unit
from birdseg_transforms.queries.notes import Indices, Matches, Notes, Numbers, order_weights

# A note that is less like every example than this starts no hit.
_LEAST_COSINE = 0.1
_LEAST_SIMILARITY = 0.05
_LOUD_DB = 15
_LENGTH_SLACK = 1.1
# Lost for each natural log by which a hit is longer or shorter than the example, and at most.
_LENGTH_COST, _MOST_LENGTH_COST = 0.08, 0.12
# Lost for each unit by which a hit is less like a bird than the examples are.
_BIRD_COST = 0.15
# Only an order that contradicts the example's costs. Asking for agreement would lose the calls that vary.
_ORDER_COST = 1.2
_REJECTED_WEIGHT, _REJECTED_MARGIN = 1.5, 0.05
# Of two hits that share more than this of the shorter, the better one stays.
_OVERLAP = 0.3
# Prototypes are kept as whole numbers, in rows of a length that vectorizes.
_STEPS, _PADDED_LENGTH = 4096, 32 * math.ceil(EMBEDDING_LENGTH / 32)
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
    """The numbers of its own examples, shortest first; of the other classes'; and of those that it is not."""

    label: str
    own: Indices
    rivals: Indices
    rejected: Indices
    low_hz: float
    high_hz: float
    bird: float


class _Spans(NamedTuple):
    """The best hit that begins with each of some notes. `norm` is the length of the sum of its notes' vectors."""

    first: Indices
    last: Indices
    example: Indices
    norm: Numbers
    end_s: Numbers
    low_hz: Numbers
    high_hz: Numbers
    similarity: Numbers

    def take(self, which: NDArray[np.bool_]) -> "_Spans":
        return _Spans._make(column[which] for column in self)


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
    ) -> Iterator[tuple[str, Matches]]:
        """Each class's hits. Those below its `least_score` are left out, which saves most of the time."""
        cosines, scales = np.empty((len(self.examples), notes.size), np.float32), np.empty(notes.size, np.float32)
        _compare(notes.embeddings, self._prototypes, cosines, scales)
        weights = notes.weights()
        for label, own, rivals, rejected, low_hz, high_hz, bird in self._classes:
            least = max(
                _LEAST_SIMILARITY, _EVEN_SIMILARITY + float(logit(least_score(label))) / _LOGITS_PER_SIMILARITY - 1e-9
            )
            shares = weights * ((notes.low_hz < high_hz) & (notes.high_hz > low_hz))
            likeness = cosines[own].max(axis=0) * (shares > 0)
            first = np.flatnonzero(_may_reach(notes, likeness, _LENGTH_SLACK * self._lengths_s[own[-1]], least))
            spans = _Spans._make([first, *np.zeros((2, len(first)), np.intp), *np.zeros((5, len(first)))])
            _match(notes, scales, shares, cosines, own, self._lengths_s, bird, spans)
            spans = spans.take(spans.similarity >= least)
            rival, refusal = (
                _best_fits(notes, shares, cosines, others, self._lengths_s, spans) for others in (rivals, rejected)
            )
            # A hit loses by as much as another class fits it better, and by more if a rejected example does.
            losses = rival - spans.similarity, _REJECTED_WEIGHT * (refusal + _REJECTED_MARGIN - spans.similarity)
            spans.similarity[:] -= np.maximum(0, np.maximum(*losses)) + self._disorder(notes, shares, spans)
            spans = spans.take(_peaks(notes, spans) & (spans.similarity >= least))
            scores = expit(_LOGITS_PER_SIMILARITY * (spans.similarity - _EVEN_SIMILARITY))
            yield label, Matches(spans.first, spans.end_s, spans.low_hz, spans.high_hz, scores)

    def _disorder(self, notes: Notes, shares: Floats, spans: _Spans) -> Numbers:
        """What each hit loses for having its example's notes in another order."""
        orders, counts = self._orders, spans.last - spans.first + 1
        if not len(counts) or not orders[spans.example].any():
            return np.zeros(len(counts))
        hits = np.repeat(np.arange(len(counts)), counts)
        members = np.arange(len(hits)) + (spans.last + 1 - counts.cumsum())[hits]
        starts_s = notes.start_s[spans.first]
        positions = (notes.centres_s[members] - starts_s[hits]) / (spans.end_s - starts_s)[hits]
        products = _order_products(notes.embeddings, members, orders, spans.example[hits])
        agreements = (
            np.bincount(hits, (order_weights(positions, shares[members], hits) * products).sum(axis=0)) / spans.norm
        )
        return np.asarray(_ORDER_COST * np.maximum(0, -agreements))

    @cached_property
    def _orders(self) -> Floats:
        return np.array([one.orders for one in self.examples])

    @cached_property
    def _lengths_s(self) -> Numbers:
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
        return np.pad(vectors * _STEPS, ((0, 0), (0, _PADDED_LENGTH - EMBEDDING_LENGTH))).astype(np.int16)


@summing_kernel
def _compare(embeddings: Embeddings, prototypes: NDArray[np.int16], cosines: Floats, scales: Floats) -> None:
    """Fills `cosines`, (prototypes, notes), and `scales`, the factor that makes each embedding a unit vector.

    Sums of whole numbers are exact in any order. So a hit does not depend on where in a file its notes lie.
    """
    vector = np.zeros(prototypes.shape[1], np.int16)
    for note in range(len(embeddings)):
        for i in range(embeddings.shape[1]):
            vector[i] = embeddings[note, i]
        scales[note] = scale = 1 / math.sqrt(max(1, _dot(vector, vector)))
        for example in range(len(prototypes)):
            cosines[example, note] = _dot(vector, prototypes[example]) * (scale / _STEPS)


@summing_kernel
def _dot(one: NDArray[np.int16], other: NDArray[np.int16]) -> int:
    total = np.int32(0)
    for i in range(_PADDED_LENGTH):
        total = np.int32(total + np.int32(one[i]) * np.int32(other[i]))
    return int(total)


@summing_kernel
def _may_reach(notes: Notes, likeness: Floats, length_s: float, least: float) -> NDArray[np.bool_]:
    """The notes whose hit could be that similar. By the Cauchy-Schwarz inequality, no sum beats its notes' squares."""
    flags = np.zeros(len(likeness), np.bool_)
    for first in range(len(likeness)):
        if likeness[first] > _LEAST_COSINE:
            note, until_s, squares = first, notes.start_s[first] + length_s, 1e-4
            while (
                note < len(likeness)
                and notes.start_s[note] <= until_s
                and notes.recordings[note] == notes.recordings[first]
            ):
                squares += max(0, likeness[note]) ** 2
                note += 1
            flags[first] = squares >= least**2
    return flags


@summing_kernel
def _match(
    notes: Notes,
    scales: Floats,
    shares: Floats,
    cosines: Floats,
    own: Indices,
    lengths_s: Numbers,
    bird: float,
    spans: _Spans,
) -> None:
    """`shares` are the notes' weights, and zero outside the class's band. The sum grows from example to example."""
    total = np.zeros(notes.embeddings.shape[1], np.float32)
    for hit, first in enumerate(spans.first):
        start_s, end_s, low_hz, high_hz = notes.start_s[first], 0.0, notes.low_hz[first], 0.0
        last, weight, squares, chance, best = first - 1, 0.0, 0.0, 0.0, -1e9
        total[:] = 0
        for example in own:
            until = _last_within(notes, shares, first, _LENGTH_SLACK * lengths_s[example])
            for note in range(last + 1, until + 1):
                share = float(shares[note])
                if share:
                    _add(total, notes.embeddings[note], share * scales[note])
                    weight, squares, chance = weight + share, squares + share**2, chance + share * notes.score[note]
                    end_s = max(end_s, notes.end_s[note])
                    low_hz, high_hz = min(low_hz, notes.low_hz[note]), max(high_hz, notes.high_hz[note])
            last = until
            norm = math.sqrt(max(squares, _float_dot(total, total)))
            similarity = _similarity(
                shares, cosines, first, last, example, norm, (end_s - start_s) / lengths_s[example]
            )
            similarity -= _BIRD_COST * max(0, bird - chance / weight)
            if similarity > best:
                best = spans.similarity[hit] = similarity
                spans.last[hit], spans.norm[hit], spans.end_s[hit] = last, norm, end_s
                spans.low_hz[hit], spans.high_hz[hit], spans.example[hit] = low_hz, high_hz, example


@summing_kernel
def _last_within(notes: Notes, shares: Floats, first: int, length_s: float) -> int:
    """The last note that lies mostly within that time of the first. Of one in another band, the start counts."""
    for note in range(first + 1, len(shares)):
        time_s = (notes.start_s[note] + notes.end_s[note]) / 2 if shares[note] else notes.start_s[note]
        if time_s > notes.start_s[first] + length_s or notes.recordings[note] != notes.recordings[first]:
            return note - 1
    return len(shares) - 1


@summing_kernel
def _best_fits(
    notes: Notes, shares: Floats, cosines: Floats, examples: Indices, lengths_s: Numbers, spans: _Spans
) -> Numbers:
    """Each hit's similarity to the one of these examples that is most like it."""
    fits = np.zeros(len(spans.first))
    for hit, first in enumerate(spans.first):
        length_s, last, norm, best = spans.end_s[hit] - notes.start_s[first], spans.last[hit], spans.norm[hit], -1.0
        for example in examples:
            best = max(best, _similarity(shares, cosines, first, last, example, norm, length_s / lengths_s[example]))
        fits[hit] = best
    return fits


@summing_kernel
def _order_products(embeddings: Embeddings, notes: Indices, orders: Floats, examples: Indices) -> Floats:
    """Of each of these notes, as a unit vector, with the orders of its own example: (ORDERS, notes)."""
    products, vector = np.zeros((orders.shape[1], len(notes)), np.float32), np.zeros(EMBEDDING_LENGTH, np.float32)
    for place, note in enumerate(notes):
        vector[:] = 0
        _add(vector, embeddings[note], 1.0)
        scale = 1 / math.sqrt(max(1, _float_dot(vector, vector)))
        for order in range(len(products)):
            products[order, place] = scale * _float_dot(vector, orders[examples[place], order])
    return products


@summing_kernel
def _peaks(notes: Notes, spans: _Spans) -> NDArray[np.bool_]:
    """The hits that no better one overlaps."""
    kept = np.ones(len(spans.first), np.bool_)
    for hit, first in enumerate(spans.first):
        for later in range(hit + 1, len(kept)):
            start_s, end_s = notes.start_s[spans.first[later]], spans.end_s[hit]
            if start_s >= end_s or notes.recordings[spans.first[later]] != notes.recordings[first]:
                break
            shorter_s = min(end_s - notes.start_s[first], spans.end_s[later] - start_s)
            if min(end_s, spans.end_s[later]) - start_s > _OVERLAP * shorter_s:
                kept[hit if spans.similarity[later] > spans.similarity[hit] else later] = False
    return kept


@summing_kernel
def _similarity(
    shares: Floats, cosines: Floats, first: int, last: int, example: int, norm: float, stretch: float
) -> float:
    product = 0.0
    for note in range(first, last + 1):
        product += shares[note] * cosines[example, note]
    return product / norm - min(_MOST_LENGTH_COST, _LENGTH_COST * abs(math.log(stretch)))


@summing_kernel
def _add(total: Floats, embedding: Embeddings, weight: float) -> None:
    for i in range(len(total)):
        total[i] += np.float32(weight) * np.float32(embedding[i])


@summing_kernel
def _float_dot(one: Floats, other: Floats) -> float:
    total = np.float32(0)
    for i in range(len(one)):
        total += one[i] * other[i]
    return float(total)
