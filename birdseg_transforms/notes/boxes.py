"""Cutting a spectrogram into notes. A watershed finds its hills, and hills that sound together make one note.

The watershed works on rows of a few bands. Heights are half decibels above the noise floor, so that they sort as bytes.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.audio.spectrogram import STANDARD_GRID
from birdseg_transforms.compiled import kernel
from birdseg_transforms.segmentation.contrast import FRAMES_PER_STEP
from birdseg_transforms.segmentation.network import ZONES, Reading

# (boxes, 5): the first frame and the end, the first band and the end, and the height of the peak.
Boxes = NDArray[np.int64]
FIRST, END, LOW, HIGH, HEIGHT = range(5)
Heights = NDArray[np.uint8]
Flags = NDArray[np.bool_]

UNITS_PER_DB = 2
UNITS_PER_LOG = np.float32(10 * UNITS_PER_DB / np.log(10))
_MIN_FRAMES, _MAX_FRAMES = 3, 150
_BANDS, _BANDS_PER_ROW = STANDARD_GRID.bands, 4
_ROWS = _BANDS // _BANDS_PER_ROW
_ROW_EDGES_HZ = STANDARD_GRID.edges_hz[::_BANDS_PER_ROW].copy()
# A zone may be this much less likely to hold a bird than its frame, in log-odds.
_ZONE_SLACK = 1.0
_LOWEST, _LOWEST_PEAK = 5 * UNITS_PER_DB, 8 * UNITS_PER_DB
# Two hills are two sounds if the pass between them lies this far below the lower peak.
_DIP = 10 * UNITS_PER_DB
# A box holds what is near its peak. Beyond that, it holds what stands clear of the noise and is no faint echo.
_NEAR, _CLEAR, _ECHO = 4 * UNITS_PER_DB, 11 * UNITS_PER_DB, 25 * UNITS_PER_DB
_FAINT_HARMONIC = 20 * UNITS_PER_DB
# The shares of the lower and of the higher hill's length that they have to have in common.
_INSIDE, _TOGETHER = 0.6, 0.5


def find_boxes(reading: Reading, threshold: float) -> Boxes:
    """Where the chance of a bird is above `threshold`. In order of time."""
    contrast, (log_odds, zone_odds, _) = reading.contrast.frames, reading.activations
    least_odds = logit(threshold)
    heights = _heights(contrast, log_odds > least_odds, zone_odds > least_odds - _ZONE_SLACK)
    hills = _hills(heights)
    boxes = hills[_find_notes(hills)]
    _narrow_to_bands(boxes, contrast)
    return boxes[np.lexsort((boxes[:, LOW], boxes[:, FIRST]))]


def zone_odds_in(reading: Reading, boxes: Boxes) -> Floats:
    """The best log-odds of a bird within each box."""
    return _best_odds(reading.activations.zone_odds, boxes, np.full(len(boxes), -np.inf, np.float32))


@kernel
def _best_odds(zone_odds: Floats, boxes: Boxes, best: Floats) -> Floats:
    for box, (first, end, low, high, _) in enumerate(boxes):
        for zone in range(low * ZONES // _BANDS, (high - 1) * ZONES // _BANDS + 1):
            for step in range(first // FRAMES_PER_STEP, (end - 1) // FRAMES_PER_STEP + 1):
                best[box] = max(best[box], zone_odds[zone, step])
    return best


@kernel
def _heights(contrast: Floats, bird_frames: Flags, bird_zones: Flags) -> Heights:
    """(frames + 2, _ROWS + 2), with a rim of zeros. It is zero too where the network hears no bird."""
    heights = np.zeros((len(bird_frames) + 2, _ROWS + 2), np.uint8)
    for frame in range(len(bird_frames)):
        for row in range(_ROWS if bird_frames[frame] else 0):
            if bird_zones[row * ZONES // _ROWS, frame // FRAMES_PER_STEP]:
                height = np.float32(0)
                for band in range(row * _BANDS_PER_ROW, (row + 1) * _BANDS_PER_ROW):
                    height = max(height, contrast[band, frame] * UNITS_PER_LOG)
                heights[frame + 1, row + 1] = int(min(height, np.float32(255))) if height >= _LOWEST else 0
    return heights


def _hills(heights: Heights) -> Boxes:
    """The highest first, with rows for bands."""
    cells = np.flatnonzero(heights > 0)
    hills, parents = np.empty((len(cells), 5), np.int64), np.empty(len(cells), np.int32)
    downhill = cells[np.argsort(~heights.ravel()[cells], kind="stable")]
    count = _flood(heights.ravel(), downhill, np.full(heights.size, -1, np.int32), hills, parents)
    return np.asarray(hills[:count][(parents[:count] == np.arange(count)) & (hills[:count, HEIGHT] >= _LOWEST_PEAK)])


def _find_notes(hills: Boxes) -> Flags:
    by_start, is_note = np.argsort(hills[:, FIRST], kind="stable"), np.zeros(len(hills), np.bool_)
    nearby = hills[by_start, FIRST].searchsorted(
        np.column_stack([hills[:, FIRST] - _MAX_FRAMES, hills[:, END] + _MAX_FRAMES])
    )
    _join_harmonics(hills, by_start, nearby, is_note)
    return is_note


@kernel
def _flood(
    flat: Heights, downhill: NDArray[np.intp], hill_of: NDArray[np.int32], hills: Boxes, parents: NDArray[np.int32]
) -> int:
    """Give each cell to a hill, from the top down, and count the hills. One that joins another has it as parent."""
    width, count = _ROWS + 2, 0
    for cell in downhill:
        frame, row, height = cell // width - 1, cell % width - 1, np.int64(flat[cell])
        own, steepest = -1, 0
        for step in (-1, 1, -width, width, -width - 1, -width + 1, width - 1, width + 1):
            other = int(hill_of[cell + step])
            while other >= 0 and parents[other] != other:
                other = parents[other]
            if other < 0 or other == own:
                continue
            upper, lower = min(own, other), max(own, other)
            if (
                own >= 0
                and hills[lower, HEIGHT] - height < _DIP
                and _fits(hills, upper, hills[lower, FIRST], hills[lower, END])
            ):
                parents[lower] = own = upper
                _absorb(hills, upper, lower)
            elif flat[cell + step] > steepest:
                own, steepest = other, flat[cell + step]
        for side, value in enumerate((frame, frame + 1, row, row + 1, height)):
            hills[count, side] = value
        if own >= 0 and _fits(hills, own, frame, frame + 1):
            _absorb(hills, own, count)
        else:
            parents[count] = own = count
            count += 1
        hill_of[cell] = own
    return count


@kernel
def _join_harmonics(hills: Boxes, by_start: NDArray[np.intp], nearby: NDArray[np.intp], is_note: Flags) -> None:
    """Each hill joins the higher one that it is most a part or a harmonic of, or else is a note."""
    for lower, (first, end, low, high, height) in enumerate(hills):
        best, most_shared = -1, _INSIDE * (end - first) - 0.5
        for upper in by_start[nearby[lower, 0] : nearby[lower, 1]]:
            shared = min(end, hills[upper, END]) - max(first, hills[upper, FIRST])
            if is_note[upper] and shared > most_shared:
                below, above = min(high, hills[upper, HIGH]), max(low, hills[upper, LOW])
                may_be_harmonic = above <= below + 1 or _ROW_EDGES_HZ[above] <= 2 * _ROW_EDGES_HZ[below]
                together = shared >= _TOGETHER * (hills[upper, END] - hills[upper, FIRST])
                faint = hills[upper, HEIGHT] - height > _FAINT_HARMONIC
                if above <= below or (may_be_harmonic and (together or faint)):
                    best, most_shared = upper, shared
        if best >= 0:
            _absorb(hills, best, lower)
        is_note[lower] = best < 0 and end - first >= _MIN_FRAMES


@kernel
def _narrow_to_bands(boxes: Boxes, contrast: Floats) -> None:
    """From rows to the outermost bands that the note fills."""
    for box in boxes:
        first, end, least = box[FIRST], box[END], _lowest_inside(box[HEIGHT]) / float(UNITS_PER_LOG)
        low, high = box[LOW] * _BANDS_PER_ROW, box[HIGH] * _BANDS_PER_ROW
        while low + 1 < high and _stays_below(contrast, low, first, end, least):
            low += 1
        while low + 1 < high and _stays_below(contrast, high - 1, first, end, least):
            high -= 1
        box[LOW], box[HIGH] = low, high


@kernel
def _stays_below(contrast: Floats, band: int, first: int, end: int, level: float) -> bool:
    while first < end and contrast[band, first] <= level:
        first += 1
    return first == end


@kernel
def _fits(hills: Boxes, hill: int, first: int, end: int) -> bool:
    return bool(max(hills[hill, END], end) - min(hills[hill, FIRST], first) <= _MAX_FRAMES)


@kernel
def _absorb(hills: Boxes, upper: int, lower: int) -> None:
    if hills[lower, HEIGHT] > _lowest_inside(hills[upper, HEIGHT]):
        for side in (FIRST, LOW):
            hills[upper, side] = min(hills[upper, side], hills[lower, side])
        for side in (END, HIGH):
            hills[upper, side] = max(hills[upper, side], hills[lower, side])


@kernel
def _lowest_inside(peak: int) -> int:
    return max(peak - _ECHO, min(_CLEAR, peak - _NEAR))
