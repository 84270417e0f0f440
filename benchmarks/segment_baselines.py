"""The segmenters that Thakur and Rajan compare with, and scikit-maad's. Each gives a score for every 10 ms frame."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from maad import rois
from maad import sound as maad_sound
from maad import util as maad_util
from scipy import ndimage
from scipy.special import entr
from sklearn.decomposition import NMF

from birdseg_transforms.audio.sound import Floats, Sound
from birdseg_transforms.audio.spectrogram import Grid, band_power
from birdseg_transforms.segmentation.paper import magnitudes, mutual_information, self_trained_scores
from birdseg_transforms.segmentation.segments import FRAME_S
from birdseg_transforms.segmentation.training.clips import TrainingClip

FrameScorer = Callable[[Sound], Floats]

# The baselines are spared the rumble below 500 Hz.
_GRID = Grid(window_s=0.02, hop_s=FRAME_S, low_hz=500, high_hz=11_000, bands=128)
_TINY = np.float32(1e-20)


def baselines(birds: Sequence[TrainingClip]) -> dict[str, FrameScorer]:
    """Those with a dictionary learn it from `birds`."""
    frames = [_spectrogram(Sound.of(clip.samples, clip.sample_rate))[:, : len(clip.bird)] for clip in birds]
    sung = np.hstack([one[:, clip.bird[: one.shape[1]]] for one, clip in zip(frames, birds, strict=True)])[:, ::4]
    sung /= np.linalg.norm(sung, axis=0)
    singular_vectors = np.linalg.svd(sung, full_matrices=False)[0][:, :5].T
    nmf = NMF(20, solver="mu", beta_loss="itakura-saito", init="nndsvda", max_iter=60, tol=0, random_state=0)
    return {
        "energy": energy,
        "spectral entropy": spectral_entropy,
        "median clipping": median_clipping,
        "SVD with MI": partial(svd_with_mi, singular_vectors),
        "NMF with SVM": partial(nmf_with_svm, nmf.fit(sung.T + 1e-6).components_.T),
        "scikit-maad, mask": maad_mask,
    }


def energy(sound: Sound) -> Floats:
    """Decibels above the recording's median."""
    level_db = 10 * np.log10(np.square(_spectrogram(sound)).sum(axis=0) + _TINY)
    return np.asarray(ndimage.uniform_filter1d(level_db - np.median(level_db), 3))


def spectral_entropy(sound: Sound) -> Floats:
    """How far the entropy dips below the recording's median."""
    power = np.square(_spectrogram(sound)) + _TINY
    entropy = ndimage.uniform_filter1d(entr(power / power.sum(axis=0)).sum(axis=0), 3)
    return np.asarray(np.median(entropy) - entropy)


def median_clipping(sound: Sound) -> Floats:
    """Lasseck's mask: the highest multiple of the row and column medians at which a small blob survives."""
    spectrogram = _spectrogram(sound)
    medians = np.maximum(np.median(spectrogram, axis=0), np.median(spectrogram, axis=1, keepdims=True))
    return np.asarray(ndimage.grey_dilation(ndimage.grey_opening(spectrogram / medians, (2, 3)).max(axis=0), 5))


def svd_with_mi(singular_vectors: Floats, sound: Sound) -> Floats:
    """The mutual information of projections on five singular vectors, scaled to 0..1 and turned over."""
    information = mutual_information(singular_vectors @ _spectrogram(sound))
    return np.asarray((information.max() - information) / (np.ptp(information) + _TINY))


def nmf_with_svm(bird_atoms: Floats, sound: Sound) -> Floats:
    """The paper's two passes on semi-supervised NMF: the bird atoms stay fixed while ten more learn the background."""
    spectrogram, count = _spectrogram(sound) + np.float32(1e-6), bird_atoms.shape[1]
    rng = np.random.default_rng(0)
    atoms = np.hstack([bird_atoms / np.linalg.norm(bird_atoms, axis=0), rng.random((_GRID.bands, 10), np.float32)])
    activations = rng.random((count + 10, spectrogram.shape[1]), np.float32) * spectrogram.mean()
    for _ in range(20):  # Multiplicative updates for the Itakura-Saito divergence.
        inverse = 1 / (atoms @ activations + 1e-9)
        activations *= np.sqrt(atoms.T @ (spectrogram * inverse**2) / (atoms.T @ inverse))
        inverse = 1 / (atoms @ activations + 1e-9)
        atoms[:, count:] *= np.sqrt(
            (spectrogram * inverse**2) @ activations[count:].T / (inverse @ activations[count:].T)
        )
    return self_trained_scores(activations[:count])


def maad_mask(sound: Sound) -> Floats:
    """scikit-maad's recipe for regions of interest, at a ladder of thresholds: the highest that marks each frame."""
    samples = sound.loudest_channel()
    power, times_s, _, _ = maad_sound.spectrogram(samples + _TINY, sound.sample_rate, nperseg=512, flims=(500, 11_000))
    clean_db = maad_sound.smooth(maad_sound.remove_background(maad_util.power2dB(power, 96) + 96)[0], std=1)
    marked = np.zeros(len(times_s))
    for level_db in (3, 4, 6, 8, 11, 15, 20):
        mask = rois.create_mask(clean_db, mode_bin="absolute", bin_h=level_db, bin_l=0.7 * level_db)
        marked[mask.any(axis=0)] = level_db
    centres_s = (np.arange(int(sound.duration_s / FRAME_S)) + 0.5) * FRAME_S
    return np.interp(centres_s, times_s, marked).astype(np.float32)


def _spectrogram(sound: Sound) -> Floats:
    return magnitudes(band_power(sound, _GRID)) + np.float32(1e-9)
