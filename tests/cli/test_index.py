import json
import os
import re
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from birdseg_transforms import BirdsegError
from birdseg_transforms.cli.main import app
from tests.archives import recording, recordings_by_name, write_files

COMMAND = [sys.executable, "-c", "from birdseg_transforms.cli.main import main; main()"]
# Fails if any process of the job opens a network socket.
NO_SOCKETS = """
import os, socket, sys
def forbid(event, args):
    if event in ("socket.bind", "socket.connect") and args[0].family != socket.AF_UNIX and args[1][1]:
        os._exit(97)
sys.addaudithook(forbid)
"""


def birdseg(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


def test_the_command_on_two_cores_with_the_lake_inside_the_archive(archive, tmp_path, templates):
    write_files(tmp_path, {"hooks/sitecustomize.py": NO_SOCKETS.encode()})
    words = ["index", ".", "north", "--output", "lake", "--templates", templates, "--workers", "2", "--json"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path / "hooks"), *sys.path])}
    done = subprocess.run([*COMMAND, *words], cwd=archive, env=environment, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    assert json.loads(done.stdout)["indexed"] | {"recordings": 5, "phrases": 8} == json.loads(done.stdout)["lake"]
    assert "5 unchanged" in birdseg("index", archive, "--output", archive / "lake", "--workers", 1)


def test_summaries_and_status(archive, tmp_path):
    lake = tmp_path / "lake"
    write_files(archive, {f"[red]\x1b[2J/{size}.wav": recording(1)[:size] for size in (50_044, 60_044)})
    assert "\nWould read 7" in birdseg("index", archive, "--output", lake, "--dry-run")
    said = birdseg("index", "--runner", "DirectRunner", archive, "--output", lake, "--workers", 1)
    assert "Indexed 7 recordings (2 partial, 1 failed), 18.3 seconds" in said
    assert "times real time" in said
    assert "null for 3 recordings in local time" in said

    status = json.loads(birdseg("status", lake, "--json"))
    assert [(one["status"], one["recordings"]) for one in status["problems"]] == [("failed", 1), ("partial", 2)]
    assert [(one["recordings"], one["failed"], one["audio_s"]) for one in status["deployments"][1:]] == [
        (2, 0, 8),
        (3, 1, 8),
    ]
    assert (status["inputs"], status["unfinished_run"]) == ([f"file://{archive}"], None)
    shown = birdseg("status", lake)
    assert status["settings"]["dictionary_id"] in shown
    assert r"[red]\x1b[2J" in shown


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--tempaltes", "x"], "no option --tempaltes: did you mean --templates"),
        (["--runer=FlinkRunner"], "did you mean --runner"),
        (["--dry-run", "--runer=FlinkRunner"], "did you mean --runner"),
        (["--segment-threshold", "50"], "between 0 and 1"),
        (["--phrase-threshold", "nan"], "between 0 and 1"),
        (["--channel", "0"], "counts from 1"),
        (["--timezone", "Mars/Olympus"], "not a time zone"),
        (["--force-timezone"], "needs a --timezone"),
        (["--deployment-pattern", "("], "not a regular expression"),
        (["--templates", "gone"], "gone: no such file"),
        (["--templates", ""], "--templates is empty"),
    ],
)
def test_bad_usage_is_one_line_and_writes_nothing(archive, tmp_path, words, message):
    with pytest.raises(BirdsegError, match=message) as raised:
        birdseg("index", archive, "--output", tmp_path / "lake", "--workers", 1, *words)
    assert "\n" not in str(raised.value)
    assert not (tmp_path / "lake").exists()


def test_a_lake_without_a_readable_recording_is_a_failure(archive, tmp_path):
    with pytest.raises(BirdsegError, match="no readable recording"):
        birdseg("index", archive / "south/broken.wav", "--output", tmp_path / "lake", "--workers", 1)
    with pytest.raises(BirdsegError, match="is not a lake"):
        birdseg("status", archive)


def test_ctrl_c_publishes_what_is_done_and_stops_at_once(web, tmp_path):
    web.files, lake = {"a.wav": recording(1, 6), "b.wav": recording(2), "c.wav": recording(3, 3)}, tmp_path / "lake"
    outage = web.fail("^GET /b", 503)
    words = [
        "index",
        *(f"{web.url}/{name}" for name in web.files),
        "--output",
        lake,
        "--workers",
        "1",
        "--batch-mb",
        "0.1",
    ]
    environment = {**os.environ, "BIRDSEG_RETRY_SECONDS": "600"}
    run = subprocess.Popen(
        [*COMMAND, *words], stderr=subprocess.PIPE, text=True, env=environment, start_new_session=True
    )
    try:
        web.wait_for("^GET /b", 1)
        os.killpg(run.pid, signal.SIGINT)
        assert run.communicate(timeout=60)[1] == "Stopped. The same command carries on from here.\n"
    finally:
        run.kill()
    assert run.returncode == 130
    assert [*recordings_by_name(lake)] == ["a.wav"]
    assert json.loads(birdseg("status", lake, "--json"))["unfinished_run"]
    outage.times = 0
    assert "2 new, 1 unchanged" in birdseg(*words)


def test_models_come_and_go(archive, lake, templates, second_bank):
    birdseg("index", archive / "north", "--output", lake, "--templates", templates)
    said = birdseg("index", archive, "--output", lake, "--templates", second_bank, "--dry-run")
    assert "3 new, 2 lacking a model" in said
    assert "Template bank other.templates would analyse 5 files" in said
    said = birdseg("index", archive / "south", "--output", lake, "--templates", templates, "--templates", second_bank)
    assert "2 absent" in said
    assert "other.templates has yet to analyse 2 recordings" in said
    assert re.search(r"other.templates .* has covered 2 recordings, 2 behind\n  Classes: echo", birdseg("status", lake))
    assert "with its rows for 4 recordings" in birdseg("remove", lake, "--model", "song")
    assert "song" not in birdseg("status", lake)
    with pytest.raises(BirdsegError, match="say what to remove"):
        birdseg("remove", lake)


def test_what_is_passed_over_is_counted_and_exported_clips_count_once(archive, tmp_path):
    lake = write_files(archive, {"CONFIG.TXT": b"", "a/notes.txt": b"", "a/._x.wav": b"", "a/photo.JPG": b""}) / "lake"
    assert "Passed over 4 other files: 2 .txt, " in birdseg("index", archive, "--output", lake)
    birdseg("export", lake, "--format", "clips", "--output", archive / "clips")
    clips = len(list(archive.glob("clips/*/*.wav")))
    summary = json.loads(birdseg("index", archive, "--output", lake, "--json"))
    assert summary["passed_over"] == {"exported clips": clips, ".txt": 2, ".csv": 1, ".jpg": 1, "system files": 1}
    assert summary["lake"]["recordings"] == 5
    assert "0 new" in birdseg("index", archive / "north", archive / "clips", "--output", lake)
    alone = json.loads(birdseg("index", archive / "clips", "--output", tmp_path / "own", "--timezone=UTC", "--json"))
    assert (alone["lake"]["recordings"], alone["lake"]["timed"]) == (clips, 0)


@pytest.mark.parametrize("model", ["templates", "dictionary"])
def test_no_model_is_written_over_an_input(archive, model):
    (labels := archive / "labels.csv").write_text(text := "file,start_s,end_s,label\ndawn.flac,0.9,1.3,rise\n")
    with pytest.raises(BirdsegError, match="exists, and is no"):
        birdseg("train", model, labels, "--output", labels)
    assert labels.read_text() == text


def test_an_error_shows_no_secret_and_drives_no_terminal(web, tmp_path):
    url = web.url.replace("//", "//me:hunter/2@")
    (tmp_path / "labels.csv").write_text(f"file,start_s,end_s,label\n{url}/gone.wav?key=hunter3,1,2,x\n")
    for words in (["train", "templates", "labels.csv", "--output=t"], ["status", "\x1b[2J"]):
        (line,) = subprocess.run([*COMMAND, *words], cwd=tmp_path, capture_output=True, text=True).stderr.splitlines()
        assert line.isprintable()
        assert "hunter" not in line


def test_the_version_is_that_of_the_project():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))["project"]
    assert CliRunner().invoke(app, ["--version"]).stdout == f"birdseg {project['version']}\n"


@pytest.mark.azure
def test_a_run_on_azure_ends_without_a_traceback(azure, tmp_path):
    archive = write_files(tmp_path / "archive", {"a.wav": recording(1)})
    command = [*COMMAND, "index", archive, "--output", f"{azure.url}/lake", "--workers=1"]
    assert "Traceback" not in subprocess.run(command, capture_output=True, text=True, check=True).stderr
