"""Letting a recording's surest frames speak for its doubtful ones. Where nothing is sure, nothing is raised."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.compiled import summing_kernel

SURE_BIRD = 0.7
_SURE_BACKGROUND = -1.5
_MIN_FRAMES_PER_SIDE = 30
_MAX_FRAMES_PER_SIDE = 400
_RIDGE = 0.02
_SVM_WEIGHT = 0.7
_MIN_NOTE_FRAMES = 3


def second_pass(log_odds: Floats, contrast: Floats) -> Floats:
    """Better log-odds, (frames,), from the first pass's and from the contrast, (bands, frames).

    A linear least-squares SVM learns the spectrum of this recording's birds against this recording's noise.
    """
    sides = [_thinned(np.flatnonzero(sure)) for sure in (log_odds > SURE_BIRD, log_odds < _SURE_BACKGROUND)]
    counts = [len(side) for side in sides]
    if min(counts) < _MIN_FRAMES_PER_SIDE:
        return log_odds
    spectra = _compressed(contrast)
    examples = np.vstack([spectra.take(np.concatenate(sides), axis=1), np.ones(sum(counts), np.float32)])
    weighted = examples / np.repeat(counts, counts).astype(np.float32)
    gram = weighted @ examples.T + _RIDGE * np.eye(len(examples))
    solution = np.linalg.solve(gram, weighted @ np.repeat(np.array([1, -1], np.float32), counts)).astype(np.float32)
    margins = np.convolve(solution[:-1] @ spectra + solution[-1], np.full(3, 1 / 3, np.float32), "same")
    return np.asarray(log_odds + _SVM_WEIGHT * np.clip(margins, -1, 1))


def without_flickers(log_odds: Floats) -> Floats:
    """Cut down the peaks that are too short for a note."""
    return np.asarray(ndimage.maximum_filter1d(ndimage.minimum_filter1d(log_odds, _MIN_NOTE_FRAMES), _MIN_NOTE_FRAMES))


@summing_kernel
def _compressed(contrast: Floats) -> Floats:
    spectra = np.empty_like(contrast)
    for band in range(len(contrast)):
        for frame in range(contrast.shape[1]):
            spectra[band, frame] = np.sqrt(max(contrast[band, frame], np.float32(0)) + np.float32(0.3))
    return spectra


def _thinned(frames: NDArray[np.intp]) -> NDArray[np.intp]:
    return frames[:: 1 + len(frames) // _MAX_FRAMES_PER_SIDE]
