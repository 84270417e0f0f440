"""What odd recordings and recorders' clocks become in the tables."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import soxr

from birdseg_transforms.lake import Lake
from tests.archives import RATE, birdsong, index, recordings_by_name, song_starts_s, write_files
from tests.recorders import audiomoth_comment, chunk, encoded, gap_marker, noise, wav

SONG = birdsong(1)[:, np.newaxis]
FLOATS = SONG / 32_768
WITH_NANS = np.where((np.arange(len(SONG)) % 30_000 == 100)[:, np.newaxis], np.nan, FLOATS)
SINGING = {
    "unfinished.wav": wav(SONG, RATE, data_size=0),
    "inverted.wav": wav(np.hstack([SONG, -SONG]), RATE),
    "one of four.wav": wav(np.hstack([0 * SONG, 0 * SONG, SONG, 0 * SONG]), RATE),
    "dc offset.wav": wav(SONG + 12_000, RATE),
    "clipped.wav": wav(SONG.clip(-4_000, 4_000), RATE),
    "nan.wav": encoded(WITH_NANS, "WAV", "FLOAT", RATE),
    "8 bits.wav": encoded(4 * FLOATS, "WAV", "PCM_U8", RATE),
    "500 kHz.w64": encoded(soxr.resample(FLOATS, RATE, 500_000), "W64", "DOUBLE", 500_000),
    "lossy.opus": encoded(FLOATS, "OGG", "OPUS", RATE),
    "20260501_063000T.WAV": wav(
        np.concatenate([SONG[:36_000], gap_marker(5_626), SONG[36_256:]]),
        RATE,
        before=audiomoth_comment("06:30:00 01/05/2026 (UTC+1)"),
        after=chunk(b"guan", b"GUANO|Version: 1.0\nLoc Position: 37.1 -6.4\n"),
    ),
}
SILENT = {
    "five samples.wav": wav(noise(5)),
    "digital silence.flac": encoded(0 * SONG, "FLAC"),
    "8 kHz hiss.aiff": encoded(noise(40_000), "AIFF", rate=8_000),
    "constant.wav": wav(0 * SONG + 9_000),
    "all nan.wav": encoded(FLOATS * np.nan, "WAV", "FLOAT"),
}


@pytest.fixture(scope="module")
def lake(tmp_path_factory, templates):
    folder = tmp_path_factory.mktemp("odd")
    write_files(folder / "archive", SINGING | SILENT | {"3 Hz.wav": wav(noise(), 3)})
    index(folder / "archive", folder / "lake", templates=templates)
    return folder / "lake"


def rows_of(lake, table, name):
    return [row for row in Lake.open(lake).read(table).to_pylist() if row["uri"].endswith(f"/{name}")]


@pytest.mark.parametrize("name", SINGING)
def test_the_songs_are_found(lake, name):
    assert [row["start_s"] for row in rows_of(lake, "phrases", name)] == pytest.approx(song_starts_s(1, 4), abs=0.1)
    segments = rows_of(lake, "segments", name)
    assert 0.5 < sum(row["end_s"] - row["start_s"] for row in segments) < 1.3


@pytest.mark.parametrize("name", SILENT)
def test_nothing_is_invented(lake, name):
    assert rows_of(lake, "segments", name) + rows_of(lake, "phrases", name) == []


def test_only_the_damaged_are_not_ok(lake):
    troubled = {name: row["status"] for name, row in recordings_by_name(lake).items() if row["status"] != "ok"}
    assert troubled == {"unfinished.wav": "partial", "3 Hz.wav": "failed", "all nan.wav": "failed"}


def test_a_triggered_audiomoth_gives_true_times(lake):
    (recording,) = rows_of(lake, "recordings", "20260501_063000T.WAV")
    start = datetime(2026, 5, 1, 5, 30, tzinfo=UTC)
    assert [recording[name] for name in ("start_time", "recorder_id", "latitude")] == [start, "0123456789ABCDEF", 37.1]
    phrases = rows_of(lake, "phrases", "20260501_063000T.WAV")
    delays = [(row["start_time"] - start) / timedelta(seconds=1) - row["start_s"] for row in phrases]
    assert delays == pytest.approx([0, 60], abs=1e-3)
