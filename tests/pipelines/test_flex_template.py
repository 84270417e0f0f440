"""The Flex Template's metadata, and its program as Dataflow's launcher runs it."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from google.cloud.dataflow_v1beta3 import TemplateMetadata

from birdseg_transforms import storage
from tests.archives import contents, index, recording, write_files
from tests.runners.mock_dataflow import IMAGE, MockDataflow, dataflow_options, execute, staged_graph

pytestmark = pytest.mark.dataflow

FOLDER = Path(__file__).parents[2] / "pipelines/dataflow"


@pytest.fixture
def declared():
    metadata = TemplateMetadata.from_json((FOLDER / "metadata.json").read_text())
    return {parameter.name: parameter for parameter in metadata.parameters}


def test_the_metadata_declares_what_the_program_takes(declared):
    usage = runpy.run_path(str(FOLDER / "flex_template.py"))["parser"].format_usage()
    taken = {name: not bracket for bracket, name in re.findall(r"(\[?)--(\w+)", usage)}

    required = {name: not parameter.is_optional for name, parameter in declared.items()}
    assert required == {**taken, "sdk_container_image": True}


def test_the_program_leaves_a_job_that_makes_the_commands_lake(declared, gcs, tmp_path):
    archive = write_files(f"{gcs.url}/archive", {"2026/20260501_060000.wav": recording(1)})
    settings = {"segment_threshold": 0.25, "channel": 1, "timezone": "UTC+02:00", "deployment_pattern": r"/(\d+)/"}
    parameters = {"input": archive, "output": f"{gcs.url}/lake", "sdk_container_image": IMAGE, "overwrite": "false"}
    parameters |= settings
    assert all(re.match(rule, str(value)) for name, value in parameters.items() for rule in declared[name].regexes)

    with MockDataflow().running() as service:
        flags = [f"--{name}={value}" for name, value in parameters.items()]
        launchers_flags = [*dataflow_options(gcs), service.option, f"--template_location={gcs.url}/job"]
        subprocess.run([sys.executable, FOLDER / "flex_template.py", *flags, *launchers_flags], check=True)

    execute(staged_graph(json.loads(storage.read_bytes(f"{gcs.url}/job"))))
    index(archive, tmp_path / "lake", **settings)
    assert contents(f"{gcs.url}/lake") == contents(tmp_path / "lake")
