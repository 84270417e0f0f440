"""Segmentation as Thakur and Rajan (2019) published it: entropy picks the labels, and an SVM learns from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.special import entr, expit, softmax

from birdseg_transforms.audio.noise_floor import noise_floor
from birdseg_transforms.audio.shards import Shard
from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.audio.spectrogram import Grid
from birdseg_transforms.method import Method
from birdseg_transforms.segmentation.embedding import embed
from birdseg_transforms.segmentation.segments import FRAME_S, ScoredFrames

_BIN_HZ = 44_100 / 1024
# The bands are the 513 bins of the paper's 1,024-point FFT at 44.1 kHz.
PAPER_SEGMENT_GRID = Grid(0.02, FRAME_S, low_hz=-_BIN_HZ / 2, high_hz=512.5 * _BIN_HZ, bands=513, taper="hamming")
LABELS_PER_SIDE = 2_000
# The softmax depends on scale. This turns power per hertz back into the plain magnitudes of that FFT.
_SQUARED_MAGNITUDE_PER_POWER = np.float32(np.sum(np.hamming(882) ** 2) * 44_100 / 2)


@dataclass(frozen=True)
class PaperScorer:
    """`atoms` is (atoms, 513, frames). They read magnitudes that are weighted by `emphasis`, (513, 1)."""

    atoms: Floats
    emphasis: Floats

    method: ClassVar = Method.PAPER
    grid: ClassVar = PAPER_SEGMENT_GRID

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats]) -> Self:
        _, bands, _ = arrays["atoms"].shape
        emphasis = arrays.get("emphasis", np.ones((bands, 1), np.float32))  # Format 1 has none.
        if bands != cls.grid.bands or emphasis.shape != (bands, 1):
            raise ValueError("the atoms are of another grid")
        return cls(arrays["atoms"], emphasis)

    @property
    def arrays(self) -> dict[str, Floats]:
        return {"atoms": self.atoms, "emphasis": self.emphasis}

    def score(self, shard: Shard) -> ScoredFrames:
        power = np.ascontiguousarray(shard.powers[self.grid][:, shard.core(FRAME_S)])
        embedding = embed(magnitudes(power), self.atoms * self.emphasis)
        return ScoredFrames(self_trained_scores(embedding), power, noise_floor(power))


def magnitudes(power: Floats) -> Floats:
    return np.asarray(np.sqrt(power * _SQUARED_MAGNITUDE_PER_POWER))


def mutual_information(embedding: Floats) -> Floats:
    """Equations 7 to 11, between each frame and the one before it: (frames,) from (atoms, frames).

    No pair of real values occurs twice, so the joint entropy of equations 10 and 11 is the constant log2(atoms).
    """
    entropy = entr(softmax(embedding.astype(np.float64), axis=0)).sum(axis=0) / np.log(2)
    return np.asarray(entropy + np.append(entropy[0], entropy[:-1]) - np.log2(len(embedding)))


def self_trained_scores(embedding: Floats) -> Floats:
    """Both passes: a cubic SVM, trained on the frames of lowest and highest information, scores every frame."""
    from sklearn.svm import SVC  # It takes half a second to import, and only this method needs it.

    information = mutual_information(embedding)
    per_side = min(LABELS_PER_SIDE, len(information) // 5)
    if not per_side or not np.ptp(information):
        return np.zeros(len(information), np.float32)
    ranked = np.argsort(information, kind="stable")
    chosen = np.concatenate([ranked[-per_side:], ranked[:per_side]])
    features = ((embedding - embedding.mean(axis=1, keepdims=True)) / embedding.std()).T
    svm = SVC(kernel="poly", degree=3, coef0=1).fit(features[chosen], np.repeat([0, 1], per_side))
    return np.asarray(expit(svm.decision_function(features)), np.float32)
