import gzip
import io
import os
import struct
import threading
import tracemalloc

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from birdseg_transforms.audio import decoding
from birdseg_transforms.audio.decoding import UnreadableAudio, open_audio
from birdseg_transforms.audio.formats import is_recording
from birdseg_transforms.audio.sound import sample_scale
from birdseg_transforms.storage.readers import BlockReader
from tests.recorders import RATE, audiomoth_comment, chunk, decode, encoded, gap_marker, noise, wamd, wav

ENCODINGS = [
    *(("WAV", subtype) for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "IMA_ADPCM")),
    *((kind, "PCM_24") for kind in ("WAVEX", "RF64", "W64", "FLAC", "CAF")),
    *((kind, "PCM_16") for kind in ("AIFF", "FLAC", "AU")),
    ("MP3", "MPEG_LAYER_III"),
]


@pytest.fixture(params=["memory", "disk"])
def as_file(request, tmp_path):
    """libsndfile reads a local file by its descriptor, and any other through callbacks."""
    with (tmp_path / "recording").open("w+b") if request.param == "disk" else io.BytesIO() as file:

        def fill(content):
            file.write(content)
            file.flush()
            return file

        yield fill


@pytest.mark.parametrize(("kind", "subtype"), ENCODINGS)
def test_every_encoding_gives_the_samples_of_libsndfile(kind, subtype, as_file, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_SAMPLES", 5_000)
    content = encoded(noise(channels=2), kind, subtype)
    samples, audio = decode(as_file(content))
    expected, _ = soundfile.read(io.BytesIO(content), dtype="float32")
    np.testing.assert_allclose(samples * sample_scale(samples), expected, atol=1e-6)
    assert (audio.sample_rate, audio.channels, audio.problem) == (RATE, 2, None)
    assert samples.dtype == (np.int16 if subtype in ("PCM_U8", "PCM_16") else np.float32)


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "AIFF", "OGG", "MP3"])
def test_an_excerpt_is_that_stretch_of_the_whole(kind, as_file):
    file = as_file(encoded(noise(4 * RATE), kind))
    whole, _ = decode(file)
    with open_audio(file, "a") as audio:
        for start_s, end_s in [(2.5, 3), (-1, 0.5), (1, 1.25), (3.5, 9), (7, 8), (0.5, 1)]:
            expected = whole[max(0, round(start_s * RATE)) : round(end_s * RATE)]
            np.testing.assert_allclose(audio.excerpt(start_s, end_s).samples, expected, atol=1e-4)


def test_an_excerpt_far_into_an_mp3_is_exact(as_file):
    file = as_file(encoded(noise(70 * 8_000) // 100, "MP3", rate=8_000))
    whole, _ = decode(file)
    with open_audio(file, "a") as audio:
        for start_s in (65, 33, 2):
            expected = whole[start_s * 8_000 :][:8_000]
            np.testing.assert_allclose(audio.excerpt(start_s, start_s + 1).samples, expected, atol=1e-6)


@pytest.mark.parametrize("declared", [0, 1_000, 1_001, 10**6, 0xFFFF_FFFF])
def test_a_wrong_data_size_loses_no_audio(declared):
    samples, audio = decode(wav(noise(), data_size=declared))
    np.testing.assert_array_equal(samples, noise())
    assert audio.problem.startswith("cut short" if declared == 10**6 else "unfinished")


def test_tags_after_unfinished_audio_are_not_taken_for_sound():
    tags = chunk(b"guan", b"GUANO|Version: 1.0\nSerial: S1\n") + wamd({1: "SM4"})
    samples, audio = decode(wav(noise(), data_size=0, after=tags))
    np.testing.assert_array_equal(samples, noise())
    assert (audio.metadata.recorder_id, audio.problem[:10]) == ("S1", "unfinished")


@pytest.mark.parametrize(
    "tail",
    [
        chunk(b"cue ", b"1234"),
        b"TAG" + b"x" * 125,
        bytes(4_000),
        bytes(300_000),
        bytes(40_000) + chunk(b"bext", bytes(602)),
        b"abc",
        chunk(b"guan", b"GUANO", 900),
    ],
)
def test_what_follows_whole_audio_is_not_audio(tail):
    samples, audio = decode(wav(noise()) + tail)
    assert (len(samples), audio.problem) == (RATE, None)


@pytest.mark.parametrize("kind", ["WAV", "RF64", "W64", "AIFF", "AU", "FLAC", "OGG", "MP3"])
def test_a_file_cut_short_keeps_what_came_before(kind, as_file):
    content = encoded(noise(20 * RATE), kind)
    whole, _ = decode(content)
    samples, audio = decode(as_file(content[: len(content) // 2 + 1]))
    assert 0.4 < len(samples) / len(whole) < 0.51
    np.testing.assert_allclose(samples, whole[: len(samples)], atol=1e-6)
    assert "cut short" in audio.problem


def test_a_flac_file_that_never_learned_its_length_is_read_whole():
    content = bytearray(encoded(noise(), "FLAC"))
    content[22:26] = bytes(4)
    np.testing.assert_array_equal(decode(bytes(content))[0], noise())
    with open_audio(io.BytesIO(content), "a.flac") as audio:
        assert audio.duration_s == 1


def test_a_flac_file_that_declares_exactly_twice_its_length_is_whole(as_file):
    content = bytearray(encoded(noise(), "FLAC"))
    content[22:26] = (2 * RATE).to_bytes(4)
    samples, audio = decode(as_file(content))
    assert (len(samples), audio.problem) == (RATE, None)


def test_a_packed_recording_gives_its_samples():
    samples, audio = decode(gzip.compress(wav(noise())), "20260501_063000.WAV.gz")
    np.testing.assert_array_equal(samples, noise())
    assert audio.metadata.clock.time.hour == 6


def test_samples_that_are_no_numbers_make_a_recording_partial():
    assert "0.50 s" in decode(encoded(np.repeat([0.1, np.nan], RATE // 2), "WAV", "FLOAT"))[1].problem


@pytest.mark.parametrize("kind", ["FLAC", "OGG", "MP3"])
def test_ctrl_c_is_never_taken_for_the_end_of_a_file(kind):
    """Python raises it in the main thread, at any line. So the library's callbacks must not run there."""
    threads = set()

    class Noting(io.BytesIO):
        def read(self, size):
            threads.update([threading.current_thread()] * (size > 16 and 20_000 < self.tell() < 70_000))
            return super().read(size)

    decode(Noting(encoded(noise(60 * RATE), kind)))
    assert threads
    assert threading.main_thread() not in threads


def test_an_mp3_that_declares_a_little_more_is_ok():
    content = encoded(noise(20 * RATE), "MP3")
    samples, audio = decode(content[: -len(content) // 100])
    assert (19.5 * RATE < len(samples) < 20 * RATE, audio.problem) == (True, None)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("tail", [b"", b"TAG" + bytes(125)])
def test_an_mp3_of_varying_bit_rate_without_an_index_is_read_to_its_end(order, tail, as_file):
    loud_then_silent = np.concatenate([noise(2 * RATE), np.zeros((18 * RATE, 1), np.int16)])
    content = encoded(loud_then_silent[::order], "MP3", bitrate_mode="VARIABLE", compression_level=0)
    without_index = content[content.index(content[:2], content.index(b"Xing") + 200) :]
    samples, audio = decode(file := as_file(without_index + tail), "a.mp3")
    assert (len(samples) >= 20 * RATE, audio.problem) == (True, None)
    with open_audio(file, "a.mp3") as audio:
        assert audio.duration_s == len(samples) / RATE
        np.testing.assert_allclose(audio.excerpt(19, 30).samples, samples[19 * RATE :], atol=1e-4)


@pytest.mark.parametrize("kind", ["FLAC", "OGG", "MP3"])
def test_damage_in_the_middle_keeps_what_came_before(kind, as_file):
    content = bytearray(encoded(noise(20 * RATE), kind))
    content[len(content) // 2 : len(content) * 3 // 4] = bytes(len(content) * 3 // 4 - len(content) // 2)
    samples, audio = decode(as_file(content))
    assert len(samples) > 8 * RATE
    assert "damaged" in audio.problem


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (b"", "a.wav", "empty"),
        (bytes(5_000), "a.wav", "NUL"),
        (wav(noise(0)), "a.wav", "no audio"),
        (wav(noise(0), after=audiomoth_comment()), "a.wav", "no audio"),
        (wav(noise())[:30], "a.wav", "cut short"),
        (b"<html>Not found</html>" * 9, "a.flac", "not audio"),
        (b"WAac" + bytes(99), "a.wac", "WAC"),
        (wav(noise()), "a.W4V", "W4V"),
        (b"\0\0\0 ftypM4A " + bytes(99), "a.m4a", "damaged"),
        (b"\0\0\0 ftypM4A " + bytes(99), "renamed.mp3", "damaged"),
        (encoded(np.full(100, np.nan), "WAV", "FLOAT"), "a.wav", "NaN"),
        (gzip.compress(wav(noise()))[:500], "a.wav.gz", "damaged"),
        (b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.aac\n#EXT-X-ENDLIST\n", "list.m4a", "not audio"),
        (wav(noise(), rate=3), "a.wav", "3 Hz"),
        (wav(noise(), rate=2**31), "a.wav", "sample rate"),
        (wav(noise(), channels=0), "a.wav", "0 channels"),
        (wav(noise(), channels=60_000), "a.wav", "60,000 channels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_content_fails_with_its_cause(content, name, cause, as_file):
    with pytest.raises(UnreadableAudio, match=cause):
        decode(as_file(content), name)


def test_one_channel_can_be_chosen():
    samples, audio = decode(wav(noise(channels=4)), channel=3)
    np.testing.assert_array_equal(samples, noise(channels=4)[:, 2:3])
    assert audio.channels == 4
    with pytest.raises(UnreadableAudio, match="no channel 5"):
        decode(wav(noise(channels=4)), channel=5)


class Watched(io.BytesIO):
    """Notes where each read starts, and fails at byte `breaks_at`."""

    def __init__(self, content, breaks_at=float("inf"), quietly=False):
        super().__init__(content)
        self.breaks_at, self.quietly, self.starts = breaks_at, quietly, []

    def read(self, size):
        self.starts.append(self.tell())
        if not self.tell() <= self.breaks_at < self.tell() + size:
            return super().read(size)
        if self.quietly:
            return b""
        raise ConnectionResetError


@pytest.mark.parametrize("kind", ["WAV", "AIFF", "FLAC", "OGG", "MP3"])
@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.9])
@pytest.mark.parametrize("quietly", [False, True])
def test_a_lost_connection_is_never_taken_for_a_short_or_bad_file(kind, share, quietly):
    content = encoded(noise(5 * RATE), kind)
    with pytest.raises(OSError if quietly else ConnectionResetError):
        decode(Watched(content, share * len(content), quietly))


@pytest.mark.parametrize("kind", ["AIFF", "FLAC", "MP3"])
def test_a_failing_disk_is_never_taken_for_a_short_file(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_SAMPLES", 5_000)
    descriptors, dup = [], os.dup
    monkeypatch.setattr(os, "dup", lambda descriptor: descriptors.append(dup(descriptor)) or descriptors[-1])
    path = tmp_path / "recording"
    path.write_bytes(encoded(noise(20 * RATE), kind))
    with path.open("rb") as file, path.open("ab") as unreadable, open_audio(file, "a") as audio:
        blocks = audio.blocks()
        next(blocks)
        os.dup2(unreadable.fileno(), descriptors[0])
        with pytest.raises(OSError, match="Errno"):
            list(blocks)


def test_a_wav_file_with_trailing_tags_is_read_front_to_back(monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_SAMPLES", 5_000)
    file = Watched(wav(noise(), after=chunk(b"guan", b"GUANO|Version: 1.0\nSerial: S1\n")))
    assert decode(file)[1].metadata.recorder_id == "S1"
    assert file.starts == sorted(file.starts)


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "AIFF", "MP3"])
def test_a_remote_file_is_fetched_about_once(kind):
    samples, tags = noise(60 * RATE), chunk(b"guan", b"GUANO|Version: 1.0\n")
    content = wav(samples, after=tags) if kind == "WAV" else encoded(samples, kind)
    fetched = []

    def fetch(start, end):
        fetched.append(start)
        return content[start:end]

    # Twelve blocks, as 100 MB are on an object store.
    decode(BlockReader(fetch, len(content), len(content) // 12 + 1, eager=True).buffered())
    assert 12 <= len(fetched) <= 18


@pytest.mark.parametrize("kind", [b"RF64", b"RIFF"])
def test_a_file_of_over_4_gb_is_read_to_its_end(kind, tmp_path):
    size = 2**32 + 2 * RATE
    sizes = chunk(b"ds64", struct.pack("<QQQI", 0, size, 0, 0))
    header = wav(noise(0), before=sizes, data_size=0xFFFF_FFFF if kind == b"RF64" else size % 2**32)
    with (tmp_path / "sparse.wav").open("w+b") as file:
        file.write(kind + header[4:])
        file.seek(len(header) + 2**32)
        file.write(noise().tobytes())
        with open_audio(file, "a.wav") as audio:
            assert audio.duration_s == size / 2 / RATE
            np.testing.assert_array_equal(audio.excerpt(audio.duration_s - 1, audio.duration_s + 1).samples, noise())


@pytest.mark.parametrize("block_samples", [300, 1_100, 1 << 20])
@pytest.mark.parametrize("kind", ["WAV", "FLAC"])
def test_the_gaps_of_a_triggered_audiomoth_are_found(block_samples, kind, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_SAMPLES", block_samples)
    content = encoded(np.concatenate([noise(1_036), gap_marker(126), noise(512), gap_marker(70_001)]), kind)
    gaps = [(1_292 / RATE, 125 * 256 / RATE), (2_060 / RATE, 70_000 * 256 / RATE)]
    assert decode(content, "20260501_063000T.WAV")[1].gaps == gaps
    assert decode(content, "20260501_063000.WAV")[1].gaps == []


def test_a_triggered_file_whose_markers_were_lost_has_no_time():
    assert decode(encoded(noise(), "OGG"), "20260501_063000T.ogg")[1].metadata.clock is None


_TAGS = chunk(b"guan", b"GUANO|Version: 1.0\nTimestamp: 2026-05-01T06:30:00Z\nLoc Position: 1.5 2.5\n")
_TAGS += wamd({5: "2026-05-01 06:30:00-05:00", 6: "WGS84,1.5,N,2.5,W"})
_SEEDS = [
    wav(np.concatenate([noise(40), gap_marker(9)]), before=audiomoth_comment(), after=_TAGS),
    *(encoded(noise(100, 2), *encoding) for encoding in ENCODINGS if encoding[0] != "MP3"),
]


@settings(derandomize=True, database=None, deadline=None, max_examples=1_000)
@given(
    st.one_of(st.just(_SEEDS[0]), st.sampled_from(_SEEDS)),
    st.lists(st.tuples(st.integers(0, 90) | st.integers(0, 1_200), st.binary(min_size=1, max_size=4)), max_size=4),
    st.none() | st.integers(0, 1_200),
)
def test_a_damaged_header_gives_audio_or_a_cause_in_bounded_memory(seed, changes, cut):
    content = bytearray(seed)
    for offset, replacement in changes:
        content[offset : offset + len(replacement)] = replacement
    tracemalloc.start()
    try:
        samples, audio = decode(bytes(content[:cut]), "20260501_063000T.WAV")
        outcome = samples.shape[1] == audio.channels
    except UnreadableAudio as error:
        outcome = len(str(error).splitlines()) == 1
    finally:
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert outcome
    assert peak_bytes < 20e6


@pytest.mark.parametrize("path", ["a.WAV", "a/b.Wave", "[x] é%20#.flac", "a.wac", "a.m4a", ".hidden/a.wav"])
def test_recordings_are_told_by_suffix(path):
    assert is_recording(path)


@pytest.mark.parametrize("path", ["a/._x.WAV", "CONFIG.TXT", "$RECYCLE.BIN/S-1/x.wav", "a/.Trash-1000/x.wav", "wav"])
def test_litter_is_no_recording(path):
    assert not is_recording(path)
