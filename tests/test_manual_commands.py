"""The README, the tutorial and the demo, run as a user would run them."""

import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from birdseg_transforms.labels import read_labelled
from birdseg_transforms.lake import Lake
from tests.archives import recording, song_starts_s, write_files

README, TUTORIAL = ((Path(__file__).parents[1] / page).read_text("utf-8") for page in ("README.md", "docs/tutorial.md"))
SECONDS = 12


def code(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL))


def shell(command, folder, status=0):
    environment = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    done = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == status, f"{command}\n{done.stderr}"
    return done.stderr if status else done.stdout


def raven_table(starts_s):
    header = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\tAnnotation\n"
    rows = (f"{row}\tSpectrogram 1\t1\t{at}\t{at + 0.39}\t2400\t5400\twren\n" for row, at in enumerate(starts_s, 1))
    return (header + "".join(rows)).encode()


def judge_like_a_reader(folder, truth):
    """Verdicts from the known answers, on the report's hits in the north."""
    data = json.loads(re.search(r'id="data">(.*?)</script>', (folder / "report.html").read_text("utf-8"))[1])
    lines = [data["header"]]
    for row in data["rows"]:
        file, start_s, _, label, *_ = row.replace('"', "").split(",")
        if label == "wren" and "/north/" in file:
            is_right = min(abs(truth[file.partition("/recordings/")[2]] - float(start_s))) < 0.1
            lines.append(f"{row},{'right' if is_right else 'wrong'},")
    assert len(lines) > 4
    (folder / "verdicts.csv").write_text("\n".join(lines), "utf-8")


def name_like_a_reader(folder):
    data = json.loads(re.search(r'id="data">(.*?)</script>', (folder / "types.html").read_text("utf-8"))[1])
    assert data["labels"] == ["song-01"]
    (folder / "labels.csv").write_text("\n".join([data["header"], *(f"{row},wren," for row in data["rows"])]), "utf-8")


@pytest.fixture
def truth(tmp_path):
    """Writes the tutorial's folders, and gives the starts of the songs in each recording."""
    names = re.findall(r"  (\w+/\w+\.WAV)", TUTORIAL)
    truth = {name: song_starts_s(seed, SECONDS) for seed, name in enumerate(names)}
    files = {f"recordings/{name}": recording(seed, SECONDS) for seed, name in enumerate(names)}
    files["labels/20260501_060000.Table.1.selections.txt"] = raven_table(truth[names[0]][:4])
    files["check/20260501_053000.Table.1.selections.txt"] = raven_table(truth[names[2]])
    files["wren.wav"] = recording(9, 1.8)
    write_files(tmp_path, files)
    return truth


def test_the_readme_runs_as_written(tmp_path, truth):
    for command in code(README, "sh").splitlines():
        if not command.startswith("pip "):
            shell(command, tmp_path)
    (tmp_path / "example.py").write_text(code(README, "python"))

    songs = sum(map(len, truth.values()))
    assert len(Lake.open(tmp_path / "lake").read("phrases")) == songs
    assert shell("python example.py", tmp_path).count("label='wren'") == songs
    assert (
        (tmp_path / "hits.csv").read_text().count("wren") == songs == (tmp_path / "types.csv").read_text().count("song")
    )
    assert "wren" in (tmp_path / "report.html").read_text("utf-8")


def test_the_demo_finds_its_songs_with_examples_and_without(tmp_path):
    printed = shell("birdseg demo", tmp_path)
    from_examples, from_nothing = map(float, re.findall(r"Mean +\S+ +\S+ +(\S+)", printed))
    assert min(from_examples, from_nothing) > 0.9
    assert "1 failed" in printed
    assert "synthetic" in printed
    assert "warble" in (tmp_path / "birdseg-demo/report.html").read_text("utf-8")


def test_the_demo_leaves_a_folder_of_other_files_alone(tmp_path):
    (tmp_path / "truth.csv").write_text("mine")
    assert "holds other files" in shell("birdseg demo --output .", tmp_path, status=1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_tutorial_runs_as_written(tmp_path, truth):
    printed = ""
    for command in code(TUTORIAL, "sh").splitlines():
        if "judge lake" in command:
            judge_like_a_reader(tmp_path, truth)
        if "templates labels.csv" in command:
            name_like_a_reader(tmp_path)
        printed += shell(command, tmp_path)

    assert Lake.open(tmp_path / "lake").models_of("phrases")[0].name == "second.templates"
    history = csv.DictReader((tmp_path / "history/phrases.history/wren.csv").read_text().splitlines())
    assert [(row["site"], row["y.1"], row["y.2"]) for row in history] == [("north", "1", "1"), ("south", "1", "")]
    assert float(re.findall(r"Mean +\S+ +\S+ +(\S+)", printed)[-1]) > 0.9
    exported = read_labelled([tmp_path / "tables"], tmp_path / "recordings")
    assert [len(each.labels) for each in exported] == [len(starts_s) for starts_s in truth.values()]
    assert len([*tmp_path.glob("best/wren/*.wav")]) == 5
    assert Lake.open(tmp_path / "new-lake").read("phrases")["label"].to_pylist() == ["wren"] * sum(
        map(len, truth.values())
    )
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")
