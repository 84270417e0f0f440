"""No row goes before its replacement is stored. What cannot be read or explained is set aside and named."""

import os
import shutil
import signal
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pyarrow.parquet as pq
import pytest

from birdseg_transforms import BirdsegError
from birdseg_transforms.indexing import analysis, executing
from birdseg_transforms.lake import Lake, rows
from birdseg_transforms.lake.removal import remove_absent
from birdseg_transforms.lake.status import status_of
from birdseg_transforms.storage import Unavailable
from birdseg_transforms.storage.local import LocalStore
from birdseg_transforms.transforms import chain
from tests.archives import contents, index, raw_rows, recording, recordings_by_name, write_files

PART = "part-00000.parquet"


def touch_all(archive):
    for path in archive.rglob("*.*"):
        os.utime(path, (1e9, 1e9))


def before_batch(patch, number, action):
    calls, real = [], analysis.analyse

    def analyse(*given):
        calls.append(1)
        if len(calls) == number:
            action()
        return real(*given)

    patch.setattr(analysis, "analyse", analyse)


def interrupt():
    raise BirdsegError("interrupted")


def test_touched_files_keep_their_rows_until_new_ones_are_there(archive, lake, monkeypatch, analysed):
    index(archive, lake)
    before, segments = contents(lake), raw_rows(lake, "segments")
    touch_all(archive)
    analysed.clear()
    before_batch(monkeypatch, 4, interrupt)
    with pytest.raises(BirdsegError, match="interrupted"):
        index(archive, lake, batch_mb=0.1)
    assert contents(lake) == before
    index(archive, lake)
    assert (len(analysed), raw_rows(lake, "segments")) == (5, segments)


def test_a_mount_that_vanishes_fails_the_job(archive, tmp_path, lake, monkeypatch):
    index(archive, lake)
    before = contents(lake)
    touch_all(archive)
    before_batch(monkeypatch, 2, lambda: [archive.rename(tmp_path / "unmounted"), archive.mkdir()])
    with pytest.raises(BirdsegError, match="is it still mounted"):
        index(archive, lake, batch_mb=0.1)
    assert contents(lake) == before


def test_a_changed_file_that_cannot_be_read_keeps_its_rows(archive, lake):
    def forbid(store, file, *_, **__):
        raise Unavailable(file.uri, "permission denied")

    index(archive / "north", lake)
    before = contents(lake)
    touch_all(archive)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LocalStore, "open", forbid)
        assert index(archive / "north", lake)["kept"] == 2
    assert contents(lake) == before
    assert index(archive / "north", lake)["files"]["changed"] == 2


def test_the_rows_of_a_file_that_is_now_damaged_are_set_aside(archive, lake):
    index(archive, lake)
    own = [row for row in raw_rows(lake, "segments") if row["uri"].endswith("dawn.flac")]
    copies = index(write_files(archive, {"south/dawn.flac": b""}), lake)["set_aside"]
    assert recordings_by_name(lake)["dawn.flac"]["status"] == "failed"
    assert [pq.read_table(uri).to_pylist() for uri in copies if "/segments/" in uri] == [own]


def test_an_overwrite_that_can_read_nothing_leaves_the_lake(archive, lake):
    index(archive, lake)
    before = contents(lake)
    with pytest.raises(BirdsegError, match=r"left as it was .*channel"):
        index(archive / "north", lake, overwrite=True, channel=2)
    assert (contents(lake), Lake.open(lake).settings.channel) == (before, None)


def test_an_interrupted_overwrite_carries_on(archive, tmp_path, lake, monkeypatch, analysed):
    index(archive, lake)
    before = contents(lake)
    analysed.clear()
    before_batch(monkeypatch, 4, interrupt)
    with pytest.raises(BirdsegError, match="interrupted"):
        index(archive, lake, overwrite=True, segment_threshold=0.7, batch_mb=0.1)
    index(archive, lake)
    assert contents(lake) == before
    index(archive, lake, overwrite=True, segment_threshold=0.7)
    assert len(analysed) == 5
    index(archive, lake, overwrite=True, segment_threshold=0.7)
    assert len(analysed) == 10
    index(archive, tmp_path / "fresh", segment_threshold=0.7)
    assert contents(lake) == contents(tmp_path / "fresh")


def spoil(path, how):
    data = path.read_bytes()
    if how == "lost":
        path.unlink()
    else:
        path.write_bytes(data[: len(data) // 2] if how == "cut" else data[:10] + bytes(500) + data[510:])


@pytest.mark.parametrize("how", ["lost", "cut", "zeroed"])
@pytest.mark.parametrize("folder", ["recordings", "_birdseg/ledgers"])
def test_either_list_of_recordings_restores_the_other(archive, lake, analysed, folder, how):
    index(archive, lake, timezone="Europe/Madrid")
    before = contents(lake)
    analysed.clear()
    spoil(lake / folder / PART, how)
    assert index(archive / "south", lake)["damaged"] == [f"file://{lake}/{folder}/{PART}"]
    assert (contents(lake), analysed) == (before, [])


def test_detections_that_nothing_explains_are_set_aside(archive, lake):
    index(archive, lake)
    segments = raw_rows(lake, "segments")
    for folder in ("recordings", "_birdseg/ledgers"):
        spoil(lake / folder / PART, "cut")
    copies = index(archive / "south", lake)["set_aside"]
    assert [pq.read_table(uri).to_pylist() for uri in copies if "/segments/" in uri] == [segments]
    index(archive, lake)
    assert raw_rows(lake, "segments") == segments


@pytest.mark.parametrize("how", ["lost", "cut", "zeroed"])
def test_damaged_detections_are_repaired_from_the_audio(archive, lake, templates, monkeypatch, analysed, how):
    monkeypatch.setattr(rows, "ROW_GROUP_ROWS", 2)
    index(archive, lake, templates=templates)
    index(archive, lake)
    before = contents(lake)
    analysed.clear()
    spoil(lake / "segments" / PART, how)
    with pytest.raises(BirdsegError, match=f"segments/{PART} is damaged or missing"):
        Lake.open(lake).read("segments")
    assert index(archive, lake)["damaged"] == [f"file://{lake}/segments/{PART}"]
    assert contents(lake) == before
    assert [call[1:] for call in analysed] == (1 if how == "zeroed" else 4) * [("built-in",)]
    assert not index(archive, lake)["damaged"]


def test_rows_that_cannot_be_repaired_yet_do_not_read_as_silence(archive, lake):
    index(archive, lake)
    spoil(lake / "segments" / PART, "cut")
    assert index(archive / "south", lake)["models"][0]["behind"] == 2
    assert recordings_by_name(lake)["20260501_060000.WAV"]["models"] == [Lake.open(lake).embedder.id]


def test_a_file_that_was_merged_by_hand_is_refused(archive, lake):
    index(archive, lake)
    shutil.copy(lake / "segments" / PART, lake / "segments/compacted.parquet")
    with pytest.raises(BirdsegError, match=r"segments/compacted\.parquet was not written by birdseg"):
        index(archive, lake)


def test_a_damaged_staged_batch_is_analysed_again(archive, tmp_path, lake, monkeypatch):
    before_batch(monkeypatch, 3, interrupt)
    with pytest.raises(BirdsegError, match="interrupted"):
        index(archive, lake, batch_mb=0.1)
    spoil(next((lake / "_birdseg/staged").iterdir()), "zeroed")
    assert len(index(archive, lake)["damaged"]) == 1
    index(archive, tmp_path / "fresh")
    assert contents(lake) == contents(tmp_path / "fresh")


def crash_on_poison():
    real = analysis.open_audio
    analysis.open_audio = lambda file, name, **more: (
        os.kill(os.getpid(), signal.SIGKILL) if "poison" in name else real(file, name, **more)
    )


def poisoned_pool(workers):
    return ProcessPoolExecutor(workers, get_context("forkserver"), crash_on_poison)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_file_that_kills_its_worker_is_one_failed_row(archive, lake, workers):
    index(write_files(archive, {"north/poison.wav": recording(8)}), lake, executor=poisoned_pool, workers=workers)
    failures = {name: row["problem"] for name, row in recordings_by_name(lake).items() if row["failure"] == "error"}
    assert (len(recordings_by_name(lake)), [*failures]) == (6, ["poison.wav"])
    assert "killed the process" in failures["poison.wav"]


def test_a_clusters_worker_takes_care_after_a_death(archive, lake, monkeypatch):
    """The runner tries the bundle again, and the marker of the first attempt is still there."""
    real = executing.analyse_guarded

    def second_attempt(run, batch):
        write_files(lake, {f"_birdseg/staged/{batch.content}.started": b""})
        return real(run, batch)

    monkeypatch.setattr(chain, "works_on_this_machine", lambda _: False)
    monkeypatch.setattr(chain, "analyse_guarded", second_attempt)
    monkeypatch.setattr(executing, "process_pool", poisoned_pool)
    assert index(write_files(archive, {"poison.wav": recording(8)}), lake)["lake"]["failed"] == 2
    assert not os.listdir(lake / "_birdseg/staged")


def test_an_abandoned_overwrite_does_not_come_back(archive, lake, monkeypatch):
    index(archive, lake)
    before_batch(monkeypatch, 5, interrupt)
    with pytest.raises(BirdsegError, match="interrupted"):
        index(archive, lake, overwrite=True, batch_mb=0.1)
    assert status_of(Lake.open(lake))["staged_by_overwrite"] == 4
    assert index(archive, lake, overwrite=True, timezone="UTC", dry_run=True)["files"]["new"] == 5
    shutil.rmtree(archive / "north")
    remove_absent(Lake.open(lake))
    assert index(archive, lake, overwrite=True)["lake"]["recordings"] == 3


def test_a_damaged_model_is_named_with_its_cure(archive, lake, templates):
    index(archive, lake, templates=templates)
    spoil(lake / "_birdseg/models" / Lake.open(lake).settings.templates_id, "cut")
    spoil(lake / "models" / PART, "cut")
    with pytest.raises(BirdsegError, match=r"song\.templates.* give its file again"):
        index(archive, lake)
    with pytest.raises(BirdsegError, match="is damaged"):
        Lake.open(lake).read("models")
    index(archive, lake, templates=templates)
    assert (Lake.open(lake).templates().labels, len(Lake.open(lake).read("models"))) == (["rise"], 3)
