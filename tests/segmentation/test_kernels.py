"""Each fast routine against a plain one, written from the equations."""

from collections import Counter

import numpy as np
import pytest

from birdseg_transforms.audio.spectrogram import pooled
from birdseg_transforms.segmentation.embedding import embed, super_frames
from birdseg_transforms.segmentation.format1.contrast import contrast_of
from birdseg_transforms.segmentation.format1.embedding import embed_at_any_pitch
from birdseg_transforms.segmentation.paper import mutual_information


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def plain_super_frame(spectrogram, time, frames):
    return spectrogram[:, np.clip(np.arange(frames) + time - frames // 2, 0, spectrogram.shape[1] - 1)]


@pytest.mark.parametrize("frames", [1, 4, 5])
def test_the_embedding_is_the_projection_of_each_super_frame(frames):
    spectrogram, atoms = random(33, 20), random(6, 33, frames)
    stacked = np.array([plain_super_frame(spectrogram, time, frames) for time in range(20)])
    np.testing.assert_array_equal(super_frames(spectrogram, 33, frames)[0], stacked)
    np.testing.assert_allclose(embed(spectrogram, atoms), atoms.reshape(6, -1) @ stacked.reshape(20, -1).T, atol=1e-4)


@pytest.mark.parametrize("length", [1, 128, 150])
def test_the_embedding_at_any_pitch_is_each_zones_best_projection(length):
    spectrogram, atoms = random(64, length), random(3, 8, 5)
    plain = np.empty((3, 5, length))
    for atom, zone, time in np.ndindex(plain.shape):
        stacked = plain_super_frame(spectrogram, time, 5)
        best = max(np.sum(atoms[atom] * stacked[low : low + 8]) for low in range(12 * zone, 12 * zone + 12, 4))
        plain[atom, zone, time] = np.sqrt(max(best, 0) + 0.5) - 1.2
    np.testing.assert_allclose(embed_at_any_pitch(spectrogram, atoms, 5), plain, atol=1e-4)


def test_mutual_information_follows_equations_7_to_11():
    embedding = random(10, 12)
    shares = np.exp(embedding) / np.exp(embedding).sum(axis=0)

    def plain(this, last):
        joint = np.array([*Counter(zip(this, last, strict=True)).values()]) / len(this)
        return -this @ np.log2(this) - last @ np.log2(last) + joint @ np.log2(joint)

    expected = [plain(shares[:, n], shares[:, n - 1]) for n in range(1, 12)]
    np.testing.assert_allclose(mutual_information(embedding)[1:], expected, atol=1e-5)


@pytest.mark.parametrize("factor", [1, 2, 3, 4])
def test_pooling_is_the_mean_of_whole_groups(factor):
    power = random(5, 25)
    plain = power[:, : 25 // factor * factor].reshape(5, -1, factor).mean(axis=2)
    np.testing.assert_allclose(pooled(power, factor), plain, atol=1e-6)


def test_format_1s_contrast_of_one_window_is_the_log_ratio_to_the_lower_quartile_but_for_holes():
    power = np.exp(random(64, 400))
    power[50:, :140] *= 1e-3
    ranked = np.sort(power.reshape(64, 100, 4).mean(axis=2), axis=1)
    floor = np.vstack([ranked[:50, 25:26], ranked[50:, 42:43] / 1.6])
    np.testing.assert_allclose(contrast_of(power).fast, np.maximum(np.log(power / floor), 0), atol=1e-5)
