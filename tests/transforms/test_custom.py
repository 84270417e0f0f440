import os
import re
import subprocess
import sys
import threading
from dataclasses import dataclass, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from birdseg_transforms import BirdsegError, CustomAnalyser
from birdseg_transforms.indexing.pool import process_pool
from birdseg_transforms.lake import Lake
from birdseg_transforms.lake.removal import remove_model
from tests.archives import contents, index, raw_rows, recording, recordings_by_name, write_files

if TYPE_CHECKING:
    from numpy.typing import NDArray

PAGE = Path(__file__).parents[2] / "docs/analysers.md"


@dataclass
class Peak:
    start_s: float
    end_s: float
    peak: float
    remark: str | None = None


@dataclass
class Peaks(CustomAnalyser):
    table, row_type, sample_rate = "peaks", Peak, 8_000
    gain: float = 1

    def setup(self):
        import pandas

        self.pandas = pandas

    def analyse(self, samples, start_s):
        if self.gain < 0 and len(samples) > 5 * self.sample_rate:
            raise ValueError("too long for me")
        yield Peak(
            start_s,
            start_s + len(samples) / self.sample_rate,
            self.gain * float(self.pandas.Series(samples).abs().max()),
        )


def test_the_page_runs(archive, tmp_path):
    (tmp_path / "example.py").write_text("".join(re.findall("```python\n(.*?)```", PAGE.read_text(), re.DOTALL)))
    subprocess.run([sys.executable, "example.py"], cwd=tmp_path, check=True)
    rows = raw_rows(tmp_path / "lake", "loudness")
    assert [row["start_s"] for row in rows] == [0, 1, 2, 3] * 4
    assert all(-60 < row["level_db"] < -15 for row in rows)


def test_it_hears_every_sample_once_and_has_the_lakes_guarantees(lake, tmp_path, analysed):
    archive = write_files(tmp_path / "site", {"20260501_060000.wav": recording(1, 150), "b.wav": recording(2)})
    index(archive, lake, timezone="UTC")
    before = contents(lake)
    analysed.clear()
    for _ in range(2):
        index(archive, lake, analysers=[Peaks()])
    assert [call[1:] for call in analysed] == [("Peaks",)] * 2
    rows = raw_rows(lake, "peaks")
    assert [(row["start_s"], row["end_s"]) for row in rows] == [(0, 60), (60, 120), (120, 150), (0, 4)]
    assert (f"{rows[1]['start_time']:%H:%M}", rows[1]["remark"]) == ("06:01", None)
    assert Lake.open(lake).read("peaks").to_pylist() == rows

    with pytest.raises(BirdsegError, match="--replace"):
        index(archive, lake, analysers=[Peaks(gain=2)])
    index(archive, lake, analysers=[Peaks(gain=2)], replace=True, executor=process_pool, workers=2)
    assert [row["peak"] for row in raw_rows(lake, "peaks")] == [2 * row["peak"] for row in rows]

    remove_model(Lake.open(lake), "Peaks")
    assert (contents(lake), os.listdir(lake / "peaks")) == (before, [])
    assert not index(archive, lake, verify=True)["damaged"]


def test_a_run_without_it_keeps_its_rows_and_says_what_is_behind(archive, lake):
    index(archive / "north", lake, analysers=[Peaks()])
    rows, summary = raw_rows(lake, "peaks"), index(archive, lake)
    assert raw_rows(lake, "peaks") == rows
    assert {model["name"]: model["behind"] for model in summary["models"]}["Peaks"] == 2
    assert index(archive, lake)["files"]["behind"] == 0
    assert index(archive, lake, analysers=[Peaks()])["files"]["behind"] == 2
    index(archive, lake, overwrite=True)
    assert raw_rows(lake, "peaks") == []


def test_its_error_costs_one_recording_which_is_tried_again(lake, tmp_path):
    archive = write_files(tmp_path / "site", {"long.wav": recording(1, 8), "short.wav": recording(2)})
    index(archive, lake, analysers=[Peaks(gain=-1)])
    assert "too long for me" in recordings_by_name(lake)["long.wav"]["problem"]
    assert len(raw_rows(lake, "peaks")) == 1
    assert index(archive, lake, analysers=[Peaks()], replace=True)["lake"]["ok"] == 2


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (lambda: open("/no/such/weights"), "Odd failed: FileNotFoundError.*/no/such/weights"),  # noqa: SIM115
        (lambda: [{"start_s": 0}], "gave a dict"),
        (lambda: [Peak(None, 1, 0)], "from None to 1 s"),
        (lambda: [Peak(2, 1, 0)], "from 2 to 1 s"),
        (lambda: [Peak(1e15, 2e15, 0)], "does not lie in the audio"),
    ],
)
def test_what_goes_wrong_in_a_lake_that_has_the_recording_is_said(archive, lake, rows, message):
    index(archive / "north", lake)
    before = contents(lake)["segments"]
    summary = index(archive / "north", lake, analysers=[type("Odd", (Peaks,), {"analyse": lambda *_: rows()})()])
    assert re.search(message, summary["kept_cause"])
    assert (summary["kept"], contents(lake)["segments"], raw_rows(lake, "peaks")) == (2, before, [])


def test_its_id_follows_its_public_attributes():
    ids = [
        type("Odd", (Peaks,), values)().identity().id
        for values in ({}, {"_own": 1}, {"cutoff": 1}, {"cutoff": 2}, {"version": 2})
    ]
    assert ids[0] == ids[1]
    assert len({*ids}) == 4


TIMES = [("start_s", float), ("end_s", float)]


def annotated_for_mypy_alone():
    def helper(self, samples: NDArray):
        return samples

    return helper


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"table": "segments"}, "a table of its own"),
        ({"table": "../x"}, "a table of its own"),
        ({"row_type": dict}, "which is a dataclass"),
        ({"row_type": make_dataclass("Row", TIMES[:1])}, "start_s and end_s"),
        ({"row_type": make_dataclass("Row", [*TIMES, ("uri", str)])}, "birdseg adds that column"),
        ({"row_type": make_dataclass("Row", [*TIMES, ("values", list[float])])}, "Row.values has to be"),
        ({"row_type": make_dataclass("Row", TIMES)}, "other columns"),
        ({"analyse": CustomAnalyser.analyse}, "no method analyse"),
        ({"setup": lambda _: 1 / 0}, "cannot be set up.*ZeroDivisionError"),
        ({"lock": threading.Lock()}, "cannot be sent to workers"),
        ({"helper": annotated_for_mypy_alone()}, "import NDArray, or put it in quotes"),
    ],
)
def test_a_class_that_cannot_work_is_refused(archive, lake, changes, message):
    index(archive / "north", lake, analysers=[Peaks()])
    before = contents(lake)
    with pytest.raises(BirdsegError, match=message):
        index(archive, lake, analysers=[type("Odd", (Peaks,), changes)()], replace=True)
    assert contents(lake) == before
