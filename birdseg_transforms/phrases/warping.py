"""Subsequence dynamic time warping with the paper's three paths (its section 2.3)."""

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.compiled import kernel, summing_kernel

Indices = NDArray[np.int64]
Steps = NDArray[np.uint8]

# Path 1 spends two frames on a row of the template, path 2 one, and path 3 spends one frame on two rows.
SLOW, EVEN, FAST = 1, 2, 3
_UNREACHABLE = -1e6
_BLOCK_FRAMES = 256
# Path 1 looks two frames back, so each block starts with the last two columns of the one before.
_CARRIED = 2


@summing_kernel
def sweep(
    levels: Floats, bands: Indices, offsets: Indices, shapes: Floats, softness: Floats, penalties: Floats
) -> tuple[Floats, Steps]:
    """The score of the best path that ends at each frame, and the step into each cell: (frames,), (rows, frames).

    The steps go on to the end of the last block.
    Row i of the template covers `bands[offsets[i]:offsets[i + 1]]`, where `shapes` is its reference scaled to the
    length of its weight. `softness[i]` is added to a frame's energy, and `penalties[i]` is the price of warping.
    """
    rows, frames = len(softness), levels.shape[1]
    padded = -(-frames // _BLOCK_FRAMES) * _BLOCK_FRAMES
    scores, steps = np.empty(padded, np.float32), np.empty((rows, padded), np.uint8)
    gains = np.zeros((rows + 1, _CARRIED + _BLOCK_FRAMES), np.float32)
    totals = np.zeros((rows + 2, _CARRIED + _BLOCK_FRAMES), np.float32)
    for row in range(rows + 2):
        for j in range(_CARRIED + _BLOCK_FRAMES):
            totals[row, j] = 0 if row == 1 else _UNREACHABLE
    dots, energies = np.empty(_BLOCK_FRAMES, np.float32), np.empty(_BLOCK_FRAMES, np.float32)
    # A copy that stays in the cache, and gives every loop one length. Its last band is silent.
    block, silent = np.zeros((len(levels) + 1, _BLOCK_FRAMES), np.float32), len(levels)
    low, high = silent, 0
    for band in bands:
        low, high = min(low, band), max(high, band + 1)

    for first in range(0, frames, _BLOCK_FRAMES):
        for band in range(low, high):
            for j in range(min(_BLOCK_FRAMES, frames - first)):
                block[np.uint64(band), j] = levels[np.uint64(band), np.uint64(first + j)]
        for row in range(rows):
            for j in range(_BLOCK_FRAMES):
                dots[j], energies[j] = 0, softness[row]
            last = offsets[row + 1] - 1
            for k in range(offsets[row], last + 1, 4):  # Four bands at a time, or the loop would wait on its stores.
                a, b = np.uint64(bands[k]), np.uint64(bands[k + 1] if k + 1 <= last else silent)
                c = np.uint64(bands[k + 2] if k + 2 <= last else silent)
                d = np.uint64(bands[k + 3] if k + 3 <= last else silent)
                sa, sb, sc, sd = shapes[k], shapes[min(k + 1, last)], shapes[min(k + 2, last)], shapes[min(k + 3, last)]
                for j in range(_BLOCK_FRAMES):
                    dots[j] += sa * block[a, j] + sb * block[b, j] + sc * block[c, j] + sd * block[d, j]
                    energies[j] += block[a, j] ** 2 + block[b, j] ** 2 + block[c, j] ** 2 + block[d, j] ** 2

            gain, gain_above = gains[row + 1], gains[row]
            for j in range(_BLOCK_FRAMES):
                gain[j + 2] = dots[j] / np.sqrt(energies[j])
            total, above, two_above, step = totals[row + 2], totals[row + 1], totals[row], steps[row, first:]
            fast_penalty = penalties[row]
            slow_penalty = fast_penalty if row >= 2 else np.float32(-_UNREACHABLE)
            for j in range(_BLOCK_FRAMES):
                slow = above[j] + np.float32(0.5) * (gain[j + 1] + gain[j + 2]) - slow_penalty
                even = above[j + 1] + gain[j + 2]
                fast = two_above[j + 1] + gain_above[j + 2] + gain[j + 2] - fast_penalty
                total[j + 2] = max(even, max(slow, fast))
                step[j] = EVEN if even >= max(slow, fast) else SLOW if slow >= fast else FAST
        for j in range(_BLOCK_FRAMES):
            scores[np.uint64(first + j)] = totals[rows + 1, j + 2]
        for row in range(rows):
            for j in range(_CARRIED):
                gains[row + 1, j] = gains[row + 1, _BLOCK_FRAMES + j]
                totals[row + 2, j] = totals[row + 2, _BLOCK_FRAMES + j]
    return scores[:frames], steps


@kernel
def peaks(scores: Floats, least: float, separation: int) -> Indices:
    """The frames above `least` with no higher score less than `separation` away. Of equal scores the first wins."""
    found, count, frame = np.empty(len(scores), np.int64), 0, 0
    while frame < len(scores):
        score, other = scores[frame], frame + 1
        if score > least:
            while other < min(len(scores), frame + separation) and scores[other] <= score:
                other += 1
            if other == min(len(scores), frame + separation):
                earlier = frame - 1
                while earlier > max(-1, frame - separation) and scores[earlier] < score:
                    earlier -= 1
                if earlier == max(-1, frame - separation):
                    found[count] = frame
                    count += 1
        frame = other
    return found[:count]


@kernel
def backtrack(steps: Steps, ends: Indices) -> Indices:
    """For the path that ends at each of `ends`, each row's first frame and the one after its last: (ends, rows, 2)."""
    spans = np.empty((len(ends), len(steps), 2), np.int64)
    for path in range(len(ends)):
        row, frame = len(steps) - 1, ends[path]
        while row >= 0:
            step = steps[row, frame]
            first = frame - 1 if step == SLOW else frame
            for _ in range(2 if step == FAST else 1):
                spans[path, row, 0], spans[path, row, 1] = first, frame + 1
                row -= 1
            frame = first - 1
    return spans
