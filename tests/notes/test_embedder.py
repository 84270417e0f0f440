from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from birdseg_transforms.audio.shards import sound_shards
from birdseg_transforms.audio.sound import Sound
from birdseg_transforms.indexing.models import Packed, load_cached
from birdseg_transforms.method import NOTE_THRESHOLD
from birdseg_transforms.notes.embedding import EMBEDDING_LENGTH, pack_embeddings
from birdseg_transforms.queries.notes import Notes, embeddings_of
from birdseg_transforms.synthetic.birds import Whistle
from tests.queries.soundscapes import RATE, scene

RISE, FALL = [Whistle(0.2, (2_000, 2_600))], [Whistle(0.2, (2_600, 2_000))]
HIGH = [Whistle(0.2, (8_000, 6_500, 7_500))]


def notes_in(samples, rate=RATE):
    embedder = load_cached(Packed.built_in_embedder())
    shards = sound_shards(Sound.of(samples, rate), embedder.grids)
    return embedder.join(embedder.detect_shard(shard, NOTE_THRESHOLD) for shard in shards)


def clear(notes):
    return [note for note in notes if note.snr_db > 15]


@pytest.mark.parametrize("delay_s", [0, 0.1])
def test_two_birds_at_once_are_two_notes_that_sound_as_they_do_alone(delay_s):
    low, high = sorted(clear(notes_in(scene(1, [(2, RISE), (2 + delay_s, HIGH)]))), key=lambda note: note.low_hz)
    assert (low.start_s, low.end_s, high.start_s, high.end_s) == pytest.approx(
        (2, 2.2, 2 + delay_s, 2.2 + delay_s), abs=0.03
    )
    assert (low.low_hz, low.high_hz, high.low_hz, high.high_hz) == pytest.approx((2_000, 2_600, 6_500, 8_000), abs=450)

    alone = Notes.of(clear(notes_in(scene(2, [(1, RISE), (3.5, HIGH)])))).vectors()
    cosines = Notes.of([low, high]).vectors() @ alone.T
    assert cosines.diagonal().min() > 0.8 > 0.4 > np.fliplr(cosines).diagonal().max()


def test_harmonics_are_one_note():
    (note,) = clear(notes_in(scene(1, [(2, [Whistle(0.2, (1_500, 1_800), overtone=0.6)])])))
    assert note.low_hz < 1_600 < 6_000 < note.high_hz


def test_an_embedding_tells_a_rise_from_a_fall_whatever_the_gain_and_the_rate():
    rise, fall = Notes.of(clear(notes_in(scene(1, [(1, RISE), (3.5, FALL)])))).vectors()
    (other,) = Notes.of(clear(notes_in(0.01 * scene(2, [(2, RISE)], rate=44_100), 44_100))).vectors()
    assert other @ rise > 0.85 > 0.7 > other @ fall


@pytest.mark.parametrize("at_s", [59.7, 59.8, 59.9, 60, 60.19])
def test_a_note_at_a_shards_edge_is_found_once(at_s):
    notes = notes_in(scene(1, [(at_s - 0.5, HIGH), (at_s, RISE), (at_s + 0.4, FALL)], seconds=90))
    assert [note.start_s for note in clear(notes)] == pytest.approx([at_s - 0.5, at_s, at_s + 0.4], abs=0.03)
    assert all(one.start_s <= later.start_s for one, later in pairwise(notes))


@pytest.mark.parametrize("seconds", [0.001, 0.02, 0.1, 1.13])
def test_no_note_ends_after_its_recording(seconds):
    notes = notes_in(scene(1, [(max(0, seconds - 0.15), RISE)], seconds=seconds))
    assert all(0 <= note.start_s < note.end_s <= seconds for note in notes)
    assert notes or seconds < 1


def test_silence_and_steady_noise_have_no_notes():
    assert notes_in(np.zeros(5 * RATE)) == notes_in(scene(1, [])) == []


def test_every_value_survives_packing():
    values = np.random.default_rng(0).integers(-7, 8, (20, EMBEDDING_LENGTH), np.int8)
    stored = pa.array([row.tobytes() for row in pack_embeddings(values)])
    np.testing.assert_array_equal(embeddings_of(pa.chunked_array([stored[3:]])), values[3:])
    np.testing.assert_array_equal(embeddings_of(pa.chunked_array([stored[:5], stored[5:]])), values)


def test_embeddings_are_those_that_lakes_already_hold():
    """If this fails, raise EMBEDDING_VERSION and renew the text."""
    stored = embeddings_of(pa.chunked_array([[bytes.fromhex(STORED)]]))[0]
    now = Notes.of(clear(notes_in(scene(1, [(2, RISE)])))).embeddings[0]
    assert np.abs(now - stored).sum() <= 8


STORED = (
    "0010f22001f2011bfceff1c3c4bf0003e2d3c2febb6a3fec0fee00dd010eee0d0c0df03ff1fc2e2ff22323d1"
    "e2ffff0f3ff2af0ee1eff02220f303f01c02e41d4e23233f1e012eee11ff4f211112f2e06c0eea0cff021001"
)
