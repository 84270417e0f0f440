"""Long songs, close neighbours, and songs under other songs."""

from dataclasses import replace

import numpy as np
import pytest

from birdseg_transforms.audio.shards import SHARD_S
from birdseg_transforms.audio.spectrogram import STANDARD_GRID
from birdseg_transforms.phrases.snippets import Snippets, strokes_of
from birdseg_transforms.phrases.spectra import Spectra, View
from birdseg_transforms.phrases.training import train_templates
from birdseg_transforms.synthetic.birds import Whistle, mix, sing
from tests.phrases.scenes import RATE, SONGS, f1, in_turn, recording, scene, trained


def random_song(seed, notes, low_hz=2_200, high_hz=6_000):
    rng = np.random.default_rng(seed)
    contours = rng.uniform(low_hz, high_hz, (notes, 1)) * rng.lognormal(0, 0.12, (notes, 3))
    return [Whistle(rng.uniform(0.1, 0.25), tuple(hz), rng.uniform(0.04, 0.11)) for hz in contours]


@pytest.mark.parametrize("start_s", [3, SHARD_S - 16, SHARD_S - 13])
def test_a_song_of_nearly_30_s_is_found_once_and_whole(start_s):
    songs = {"long": random_song(0, 110)}
    example = scene([(2, "long")], 34, songs=songs)
    samples, (label,) = scene([(start_s, "long")], 110, songs=songs, seed=1)
    assert 26 < label.end_s - label.start_s < 30
    (hit,) = train_templates([recording(*example)]).bank.detect(samples, RATE)
    assert (hit.start_s, hit.end_s) == pytest.approx((label.start_s, label.end_s), abs=0.3)


def test_one_example_tells_neighbours_apart_near_and_far():
    syllables = {
        "a": [Whistle(0.05, (7_000, 3_500), 0.02), Whistle(0.06, (4_200, 5_200, 3_800), 0.09)],
        "b": [Whistle(0.06, (4_200, 5_200, 3_800), 0.02), Whistle(0.05, (6_400, 3_900), 0.09)],
        "c": [Whistle(0.05, (7_000, 3_500), 0.04), Whistle(0.05, (5_200, 3_600), 0.08)],
    }
    songs = {name: notes * 10 for name, notes in syllables.items()}
    bank = train_templates([recording(*scene(in_turn(songs, 5), 17, songs=songs))]).bank
    for level in (0.2, 0.015):
        samples, labels = scene(in_turn([*songs] * 2, 5), 32, songs=songs, seed=1, level=level)
        assert f1(bank.detect(samples, RATE), labels) == 1


@pytest.mark.parametrize("other_is_known", [False, True])
@pytest.mark.parametrize("other_db", [-3, 0])
def test_a_song_is_found_under_another_species_song_in_its_band(other_is_known, other_db):
    songs = {"own": random_song(1, 7), "other": [Whistle(0.05, (6_200, 2_600), 0.05)] * 18}
    names = [*songs] if other_is_known else ["own"]
    bank = train_templates([recording(*scene(in_turn(names * 4, 4), 33, songs=songs))]).bank
    samples, labels = scene(in_turn(["own"] * 4, 4), 18, songs=songs, seed=1)
    over = 0.05 * 10 ** (other_db / 20) * sing(songs["other"], RATE)
    samples = mix(samples, [(label.start_s + 0.1 * turn - 0.1, over) for turn, label in enumerate(labels)], RATE)
    assert f1([hit for hit in bank.detect(samples, RATE) if hit.label == "own"], labels) == 1


@pytest.mark.parametrize("pitch", [0.96, 1.0, 1.05])
def test_a_hits_band_is_its_own(pitch):
    moved = {"high": [replace(note, contour_hz=tuple(pitch * hz for hz in note.contour_hz)) for note in SONGS["high"]]}
    samples, _ = scene([(1, "high"), (1, "low")], 3, songs=SONGS | moved)
    hit = max(
        (one for one in trained().bank.detect(samples, RATE, threshold=0) if one.label == "high"), key=lambda h: h.score
    )
    assert (hit.low_hz, hit.high_hz) == pytest.approx((6_400 * pitch, 8_100 * pitch), abs=230)


def test_snippets_are_matched_by_their_best_normalized_correlation():
    rng = np.random.default_rng(0)
    spectra, strokes = (
        Spectra(rng.exponential(9, (64, 80)).astype(np.float32), contrast=True),
        rng.normal(size=(2, 3, 7, 10)),
    )
    heard = strokes_of(spectra, View(STANDARD_GRID, 1), (5, 15), 0, 0.4)
    windows = np.array([heard[t : t + 7] / np.linalg.norm(heard[t : t + 7]) for t in range(74)])
    plain = np.einsum("tfb,esfb->est", windows, strokes).max(axis=2).mean(axis=1)
    found = Snippets(1, 5, strokes.astype(np.float32), 1, 0, 0).correlations(spectra, STANDARD_GRID, 0.1, 0.3)
    np.testing.assert_allclose(found, plain, rtol=1e-3)
