"""A recording keeps its id and is counted once, whatever becomes of its file."""

import io
import os
import shutil

import numpy as np
import pytest
import soundfile

from birdseg_transforms import BirdsegError
from birdseg_transforms.lake import Lake, publisher, publishing
from birdseg_transforms.lake.removal import remove_absent, remove_deployment
from tests.archives import (
    IDS,
    RATE,
    birdsong,
    contents,
    ids,
    index,
    packed,
    raw_rows,
    recording,
    recordings_by_name,
    write_files,
)


def assert_like_a_fresh_lake(lake, archive, **settings):
    index(archive, lake.with_name("fresh"), **settings)
    assert contents(lake, IDS) == contents(lake.with_name("fresh"), IDS)


def wav(samples):
    file = io.BytesIO()
    soundfile.write(file, samples, RATE, format="WAV")
    return file.getvalue()


def test_a_copy_is_refused_until_it_is_called_a_move(archive, tmp_path, lake, templates, analysed):
    index(archive, lake, templates=templates)
    before, given = contents(lake), ids(lake)
    analysed.clear()
    moved = shutil.copytree(archive, tmp_path / "new disk", copy_function=shutil.copy)
    with pytest.raises(BirdsegError, match=r"already in the lake as .*--moved"):
        index(moved, lake)
    assert contents(lake) == before
    assert index(moved, lake, moved=True)["files"]["moved"] == 5
    assert (ids(lake), analysed) == (given, [])
    assert_like_a_fresh_lake(lake, moved, templates=templates)


@pytest.mark.parametrize("change", ["folder", "prefix", "date", "whole archive"])
def test_a_rename_is_followed_without_analysis(archive, lake, templates, analysed, change):
    index(archive, lake, templates=templates, timezone="UTC")
    given = ids(lake)
    analysed.clear()
    if change == "folder":
        (archive / "north").rename(archive / "ridge")
    elif change == "whole archive":
        archive = archive.rename(archive.with_name("elsewhere"))
    else:
        for path in list(archive.rglob("*.*")):
            path.rename(path.with_name(f"S4A_{path.name}" if change == "prefix" else path.name.replace("2026", "2025")))
    assert index(archive, lake)["files"]["absent"] == 0
    assert (ids(lake), analysed) == (given, [])
    assert_like_a_fresh_lake(lake, archive, templates=templates, timezone="UTC")


@pytest.mark.parametrize("parts", ["one", "several"])
@pytest.mark.parametrize("change", ["tar", "tar, then delete", "copy, then delete"])
def test_a_packed_or_copied_folder_counts_once(archive, lake, templates, monkeypatch, change, parts):
    if parts == "several":
        for module in (publisher, publishing):
            monkeypatch.setattr(module, "PART_WEIGHT", 100)
    index(archive, lake, templates=templates)
    given = ids(lake)
    files = {path.name: path.read_bytes() for path in (archive / "north").iterdir()}
    write_files(archive / "later", {"north.tar": packed("tar", files)} if "tar" in change else files)
    if "then" in change:
        assert index(archive, lake)["lake"]["recordings"] == 7
    shutil.rmtree(archive / "north")
    assert index(archive, lake)["files"]["moved"] == 2
    assert ids(lake) == given
    assert_like_a_fresh_lake(lake, archive, templates=templates)


def test_a_new_file_in_a_moved_ones_place_gets_an_id_of_its_own(archive, lake):
    index(archive, lake)
    (archive / "south/dawn.flac").rename(archive / "south/first.flac")
    index(archive, lake)
    index(write_files(archive, {"south/dawn.flac": recording(9, kind="FLAC")}), lake)
    assert len({*ids(lake)["recordings"]}) == 6
    assert_like_a_fresh_lake(lake, archive)


def test_swapped_folders_whose_names_sizes_and_times_agree(tmp_path, lake):
    archive = write_files(
        tmp_path / "archive", {"a/20260501_060000.WAV": recording(1), "b/20260501_060000.WAV": recording(2)}
    )
    for path in archive.rglob("*.WAV"):
        os.utime(path, (1e9, 1e9))
    index(archive, lake)
    for old, new in ("ac", "ba", "cb"):
        (archive / old).rename(archive / new)
    assert index(archive, lake)["files"]["changed"] == 2
    assert_like_a_fresh_lake(lake, archive)


def test_a_change_of_rights_costs_no_analysis(archive, lake, analysed):
    index(archive, lake)
    analysed.clear()
    (archive / "south/dawn.flac").chmod(0o640)
    assert index(archive, lake)["files"]["unchanged"] == 5
    assert not analysed


def test_recorders_on_one_schedule_are_not_taken_for_a_move(tmp_path, lake):
    for seed, site in enumerate(["east", "west"]):
        index(write_files(tmp_path / site, {"20260501_060000.WAV": recording(seed), "20260501_070000.WAV": b""}), lake)
    assert len(raw_rows(lake, "recordings")) == 4


@pytest.mark.parametrize("sound", ["silence", "padded with silence"])
def test_recordings_with_silent_ends_are_not_taken_for_one(tmp_path, lake, sound):
    for seed, name in enumerate(["monday.wav", "tuesday.wav"]):
        shutil.rmtree(tmp_path / "archive", ignore_errors=True)
        samples = np.pad(birdsong(seed) * (sound != "silence"), RATE)
        summary = index(write_files(tmp_path / "archive", {name: wav(samples)}), lake)
    assert (summary["lake"]["recordings"], summary["files"]["absent"]) == (2, 1)


def test_rows_go_only_when_the_user_asks(archive, tmp_path, lake):
    index(archive, lake)
    before = contents(lake)
    archive.rename(tmp_path / "unmounted")
    with pytest.raises(BirdsegError, match="is the archive mounted"):
        remove_absent(Lake.open(lake))
    (tmp_path / "unmounted").rename(archive)
    (archive / "south/dawn.flac").unlink()
    assert index(archive, lake)["files"]["absent"] == remove_absent(Lake.open(lake), dry_run=True) == 1
    assert contents(lake) == before

    assert remove_absent(Lake.open(lake)) == 1
    assert_like_a_fresh_lake(lake, archive)
    with pytest.raises(BirdsegError, match=r"no deployment 'outh'.*north"):
        remove_deployment(Lake.open(lake), "outh")
    assert remove_deployment(Lake.open(lake), "south/") == (f"{archive}/south", 2)
    assert sorted(recordings_by_name(lake)) == sorted(os.listdir(archive / "north"))


def ids_by_audio(lake):
    return sorted((row["fingerprint"], row["recording_id"]) for row in raw_rows(lake, "recordings"))


@pytest.mark.parametrize("renames", [["23", "12"], ["13", "21", "32"]], ids=["shifted by a day", "swapped"])
def test_ids_follow_the_audio_when_files_take_each_others_names(tmp_path, lake, renames):
    archive = write_files(tmp_path / "archive", {f"2026050{day}_060000.wav": recording(day, 3 + day) for day in (1, 2)})
    index(archive, lake)
    before = ids_by_audio(lake)
    for old, new in renames:
        (archive / f"2026050{old}_060000.wav").rename(archive / f"2026050{new}_060000.wav")
    assert not index(archive, lake)["set_aside"]
    assert ids_by_audio(lake) == before
    assert_like_a_fresh_lake(lake, archive)


def test_a_copy_under_a_corrected_date_counts_once(archive, lake):
    index(archive, lake)
    given, original = ids(lake), archive / "north/20260501_060000.WAV"
    index(write_files(archive, {"fixed/20260701_060000.WAV": original.read_bytes()}), lake)
    original.unlink()
    index(archive, lake)
    assert ids(lake) == given


@pytest.mark.parametrize("unpacked", [True, False])
def test_a_member_that_leaves_its_container_is_followed_or_set_aside(tmp_path, lake, unpacked):
    archive = write_files(
        tmp_path / "archive", {"x.tar": packed("tar", {"a.wav": recording(1), "b.wav": recording(2)})}
    )
    index(archive, lake)
    given = ids(lake)
    write_files(
        archive, {"x.tar": packed("tar", {"a.wav": recording(1)}), **({"b.wav": recording(2)} if unpacked else {})}
    )
    assert bool(index(archive, lake)["set_aside"]) != unpacked == (ids(lake) == given)
