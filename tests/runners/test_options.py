"""What is refused, and what is filled in, before a job goes to another runner."""

import json
import socket
import sys

import pytest
from apache_beam.options.pipeline_options import DebugOptions, FlinkRunnerOptions, PortableOptions

from birdseg_transforms import BirdsegError
from birdseg_transforms.transforms.arguments import split_arguments
from birdseg_transforms.transforms.runners import parallelism, pipeline_options, require_visible
from tests.archives import index

DATAFLOW = ["--runner=DataflowRunner", "--project=test-project", "--region=us-central1", "--no_auth", "--dry_run=True"]
READY_DATAFLOW = [*DATAFLOW, "--temp_location=gs://bucket/temp", "--sdk_container_image=example.invalid/birdseg:1"]
# Only the presence of the Java launcher is checked, so any program stands in.
FLINK = ["--runner=FlinkRunner", f"--job_server_java_launcher={sys.executable}"]
POOL = ["--environment_type=EXTERNAL", "--environment_config=localhost:50000"]


@pytest.fixture
def cluster(web):
    def options_for(version="1.20.5", slots=12):
        overview = {"flink-version": version, "slots-total": slots, "taskmanagers": slots // 4}
        web.files["overview"] = json.dumps(overview).encode()
        return [*FLINK, *POOL, f"--flink_master={web.url}"]

    return options_for


def refusal(*flags):
    with pytest.raises(BirdsegError) as error:
        pipeline_options(split_arguments(flags)[1])
    (line,) = str(error.value).splitlines()
    return line


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--flink_mastr=localhost:8081"], "did you mean --flink_master?"),
        (["--parallelism", "many"], "--parallelism: invalid int value"),
        (["--parallelism"], "needs a value"),
        (["--dry_run"], "did you mean --dry-run?"),
        (["--dry_run=True"], "did you mean --dry-run?"),
        (["--flink_master=localhost:8081"], "add --runner FlinkRunner"),
        (["--runner=DirectRunner", "--region=us-central1"], "add --runner DataflowRunner"),
        (["--runner=DaskRunner"], "wrong results"),
        (["--runner=PortableRunner"], "needs --job_endpoint"),
        (["--runner=dataflow"], "needs --project and --region and --temp_location"),
        ([*DATAFLOW, "--temp_location=/tmp"], "like gs://bucket/folder"),
        ([*DATAFLOW, "--temp_location=gs://Not A Bucket/temp"], "like gs://bucket/folder"),
        ([*DATAFLOW, "--temp_location=gs://bucket/temp"], "add --sdk_container_image IMAGE, or --setup_file"),
        ([*READY_DATAFLOW, "--setup_file=nowhere/setup.py"], "no such file"),
        ([*FLINK, "--flink_job_server_jar=nowhere.jar"], "no such file"),
        ([*FLINK, "--flink_master=localhost:8081"], "add --environment_type=EXTERNAL"),
        ([*FLINK, "--no_wait_until_finish"], "would stop the job server"),
    ],
)
def test_a_mistake_is_one_line_that_says_what_to_do(flags, advice):
    assert advice in refusal(*flags)


def test_missing_java_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "install Java" in refusal("--runner=FlinkRunner")
    pipeline_options(["--runner=FlinkRunner", "--job_endpoint=localhost:8099", "--parallelism=2", *POOL])


def test_the_missing_dataflow_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "apache_beam.runners.dataflow.internal.apiclient", None)
    assert "pip install '.[dataflow]'" in refusal(*READY_DATAFLOW)


def test_an_unknown_runner_lists_the_known_ones(archive, tmp_path):
    with pytest.raises(BirdsegError, match=r"^Unexpected pipeline runner: Flinck.*FlinkRunner.*$"):
        index(archive, tmp_path / "lake", "--runner=Flinck")


def test_a_classic_template_is_refused(gcs):
    with pytest.raises(BirdsegError, match="use the Flex Template"):
        index(f"{gcs.url}/archive", f"{gcs.url}/lake", *READY_DATAFLOW, f"--template_location={gcs.url}/template")


def test_flinks_options_come_from_the_cluster(cluster):
    options = pipeline_options(cluster())

    assert options.view_as(FlinkRunnerOptions).flink_version == "1.20"
    assert options.view_as(FlinkRunnerOptions).parallelism == 12
    assert options.view_as(PortableOptions).sdk_worker_parallelism == 4
    assert options.view_as(DebugOptions).lookup_experiment("disable_logging_submission_environment")


def test_what_the_user_says_of_flink_stands(cluster):
    flags = split_arguments([*cluster(), "--parallelism", "3", "--sdk_worker_parallelism=1", "--max_bundle_size=9"])[1]
    options = pipeline_options(flags)

    assert options.view_as(FlinkRunnerOptions).parallelism == 3
    assert int(options.view_as(PortableOptions).sdk_worker_parallelism) == 1


def test_a_cluster_that_does_not_fit_is_named(cluster):
    assert "runs Flink 1.20, not 1.19" in refusal(*cluster(), "--flink_version=1.19")
    assert "runs Flink 1.12, but this Beam needs" in refusal(*cluster(version="1.12.0"))
    assert "add --parallelism" in refusal(*cluster(slots=0))


def test_a_master_that_is_not_flink_is_named(web):
    web.files["overview"] = b"<html></html>"
    assert "no Flink answers" in refusal(*FLINK, *POOL, f"--flink_master={web.url}")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "refused" in refusal(*FLINK, *POOL, f"--flink_master=127.0.0.1:{deaf.getsockname()[1]}")


def test_dataflow_is_given_no_local_path(archive, gcs):
    for inputs, lake in [(archive, f"{gcs.url}/lake"), (f"{gcs.url}/archive", "file:///lake")]:
        with pytest.raises(BirdsegError, match="Dataflow's workers cannot see it"):
            index(inputs, lake, *READY_DATAFLOW)


def test_a_flink_cluster_is_given_a_local_path_only_as_a_declared_mount(cluster):
    options = pipeline_options(cluster())
    with pytest.raises(BirdsegError, match="mounted at the same place, write file:///archive"):
        require_visible(["gs://bucket/lake", "/archive"], options)

    require_visible(["gs://bucket/lake", "file:///archive"], options)
    require_visible(["/archive"], pipeline_options(FLINK))


@pytest.mark.parametrize(("machine", "cores"), [("n2-standard-16", 16), ("n2-custom-6-3072", 6), ("e2-medium", 1)])
def test_there_are_batches_for_every_core_of_dataflows_machines(machine, cores):
    one_core = parallelism(pipeline_options([*READY_DATAFLOW, "--num_workers=1"]))
    fleet = pipeline_options([*READY_DATAFLOW, "--max_num_workers=10", f"--machine_type={machine}"])
    assert parallelism(fleet) == 10 * cores * one_core
