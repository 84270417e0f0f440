"""The Dockerfile, built with buildah. Its three base images are stand-ins, so that nothing need be pulled."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.image

ROOT = Path(__file__).parents[2]
BOOT, LAUNCHER = "opt/apache/beam/boot", "opt/google/dataflow/python_template_launcher"
# So that pip finds the same index in the image as it does outside.
PIP_SETTINGS = ("/etc/pip.conf", "/etc/ssl/certs/ca-certificates.crt")
NOBODY = "65534:65534"


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    folder = tmp_path_factory.mktemp("containers")

    def buildah(*words):
        command = ["buildah", "--root", folder / "root", "--runroot", folder / "run", "--storage-driver=vfs", *words]
        done = subprocess.run(command, env=os.environ | {"BUILDAH_ISOLATION": "chroot"}, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout.strip()

    yield buildah
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def container(buildah, tmp_path_factory):
    debian = Path(os.environ["BIRDSEG_TEST_DEBIAN"])
    programs = tmp_path_factory.mktemp("programs")
    for name in (BOOT, LAUNCHER):
        (programs / name).parent.mkdir(parents=True)
        (programs / name).write_text('#!/bin/sh\necho "$0" "$@"\n')
        (programs / name).chmod(0o755)
    for image, folder in {"python": debian, "programs": programs}.items():
        draft = buildah("from", "scratch")
        buildah("copy", draft, folder, "/")
        if image == "python":
            # Debian's own Python is too old, so the stand-in gets the one that runs this test.
            buildah("copy", draft, sys.base_prefix, "/usr/local")
            for path in filter(os.path.exists, PIP_SETTINGS):
                buildah("copy", draft, path, path)
        buildah("commit", "--rm", draft, f"stand-in-{image}")

    bases = {"PYTHON_IMAGE": "python", "BEAM_IMAGE": "programs", "LAUNCHER_IMAGE": "programs"}
    arguments = [f"--build-arg={name}=localhost/stand-in-{image}" for name, image in bases.items()]
    buildah("build", "--pull-never", *arguments, "--tag=birdseg", ROOT)
    return buildah("from", "--pull-never", "localhost/birdseg")


@pytest.fixture(scope="module")
def configuration(buildah, container):
    return json.loads(buildah("inspect", container))["OCIv1"]["config"]


@pytest.fixture
def run(buildah, container):
    """As a user who can write only to /tmp, and has no home."""
    return lambda *words: buildah("run", "--user", NOBODY, "--env=NO_GCE_CHECK=true", container, "--", *words)


def test_the_demo_runs_and_its_kernels_are_kept(run, configuration):
    assert "phrase" in run(*configuration["Entrypoint"], "demo")
    assert run("find", "/tmp/numba", "-name", "*.nbc")
    assert not run("find", "/opt/birdseg", "-writable", "-not", "-type", "l")


@pytest.mark.parametrize("flags", [["--worker_pool"], ["--logging_endpoint=localhost:1", "--id=a b"]])
def test_a_runners_options_start_beams_worker(run, configuration, flags):
    assert run(*configuration["Entrypoint"], *flags) == f"/{BOOT} {' '.join(flags)}"


def test_the_python_on_the_path_is_a_worker_and_a_launcher(run):
    run("python", "-c", "import apache_beam.runners.worker.sdk_worker_main, birdseg_transforms.transforms, s3fs")
    assert "--input" in run("sh", "-c", f'test -x /{LAUNCHER} && python "$FLEX_TEMPLATE_PYTHON_PY_FILE" --help')


def test_every_package_is_pinned(run):
    def spelled_alike(line):
        return line.partition(" ;")[0].lower().replace("_", "-").replace(".", "-")

    pinned = set(map(spelled_alike, (ROOT / "constraints.txt").read_text().splitlines()))
    installed = set(map(spelled_alike, run("pip", "freeze", "--exclude=birdseg-transforms").splitlines()))
    assert "apache-beam" in {line.partition("==")[0] for line in installed}
    assert installed <= pinned
