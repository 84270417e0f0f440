"""Phone recordings, videos, and MP3 and Ogg files that were joined or have lost a stretch."""

import io
import re

import av
import numpy as np
import pytest
import soundfile

from birdseg_transforms.audio.decoding import UnreadableAudio, open_audio
from tests.archives import RATE, birdsong, index, raw_rows, song_starts_s, write_files
from tests.audio.test_decoding import Watched
from tests.cli.test_index import birdseg
from tests.recorders import decode, encoded

KINDS = {
    "a.m4a": ("ipod", "aac"),
    "lossless.m4a": ("ipod", "alac"),
    "a.aac": ("adts", "aac"),
    "a.wv": ("wv", "wavpack"),
    "a.wma": ("asf", "wmav2"),
    "a.3gp": ("3gp", "aac"),
    "a.mp4": ("mp4", "aac"),
    "a.webm": ("webm", "libopus"),
}


def transcoded(name, samples, *, sound=True):
    """An `.mp4` file has a picture too."""
    file, (kind, codec) = io.BytesIO(), KINDS[name]
    with av.open(file, "w", format=kind) as container:
        video = container.add_stream("mpeg4", rate=1, width=32, height=32) if name.endswith(".mp4") else None
        if sound:
            stream = container.add_stream(codec, rate=RATE, layout="mono", bit_rate=64_000)
            frame = av.AudioFrame.from_ndarray(samples[np.newaxis], "s16", "mono")
            frame.sample_rate, frame.pts = RATE, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
        if video:
            container.mux([*video.encode(av.VideoFrame(32, 32, "yuv420p")), *video.encode(None)])
    return file.getvalue()


def onsets_s(samples, rate=RATE):
    loud = np.flatnonzero(np.abs(samples[:, 0]) > 0.08)
    return loud[np.diff(loud, prepend=-rate) > rate / 2] / rate


@pytest.mark.parametrize("name", KINDS)
def test_songs_are_where_they_were(name):
    content = transcoded(name, birdsong(1, 8))
    samples, audio = decode(content, name)
    assert (audio.sample_rate, audio.channels, audio.problem) == (RATE, 1, None)
    assert onsets_s(samples) == pytest.approx(song_starts_s(1, 8), abs=0.1)
    with open_audio(io.BytesIO(content), name) as audio:
        assert audio.duration_s == len(samples) / RATE
        for start_s in (5, 1, 7.5):
            np.testing.assert_array_equal(
                audio.excerpt(start_s, start_s + 1).samples, samples[round(start_s * RATE) :][:RATE]
            )


def test_a_tag_that_is_not_utf_8_does_no_harm():
    content = transcoded("a.m4a", birdsong(1, 8))
    samples, audio = decode(content.replace(b"Lavf", b"L\xe4vf"), "a.m4a")
    assert b"Lavf" in content
    assert audio.problem is None
    np.testing.assert_array_equal(samples, decode(content, "a.m4a")[0])


@pytest.mark.parametrize("subtype", ["VORBIS", "OPUS"])
def test_ogg_gives_the_samples_of_libsndfile(subtype):
    content = encoded(np.column_stack([birdsong(1), birdsong(2)]), "OGG", subtype, RATE)
    samples, audio = decode(content)
    assert (audio.sample_rate, audio.problem) == (RATE, None)
    np.testing.assert_allclose(
        samples, soundfile.read(io.BytesIO(content))[0], atol=1e-5 if subtype == "VORBIS" else 0.1
    )


@pytest.mark.parametrize("seeds", [(1, 2, 3), (1, 1, 1)])
@pytest.mark.parametrize(("kind", "subtype"), [("MP3", None), ("OGG", "VORBIS"), ("OGG", "OPUS")])
def test_files_that_were_joined_are_read_to_their_end(kind, subtype, seeds):
    links = {seed: encoded(birdsong(seed, 20), kind, subtype, RATE) for seed in seeds}
    samples, audio = decode(b"".join(links[seed] for seed in seeds), f"a.{kind.lower()}")
    assert (len(samples) / RATE, audio.problem) == (pytest.approx(60, abs=0.3), None)
    assert onsets_s(samples)[-1] == pytest.approx(40 + song_starts_s(seeds[-1], 20)[-1], abs=0.3)


def test_a_joined_file_may_change_its_rate():
    content = encoded(birdsong(1, 6), "MP3", rate=RATE) + encoded(
        np.tile(birdsong(2, 6), (2, 1)).T, "MP3", rate=2 * RATE
    )
    samples, _ = decode(content, "a.mp3")
    assert samples.shape == (pytest.approx(9 * RATE, rel=0.03), 1)


def mp3_of(seed, rate=RATE, *, indexed=True):
    content = encoded(birdsong(seed, 20), "MP3", rate=rate, bitrate_mode="CONSTANT", compression_level=0.5)
    return content if indexed else content[content.index(content[:2], content.index(b"Info") + 150) :]


def picture_tag(size=60_000):
    return b"ID3\3\0\0" + bytes(size >> shift & 0x7F for shift in (21, 14, 7, 0)) + np.random.default_rng(0).bytes(size)


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize(
    ("between", "rate"),
    [(picture_tag(), RATE), (b"TAG" + bytes(125), RATE), (b"", 2 * RATE)],
    ids=["picture", "old tag", "other rate"],
)
def test_what_lies_between_joined_mp3_files_is_no_sound(between, rate, indexed):
    content = 2 * picture_tag(500) + mp3_of(1, indexed=indexed) + between + mp3_of(2, rate, indexed=indexed)
    samples, audio = decode(content, "a.mp3")
    assert (len(samples) / RATE, audio.problem) == (pytest.approx(20 + 20 * RATE / rate, abs=0.3), None)


def test_a_file_that_was_joined_to_a_cut_one_is_read():
    samples, _ = decode(mp3_of(1)[: len(mp3_of(1)) // 2] + mp3_of(2), "a.mp3")
    assert len(samples) / RATE == pytest.approx(30, abs=0.3)


def test_after_a_hole_in_an_mp3_the_offsets_are_about_true():
    content = bytearray(mp3_of(1) + mp3_of(2))
    content[len(content) // 4 : len(content) // 3] = bytes(len(content) // 3 - len(content) // 4)
    samples, audio = decode(bytes(content), "a.mp3")
    assert (len(samples) / RATE, "missing" in audio.problem) == (pytest.approx(40, abs=0.4), True)


def test_after_missing_ogg_pages_the_offsets_are_true():
    content = encoded(birdsong(1, 40), "OGG", rate=RATE)
    pages = [page.start() for page in re.finditer(b"OggS", content)]
    samples, audio = decode(content[: pages[len(pages) // 3]] + content[pages[len(pages) // 2] :])
    assert "missing" in audio.problem
    assert len(samples) / RATE == pytest.approx(40, abs=0.05)
    assert onsets_s(samples)[-10:] == pytest.approx(song_starts_s(1, 40)[-10:], abs=0.05)


@pytest.mark.parametrize("name", ["a.wv", "a.wma", "a.webm"])
def test_a_file_cut_short_is_partial(name):
    content = transcoded(name, birdsong(1, 20))
    samples, audio = decode(content[: len(content) // 2], name)
    assert 7 < len(samples) / RATE < 11
    assert audio.problem


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("share", [0, 0.5, 0.99])
def test_a_lost_connection_is_never_taken_for_a_short_or_bad_file(name, share):
    content = transcoded(name, birdsong(1, 20))
    with pytest.raises(ConnectionResetError):
        decode(Watched(content, share * len(content)), name)


def test_a_video_without_sound_says_so():
    with pytest.raises(UnreadableAudio, match="no sound track"):
        decode(transcoded("a.mp4", birdsong(1), sound=False), "a.mp4")


def test_they_are_indexed_and_cut_into_clips(tmp_path, lake, templates):
    archive = write_files(tmp_path / "archive", {name: transcoded(name, birdsong(1)) for name in KINDS})
    assert index(archive, lake, templates=templates)["lake"]["ok"] == len(KINDS)
    assert len({row["uri"] for row in raw_rows(lake, "phrases")}) == len(KINDS)
    birdseg("export", lake, "--format", "clips", "--output", tmp_path / "clips")
    assert len(list(tmp_path.glob("clips/rise/*.wav"))) == len(raw_rows(lake, "phrases"))
    assert "without audio" not in birdseg("report", lake, "--output", tmp_path / "report.html")
