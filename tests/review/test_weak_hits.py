"""Weak hits are there to be reviewed, and are never counted as birds."""

import csv
import json
import shutil

import duckdb
import numpy as np
import pytest

from birdseg_transforms.lake import Lake
from tests.archives import RATE, birdsong, index, raw_rows, write_files
from tests.lake.test_manual import code_blocks
from tests.recorders import wav


@pytest.fixture(scope="module")
def folder(tmp_path_factory, templates):
    """Songs that are ever more out of tune, in the lakes `default` and `all`."""
    folder = tmp_path_factory.mktemp("weak")
    song = birdsong(1, 4)
    songs = [song[np.arange(0, len(song), speed).astype(int)] for speed in np.arange(1, 1.2, 0.004)]
    write_files(folder / "site", {"20260501_060000.wav": wav(np.concatenate(songs)[:, np.newaxis], rate=RATE)})
    index(folder / "site", folder / "default", templates=templates, timezone="UTC")
    index(folder / "site", folder / "all", templates=templates, timezone="UTC", phrase_threshold=0)
    return folder


def test_a_default_lake_keeps_the_hits_just_below_its_threshold_apart(folder):
    weak = [row for row in raw_rows(folder / "all", "phrases") if 0.2 <= row["score"] < 0.5]
    assert raw_rows(folder / "default", "candidates") == weak
    assert len(weak) == raw_rows(folder / "default", "recordings")[0]["candidate_count"] > 0


@pytest.mark.parametrize("name", ["default", "all"])
def test_every_count_is_of_the_hits_that_reach_the_threshold(birdseg, folder, tmp_path, monkeypatch, name):
    lake, count = folder / name, len(raw_rows(folder / "default", "phrases"))
    status = json.loads(birdseg("status", lake, "--json"))
    assert status["lake"]["phrases"] == status["deployments"][0]["phrases"] == count
    assert f"Phrases: {count} " in birdseg("export", lake, "--format=raven", "--output", tmp_path)
    birdseg("export", lake, "--format=history", "--output", tmp_path)
    (day,) = csv.DictReader((tmp_path / "phrases.history.csv").read_text().splitlines())
    assert int(day["detections"]) == count
    monkeypatch.chdir(lake)
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    ((*_, per_hour),) = [database.execute(query).fetchall() for query in code_blocks("tables.md", "sql")][2]
    assert per_hour * status["lake"]["audio_s"] / 3600 == pytest.approx(count)


def test_a_lower_cut_exports_the_candidates_among_the_phrases(birdseg, folder, tmp_path):
    for name in ("default", "all"):
        birdseg("export", folder / name, "--format=raven", "--min-score=0.2", "--output", tmp_path / name)
    (default,), (expected,) = (
        [path.read_text() for path in (tmp_path / name).iterdir()] for name in ("default", "all")
    )
    assert default == expected


def test_lost_candidates_are_found_again_and_survive_a_rewrite(folder, tmp_path):
    lake = shutil.copytree(folder / "default", tmp_path / "lake")
    (lake / "candidates/part-00000.parquet").unlink()
    assert index(folder / "site", lake)["damaged"]
    index(folder / "site", lake, deployment_pattern="site")
    for table in ("phrases", "candidates"):
        now, before = (Lake.open(one).read(table, ["phrase_id", "score"]) for one in (lake, folder / "default"))
        assert now == before
