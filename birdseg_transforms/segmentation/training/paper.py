"""Training as published: the most concentrated directions of the labelled super-frames."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.audio.sound import Floats, Sound
from birdseg_transforms.audio.spectrogram import band_power
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.segmentation.embedding import super_frames
from birdseg_transforms.segmentation.mixture import fit_mixture
from birdseg_transforms.segmentation.paper import PAPER_SEGMENT_GRID, PaperScorer, magnitudes
from birdseg_transforms.segmentation.segments import FRAME_S
from birdseg_transforms.segmentation.training.clips import TrainingClip

_MAX_SUPER_FRAMES, _ENOUGH_FRAMES = 20_000, 100
_CLEAR_RATIO = 4
# The authors' own code takes power for each decade, not for each hertz.
_EMPHASIS = np.sqrt(np.maximum(PAPER_SEGMENT_GRID.centres_hz, 0) / 4_000).astype(np.float32)[:, np.newaxis]


def train_paper(birds: Sequence[TrainingClip], *, atoms: int = 10, frames: int = 5) -> PaperScorer:
    """The defaults are the paper's Z and w. A third of the mixture's components are dropped, as there."""
    components = atoms + atoms // 2
    labelled = sum(int(clip.bird.sum()) for clip in birds)
    if labelled < 2 * components:
        raise BirdsegError(
            f"the labels cover {labelled * FRAME_S:.2f} s; at least {2 * components * FRAME_S} s is needed"
        )
    clear = [_clear_frames(clip) for clip in birds]
    chosen = clear if sum(map(len, clear)) >= _ENOUGH_FRAMES else [np.flatnonzero(clip.bird) for clip in birds]
    step = 1 + sum(map(len, chosen)) // _MAX_SUPER_FRAMES
    points = [
        super_frames(_spectrogram(clip), PAPER_SEGMENT_GRID.bands, frames)[0].take(own[::step], axis=0, mode="clip")
        for clip, own in zip(birds, chosen, strict=True)
    ]
    mixture = fit_mixture(np.concatenate(points).reshape(-1, PAPER_SEGMENT_GRID.bands * frames), components)
    return PaperScorer(mixture.most_concentrated(atoms).reshape(atoms, PAPER_SEGMENT_GRID.bands, frames), _EMPHASIS)


def _clear_frames(clip: TrainingClip) -> NDArray[np.intp]:
    """The paper's birds were close. Where a labelled frame is mostly background, its direction is the background's."""
    energies = np.square(_spectrogram(clip)).sum(axis=0)[: len(clip.bird)]
    return np.flatnonzero(clip.bird[: len(energies)] & (energies > _CLEAR_RATIO * np.quantile(energies, 0.1)))


def _spectrogram(clip: TrainingClip) -> Floats:
    return _EMPHASIS * magnitudes(band_power(Sound.of(clip.samples, clip.sample_rate), PAPER_SEGMENT_GRID))
