import os
import subprocess
import sys

import numpy as np
import pytest

from birdseg_transforms.audio.sound import Sound
from birdseg_transforms.audio.spectrogram import STANDARD_GRID, band_power
from birdseg_transforms.phrases.vectors import NoteVectors
from birdseg_transforms.segmentation.contrast import contrast_of
from birdseg_transforms.segmentation.dictionary import builtin_scorer
from birdseg_transforms.segmentation.network import ZONES
from tests.segmentation.songs import RATE, recording
from tests.segmentation.test_hearing import VOICES


def read(samples):
    return builtin_scorer().network.read(band_power(Sound.of(samples, RATE), STANDARD_GRID))


def test_the_contrast_of_one_window_is_the_log_ratio_to_the_lower_quartile():
    power = np.exp(np.random.default_rng(0).standard_normal((64, 400), np.float32))
    floor = np.sort(power.reshape(64, 100, 4).mean(axis=2), axis=1)[:, 25:26]
    np.testing.assert_allclose(contrast_of(power).frames, np.log(power / floor + 0.5), atol=1e-4)


def test_the_floor_under_a_sound_in_digital_silence_lies_55_db_below_it():
    power = np.zeros((64, 400), np.float32)
    power[30, 200:208] = 7
    assert contrast_of(power).floor[:, 50] == pytest.approx(np.full(64, 7 * 10**-5.5), rel=1e-3)


def test_the_atoms_are_unit_directions_and_the_networks_first_layer():
    scorer = builtin_scorer()
    np.testing.assert_allclose(np.linalg.norm(scorer.atoms, axis=(1, 2)), 1, atol=1e-5)
    assert scorer.atoms.tobytes() in scorer.network.graph


def test_two_birds_at_once_show_in_their_own_zones():
    low, high = (recording([1], 3, notes=VOICES[name], gain=10)[0] for name in ("hoot", "warble"))
    heard = read(low + high).activations.zone_odds[:, 26:32].max(axis=1) > 0
    assert heard[0]
    assert heard[3:5].any()
    assert not heard[[1, 6, 7]].any()


def test_notes_of_one_kind_have_the_nearest_vectors_at_any_distance():
    vectors = []
    for seed, gain in enumerate((3, 60)):
        for notes in VOICES.values():
            samples, (label,) = recording([1.5], 4, notes=notes, gain=gain, seed=seed)
            box = np.array([[label.start_s, label.end_s]])
            reading = read(samples)
            vectors.append(
                NoteVectors(builtin_scorer().network, reading.activations, 0).describe(box, (0, ZONES))[0, :-1]
            )
    far, near = np.split(np.array(vectors), 2)
    assert (far @ near.T).argmax(axis=1).tolist() == list(range(len(VOICES)))


def test_the_runtime_is_told_to_send_no_telemetry_before_it_is_imported():
    code = """
import os, sys
def stop(event, args):
    if event == "import" and args[0] == "onnxruntime":
        os._exit(7 if os.environ.get("ORT_DISABLE_TELEMETRY") == "1" else 1)
sys.addaudithook(stop)
from birdseg_transforms import Dictionary
Dictionary.default()
"""
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.run([sys.executable, "-c", code], env=environment, check=False).returncode == 7
