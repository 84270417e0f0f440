"""What a user's dictionary adds to the built-in one: atoms for the sounds that were judged, and their weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.audio.spectrogram import STANDARD_GRID
from birdseg_transforms.segmentation.contrast import FRAMES_PER_STEP
from birdseg_transforms.segmentation.network import VECTOR_LENGTH, Network, Reading

DIMENSIONS = VECTOR_LENGTH + STANDARD_GRID.bands
_CONCENTRATION = 8.0
# The network can be very sure and wrong. A shift that overrules these log-odds overrules any greater ones too.
_SUREST = 2.5
_NOISE_CONTRAST, _NEAR_SILENCE = 1.2, 0.5
_VECTOR_SHARE = 0.65


@dataclass(frozen=True)
class Adaptation:
    """`atoms` is (atoms, DIMENSIONS). A frame that points along one has its log-odds shifted by that atom's weight.

    Frames that resemble no atom keep the built-in dictionary's answer.
    """

    atoms: Floats
    weights: Floats

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self | None:
        if "own_atoms" not in arrays:
            return None
        atoms, weights = arrays["own_atoms"], arrays["own_weights"]
        if (
            atoms.shape != (weights.size, DIMENSIONS)
            or weights.ndim != 1
            or not atoms.dtype == weights.dtype == np.float32
        ):
            raise ValueError("the own atoms have the wrong shape or type")
        return cls(atoms, weights)

    @property
    def arrays(self) -> dict[str, Floats]:
        return {"own_atoms": self.atoms, "own_weights": self.weights}

    def corrected(self, log_odds: Floats, network: Network, reading: Reading) -> Floats:
        shifts = closeness(frame_directions(network, reading), self.atoms) @ self.weights
        return np.asarray(log_odds + shifts * np.maximum(1, np.abs(log_odds) / _SUREST))


def bounded(log_odds: Floats) -> Floats:
    return np.asarray(np.clip(log_odds, -_SUREST, _SUREST))


def closeness(directions: Floats, atoms: Floats) -> Floats:
    """The von Mises-Fisher kernel, from 0 to 1: (frames, atoms)."""
    return np.asarray(np.exp(_CONCENTRATION * (directions @ atoms.T - 1)))


def frame_directions(network: Network, reading: Reading) -> Floats:
    """(frames, DIMENSIONS). The network's vector says what kind of sound this is, and the spectrum when it sounds.

    A row has a length of 1 where a sound stands out, and is shorter in noise.
    """
    vectors = ndimage.uniform_filter1d(network.step_vectors(reading.activations.cells), 3, axis=1)
    vectors *= np.float32(_VECTOR_SHARE**0.5) / (np.linalg.norm(vectors, axis=0) + np.float32(1e-9))
    spectra = np.maximum(ndimage.uniform_filter(reading.contrast.frames, 3) - np.float32(_NOISE_CONTRAST), 0)
    spectra *= np.float32((1 - _VECTOR_SHARE) ** 0.5) / (np.linalg.norm(spectra, axis=0) + np.float32(_NEAR_SILENCE))
    return np.vstack([np.repeat(vectors, FRAMES_PER_STEP, axis=1), spectra]).T
