from datetime import UTC, datetime

import guano
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from birdseg_transforms import BirdsegError
from birdseg_transforms.audio.metadata import read_metadata
from birdseg_transforms.audio.names import clock_by_pattern
from birdseg_transforms.audio.timing import start_of
from birdseg_transforms.storage import path_of
from tests.recorders import audiomoth_comment, chunk, decode, noise, wamd, wav

CLOCK = datetime(2026, 5, 1, 6, 30)
HOUR = 3600


def metadata_of(name="a.wav", **chunks):
    return decode(wav(noise(10), **chunks), name)[1].metadata


def guano_chunk(*lines):
    return chunk(b"guan", "\n".join(["GUANO|Version: 1.0", *lines]).encode())


@pytest.mark.parametrize(
    ("zone", "offset_s"), [("UTC", 0), ("UTC+1", HOUR), ("UTC-3:30", -3.5 * HOUR), ("UTC-0:30", -0.5 * HOUR)]
)
@pytest.mark.parametrize("place", ["before", "after"])
def test_an_audiomoth_comment_gives_time_offset_and_recorder(zone, offset_s, place):
    metadata = metadata_of("20260501_063000.WAV", **{place: audiomoth_comment(f"06:30:00 01/05/2026 ({zone})")})
    assert (metadata.clock.time, metadata.clock.utc_offset_s, metadata.clock.source) == (CLOCK, offset_s, "audiomoth")
    assert metadata.recorder_id == "0123456789ABCDEF"


def test_guano_as_its_reference_library_writes_it():
    tags = guano.GuanoFile()
    tags["GUANO|Version"], tags["Serial"], tags["Loc Position"] = "1.0", "SMA01234", (-37.5, 141.25)
    tags["Timestamp"] = CLOCK.replace(tzinfo=guano.tzoffset(10))
    metadata = metadata_of(after=chunk(b"guan", bytes(tags.serialize())))
    assert start_of(metadata.clock) == (datetime(2026, 4, 30, 20, 30, tzinfo=UTC), 10 * HOUR, "guano")
    assert (metadata.recorder_id, metadata.latitude, metadata.longitude) == ("SMA01234", -37.5, 141.25)


@pytest.mark.parametrize(
    ("stamp", "offset_s"),
    [("T06:30:00Z", 0), (" 06:30:00+0100", HOUR), (" 06:30:00-5:00", -5 * HOUR), ("T06:30:00.000", None)],
)
def test_the_timestamps_that_recorders_write(stamp, offset_s):
    clock = metadata_of(after=guano_chunk(f"Timestamp:  2026-05-01{stamp}\r")).clock
    assert (clock.time, clock.utc_offset_s) == (CLOCK, offset_s)


def test_a_song_meter_wamd_chunk():
    fields = {0: "\1\0", 1: "SM4", 2: "S4A09154", 5: "2026-05-01 06:30:00-05:00", 6: "WGS84,42.5,N,71.25,W"}
    metadata = metadata_of("POND_20260501_063000.wav", after=wamd(fields))
    assert start_of(metadata.clock) == (datetime(2026, 5, 1, 11, 30, tzinfo=UTC), -5 * HOUR, "wamd")
    assert (metadata.recorder_id, metadata.latitude, metadata.longitude) == ("S4A09154", 42.5, -71.25)


def test_a_longitude_that_may_have_lost_its_sign_is_left_out():
    assert metadata_of(after=wamd({1: "Echo Meter Touch 2", 6: "WGS84,50.7,1.76,51.2"})).longitude is None


@pytest.mark.parametrize(
    ("name", "offset_s", "recorder", "position"),
    [
        ("20260501_063000.WAV", None, None, None),
        ("20260501_063000T.WAV", None, None, None),
        ("0123456789ABCDEF_20260501_063000.WAV", None, "0123456789ABCDEF", None),
        (f"{int(CLOCK.replace(tzinfo=UTC).timestamp()):08X}.WAV", 0, None, None),
        ("NORTH_POND_2_20260501_063000.wav", None, "NORTH_POND_2", None),
        ("S4A09154_20260501$063000.wav", None, "S4A09154", None),
        ("SwiftOne_20260501_063000_-0400.wav", -4 * HOUR, "SwiftOne", None),
        ("20260501_063000_Name [-37.5397 141.3252].wav", None, None, (-37.5397, 141.3252)),
        ("20260501T063000+0000_Rec2_-18.2656+144.5564.flac", 0, None, (-18.2656, 144.5564)),
        ("20260501T063000-0330.wav", -3.5 * HOUR, None, None),
        ("20260501T063000Z.wav", 0, None, None),
        ("2026-05-01 06-30-00.wav", None, None, None),
        ("20260501_063000-0700.wav", None, None, None),
        ("20260501063000.trimmed.wav", None, None, None),
        ("12345678.260501063000.wav", None, "12345678", None),
        ("2026-05-01-birdnet-06:30:00.wav", None, None, None),
        ("L08_2026-05-01_0630.wav", None, "L08", None),
        ("2026 5 1T063000+1000_REC.wav", 10 * HOUR, None, None),
        ("8537_20260501T063000-0300_every1d6x4hrs [-1.476 178.898].wav", -3 * HOUR, "8537", (-1.476, 178.898)),
        ("20260501_063000_Dawn _-1.4763 178.8986_.wav", None, None, (-1.4763, 178.8986)),
        ("20260501_063000Z_+40.1213-075.0015+2.79CRSWGS_84.flac", 0, None, (40.1213, -75.0015)),
        ("2026_05_01 06_30_00 wren.wav.gz", None, None, None),
        ("2026-05-01 at 6.30.00 AM.m4a", None, None, None),
        ("AMAR394.20260501T063000Z.wav", 0, "AMAR394", None),
        ("20260501_063000_UTC+2.wav", 2 * HOUR, None, None),
        ("20260501_063000_20260501_073000.wav", None, None, None),
        ("site/2026-05-01/06-30-00.wav", None, None, None),
        ("2026/05/01/063000.wav", None, None, None),
    ],
)
def test_times_in_names(name, offset_s, recorder, position):
    metadata = read_metadata(name, {})
    assert (metadata.clock.time, metadata.clock.utc_offset_s, metadata.clock.source) == (CLOCK, offset_s, "filename")
    assert (metadata.recorder_id, (metadata.latitude, metadata.longitude)) == (recorder, position or (None, None))


def test_a_member_of_a_container_is_dated_by_its_own_name():
    assert metadata_of(path_of("tar://a/20260501_063000.WAV::gs://b/20200101_000000.tar")).clock.time == CLOCK


@pytest.mark.parametrize(
    "name",
    [
        "WISPR_230504_195202.wav",
        "010524_063000.wav",
        "2026-05-01_0007.wav",
        "20260501/000010.wav",
        "20260501/230504_195202.wav",
        "a_20260401_120000_20260501_063000.wav",
        "20260501_063000_00012.500s.wav",
        "dawn.wav",
        "19700101_000512.WAV",
        "20261301_063000.wav",
        "20260501.wav",
        "60000001.wav",
        "DEADBEEF.wav",
    ],
)
def test_a_name_without_a_real_time_gives_none(name):
    assert read_metadata(name, {}).clock is None


@pytest.mark.parametrize(
    ("path", "pattern"),
    [
        ("/a/WISPR_260501_063000.wav", "%y%m%d_%H%M%S"),
        ("/a/999999_999999/010526_063000 (2).wav", "%d%m%y_%H%M%S"),
        ("/a/1 May 2026/site [7]/6.30 AM.wav", "%d %B %Y/*/%I.%M %p"),
        ("/a/2026/121-0630.wav", "%Y/%j-%H%M"),
    ],
)
def test_a_pattern_reads_any_path(path, pattern):
    assert clock_by_pattern(path, pattern).time == CLOCK
    assert clock_by_pattern("/a/dawn.wav", pattern) is None


@pytest.mark.parametrize("pattern", ["%H%M%S", "%Y%m%d", "%Y%m%d_%H%Q", "%Y%m%d_%H%m", "yymmdd", "%Y%m%d%H%"])
def test_a_pattern_that_gives_no_time_is_refused(pattern):
    with pytest.raises(BirdsegError, match="--time-pattern"):
        clock_by_pattern("a.wav", pattern)


@pytest.mark.parametrize(
    "path", ["2026-05-01 06.30.00 PM.wav", "2026-05-01 06.30 pm.wav", "2026-05-01/06-30-00 PM.wav"]
)
def test_the_afternoon(path):
    assert read_metadata(path, {}).clock.time == CLOCK.replace(hour=18)


def test_the_position_that_was_set_on_a_song_meter():
    metadata = metadata_of(after=wamd({1: "SM4", 0x14: "WGS84,42.5,S,71.25,E"}))
    assert (metadata.latitude, metadata.longitude) == (-42.5, 71.25)


def test_an_audiomoth_with_a_deployment_id_keeps_its_serial():
    said = b"Recorded at 06:30:00 01/05/2026 (UTC) during deployment 1122334455667788 at medium gain\0"
    tags = chunk(b"LIST", b"INFO" + chunk(b"ICMT", said) + chunk(b"IART", b"AudioMoth 0123456789ABCDEF\0"))
    assert metadata_of(before=tags).recorder_id == "0123456789ABCDEF"


def test_an_unset_clock_gives_no_time():
    assert metadata_of("19700101_000512.WAV", before=audiomoth_comment("00:05:12 01/01/1970 (UTC)")).clock is None


def test_a_source_that_knows_its_offset_comes_first():
    local = guano_chunk("Timestamp: 2026-05-01T06:30:00")
    assert metadata_of(after=local + wamd({5: "2026-05-01 06:30:00+02:00"})).clock.source == "wamd"


def test_one_bad_field_spoils_no_other():
    metadata = metadata_of(after=guano_chunk("Timestamp: yesterday", "Loc Position: 0 0", "nonsense", "Serial: S1"))
    assert (metadata.clock, metadata.latitude, metadata.recorder_id) == (None, None, "S1")


_PIECES = ["Timestamp: ", "Loc Position: ", "Serial: ", "\n", "2026-05-01T06:30:00", "20260501_063000", "nan ", "91 "]
_PIECES += ["Recorded at 23:59:60 31/02/9999 (UTC", "Recorded at 06:30:00 01/05/2026 (UTC", ")", "+25:00", "-1", "٣"]
_TEXTS = st.lists(st.sampled_from(_PIECES) | st.text(max_size=4), max_size=8).map("".join)


@settings(derandomize=True, database=None, deadline=None, max_examples=500)
@given(_TEXTS, _TEXTS, _TEXTS, st.binary(max_size=30) | _TEXTS.map(lambda text: wamd({5: text, 6: text})[8:]))
def test_any_tags_give_plausible_values_or_none(name, guano_text, comment_text, wamd_chunk):
    tags = {"guano": guano_text.encode(), "comment": comment_text.encode(), "wamd": wamd_chunk}
    metadata = read_metadata(name, tags)
    start = start_of(metadata.clock)
    assert start.start_time is None or (start.start_time.year >= 1970 and abs(start.utc_offset_s) <= 14 * HOUR)
    assert metadata.latitude is None or (abs(metadata.latitude) <= 90 and abs(metadata.longitude) <= 180)
    assert metadata.recorder_id is None or metadata.recorder_id.isprintable()
