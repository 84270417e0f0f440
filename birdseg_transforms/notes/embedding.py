"""A note's embedding: four unit vectors end to end, each of which tells apart what the others confuse.

The network's vector knows the kind of sound. The shape and the length tell one syllable from another.
The pattern of strokes in and around the note tells one male from his neighbour.
Stored notes are compared with new ones, so any change here needs a new `EMBEDDING_VERSION`.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.audio.spectrogram import STANDARD_GRID
from birdseg_transforms.compiled import summing_kernel
from birdseg_transforms.notes.boxes import END, FIRST, UNITS_PER_LOG, Boxes
from birdseg_transforms.segmentation.contrast import FRAMES_PER_STEP
from birdseg_transforms.segmentation.network import VECTOR_LENGTH, ZONES, Network, Reading

# (notes, EMBEDDING_LENGTH). Only the direction of a row counts.
Embeddings = NDArray[np.int8]

_BANDS = STANDARD_GRID.bands
# A value is stored in four bits.
_SCALE, _LARGEST = 30, 7

_KIND_SLACK_BANDS = 4
_AROUND_STEPS, _AROUND_WEIGHT = 25, 0.6

_SHAPE_SLACK_BANDS = 8
# In natural logs of power, like the contrast.
_SHAPE_RANGE, _SHAPE_FLOOR = 6.9, 1.5
_TIME_ORDERS, _BAND_ORDERS, _SHAPE_LENGTH = 3, 15, 44
_COSINES = np.cos(np.pi * np.outer(np.arange(_BANDS) + 0.5, np.arange(_BAND_ORDERS)) / _BANDS).astype(np.float32)
_COSINES[:, 0] *= 0.5
_TIME_WEIGHT = np.float32(1.8)

_RADIANS_PER_LOG_LENGTH = np.array([0.9, 2.0], np.float32)

# Strokes have half the bands and half the frames of the contrast. Each is paired with all those within 0.2 s.
_STROKE_BANDS, _LAGS = _BANDS // 2, 20
_STROKE_FLOOR = np.float32(0.6)
_PATTERN_LENGTH = 64
_PAIRS = _LAGS * _STROKE_BANDS
_hashes = np.random.RandomState(0)  # Unlike a Generator's, its stream is frozen.
_SIGNS = _hashes.choice([-1, 1], (_STROKE_BANDS, _PAIRS)).astype(np.float32)
_TURNS = _hashes.randint(0, _PATTERN_LENGTH, (_STROKE_BANDS, _PAIRS // _PATTERN_LENGTH))

_PART_LENGTHS = (VECTOR_LENGTH, _SHAPE_LENGTH, 2 * len(_RADIANS_PER_LOG_LENGTH), _PATTERN_LENGTH)
EMBEDDING_LENGTH = sum(_PART_LENGTHS)
PACKED_LENGTH = EMBEDDING_LENGTH // 2


class Shares(NamedTuple):
    """Each part's share of a cosine."""

    kind: float = 0.41
    shape: float = 0.24
    length: float = 0.08
    pattern: float = 0.27


def embed_boxes(network: Network, reading: Reading, boxes: Boxes) -> Embeddings:
    contrast = reading.contrast.frames
    own, around = _cell_sums(reading.activations.cells, boxes) @ network.projection.reshape(-1, VECTOR_LENGTH)
    angles = np.log(boxes[:, END, np.newaxis] - boxes[:, FIRST, np.newaxis], dtype=np.float32) * _RADIANS_PER_LOG_LENGTH
    parts = (
        _evened(unit(own) + _AROUND_WEIGHT * unit(around)),
        _evened((_profiles(contrast, boxes).reshape(-1, _BANDS) @ _COSINES).reshape(len(boxes), -1)[:, :_SHAPE_LENGTH]),
        np.hstack([np.cos(angles), np.sin(angles)]),
        _patterns(contrast, boxes, _SIGNS, _TURNS),
    )
    return np.rint(_SCALE * _joined(parts, Shares())).clip(-_LARGEST, _LARGEST).astype(np.int8)


def pack_embeddings(embeddings: Embeddings) -> NDArray[np.int8]:
    """As they are stored: the first half of a row in the low bits of its bytes, and the second in the high bits."""
    low, high = np.hsplit(embeddings, 2)
    return np.asarray((low & 15) | (high << 4))


def unpack_embeddings(packed: NDArray[np.int8]) -> Embeddings:
    embeddings = np.empty((len(packed), EMBEDDING_LENGTH), np.int8)
    _unpack(packed, embeddings)
    return embeddings


def reweighed(vectors: Floats, shares: Shares) -> Floats:
    """Unit vectors, from embeddings or sums of them, in which the parts have other shares."""
    return _joined(np.split(vectors, np.cumsum(_PART_LENGTHS[:-1]), axis=1), shares)


def _evened(vectors: Floats) -> Floats:
    """Turned so that no value stands out. Cosines stay as they are."""
    return np.asarray(scipy.fft.dct(vectors * _SIGNS[0, : vectors.shape[1]], norm="ortho"))


def _joined(parts: Sequence[Floats], shares: Shares) -> Floats:
    return np.hstack([unit(part) * share**0.5 for part, share in zip(parts, shares, strict=True)])


def unit(vectors: Floats) -> Floats:
    """Along the last axis. Zero stays zero."""
    return np.asarray(vectors / np.sqrt(np.vecdot(vectors, vectors)[..., np.newaxis] + np.float32(1e-20)))


@summing_kernel
def _unpack(packed: NDArray[np.int8], embeddings: Embeddings) -> None:
    for note in range(len(packed)):
        for i in range(PACKED_LENGTH):
            embeddings[note, i] = ((packed[note, i] & 15) ^ 8) - 8
        for i in range(PACKED_LENGTH):
            embeddings[note, PACKED_LENGTH + i] = packed[note, i] >> 4


@summing_kernel
def _cell_sums(cells: Floats, boxes: Boxes) -> Floats:
    """Over each box, and over the second on both sides of it too: (2, boxes, ZONES * channels)."""
    channels, sums = len(cells), np.zeros((2, len(boxes), ZONES * len(cells)), np.float32)
    for box, (first_frame, end_frame, low, high, _) in enumerate(boxes):
        first = min((first_frame + 1) // FRAMES_PER_STEP, cells.shape[2] - 1)
        end = max(first + 1, (end_frame + 2) // FRAMES_PER_STEP)
        lowest, highest = max(0, low - _KIND_SLACK_BANDS), min(_BANDS, high + _KIND_SLACK_BANDS) - 1
        for zone in range(lowest * ZONES // _BANDS, highest * ZONES // _BANDS + 1):
            for channel in range(channels):
                for side, reach in enumerate((0, _AROUND_STEPS)):
                    steps, total = cells[channel, zone][max(0, first - reach) : end + reach], np.float32(0)
                    for step in range(len(steps)):
                        total += steps[step]
                    sums[side, box, zone * channels + channel] = total
    return sums


@summing_kernel
def _profiles(contrast: Floats, boxes: Boxes) -> Floats:
    """The cosine transform along time of each band's level, whatever the note's length: (boxes, orders, bands)."""
    profiles = np.zeros((len(boxes), _TIME_ORDERS, _BANDS), np.float32)
    for box, (first, end, low, high, height) in enumerate(boxes):
        peak = height / UNITS_PER_LOG
        base = np.float32(max(min(_SHAPE_FLOOR, peak - 1), peak - _SHAPE_RANGE))
        cosines = np.zeros(end - first, np.float32)
        for frame in range(end - first):
            cosines[frame] = math.cos(math.pi * (frame + 0.5) / (end - first))
        for band in range(max(0, low - _SHAPE_SLACK_BANDS), min(_BANDS, high + _SHAPE_SLACK_BANDS)):
            levels = contrast[band][first:end]
            mean = slope = bend = np.float32(0)
            for frame in range(len(levels)):
                level, cosine = max(np.float32(0), levels[frame] - base), cosines[frame]
                mean += level
                slope += level * cosine
                bend += level * (np.float32(2) * cosine * cosine - np.float32(1))
            for order, value in enumerate((mean, _TIME_WEIGHT * slope, _TIME_WEIGHT * bend)):
                profiles[box, order, band] = value
    return profiles


@summing_kernel
def _patterns(contrast: Floats, boxes: Boxes, signs: Floats, turns: NDArray[np.int64]) -> Floats:
    """How each band of a note correlates with each band at each lag, hashed to a few values by a count sketch.

    Such sums do not depend on where a song was cut into notes, so the notes of two renditions add up alike.
    """
    patterns = np.zeros((len(boxes), _PATTERN_LENGTH), np.float32)
    pairs, folded = np.zeros(_PAIRS, np.float32), np.zeros(2 * _PATTERN_LENGTH, np.float32)
    for box, (first_frame, end_frame, low_band, high_band, _) in enumerate(boxes):
        first, end = first_frame // 2, (end_frame + 1) // 2
        low, high = max(0, low_band // 2 - 1), min(_STROKE_BANDS, high_band // 2 + 2)
        strokes = _strokes(contrast, first - _LAGS // 2, end + _LAGS // 2, low, high)
        folded[:] = 0
        for band in range(low, high):
            pairs[:] = 0
            for step in range(end - first):
                own, near = strokes[(step + _LAGS // 2) * _STROKE_BANDS + band], strokes[step * _STROKE_BANDS :]
                for pair in range(_PAIRS):
                    pairs[pair] += own * near[pair]
            for block, turn in enumerate(turns[band]):
                at = block * _PATTERN_LENGTH
                target, sign, value = folded[turn:], signs[band][at:], pairs[at:]
                for i in range(_PATTERN_LENGTH):
                    target[i] += sign[i] * value[i]
        for i in range(_PATTERN_LENGTH):
            patterns[box, i] = folded[i] + folded[_PATTERN_LENGTH + i]
    return patterns


@summing_kernel
def _strokes(contrast: Floats, first: int, end: int, low: int, high: int) -> Floats:
    """The halved contrast less its mean over 3 bands and 5 steps, step after step. Zero outside these bands."""
    steps = end - first
    levels = np.zeros((high - low + 2, steps + 4), np.float32)
    since, until = max(0, first - 2), min(contrast.shape[1] // 2, end + 2)
    for row in range(len(levels)):
        band = 2 * min(max(0, low - 1 + row), _STROKE_BANDS - 1)
        lower, upper, target = (
            contrast[band][2 * since :],
            contrast[band + 1][2 * since :],
            levels[row][since - first + 2 :],
        )
        for t in range(until - since):
            total = lower[2 * t] + lower[2 * t + 1] + upper[2 * t] + upper[2 * t + 1]
            target[t] = max(np.float32(0), total * np.float32(0.25) - _STROKE_FLOOR)
    strokes, column = np.zeros(steps * _STROKE_BANDS, np.float32), np.zeros(steps + 4, np.float32)
    for row in range(high - low):
        below, own, above = levels[row], levels[row + 1], levels[row + 2]
        for t in range(steps + 4):
            column[t] = below[t] + own[t] + above[t]
        for t in range(steps):
            around = column[t] + column[t + 1] + column[t + 2] + column[t + 3] + column[t + 4]
            strokes[t * _STROKE_BANDS + low + row] = own[t + 2] - around * np.float32(1 / 15)
    return strokes
