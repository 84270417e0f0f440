"""`birdseg index` on a real Flink cluster. The launcher and the workers have only the installed wheel."""

import json
import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from birdseg_transforms import search, storage
from birdseg_transforms.lake import Lake, outline, publisher
from tests.archives import contents, index, recording, write_files
from tests.classifiers.models import flags, onnx_model, saved
from tests.runners.flink_cluster import SLOTS, FlinkCluster, kill_with_children, wait_for

pytestmark = pytest.mark.flink

RECORDINGS = 24
ONE_RECORDING_PER_BATCH = "--batch-mb=0.1"


@pytest.fixture(scope="module")
def cluster(gcs_server, tmp_path_factory):
    cluster = FlinkCluster(Path(os.environ["BIRDSEG_TEST_FLINK"]).resolve(), tmp_path_factory.mktemp("flink"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STORAGE_EMULATOR_HOST", gcs_server.url)
        patch.setenv("BIRDSEG_RETRY_SECONDS", "900")
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()


class Job:
    """An archive in an emulated bucket, and the command that indexes it."""

    def __init__(self, cluster, bucket, templates, folder):
        files = {f"site {seed % 3}/20260501_{seed:02}0000.wav": recording(seed) for seed in range(RECORDINGS - 1)}
        self.archive = write_files(f"{bucket.url}/archive", {**files, "broken.wav": b"this is not audio at all"})
        self.lake = f"{bucket.url}/lake"
        self._cluster, self._templates, self._folder = cluster, templates, folder

    @contextmanager
    def started(self, lake, *options):
        words = [self.archive, "--output", lake, "--templates", self._templates, "--timezone=UTC", "--json", *options]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [self._cluster.birdseg, "index", *words]
        with subprocess.Popen(command, cwd=self._folder, start_new_session=True, **pipes) as launcher:
            try:
                yield launcher
            finally:
                kill_with_children(launcher)

    def on_flink(self, *options):
        return self.started(self.lake, ONE_RECORDING_PER_BATCH, *self._cluster.options, *options)

    def rows_of_a_local_run(self, *options):
        with self.started(self._folder / "lake", "--workers=1", *options) as launcher:
            summary_of(launcher)
        return contents(self._folder / "lake")

    def staged_batches(self):
        files = storage.list_files(f"{self.lake}/_birdseg/staged")
        return sum(file.uri.endswith(".batch") for file in files)


@pytest.fixture
def job(cluster, gcs, templates, tmp_path):
    return Job(cluster, gcs, templates, tmp_path)


def summary_of(launcher):
    output, errors = launcher.communicate(timeout=900)
    assert launcher.returncode == 0, errors
    return json.loads(output)


def test_flink_spreads_the_work_and_gives_the_rows_of_a_local_run(cluster, job, second_bank):
    with job.on_flink() as launcher:
        summary = summary_of(launcher)

    rows = contents(job.lake)
    assert rows == job.rows_of_a_local_run()
    assert len(rows["recordings"]) == summary["indexed"]["recordings"] == RECORDINGS
    assert len(rows["segments"]) >= len(rows["phrases"]) >= RECORDINGS
    assert cluster.counter_of_last_job("recordings") == RECORDINGS
    assert cluster.counter_of_last_job("segments") == len(rows["segments"])

    ran = cluster.last_job()
    (analysis,) = (vertex for vertex in ran["vertices"] if re.search(r"\bAnalyse\b", vertex["name"]))
    subtasks = cluster.get(f"jobs/{ran['jid']}/vertices/{analysis['id']}")["subtasks"]
    batches = [subtask["metrics"]["write-records"] for subtask in subtasks]
    assert len(batches) == SLOTS
    assert min(batches) >= sum(batches) / 5

    with job.on_flink("--templates", second_bank) as launcher:
        assert summary_of(launcher)["files"]["behind"] == RECORDINGS - 1
    assert contents(job.lake) == job.rows_of_a_local_run("--templates", second_bank) != rows
    assert cluster.counter_of_last_job("segments") == 0


def test_the_lake_ends_whole_after_a_worker_and_then_a_task_manager_are_killed(cluster, job, gcs):
    # One recording stays out of reach until the last blow, so that the job cannot finish before it.
    outage = gcs.server.fail(r"_050000\.wav.*alt=media", 503)

    def wait_until_stuck():
        tries = gcs.server.count(outage.pattern)
        wait_for(lambda: gcs.server.count(outage.pattern) > tries or launcher.poll() is not None, "the analysis")
        assert launcher.poll() is None, launcher.stderr.read()

    with job.on_flink() as launcher:
        wait_until_stuck()
        wait_for(job.staged_batches, "a staged batch")
        cluster.kill_workers()
        wait_until_stuck()
        assert 0 < job.staged_batches() < RECORDINGS
        cluster.replace_task_manager()
        outage.times = 0
        summary = summary_of(launcher)

    assert len(cluster.failures_of_last_job()) >= 2
    assert contents(job.lake) == job.rows_of_a_local_run()
    assert summary["lake"]["recordings"] == summary["indexed"]["recordings"] == RECORDINGS


SEARCH = """
import json, sys
import apache_beam as beam
from birdseg_transforms import SearchLake, storage
from birdseg_transforms.transforms.runners import pipeline_options

lake, example, output, *flags = sys.argv[1:]
with beam.Pipeline(options=pipeline_options(flags)) as pipeline:
    hits = pipeline | SearchLake(lake, example, top=30)
    rows = hits | beam.Map(lambda hit: [hit.uri, hit.start_s, hit.score, hit.verified]) | beam.combiners.ToList()
    rows | beam.Map(lambda found, write: write(output, json.dumps(found).encode()), storage.write_bytes)
"""


def test_a_search_on_flink_gives_the_hits_of_a_local_one(cluster, job, gcs, tmp_path, monkeypatch):
    for module in (outline, publisher):
        monkeypatch.setattr(module, "PART_WEIGHT", 400)
    index(job.archive, job.lake)
    example, output = write_files(tmp_path, {"wren.wav": recording(99, 1.8)}) / "wren.wav", f"{gcs.url}/hits.json"
    assert len(Lake.open(job.lake).parts()) > 2

    command = [cluster.birdseg.with_name("python"), "-c", SEARCH, job.lake, example, output, *cluster.options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr

    local = search(job.lake, example, top=30).hits.to_pylist()
    found = sorted(json.loads(storage.read_bytes(output)))
    assert found == sorted([hit["uri"], hit["start_s"], pytest.approx(hit["score"]), True] for hit in local)
    assert len(found) == 30


def test_a_classifier_of_50_mb_and_a_users_own_class_run_on_flink(cluster, job, tmp_path):
    words = flags(saved(tmp_path, onnx_model(ballast_mb=50)))
    with job.on_flink(*words) as launcher:
        summary_of(launcher)
    assert contents(job.lake) == job.rows_of_a_local_run(*words)
    assert cluster.counter_of_last_job("species") == len(contents(job.lake)["species"]) > 0

    page = re.findall("```python\n(.*?)```", (Path(__file__).parents[2] / "docs/analysers.md").read_text(), re.DOTALL)[
        0
    ]
    script = page.replace('"FnApiRunner", argv=[]', f"options=pipeline_options({cluster.options!r})")
    script = script.replace('"archive", "lake"', f"{job.archive!r}, {job.lake!r}")
    script = f"from birdseg_transforms.transforms.runners import pipeline_options\n{script}"
    command = [cluster.birdseg.with_name("python"), "-c", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    assert len(Lake.open(job.lake).read("loudness")) == 4 * (RECORDINGS - 1)


def test_an_embedded_flink_takes_local_folders(cluster, job, archive, tmp_path):
    job.archive = archive
    with job.started(tmp_path / "embedded", *cluster.embedded_options, "--parallelism=2") as launcher:
        summary_of(launcher)

    assert contents(tmp_path / "embedded") == job.rows_of_a_local_run()


def test_a_refusal_on_a_worker_comes_back_without_a_traceback(cluster, job):
    with job.started(job.lake, "--workers=1") as launcher:
        summary_of(launcher)
    job.archive = write_files(f"{job.archive}-copy", {"site 0/20260501_000000.wav": recording(0)})
    # The embedded Flink gives up at once, where the cluster would try ten times.
    with job.started(job.lake, *cluster.embedded_options, *cluster.pool_options) as launcher:
        errors = launcher.communicate(timeout=900)[1]

    assert launcher.returncode == 1
    assert re.search(r"^birdseg: gs://.* is already in the lake as .* any new model or setting$", errors, re.MULTILINE)
    assert "Traceback" not in errors, errors
