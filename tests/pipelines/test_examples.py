"""The ready pipelines, each run as its documentation says."""

import json
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from birdseg_transforms import search
from tests.archives import contents, index, raw_rows
from tests.classifiers.models import onnx_model, saved
from tests.queries.conftest import surveyed

PIPELINES = Path(__file__).parents[2] / "pipelines"


def run_python(*words):
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_yaml(name, **variables):
    file, variables = PIPELINES / "yaml" / name, json.dumps(variables, default=str)
    flags = [f"--yaml_pipeline_file={file}", f"--jinja_variables={variables}", "--runner=FnApiRunner"]
    run_python("-m", "apache_beam.yaml.main", *flags)


def json_lines(folder, pattern):
    return [json.loads(line) for file in folder.glob(pattern) for line in file.read_text().splitlines()]


def test_the_script_makes_the_commands_lake(archive, templates, tmp_path):
    lake, expected = tmp_path / "lake", tmp_path / "expected"
    printed = run_python(PIPELINES / "index_archive.py", "--input", archive, "--output", lake, "--templates", templates)

    index(archive, expected, templates=templates)
    assert contents(lake) == contents(expected)
    assert "'recordings': 5" in printed


def test_hourly_activity_adds_up_the_lakes_segments(archive, tmp_path):
    run_python(
        PIPELINES / "hourly_activity.py", "--input", archive, "--output", tmp_path / "out", "--timezone=UTC+02:00"
    )

    index(archive, tmp_path / "lake", timezone="UTC+02:00")
    expected = defaultdict(float)
    for row in raw_rows(tmp_path / "lake", "segments"):
        hour = row["start_time"] and f"{row['start_time']:%Y-%m-%dT%H}:00Z"
        expected[row["deployment"], hour] += row["end_s"] - row["start_s"]
    found = {(row["deployment"], row["hour"]): row["vocal_s"] for row in json_lines(tmp_path, "out-activity*")}
    assert found == pytest.approx(dict(expected), abs=1e-3)
    assert {hour for _, hour in found} == {"2026-05-01T04:00Z", "2026-05-01T05:00Z", "2026-05-02T03:00Z", None}
    assert [Path(row["uri"]).name for row in json_lines(tmp_path, "out-failures*")] == ["broken.wav"]


def test_the_yaml_job_makes_the_commands_lake(archive, tmp_path):
    lake = tmp_path / 'a "lake": #1'
    run_yaml("index_archive.yaml", input=archive, output=lake)

    index(archive, tmp_path / "expected")
    assert contents(lake) == contents(tmp_path / "expected")


def test_the_yaml_parts_count_the_lakes_phrases(archive, templates, tmp_path):
    run_yaml("count_phrases.yaml", input=archive, templates=templates, output=tmp_path / "counts.json")

    index(archive, tmp_path / "lake", templates=templates)
    expected = Counter((row["deployment"], row["label"]) for row in raw_rows(tmp_path / "lake", "phrases"))
    assert len(expected) == 2
    assert {(row["deployment"], row["label"]): row["count"] for row in json_lines(tmp_path, "counts*")} == expected


def test_a_yaml_pipeline_searches_a_lake(tmp_path):
    season = surveyed(tmp_path)
    transforms = [
        {"type": "SearchLake", "config": {"lake": season.lake, "examples": season.clips / "peep", "top": 3}},
        {"type": "WriteToJson", "config": {"path": tmp_path / "hits.json"}},
    ]
    providers = [{"include": PIPELINES / "yaml/provider.yaml"}]
    job = {"pipeline": {"type": "chain", "transforms": transforms}, "providers": providers}
    (tmp_path / "job.yaml").write_text(json.dumps(job, default=str))
    run_yaml(tmp_path / "job.yaml")

    expected = search(season.lake, season.clips / "peep", top=3).hits["uri"].to_pylist()
    assert sorted(row["uri"] for row in json_lines(tmp_path, "hits*")) == sorted(expected) != []


def test_a_model_hears_each_note_through_run_inference(archive, tmp_path):
    model = saved(tmp_path, onnx_model(8_000))["classifier"]
    words = ["--input", archive, "--model", model, "--rate=16000", "--seconds=0.5", "--output", tmp_path / "out"]
    run_python(PIPELINES / "classify_excerpts.py", *words)

    index(archive, tmp_path / "lake")
    found = {row["note_id"]: row["class"] for row in json_lines(tmp_path, "out*")}
    assert found == dict.fromkeys((row["note_id"] for row in raw_rows(tmp_path / "lake", "notes")), 0) != {}


def test_the_yaml_parts_write_parquet(archive, tmp_path):
    run_yaml("segments_to_parquet.yaml", input=archive, output=tmp_path / "out/segments")

    index(archive, tmp_path / "lake")
    written = pq.read_table(tmp_path / "out")["segment_id"].to_pylist()
    assert sorted(written) == sorted(row["segment_id"] for row in raw_rows(tmp_path / "lake", "segments"))
