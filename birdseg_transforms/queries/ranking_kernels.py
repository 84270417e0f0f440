"""The compiled loops of `ranking.py`. `shares` are the notes' weights, and zero outside the band of the class."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.compiled import summing_kernel
from birdseg_transforms.notes.embedding import EMBEDDING_LENGTH, Embeddings
from birdseg_transforms.queries.notes import Doubles, Indices, Notes

# A note that is less like every example than this starts no hit.
_LEAST_COSINE = 0.1
LENGTH_SLACK = 1.1
# Lost for each natural log by which a hit is longer or shorter than the example, and at most.
_LENGTH_COST, _MOST_LENGTH_COST = 0.08, 0.12
# Lost for each unit by which a hit is less like a bird than the examples are.
_BIRD_COST = 0.15
# Of two hits that share more than this of the shorter, the better one stays.
_OVERLAP = 0.3
# Prototypes are kept as whole numbers, in rows of a length that vectorizes.
PROTOTYPE_SCALE, PADDED_LENGTH = 4096, 32 * math.ceil(EMBEDDING_LENGTH / 32)


class HitSpans(NamedTuple):
    """The best hit that begins with each of some notes. `norm` is the length of the sum of its notes' vectors."""

    first: Indices
    last: Indices
    example: Indices
    norm: Doubles
    end_s: Doubles
    low_hz: Doubles
    high_hz: Doubles
    similarity: Doubles

    @classmethod
    def starting_at(cls, first: Indices) -> HitSpans:
        """The other fields are zero, until `fill_best_spans` fills them."""
        return cls._make([first, *np.zeros((2, len(first)), np.intp), *np.zeros((5, len(first)))])

    def take(self, which: NDArray[np.bool_]) -> HitSpans:
        return HitSpans._make(column[which] for column in self)


@summing_kernel
def fill_cosines(embeddings: Embeddings, prototypes: NDArray[np.int16], cosines: Floats, scales: Floats) -> None:
    """Fills `cosines`, (prototypes, notes), and `scales`, the factor that makes each embedding a unit vector.

    Sums of whole numbers are exact in any order. So a hit does not depend on where in a file its notes lie.
    """
    vector = np.zeros(prototypes.shape[1], np.int16)
    for note in range(len(embeddings)):
        for i in range(embeddings.shape[1]):
            vector[i] = embeddings[note, i]
        scales[note] = scale = 1 / math.sqrt(max(1, _dot(vector, vector)))
        for example in range(len(prototypes)):
            cosines[example, note] = _dot(vector, prototypes[example]) * (scale / PROTOTYPE_SCALE)


@summing_kernel
def _dot(one: NDArray[np.int16], other: NDArray[np.int16]) -> int:
    total = np.int32(0)
    for i in range(PADDED_LENGTH):
        total = np.int32(total + np.int32(one[i]) * np.int32(other[i]))
    return int(total)


@summing_kernel
def may_reach(notes: Notes, likeness: Floats, length_s: float, least: float) -> NDArray[np.bool_]:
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
def fill_best_spans(
    notes: Notes,
    scales: Floats,
    shares: Floats,
    cosines: Floats,
    own: Indices,
    lengths_s: Doubles,
    bird: float,
    spans: HitSpans,
) -> None:
    """`shares` are the notes' weights, and zero outside the class's band. The sum grows from example to example."""
    total = np.zeros(notes.embeddings.shape[1], np.float32)
    for hit, first in enumerate(spans.first):
        start_s, end_s, low_hz, high_hz = notes.start_s[first], 0.0, notes.low_hz[first], 0.0
        last, weight, squares, chance, best = first - 1, 0.0, 0.0, 0.0, -1e9
        total[:] = 0
        for example in own:
            until = _last_within(notes, shares, first, LENGTH_SLACK * lengths_s[example])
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
def best_fits(
    notes: Notes, shares: Floats, cosines: Floats, examples: Indices, lengths_s: Doubles, spans: HitSpans
) -> Doubles:
    """Each hit's similarity to the one of these examples that is most like it."""
    fits = np.zeros(len(spans.first))
    for hit, first in enumerate(spans.first):
        length_s, last, norm, best = spans.end_s[hit] - notes.start_s[first], spans.last[hit], spans.norm[hit], -1.0
        for example in examples:
            best = max(best, _similarity(shares, cosines, first, last, example, norm, length_s / lengths_s[example]))
        fits[hit] = best
    return fits


@summing_kernel
def order_products(embeddings: Embeddings, notes: Indices, orders: Floats, examples: Indices) -> Floats:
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
def unbeaten(notes: Notes, spans: HitSpans) -> NDArray[np.bool_]:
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
