"""The number of files follows the lake's size, and a query can skip most of them."""

import os
from datetime import UTC, datetime, timedelta

import duckdb
import pytest

from benchmarks.nights import made_up_results
from birdseg_transforms.indexing.finishing import publish_early
from birdseg_transforms.lake import Lake, outline, publisher, publishing, rows
from birdseg_transforms.lake.staging import Staged, stage, staged_uri
from tests.archives import RECORDED, contents, file_states, index


@pytest.fixture
def publish_night(archive, lake, monkeypatch):
    for module in (publisher, publishing):
        monkeypatch.setattr(module, "PART_WEIGHT", 20_000)
    monkeypatch.setattr(rows, "ROW_GROUP_ROWS", 500)
    index(archive / "north", lake, timezone="UTC")

    def publish_night(days, sites):
        opened, first = Lake.open(lake), datetime(2026, 1, 1)
        times = {f"file:///site{site}/{day}.wav": first + timedelta(days=day) for day in days for site in range(sites)}
        stage(opened, staged_uri(opened, "night", len(times)), Staged(results=made_up_results(opened, times, 200)))
        publish_early(opened.uri)

    return publish_night


def test_small_nights_fill_the_last_part_and_leave_the_others(lake, publish_night):
    for day in range(100):
        before = file_states(lake)
        publish_night([day], 1)
    assert [len(os.listdir(lake / table)) for table in RECORDED] == [2] * len(RECORDED)
    assert {path.name for path, state in file_states(lake).items() if before[path] != state} == {"part-00001.parquet"}
    assert len(Lake.open(lake).read("recordings")) == 102


def test_a_site_or_a_week_lies_in_few_row_groups(lake, publish_night):
    for first in range(0, 70, 2):
        publish_night([first, first + 1], 10)

    def share(column, low, high, kind):
        query = f"""SELECT avg((stats_min_value::{kind} <= ? AND stats_max_value::{kind} >= ?)::INT)
                    FROM parquet_metadata('{lake}/segments/*.parquet') WHERE path_in_schema = '{column}'"""
        database = duckdb.connect(config={"autoinstall_known_extensions": False})
        return database.execute(query, [high, low]).fetchone()[0]

    assert 0 < share("deployment", "/site3", "/site3", "TEXT") < 0.2
    week = [datetime(2026, 2, day, tzinfo=UTC).replace(tzinfo=None) for day in (1, 8)]
    assert 0 < share("start_time", *week, "TIMESTAMP") < 0.25


def test_a_part_that_a_new_model_makes_too_heavy_is_split(archive, lake, tmp_path, monkeypatch):
    index(archive, tmp_path / "whole")
    index(archive, lake, notes=False)
    for module in (outline, publisher):
        monkeypatch.setattr(module, "PART_WEIGHT", 150)
    index(archive, lake, upgrade=True)
    assert len(Lake.open(lake).parts()) > 1
    assert contents(lake) == contents(tmp_path / "whole")
    assert index(archive, lake)["files"]["unchanged"] == 5
