"""What the built-in dictionary must hear, and must not, whatever it was last trained on."""

import io

import numpy as np
import pytest
import soundfile
import soxr

from birdseg_transforms import Dictionary
from birdseg_transforms.audio.labelled import Label
from birdseg_transforms.synthetic import animals, backgrounds, calls
from birdseg_transforms.synthetic.birds import Whistle, mix, sing
from tests.segmentation.songs import RATE, f1, recording, share_heard, share_marked

VOICES = {
    "warble": [Whistle(0.3, (3_000, 4_600, 3_400, 4_200))],
    "slur": [Whistle(0.12, (6_500, 3_500))],
    "whistle": [Whistle(0.35, (2_400, 2_700, 2_300), overtone=0.1)],
    "chip": [Whistle(0.04, (8_000, 6_000, 7_000))],
    "hoot": [Whistle(0.3, (560, 620, 540))],
}


def segment(samples, rate=RATE):
    return Dictionary.default().segment(samples, rate)


@pytest.mark.parametrize("voice", VOICES)
@pytest.mark.parametrize("every_s", [3, 1, 0.5])
def test_a_louder_cleaner_or_more_regular_bird_is_never_lost(voice, every_s):
    on_the_beat = np.arange(0.7, 11, every_s)
    uneven = on_the_beat + np.random.default_rng(0).uniform(-0.07, 0.07, len(on_the_beat))
    for starts_s in (uneven, on_the_beat):
        for level_db in (10, 25, 40, 60, 100):
            samples, labels = recording(starts_s, 12, notes=VOICES[voice], gain=10 ** (level_db / 20))
            assert share_heard(segment(samples), labels) == 1, level_db


def song_of_46_notes():
    rng, notes, start_s = np.random.default_rng(3), [], 0.5
    for _ in range(46):
        contour_hz = rng.uniform(2_200, 6_500) * rng.lognormal(0, 0.15, 3)
        notes.append(
            (start_s, sing([Whistle(rng.uniform(0.08, 0.25), tuple(contour_hz))], RATE) * rng.uniform(0.1, 0.3))
        )
        start_s += len(notes[-1][1]) / RATE + rng.uniform(0.12, 0.5)
    labels = [Label(at, at + len(note) / RATE) for at, note in notes]
    return mix(np.zeros(round((start_s + 1) * RATE), np.float32), notes, RATE), labels


@pytest.mark.parametrize("cleaning", ["noise gate", "floor at -80 dBFS", "no floor"])
def test_a_cleaned_recording_gives_the_notes_of_the_original(cleaning):
    song, labels = song_of_46_notes()
    hiss = backgrounds.hiss(np.random.default_rng(0), len(song) / RATE, RATE)
    original = song + 0.004 * hiss
    gate = np.convolve(song != 0, np.hanning(641) / 320, "same")
    cleaned = {"noise gate": original * gate, "floor at -80 dBFS": song + 1e-4 * hiss, "no floor": song}[cleaning]
    before, after = segment(original), segment(np.round(cleaned * 32_767).astype(np.int16))
    assert len(before) == len(after) == len(labels)
    assert f1(after, before, len(song) / RATE) > 0.9


@pytest.mark.parametrize(
    "unit",
    [
        [Whistle(0.05, (6_000, 3_500), 0.03)],
        [Whistle(0.015, (6_800, 5_000), 0.004), Whistle(0.012, (4_800, 6_200), 0.008)],
        [Whistle(0.02, (1_900, 1_300), 0.012, overtone=0.3)],
    ],
    ids=["trill", "reel", "churr"],
)
@pytest.mark.parametrize("gain", [4, 100])
def test_a_bird_that_trills_for_a_minute_is_found_throughout(unit, gain):
    count = round(60 / sum(note.duration_s + note.rest_s for note in unit))
    samples, _ = recording([15], 90, notes=unit * count, gain=gain)
    found = segment(samples)
    assert share_heard(found, [Label(at, at + 1) for at in range(15, 74)]) > 0.95
    assert all(14.5 < one.start_s < 75.5 for one in found)


@pytest.mark.parametrize("name", ["hiss", "wind"])
@pytest.mark.parametrize("rate", [32_000, 44_100, 48_000])
def test_an_empty_clip_stays_empty_as_a_32_kbit_mp3(name, rate):
    for seed in range(100, 104):
        file, noise = io.BytesIO(), recording([], 6, background=getattr(backgrounds, name), seed=seed)[0]
        samples = soxr.resample(noise, RATE, rate)
        soundfile.write(file, samples, rate, format="MP3", compression_level=0.99, bitrate_mode="CONSTANT")
        assert file.tell() * 8 / 6 == pytest.approx(32_000, rel=0.1)
        assert segment(*soundfile.read(io.BytesIO(file.getvalue()))) == []


@pytest.mark.parametrize("invent", [calls.harsh_calls, calls.hoots, calls.drumming, calls.single_notes])
def test_birds_that_are_no_songbirds_are_heard(invent):
    shares = []
    for seed in range(100, 120):
        rng = np.random.default_rng(seed)
        notes = [(at, note) for at, note in invent(rng, 6, RATE) if at < 5]
        found = segment(mix(0.02 * backgrounds.hiss(rng, 6, RATE), notes, RATE))
        shares.append(share_heard(found, [Label(at, at + len(note) / RATE) for at, note in notes]))
    assert np.mean(shares) > 0.8


@pytest.mark.parametrize("animal", [animals.frogs, animals.mammals, animals.stridulation, backgrounds.voices])
def test_other_animals_are_mostly_left_unmarked(animal):
    shares = []
    for seed in range(100, 124):
        rng = np.random.default_rng(seed)
        samples = mix(0.02 * backgrounds.hiss(rng, 6, RATE), [(0, animal(rng, 6, RATE))], RATE)
        shares.append(share_marked(segment(samples), 6))
    # They are invented to overlap with the harshest birds.
    assert np.mean(shares) < 0.15
