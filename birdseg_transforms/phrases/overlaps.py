"""One sound, one phrase."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.compiled import kernel
from birdseg_transforms.method import DEFAULT_THRESHOLD

# The share of the shorter of two phrases that makes them one sound: if they are of one class, and if they are rivals.
OWN_OVERLAP, _SHARED_TIME = 0.3, 0.5
SHARED_BAND = 0.5
# A phrase this many times as long as another is a song that holds it as a note, not its rival.
NESTED = 4.0


@dataclass(frozen=True, slots=True)
class Phrase:
    """`similarity` is the score of the warping path. `score` is the verifier's, from 0 to 1."""

    label: str
    start_s: float
    end_s: float
    low_hz: float
    high_hz: float
    similarity: float
    score: float


def without_overlaps(
    phrases: list[Phrase], labels: Sequence[str], rivals: NDArray[np.bool_], own_overlap: float = OWN_OVERLAP
) -> list[Phrase]:
    """The phrases that no better one overlaps, in order of time.

    A likely phrase also claims the sound in its band from its class's `rivals`, which is (labels, labels).
    A phrase's fate depends only on those that score higher, so a threshold may be applied before or after.
    """
    if len(phrases) < 2:
        return phrases
    phrases = sorted(phrases, key=lambda phrase: (phrase.start_s, phrase.end_s, phrase.label))
    numbers = {label: number for number, label in enumerate(labels)}
    boxes = np.array([(p.start_s, p.end_s, p.low_hz, p.high_hz, numbers[p.label]) for p in phrases], float)
    kept = survivors(boxes, np.array([phrase.score for phrase in phrases]), rivals, own_overlap)
    return [phrase for phrase, keep in zip(phrases, kept, strict=True) if keep]


def survivors(
    boxes: NDArray[np.float64], scores: NDArray[np.float64], rivals: NDArray[np.bool_], own_overlap: float = OWN_OVERLAP
) -> NDArray[np.bool_]:
    """Each of `boxes` is a start, an end, two frequencies and a class's number. They are in order of time."""
    longest_s = float(np.max(boxes[:, 1] - boxes[:, 0], initial=0))
    return _survivors(
        boxes, np.argsort(-scores, kind="stable"), longest_s, scores >= DEFAULT_THRESHOLD, rivals, own_overlap
    )


@kernel
def _survivors(
    boxes: NDArray[np.float64],
    best_first: NDArray[np.int64],
    longest_s: float,
    likely: NDArray[np.bool_],
    rivals: NDArray[np.bool_],
    own_overlap: float,
) -> NDArray[np.bool_]:
    kept = np.zeros(len(boxes), np.bool_)
    for i in best_first:
        start, end, low, high = boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3]
        j, beaten = i, False
        while j > 0 and boxes[j - 1, 0] > start - longest_s:
            j -= 1
        while j < len(boxes) and boxes[j, 0] < end and not beaten:
            if kept[j]:
                length = boxes[j, 1] - boxes[j, 0]
                shorter, longer = min(end - start, length), max(end - start, length)
                shared_s = min(end, boxes[j, 1]) - max(start, boxes[j, 0])
                shared_hz = min(high, boxes[j, 3]) - max(low, boxes[j, 2])
                same_band = shared_hz > SHARED_BAND * min(high - low, boxes[j, 3] - boxes[j, 2])
                own, other = int(boxes[i, 4]), int(boxes[j, 4])
                claimed = likely[j] and rivals[own, other] and same_band and longer < NESTED * shorter
                beaten = (own == other or claimed) and shared_s > (
                    own_overlap if own == other else _SHARED_TIME
                ) * shorter
            j += 1
        kept[i] = not beaten
    return kept
