import os
import shutil

import duckdb
import pytest

from birdseg_transforms import BirdsegError, Dictionary, discover
from birdseg_transforms.lake import Lake, migration
from tests.archives import RECORDED, contents, file_states, ids, index, raw_rows
from tests.cli.test_index import birdseg
from tests.released.lakes import FOLDER, copy_of_lake, upload_archive

WRITTEN = {table: raw_rows(FOLDER / "lake", table) for table in ("recordings", "segments", "phrases")}


@pytest.fixture
def archive(s3):
    return upload_archive(s3)


@pytest.fixture
def lake(tmp_path):
    return copy_of_lake(tmp_path / "lake")


def assert_holds_the_old_rows(lake):
    for table, written in WRITTEN.items():
        rows = Lake.open(lake).read(table, [*written[0]]).to_pylist()
        assert sorted(rows, key=str) == sorted(written, key=str)


def test_every_reader_opens_it_whole_and_leaves_it_alone(archive, lake, tmp_path):
    states = file_states(lake)
    assert_holds_the_old_rows(lake)
    opened = Lake.open(lake)
    assert {*opened.read("phrases")["model"].to_pylist()} == {opened.templates().id} == {opened.settings.templates_id}
    assert opened.dictionary().file.version == 1

    said = birdseg("status", lake)
    assert said.count("--upgrade") == 1
    assert said.count("has covered 4 recordings") == 2
    assert "has not finished" not in said
    assert f"Phrases: {len(WRITTEN['phrases'])} " in birdseg(
        "export", lake, "--format", "csv", "--output", tmp_path / "out"
    )
    assert "rise" in birdseg("evaluate", lake, tmp_path / "out/phrases.csv")
    birdseg("report", lake, "--output", tmp_path / "report.html")
    assert "dawn.flac" in (tmp_path / "report.html").read_text()
    assert index(archive, lake, dry_run=True)["files"]["unchanged"] == 5
    assert file_states(lake) == states


@pytest.mark.parametrize("part_weight", [60, 1_000_000])
def test_its_first_run_migrates_it_and_reads_no_audio(archive, lake, s3, monkeypatch, part_weight):
    monkeypatch.setattr(migration, "PART_WEIGHT", part_weight)
    s3.server.reset()
    summary = index(archive, lake)
    assert (summary["files"]["unchanged"], summary["updated"], summary["damaged"]) == (5, 0, [])
    assert not s3.server.count("^GET /released/archive/")
    assert_holds_the_old_rows(lake)
    assert [len(os.listdir(lake / table)) for table in RECORDED] == len(RECORDED) * [3 if part_weight == 60 else 1]
    assert all(name.startswith("part-") for table in RECORDED for name in os.listdir(lake / table))


def test_upgrading_renews_the_segments_and_adds_notes(archive, lake, analysed):
    assert "--upgrade" in birdseg("index", archive, "--output", lake)
    with pytest.raises(BirdsegError, match=r"has no notes.*--upgrade"):
        discover(lake)
    before, given = contents(lake), ids(lake)
    index(archive, lake, upgrade=True)
    assert discover(lake).notes == len(contents(lake)["notes"]) > 0
    assert [call[1:] for call in analysed] == 4 * [("built-in", "notes")]
    assert (contents(lake)["phrases"], ids(lake)["recordings"]) == (before["phrases"], given["recordings"])
    assert Lake.open(lake).dictionary().id == Dictionary.default().id
    assert "--upgrade" not in birdseg("status", lake)


def test_a_bank_gets_its_name_when_it_is_given_again(archive, lake, analysed):
    index(archive, lake, templates=FOLDER / "adaptive.templates")
    assert ([model.name for model in Lake.open(lake).models], analysed) == (["built-in", "adaptive.templates"], [])


def test_a_cut_file_of_recordings_costs_no_detection(archive, lake):
    first = min((lake / "recordings").iterdir())
    os.truncate(first, 100)
    summary = index(f"{archive}/south", lake)
    assert f"file://{first}" in summary["damaged"]
    (copy,) = (lake / "_birdseg/set-aside").rglob(f"segments/{first.name}")
    assert copy.read_bytes() == (FOLDER / "lake/segments" / first.name).read_bytes()


def test_a_batch_that_a_crash_left_twice_counts_once(archive, lake):
    for path in list(lake.rglob(min(os.listdir(lake / "recordings")))):
        shutil.copy(path, path.with_name(f"{path.name[:23]}{'f' * 16}.parquet"))
    index(archive, lake)
    assert_holds_the_old_rows(lake)


def test_a_deployment_can_be_removed_from_it(lake):
    assert "Removed the 2 recordings of released/archive/north" in birdseg("remove", lake, "--deployment", "north")
    assert len(raw_rows(lake, "recordings")) == 3


def test_the_queries_of_its_manual_give_the_same_answers_afterwards(archive, lake, monkeypatch):
    def answers():
        database = duckdb.connect(config={"autoinstall_known_extensions": False})
        return [database.execute(query).fetchall() for query in (FOLDER / "queries.sql").read_text().split("\n\n")[1:]][
            1:
        ]

    monkeypatch.chdir(lake)
    before = answers()
    index(archive, lake)
    assert answers() == before
    assert all(before)
