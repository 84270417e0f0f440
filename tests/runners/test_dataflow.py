"""`birdseg index` for Dataflow: validated by Beam, staged in an emulated bucket, and submitted to a mock."""

import io
import json
import shutil
import subprocess
import sys
import tarfile
from collections import Counter
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.metrics import monitoring_infos
from apache_beam.portability.api import beam_runner_api_pb2 as protos

from birdseg_transforms import IndexArchive, TemplateBank, storage
from birdseg_transforms.transforms.runners import pipeline_options
from tests.archives import contents, index, recording, write_files
from tests.classifiers.models import flags, onnx_model, saved
from tests.runners.mock_dataflow import IMAGE, MockDataflow, dataflow_options, execute, staged_graph

pytestmark = pytest.mark.dataflow

ROOT = Path(__file__).parents[2]
IN_IMAGE = f"--sdk_container_image={IMAGE}"


@pytest.fixture
def service():
    with MockDataflow().running() as service:
        yield service


@pytest.fixture
def uploaded(gcs):
    return write_files(f"{gcs.url}/archive", {f"2026050{day}_060000.wav": recording(day) for day in (1, 2, 3)})


def birdseg_index(bucket, *words):
    program = Path(sys.executable).with_name("birdseg")
    command = [program, "index", "--output", f"{bucket.url}/lake", *dataflow_options(bucket), *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def validated_graph(bucket, inputs, lake="lake", **models):
    pipeline = beam.Pipeline(options=pipeline_options([*dataflow_options(bucket), IN_IMAGE, "--dry_run=True"]))
    pipeline | IndexArchive(inputs, f"{bucket.url}/{lake}", **models)
    return pipeline.run().job.proto_pipeline


def steps_before(graph, collection):
    """The names of all steps that a PCollection comes from."""
    steps = [step for step in graph.components.transforms.values() if not step.subtransforms]
    producers = {output: step for step in steps for output in step.outputs.values()}
    names, waiting = set(), [collection]
    while waiting:
        if (step := producers[waiting.pop()]).unique_name not in names:
            names.add(step.unique_name)
            waiting.extend(step.inputs.values())
    return names


def test_a_dry_run_validates_the_job_and_writes_nothing(gcs, uploaded):
    done = birdseg_index(gcs, uploaded, IN_IMAGE, "--dry_run=True", "--json")

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["submitted"] is False
    assert all(file.uri.startswith(uploaded) for file in storage.list_files(gcs.url))


def test_what_beams_validation_refuses_is_one_line(gcs, uploaded):
    done = birdseg_index(gcs, uploaded, IN_IMAGE, "--dry_run=True", "--job_name=Not A Name")

    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert "Invalid job_name" in line


def test_a_launcher_that_waits_reports_the_rows_of_a_local_run(gcs, service, uploaded, templates, tmp_path):
    done = birdseg_index(gcs, uploaded, IN_IMAGE, service.option, "--templates", templates, "--json")

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["indexed"]["recordings"] == 3
    index(uploaded, tmp_path / "lake", templates=templates)
    assert contents(f"{gcs.url}/lake") == contents(tmp_path / "lake")
    (job,) = service.jobs
    environments = staged_graph(job).components.environments.values()
    assert {protos.DockerPayload.FromString(environment.payload).container_image for environment in environments} == {
        IMAGE
    }


def test_the_job_needs_no_launcher_once_it_is_submitted(gcs, service, uploaded, templates, tmp_path):
    model = shutil.copy(templates, tmp_path)
    done = birdseg_index(gcs, uploaded, IN_IMAGE, service.option, "--templates", model, "--no_wait_until_finish")

    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("Submitted")
    assert not list(storage.list_files(f"{gcs.url}/lake"))
    Path(model).unlink()
    execute(staged_graph(service.jobs[0]))
    index(uploaded, tmp_path / "lake", templates=templates)
    assert contents(f"{gcs.url}/lake") == contents(tmp_path / "lake")
    assert not list(storage.list_files(f"{gcs.url}/lake/_birdseg/claims"))


@pytest.mark.parametrize("option", ["--num_workers", "--max_num_workers"])
def test_the_job_keeps_the_size_that_was_asked_for(gcs, service, uploaded, option):
    done = birdseg_index(gcs, uploaded, IN_IMAGE, service.option, "--no_wait_until_finish", option, "7")

    assert done.returncode == 0, done.stderr
    (pool,) = service.jobs[0]["environment"]["workerPools"]
    assert pool["numWorkers"] == 7
    assert pool["autoscalingSettings"]["algorithm"] in (1, "AUTOSCALING_ALGORITHM_NONE")


def test_a_setup_file_stages_the_whole_package(gcs, service, uploaded, tmp_path):
    source = tmp_path / "a checkout"
    shutil.copytree(ROOT / "birdseg_transforms", source / "birdseg_transforms", ignore=lambda *_: ["__pycache__"])
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    expected = {str(file.relative_to(source)) for file in source.rglob("*") if file.is_file()}

    done = birdseg_index(gcs, uploaded, f"--setup_file={source}/setup.py", service.option, "--no_wait_until_finish")

    assert done.returncode == 0, done.stderr
    (pool,) = service.jobs[0]["environment"]["workerPools"]
    (staged,) = (package for package in pool["packages"] if package["name"] == "workflow.tar.gz")
    url = f"gs://{staged['location'].removeprefix('storage.googleapis.com/')}"
    with tarfile.open(fileobj=io.BytesIO(storage.read_bytes(url))) as package:
        assert {name.partition("/")[2] for name in package.getnames()} >= expected


@pytest.mark.parametrize(
    ("words", "cause"), [(["elsewhere"], "no such file or folder"), (["archive", "--method=paper"], "--replace")]
)
def test_a_job_that_would_be_refused_is_not_submitted(gcs, service, uploaded, words, cause):
    index(uploaded, f"{gcs.url}/lake")
    done = birdseg_index(gcs, f"{gcs.url}/{words[0]}", *words[1:], IN_IMAGE, service.option)

    (line,) = done.stderr.splitlines()
    assert cause in line
    assert not service.jobs


def test_the_models_reach_the_analysis_as_side_inputs(gcs, templates):
    bank = TemplateBank.load(templates)
    graph = validated_graph(gcs, f"{gcs.url}/archive", dictionary=f"{gcs.url}/own.dictionary", templates=bank)

    steps = graph.components.transforms.values()
    (analysis,) = (step for step in steps if step.unique_name.endswith("/Analyse"))
    side_inputs = protos.ParDoPayload.FromString(analysis.spec.payload).side_inputs
    sources = set().union(*(steps_before(graph, analysis.inputs[tag]) for tag in side_inputs))
    assert {"Name dictionary 0", "Name template bank 1", "Open"} <= {name.split("/")[2] for name in sources}
    assert len(analysis.spec.payload) < len(bank.to_bytes())


def test_no_pcollection_grows_with_the_length_of_the_audio(gcs, templates):
    def bytes_by_collection(seconds):
        folder = write_files(f"{gcs.url}/{seconds:02}", {"a.wav": recording(1, seconds)})
        graph = validated_graph(gcs, folder, f"lake{seconds:02}", templates=TemplateBank.load(templates))
        sizes = Counter()
        for info in execute(graph).monitoring_infos():
            if info.urn == monitoring_infos.SAMPLED_BYTE_SIZE_URN:  # The first ten elements are always sampled.
                sizes[info.labels["PCOLLECTION"]] += monitoring_infos.extract_distribution(info)[1]
        return sizes

    short, long = bytes_by_collection(2), bytes_by_collection(30)

    assert sum(size > 0 for size in long.values()) > 30
    assert max(long[name] - short[name] for name in long) < len(recording(1, 30)) / 1000


def test_the_graph_is_the_same_size_for_10_and_100_000_recordings(gcs, service, uploaded):
    for count in (10, 100_000):
        urls = [f"{uploaded}/20260501_060000.wav", *(f"{uploaded}/{number}.wav" for number in range(1, count))]
        storage.write_bytes(manifest := f"{gcs.url}/{count:06}.txt", "\n".join(urls).encode())
        done = birdseg_index(gcs, manifest, IN_IMAGE, service.option, "--no_wait_until_finish")
        assert done.returncode == 0, done.stderr

    few, many = map(staged_graph, service.jobs)
    assert few.components.transforms.keys() == many.components.transforms.keys()
    assert many.ByteSize() == pytest.approx(few.ByteSize(), rel=0.01)


def test_a_classifier_of_50_mb_stays_out_of_the_job(gcs, service, uploaded, tmp_path):
    keywords = saved(tmp_path, onnx_model(ballast_mb=50))
    assert birdseg_index(gcs, uploaded, IN_IMAGE, *flags(keywords), "--dry_run=True").returncode == 0
    assert all(file.uri.startswith(uploaded) for file in storage.list_files(gcs.url))
    done = birdseg_index(gcs, uploaded, IN_IMAGE, service.option, *flags(keywords), "--no_wait_until_finish")

    assert done.returncode == 0, done.stderr
    graph = staged_graph(service.jobs[0])
    assert len(json.dumps(service.jobs[0])) + graph.ByteSize() < 1_000_000
    index(uploaded, tmp_path / "lake", **keywords)
    keywords["classifier"].unlink()
    execute(graph)
    assert contents(f"{gcs.url}/lake") == contents(tmp_path / "lake")
    assert contents(tmp_path / "lake")["species"]
