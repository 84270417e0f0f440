import os

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from typer.testing import CliRunner

from birdseg_transforms.cli.main import app
from tests.archives import index, recording, song_starts_s, write_files
from tests.review.browser import CHROMIUM, DRIVER, emulate


@pytest.fixture
def birdseg():
    """Run a command in this process and return what it printed. Errors are raised."""

    def run(*words):
        done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False, env={"COLUMNS": "200"})
        assert done.exit_code == 0, done.output
        return done.stdout

    return run


@pytest.fixture(scope="session")
def survey(tmp_path_factory, templates):
    """A folder with `archive`, its complete `archive/labels.csv`, and the `lake` made from it."""
    folder = tmp_path_factory.mktemp("survey")
    names = ["north/20260501_060000.WAV", "north/20260502_070000.WAV", "south/20260501_060000.WAV", "south/dawn.flac"]
    files = {name: recording(seed, kind=name.split(".")[1].upper()) for seed, name in enumerate(names)}
    rows = [f"{name},{at},{at + 0.39},rise" for seed, name in enumerate(names) for at in song_starts_s(seed, 4)]
    labels = "\n".join(["file,start_s,end_s,label", *rows]).encode()
    write_files(folder / "archive", files | {"south/broken.wav": b"not audio at all", "labels.csv": labels})
    index(folder / "archive", folder / "lake", templates=templates, timezone="UTC+2")
    return folder


@pytest.fixture(scope="session")
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    for flag in [
        *flags.split(),
        "disable-sync",
        "mute-audio",
        "host-resolver-rules=MAP * ^NOTFOUND",
    ]:
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, Service(DRIVER)) as driver:
        yield driver


@pytest.fixture
def page(chromium, report, tmp_path):
    chromium.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    emulate(chromium, 1280)
    chromium.get(report.as_uri())
    yield chromium
    chromium.execute_script("localStorage.clear(); unsaved = false")
    assert chromium.get_log("browser") == []
