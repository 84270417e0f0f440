"""Zones, patterns and the list of deployments. None of them makes a run read audio."""

from datetime import UTC, datetime

import pytest

from birdseg_transforms.lake import Lake
from tests.archives import contents, index, raw_rows, recording, recordings_by_name, write_files


def add(archive, *names):
    return write_files(archive, {name: recording(sum(name.encode()), 1) for name in names})


def offsets_h(lake):
    rows = sorted(raw_rows(lake, "recordings"), key=lambda row: row["uri"])
    return [row["utc_offset_s"] and row["utc_offset_s"] / 3600 for row in rows]


def test_a_new_zone_or_pattern_rewrites_rows_without_audio(archive, tmp_path, lake, templates, analysed):
    assert index(archive, lake, templates=templates)["lake"]["zone_unknown"] == 3
    analysed.clear()
    options = {"timezone": "UTC-3:30", "deployment_pattern": "archive/(north)/"}
    summary = index(archive, lake, **options)
    assert not analysed
    assert (summary["updated"], summary["unmatched_by_pattern"]) == (3, 3)
    row = recordings_by_name(lake)["20260501_060000.WAV"]
    assert (row["start_time"], row["deployment"]) == (datetime(2026, 5, 1, 9, 30, tzinfo=UTC), "north")
    for phrase in raw_rows(lake, "phrases"):
        if phrase["uri"] == row["uri"]:
            assert (phrase["start_time"] - row["start_time"]).total_seconds() == pytest.approx(phrase["start_s"])
    index(archive, tmp_path / "fresh", templates=templates, **options)
    assert contents(lake) == contents(tmp_path / "fresh")
    assert index(archive, lake, timezone="")["lake"]["zone_unknown"] == 3


def test_a_zone_goes_only_to_the_deployments_of_its_run(tmp_path, lake):
    archive = add(tmp_path / "archive", "a/20260601_060000.wav")
    index(archive, lake, timezone="Europe/Paris")
    index(add(archive, "b/20260602_060000.wav"), lake)
    index(add(archive, "c/20260603_060000.wav") / "c", lake, timezone="Pacific/Auckland")
    assert offsets_h(lake) == [2, 2, 12]

    (archive / "c").rename(archive / "c2")
    index(add(archive, "a/20260604_060000.wav", "c2/20260605_060000.wav", "d/20260606_060000.wav"), lake)
    assert offsets_h(lake) == [2, 2, 2, 12, 12, None]
    assert Lake.open(lake).settings.timezone is None


@pytest.mark.parametrize("stray", ["20000101_000000.wav", "20260115_060000.wav"])
def test_published_times_stay_when_an_earlier_file_arrives(tmp_path, lake, stray):
    archive = add(tmp_path / "archive", "a/20260601_060000.wav")
    index(archive, lake, timezone="Europe/Madrid")
    index(add(archive, f"a/{stray}"), lake, timezone="europe/madrid")
    assert offsets_h(lake) == [2, 2]


def test_a_deployment_takes_the_offset_of_its_first_set_clock(tmp_path, lake):
    names = ["a/20260301_060000.wav", "a/20260501_060000.wav", "b/20000101_000000.wav", "b/20260502_060000.wav"]
    index(add(tmp_path / "archive", *names), lake, timezone="Europe/Madrid", batch_mb=0.1)
    assert offsets_h(lake) == [1, 1, 2, 2]


def test_a_list_gives_each_deployment_its_site_and_zone(tmp_path, lake, analysed):
    archive = add(
        tmp_path / "archive", "east/Data/20260601_060000.wav", "other/20260602_060000.wav", "west/20260603_060000.wav"
    )
    listing = tmp_path / "deployments.csv"
    listing.write_text("deployment,site,timezone,lat,lon,Card\neast,Fen,Asia/Tokyo,35.5,139.5,007\nwset,Bog,UTC-5,,,\n")
    summary = index(archive, lake, deployments=listing, timezone="UTC+1")
    assert offsets_h(lake) == [9, 1, 1]
    assert (summary["unknown_deployments"], summary["unlisted_deployments"]) == (["wset"], 2)

    analysed.clear()
    listing.write_text(listing.read_text().replace("wset", "West"))
    assert index(archive / "other", lake, deployments=listing)["updated"] == 1
    assert (offsets_h(lake), analysed) == ([9, 1, -5], [])
    assert Lake.open(lake).read("deployments").to_pylist() == raw_rows(lake, "deployments")
    assert [tuple(row.values()) for row in raw_rows(lake, "deployments")] == [
        (f"{archive}/east/Data", "Fen", "Asia/Tokyo", 35.5, 139.5, "007"),
        (f"{archive}/west", "Bog", "UTC-05:00", None, None, None),
    ]
    index(add(archive, "east/More/20260604_060000.wav"), lake)
    assert offsets_h(lake) == [9, 9, 1, -5]
    assert len(raw_rows(lake, "deployments")) == 3


def test_a_pattern_reads_ambiguous_names_without_audio(tmp_path, lake, analysed):
    def times():
        return [
            row["start_time"] and f"{row['start_time']:%F %R}" for _, row in sorted(recordings_by_name(lake).items())
        ]

    archive = add(tmp_path / "archive", "a/010524_063000.wav", "b/WISPR_230504_195202.wav", "c/2024-05-01/06-30-00.wav")
    assert index(archive, lake, timezone="Europe/Madrid")["unread_name"].endswith("010524_063000.wav")
    assert times() == [None, "2024-05-01 04:30", None]
    analysed.clear()
    index(archive / "a", lake, time_pattern="%m%d%y_%H%M%S")
    assert times()[0] == "2024-01-05 05:30"
    index(archive / "a", lake, time_pattern="%d%m%y_%H%M%S")
    assert index(archive / "b", lake, time_pattern="%y%m%d_%H%M%S")["unread_name"] is None
    assert (times(), analysed) == (["2024-05-01 04:30", "2024-05-01 04:30", "2023-05-04 17:52"], [])
    index(add(archive, "a/020524_063000.wav"), lake)
    assert times()[1] == "2024-05-02 04:30"


def test_a_zone_goes_when_its_line_is_corrected(tmp_path, lake):
    archive, listing = (
        add(tmp_path / "archive", "a/20260601_060000.wav", "b/20260602_060000.wav"),
        tmp_path / "list.csv",
    )
    listing.write_text("deployment,timezone\na,Pacific/Auckland\n")
    index(archive, lake, timezone="Europe/Madrid", deployments=listing)
    listing.write_text("deployment,timezone\nb,Pacific/Auckland\n")
    index(add(archive, "c/20260603_060000.wav"), lake, deployments=listing)
    assert offsets_h(lake) == [2, 12, 2]


def test_a_misfiled_recording_takes_the_zone_of_its_new_deployment(tmp_path, lake):
    archive = add(tmp_path / "archive", "a/20260601_060000.wav", "a/20260602_060000.wav", "b/20260603_060000.wav")
    index(archive / "a", lake, timezone="Pacific/Auckland")
    index(archive / "b", lake, timezone="Europe/Paris")
    (archive / "a/20260602_060000.wav").rename(archive / "b/20260602_060000.wav")
    index(archive, lake)
    assert offsets_h(lake) == [12, 2, 2]


def test_names_that_are_corrected_to_another_season_get_its_offset(tmp_path, lake):
    archive = add(tmp_path / "archive", "a/20260101_060000.wav", "a/20260102_060000.wav")
    index(archive, lake, timezone="Europe/Madrid")
    for path in list(archive.rglob("*.wav")):
        path.rename(path.with_name(path.name.replace("202601", "202606")))
    index(archive, lake)
    index(add(archive, "a/20260603_060000.wav"), lake)
    assert offsets_h(lake) == [2, 2, 2]
