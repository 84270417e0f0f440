"""`IndexArchive` on a local lake: what a first run writes, and what later ones change."""

import errno
import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import apache_beam as beam
import pyarrow.dataset as ds
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.util import assert_that, equal_to

from birdseg_transforms import (
    AnalyseRecordings,
    BirdsegError,
    Dictionary,
    FindPending,
    IndexArchive,
    MatchRecordings,
    OpenLake,
    Publish,
)
from birdseg_transforms.indexing import analysis
from birdseg_transforms.indexing.pool import process_pool
from birdseg_transforms.lake import SCHEMAS, Lake, Table
from birdseg_transforms.storage.local import LocalStore
from birdseg_transforms.transforms import chain
from tests.archives import contents, file_states, index, packed, raw_rows, recording, recordings_by_name, write_files


def new_pipeline():
    return beam.Pipeline(options=PipelineOptions([], runner="FnApiRunner"))


@pytest.fixture
def opened(monkeypatch):
    """The names of the audio files that are opened."""
    names, real_open = [], LocalStore.open

    def spy(self, file, *args, **kwargs):
        names.extend([os.path.basename(file.uri)] * (not file.uri.endswith(".parquet")))
        return real_open(self, file, *args, **kwargs)

    monkeypatch.setattr(LocalStore, "open", spy)
    return names


def fresh_contents(tmp_path, inputs, **settings):
    index(inputs, tmp_path / "fresh", **settings)
    return contents(tmp_path / "fresh")


def test_every_recording_gets_one_row_and_its_detections(archive, lake, templates):
    summary = index(archive, lake, templates=templates)
    rows = recordings_by_name(lake)
    assert {name: row["status"] for name, row in rows.items() if row["status"] != "ok"} == {"broken.wav": "failed"}
    assert rows["broken.wav"]["problem"]
    dawn = rows["dawn.flac"]
    assert (dawn["uri"], dawn["deployment"]) == (f"file://{archive}/south/dawn.flac", f"{archive}/south")
    assert (dawn["duration_s"], dawn["sample_rate"], dawn["phrase_count"], dawn["problem"]) == (4, 24_000, 2, None)
    for table in (Table.SEGMENTS, Table.PHRASES):
        found = raw_rows(lake, table)
        assert len({row[f"{table[:-1]}_id"] for row in found}) == summary["indexed"][table] >= 8
        assert {row["recording_id"] for row in found} == {
            row["recording_id"] for row in rows.values() if not row["problem"]
        }
    assert all(ds.dataset(lake / table).schema.equals(SCHEMAS[table]) for table in Table)
    assert [len(os.listdir(lake / table)) for table in Table] == [1] * len(Table)


def test_rows_do_not_depend_on_workers_or_batches(archive, tmp_path, templates):
    expected = fresh_contents(tmp_path, archive, templates=templates)
    index(archive, tmp_path / "threads", "--direct_num_workers=3", templates=templates, batch_mb=0.5)
    index(archive, tmp_path / "processes", templates=templates, executor=process_pool, workers=2, batch_mb=0.8)
    assert contents(tmp_path / "threads") == contents(tmp_path / "processes") == expected


def test_a_lower_phrase_threshold_only_adds_rows(archive, tmp_path, lake, templates):
    index(archive, lake, templates=templates, phrase_threshold=0)
    kept = [row for row in contents(lake)["phrases"] if json.loads(row)["score"] >= 0.5]
    assert kept == fresh_contents(tmp_path, archive, templates=templates)["phrases"]


def test_a_rerun_opens_only_new_and_changed_files(archive, tmp_path, lake, templates, opened):
    index(archive, lake, templates=templates)
    files_before = file_states(lake)
    opened.clear()
    assert index(archive, lake)["files"]["unchanged"] == 5
    assert not opened
    assert file_states(lake) == files_before

    write_files(archive, {"new.wav": recording(5), "north/20260501_060000.WAV": recording(6, 6)})
    expected = fresh_contents(tmp_path, archive, templates=templates)
    (archive / "south/dawn.flac").unlink()
    opened.clear()
    files = index(archive, lake)["files"]
    assert sorted(opened) == ["20260501_060000.WAV", "new.wav"]
    assert [files[kind] for kind in ("new", "changed", "unchanged", "absent")] == [1, 1, 3, 1]
    assert contents(lake) == expected


def test_bad_content_is_read_again_only_on_request(archive, lake, opened):
    index(archive, lake)
    opened.clear()
    assert index(archive, lake, retry_failed=True)["files"]["retried"] == 1
    assert opened == ["broken.wav"]
    assert len(recordings_by_name(lake)) == 5


def test_a_container_is_replaced_whole(tmp_path, lake):
    archive = write_files(
        tmp_path / "archive", {"x.tar": packed("tar", {"a.wav": recording(1), "b.wav": recording(2)})}
    )
    index(archive, lake)
    index(write_files(archive, {"x.tar": packed("tar", {"a.wav": recording(3, 5)})}), lake)
    assert contents(lake) == fresh_contents(tmp_path, archive)


def test_a_shut_folder_is_reported_until_it_opens(archive, lake):
    def scandir(path, real=os.scandir):
        if str(path).endswith("north"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(path)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        index(archive, lake)
    assert recordings_by_name(lake)[""]["problem"] == "unavailable: the folder cannot be listed"
    index(archive / "north/20260501_060000.WAV", lake)
    assert "" in recordings_by_name(lake)
    index(archive, lake)
    assert sorted(recordings_by_name(lake)) == sorted(path.name for path in archive.rglob("*.*"))


def test_a_pipeline_that_fails_lets_go_of_the_lake(archive, tmp_path, lake):
    index(archive, lake)
    pipeline = new_pipeline()
    pipeline | IndexArchive(shutil.copytree(archive, tmp_path / "copy"), lake)
    with pytest.raises(BirdsegError, match="--moved"):
        pipeline.run()
    assert index(archive, lake)["files"]["unchanged"] == 5


def test_contradicting_the_lake_is_refused_until_it_is_overwritten(archive, tmp_path, lake, templates):
    index(archive, lake, templates=templates, segment_threshold=0.6)
    write_files(lake, {"notes.txt": b"mine", "segments/_notes.txt": b"mine too"})
    before = contents(lake)
    with pytest.raises(BirdsegError, match=r"--segment-threshold 0\.6, not 0\.4; --channel none, not 1\..*--overwrite"):
        index(archive, lake, segment_threshold=0.4, channel=1)
    with pytest.raises(BirdsegError, match=r"is another than 'built-in'.*--replace"):
        index(archive, lake, method="paper")
    with pytest.raises(BirdsegError, match="no such file"):
        index(archive / "mistyped", lake, overwrite=True)
    assert contents(lake) == before

    index(archive / "north", lake, overwrite=True)
    assert contents(lake) == fresh_contents(tmp_path, archive / "north")
    assert (lake / "notes.txt").read_text() + (lake / "segments/_notes.txt").read_text() == "minemine too"
    assert {*os.listdir(lake / "_birdseg/models")} == {Dictionary.default().id, Lake.open(lake).embedder.id}


def test_a_model_must_suit_its_option_and_the_method(archive, lake, templates):
    with pytest.raises(BirdsegError, match="contradicts --method paper"):
        index(archive, lake, templates=templates, method="paper")
    with pytest.raises(BirdsegError, match="is a template bank, not a dictionary"):
        index(archive, lake, dictionary=templates)
    assert not lake.exists()


@pytest.mark.parametrize("name", ["recordings/mine.parquet", "segments"])
def test_a_folder_that_holds_something_else_is_left_alone(archive, lake, name):
    write_files(lake, {name: b"precious"})
    with pytest.raises(BirdsegError, match="choose another --output"):
        index(archive, lake, overwrite=True)
    assert [path.read_text() for path in lake.rglob("*") if path.is_file()] == ["precious"]


def test_a_dry_run_counts_and_writes_nothing(archive, lake, opened):
    estimate = index(archive, lake, dry_run=True)
    assert estimate["files"]["new"] == 5
    assert estimate["files"]["pending_bytes"] == sum(path.stat().st_size for path in archive.rglob("*.*"))
    assert estimate["core_hours"] > 0
    assert not lake.exists()
    assert not opened


def test_a_lake_from_a_later_version_is_refused(archive, lake):
    write_files(lake, {"_birdseg/lake.json": b'{"format_version": 3}'})
    with pytest.raises(BirdsegError, match="upgrade birdseg"):
        index(archive, lake, overwrite=True)


def test_it_can_be_used_twice_in_a_pipeline_and_counts_its_work(archive, tmp_path, templates):
    pipeline = new_pipeline()
    bank = pipeline | beam.Create([str(templates)])
    north = pipeline | "North" >> IndexArchive(archive / "north", tmp_path / "north", templates=bank)
    pipeline | "South" >> IndexArchive([archive / "south"], tmp_path / "south", dictionary=Dictionary.default())
    assert_that(north | beam.Map(lambda summary: summary["indexed"]["phrases"]), equal_to([4]))
    counters = {
        counter.key.metric.name: counter.committed
        for counter in pipeline.run().metrics().query()["counters"]
        if counter.key.step.startswith("South")
    }
    size = sum(path.stat().st_size for path in (archive / "south").iterdir())
    assert [counters[name] for name in ("recordings", "failures", "audio_seconds", "bytes")] == [3, 1, 8, size]
    assert Lake.open(tmp_path / "south").templates() is None


def test_the_steps_can_be_combined_with_ones_own(archive, tmp_path, lake, templates):
    with new_pipeline() as pipeline:
        run = pipeline | OpenLake(lake, templates=templates)
        chosen = pipeline | MatchRecordings(archive) | beam.Filter(lambda recording: "north" in recording.uri)
        summary = chosen | FindPending(run) | AnalyseRecordings(run) | Publish(run)
        assert_that(summary | beam.Map(lambda one: one["files"]["new"]), equal_to([2]))
    assert contents(lake) == fresh_contents(tmp_path, archive / "north", templates=templates)


def test_the_inputs_may_be_a_pcollection(archive, lake):
    with new_pipeline() as pipeline:
        urls = pipeline | beam.Create([f"{archive}/north", f"{archive}/south/dawn.flac", f"{archive}/gone.wav"])
        urls | IndexArchive(output=lake)
    assert [row["failure"] for _, row in sorted(recordings_by_name(lake).items())] == [None, None, None, "unavailable"]
    with new_pipeline() as pipeline:
        summary = pipeline | MatchRecordings(archive) | IndexArchive(output=lake)
        assert_that(
            summary | beam.Map(lambda one: (one["files"]["new"], one["files"]["unchanged"])), equal_to([(2, 3)])
        )


def test_a_dry_run_in_a_pipeline_yields_the_estimate(archive, lake):
    with new_pipeline() as pipeline:
        estimate = pipeline | IndexArchive(archive, lake, dry_run=True)
        assert_that(
            estimate | beam.Map(lambda one: (one["files"]["new"], one["core_hours"] > 0)), equal_to([(5, True)])
        )
    assert not lake.exists()


def test_a_run_id_may_be_used_again(archive, lake):
    index(archive / "north", lake, run_id="nightly")
    summary = index(archive, lake, run_id="nightly", timezone="UTC+1")
    assert (summary["files"]["new"], summary["indexed"]["recordings"], summary["lake"]["timed"]) == (3, 3, 3)


def test_the_row_of_a_missing_folder_outlasts_other_runs(archive, lake):
    (archive / "list.txt").write_text("north/\nsoutth/\n")
    index(archive / "list.txt", lake)
    index(archive / "south", lake)
    assert recordings_by_name(lake)[""]["uri"] == f"file://{archive}/soutth/"


def test_two_runs_at_once_both_succeed(archive, tmp_path, lake, templates, monkeypatch):
    """Each analyses only once the other has begun to, and they share one file."""
    together, real = threading.Barrier(2, timeout=60), analysis.analyse
    monkeypatch.setattr(analysis, "analyse", lambda *given: together.wait() * [] or real(*given))
    inputs = [[archive / "north"], [archive / "south", archive / "north/20260501_060000.WAV"]]
    with ThreadPoolExecutor(2) as threads:
        summaries = list(threads.map(lambda own: index(own, lake, templates=templates), inputs))
    monkeypatch.undo()
    assert [summary["indexed"]["recordings"] for summary in summaries] == [2, 4]
    assert contents(lake) == fresh_contents(tmp_path, archive, templates=templates)
    assert Lake.open(lake).finished


def test_a_long_run_publishes_as_it_goes(archive, tmp_path, lake, monkeypatch):
    visible, real = [], analysis.analyse
    monkeypatch.setattr(chain, "PUBLISH_EVERY_S", 0)
    monkeypatch.setattr(
        analysis, "analyse", lambda *given: visible.append(len(raw_rows(lake, "recordings"))) or real(*given)
    )
    index(archive, lake, batch_mb=0.1, timezone="Europe/Paris")
    monkeypatch.undo()
    assert visible[:2] == [0, 1]
    assert contents(lake) == fresh_contents(tmp_path, archive, timezone="Europe/Paris")
