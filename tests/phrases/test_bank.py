import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import soxr

from birdseg_transforms.audio.shards import SHARD_S
from birdseg_transforms.audio.sound import Sound
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.method import Method
from birdseg_transforms.model_file import ModelFile
from birdseg_transforms.phrases.bank import Phrase, TemplateBank
from birdseg_transforms.phrases.overlaps import without_overlaps
from birdseg_transforms.synthetic import backgrounds
from birdseg_transforms.synthetic.birds import mix
from birdseg_transforms.synthetic.improvisation import improvise
from tests.archives import RATE as ARCHIVE_RATE
from tests.archives import birdsong, song_starts_s
from tests.phrases.scenes import RATE, SONGS, f1, in_turn, scene, trained
from tests.review.lakes import bank_of


@pytest.fixture(scope="module")
def bank():
    return trained().bank


@pytest.fixture(scope="module")
def song():
    return scene(in_turn([*SONGS] * 3), 11, seed=1)


@pytest.mark.parametrize("method", Method)
def test_finds_each_phrase_once(method, song):
    samples, labels = song
    assert f1(trained(method).bank.detect(samples, RATE), labels) == 1


@pytest.mark.parametrize(("gain_db", "rate"), [(-30, RATE), (0, 22_050), (0, 48_000), (0, 96_000)])
def test_gain_and_sample_rate_change_little(bank, song, gain_db, rate):
    before = bank.detect(song[0], RATE)
    after = bank.detect(soxr.resample(song[0], RATE, rate) * 10 ** (gain_db / 20), rate)
    assert [one.label for one in after] == [one.label for one in before]
    assert [one.start_s for one in after] == pytest.approx([one.start_s for one in before], abs=0.041)
    assert [one.score for one in after] == pytest.approx([one.score for one in before], abs=0.08)


@pytest.mark.parametrize("before_edge_s", [0.66, 0.3, 0.16, 0.0, -0.34])
def test_a_phrase_at_a_shard_edge_is_found_once(bank, before_edge_s):
    samples, labels = scene([(SHARD_S - before_edge_s, "low")], 85)
    samples[: 50 * RATE] *= 0.3  # The two shards now disagree on the noise floor.
    assert f1([one for one in bank.detect(samples, RATE) if one.start_s > 51], labels) == 1


def test_every_candidate_filtered_is_the_default(bank):
    samples, _ = scene(in_turn([*SONGS] * 45, every_s=0.9), 85, level=0.006)
    every = bank.detect(samples, RATE, threshold=0)
    default = bank.detect(samples, RATE)
    assert 0 < len(default) < len(every)
    assert [one for one in every if one.score >= 0.5] == default


def test_two_birds_at_once_in_different_bands(bank):
    samples, labels = scene([(1, "low"), (1, "high"), (3, "low"), (3.1, "high")], 5, seed=2)
    assert f1(bank.detect(samples, RATE), labels) == 1


def test_rivals_in_one_band_leave_the_better():
    best = Phrase("a", 1.0, 1.2, 2_000, 4_000, 0.9, 0.9)
    rival, elsewhere = replace(best, label="b", score=0.8), replace(best, label="c", low_hz=6_000, high_hz=8_000)
    whole_song = replace(best, label="d", start_s=0.5, end_s=3.0, score=0.7)
    phrases, rivals = [best, rival, elsewhere, whole_song, best], np.ones((4, 4), bool)
    assert without_overlaps(phrases, "abcd", rivals) == [whole_song, best, elsewhere]
    assert without_overlaps(phrases, "abcd", ~rivals) == [whole_song, best, rival, elsewhere]


@pytest.mark.parametrize("kind", [backgrounds.wind, backgrounds.rain, backgrounds.insects, backgrounds.knocks])
def test_stays_quiet_on_weather(bank, kind):
    rng = np.random.default_rng(7)
    assert [one for _ in range(4) for one in bank.detect(0.05 * kind(rng, 8, RATE), RATE)] == []


def test_stays_nearly_quiet_on_other_birds(bank):
    rng = np.random.default_rng(7)
    others = (mix(0.01 * backgrounds.hiss(rng, 6, RATE), improvise(rng, 6, RATE), RATE) for _ in range(20))
    assert sum(len(bank.detect(samples, RATE)) for samples in others) <= 1


@pytest.mark.parametrize("method", Method)
@pytest.mark.parametrize("length", [0, 1, 400, 900, 3 * RATE])
def test_silence_of_any_length_holds_nothing(method, length):
    assert trained(method).bank.detect(np.zeros(length, np.int16), RATE, threshold=0) == []


def test_a_class_above_the_nyquist_frequency_is_named_and_not_reported(bank, song):
    assert (bank.unheard(8_000), bank.unheard(RATE)) == (["high"], [])
    assert {one.label for one in bank.detect(soxr.resample(song[0], RATE, 8_000), 8_000, threshold=0)} == {"low"}


@pytest.mark.parametrize("method", Method)
def test_survives_saving_and_pickling(method, song, tmp_path):
    bank = trained(method).bank
    bank.save(tmp_path / "bank")
    for copy in (TemplateBank.load(tmp_path / "bank"), pickle.loads(pickle.dumps(bank))):
        assert (copy.id, copy.method, copy.labels) == (bank.id, method, ["high", "low"])
        assert copy.detect(song[0], RATE) == bank.detect(song[0], RATE)


def test_parts_that_do_not_fit_are_refused(bank):
    model = ModelFile.from_bytes(bank.to_bytes(), "template bank", "bank")
    damaged = replace(model, arrays={**model.arrays, "classes/0/matcher/templates/0/region": np.ones((3, 999), bool)})
    with pytest.raises(BirdsegError, match="mine is a damaged template bank"):
        TemplateBank.from_bytes(damaged.to_bytes(), source="mine")


def test_the_id_is_that_of_the_file_whatever_else_it_holds(bank):
    later = replace(bank.file, fields={**bank.file.fields, "note": "from a later release"})
    assert TemplateBank.from_bytes(later.to_bytes()).id == later.id != bank.id


def test_pictures_show_the_band(bank):
    high, low = bank.pictures()
    assert high.edges_hz[high.reference.sum(axis=1).argmax()] > 6_000
    assert low.edges_hz[low.region.any(axis=1).nonzero()[0].max()] < 3_500


def test_detection_imports_no_training_library():
    unwanted = {"sklearn", "scipy.signal", "birdseg_transforms.phrases.training"}
    code = f"import sys, birdseg_transforms.phrases.bank; sys.exit(bool({unwanted} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_detecting_some_classes_still_lets_their_rivals_claim_a_sound():
    bank, sound = bank_of("one", "twin"), Sound.of(birdsong(7, 12), ARCHIVE_RATE)
    every = bank.detect(sound.samples, sound.sample_rate, threshold=0)
    for label in bank.labels:
        assert bank.detect_classes(sound, [label], 0) == [one for one in every if one.label == label]
    assert len([one for one in every if one.score > 0.5]) == len(song_starts_s(7, 12))


def test_skipping_hopeless_matches_changes_no_hit_that_reaches_the_threshold(bank, song):
    rng = np.random.default_rng(0)
    chorus = mix(song[0], [(at, 0.05 * note) for _ in range(4) for at, note in improvise(rng, 10, RATE)], RATE)
    every, likely = (bank.detect(chorus, RATE, threshold=threshold) for threshold in (0, 0.15))
    assert likely == [one for one in every if one.score >= 0.15]
    assert len(every) > len(likely) > 0
