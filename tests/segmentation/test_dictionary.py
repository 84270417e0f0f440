import io
import json
import pickle
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import soxr

from birdseg_transforms import BirdsegError, Dictionary
from birdseg_transforms.method import Method
from birdseg_transforms.model_file import ModelFile
from birdseg_transforms.synthetic import backgrounds
from birdseg_transforms.synthetic.birds import Whistle
from tests.segmentation.songs import RATE, f1, recording, share_marked

STARTS_S = [1, 3.2, 4.5, 7.1, 9.4]


@pytest.fixture(scope="module")
def default():
    return Dictionary.default()


def test_each_song_is_one_segment_with_its_band(default):
    samples, labels = recording(STARTS_S, 12)
    segments = default.segment(samples, RATE)
    assert [segment.start_s for segment in segments] == pytest.approx(STARTS_S, abs=0.06)
    assert f1(segments, labels, 12) > 0.9
    for segment in segments:
        assert 2_700 < segment.low_hz < segment.peak_hz < segment.high_hz < 4_900
        assert segment.snr_db > 10
        assert 0.5 <= segment.score <= 1


def test_the_papers_method_finds_close_birds_but_cannot_stay_quiet():
    paper = Dictionary.default("paper")
    samples, labels = recording(STARTS_S, 12, gain=30)
    assert f1(paper.segment(samples, RATE), labels, 12) > 0.8
    assert share_marked(paper.segment(recording([], 12)[0], RATE), 12) > 0.2


def test_a_hoot_below_1_khz_is_found(default):
    samples, labels = recording(STARTS_S, 12, notes=[Whistle(0.5, (560, 620, 540))])
    assert f1(default.segment(samples, RATE), labels, 12) > 0.8


def test_two_birds_at_once_in_different_bands_are_both_inside_the_segments_band(default):
    low, high = (
        recording([2], 6, notes=[Whistle(0.5, hz)])[0] for hz in [(2_000, 2_500, 2_100), (7_000, 6_000, 6_800)]
    )
    (segment,) = default.segment(low + high, RATE)
    assert segment.low_hz < 2_400
    assert segment.high_hz > 6_200


@pytest.mark.parametrize("name", ["hiss", "wind", "rain", "knocks", "insects"])
def test_backgrounds_are_hardly_marked(default, name):
    noises = [recording([], 8, background=getattr(backgrounds, name), seed=seed)[0] for seed in range(100, 124)]
    shares = [share_marked(default.segment(noise, RATE), 8) for noise in noises]
    assert np.median(shares) == 0
    assert np.mean(shares) < (0.04 if name == "insects" else 0.03)


@pytest.mark.parametrize(("gain_db", "rate"), [(-30, RATE), (0, 16_000), (0, 44_100), (0, 48_000), (0, 250_000)])
def test_gain_and_sample_rate_hardly_matter(default, gain_db, rate):
    samples, _ = recording(STARTS_S, 12, gain=1.5, background=backgrounds.wind)
    expected = default.segment(samples, RATE)
    assert expected
    assert f1(default.segment(soxr.resample(samples, RATE, rate) * 10 ** (gain_db / 20), rate), expected, 12) > 0.95


@pytest.mark.parametrize("start_s", [59.6, 59.8, 59.99, 60])
def test_a_song_across_a_shard_edge_is_found_once_and_whole(default, start_s):
    samples, labels = recording([10, start_s, 70], 85)
    segments = default.segment(samples, RATE)
    found = np.array([(segment.start_s, segment.end_s) for segment in segments])
    np.testing.assert_allclose(found, [(label.start_s, label.end_s) for label in labels], atol=0.07)


def test_a_dead_or_inverted_channel_changes_nothing(default):
    samples, _ = recording(STARTS_S, 12)
    expected = default.segment(samples, RATE)
    for other in (-samples, np.zeros_like(samples)):
        assert f1(default.segment(np.column_stack([samples, other]), RATE), expected, 12) > 0.99


@pytest.mark.parametrize("method", Method)
@pytest.mark.parametrize("length", [0, 5, 400, 700, 1_500, 3 * RATE])
@pytest.mark.parametrize("value", [0, 0.3, np.nan, np.inf])
def test_constant_samples_of_any_length_hold_no_bird(method, length, value):
    assert Dictionary.default(method).segment(np.full(length, value), RATE) == []


def test_noise_that_starts_and_stops_in_digital_silence_is_no_bird(default):
    silence = np.zeros(7 * RATE, np.float32)
    assert default.segment(np.concatenate([silence, recording([], 6)[0], silence]), RATE) == []


def test_a_higher_threshold_marks_part_of_what_a_lower_one_does(default):
    samples, _ = recording(STARTS_S, 12, gain=0.7)
    loose, strict = (default.segment(samples, RATE, threshold=threshold) for threshold in (0.2, 0.8))
    assert 0 < share_marked(strict, 12) < share_marked(loose, 12)
    assert all(any(wide.start_s <= one.start_s and one.end_s <= wide.end_s for wide in loose) for one in strict)


@pytest.mark.parametrize("method", Method)
def test_a_saved_or_pickled_dictionary_is_the_same_dictionary(tmp_path, method):
    original, samples = Dictionary.default(method), recording(STARTS_S, 12)[0]
    original.save(tmp_path / "own.dictionary")
    for copy in (Dictionary.load(tmp_path / "own.dictionary"), pickle.loads(pickle.dumps(original))):
        assert (copy.id, copy.method) == (original.id, method)
        assert copy.segment(samples, RATE) == original.segment(samples, RATE)


def with_arrays(**arrays):
    file = Dictionary.default().file
    return replace(file, arrays={**file.arrays, **arrays}).to_bytes()


def with_unknown_compression():
    data = bytearray(Dictionary.default().to_bytes())
    data[data.rindex(b"PK\x01\x02") + 10] ^= 0x40
    return bytes(data)


def from_the_future():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("model.json", json.dumps({"kind": "dictionary", "format_version": 99, "fields": {}}))
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a birdseg dictionary"),
        (Dictionary.default().to_bytes()[:-100], "damaged"),
        (ModelFile("dictionary", {"method": "adaptive"}, {"atoms": np.zeros((2, 3))}).to_bytes(), "damaged"),
        (ModelFile("dictionary", {"method": "paper"}, {}).to_bytes(), "damaged"),
        (ModelFile("template bank", {}, {}).to_bytes(), "is a template bank, not a dictionary"),
        (with_arrays(graph=np.zeros(99, np.uint8)), "damaged"),
        (with_arrays(projection=np.zeros((8, 3, 64), np.float32)), "damaged"),
        (with_arrays(own_atoms=np.zeros((2, 5), np.float32), own_weights=np.zeros(2, np.float32)), "damaged"),
        (with_unknown_compression(), "damaged"),
        (from_the_future(), "upgrade birdseg"),
    ],
    ids=[
        "empty",
        "cut short",
        "wrong shape",
        "no atoms",
        "other kind",
        "no network",
        "wrong projection",
        "wrong own atoms",
        "flipped bit",
        "newer",
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(data, message):
    with pytest.raises(BirdsegError, match=message):
        Dictionary.from_bytes(data)
