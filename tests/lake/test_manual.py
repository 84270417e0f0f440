"""The queries of docs/tables.md and the examples of docs/python.md, as they are printed."""

import re
import shutil
from pathlib import Path

import duckdb
import pytest

from tests.archives import index, raw_rows, recording, write_files

DOCS = Path(__file__).parents[2] / "docs"


def code_blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_queries(tmp_path, templates, monkeypatch):
    files = {
        "20260501_055958.wav": recording(1),
        "20260502_060000.wav": recording(2),
        "20260501_230000.wav": recording(3, 0.9),
    }
    archive = write_files(tmp_path / "site", {**files, "broken.wav": b""})
    index(archive, tmp_path / "lake", templates=templates, timezone="UTC-5", deployment_pattern="site")
    monkeypatch.chdir(tmp_path / "lake")
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    _, activity, rates, problems = (database.execute(query).fetchall() for query in code_blocks("tables.md", "sql"))

    assert [(hour, round(hours * 3600, 3)) for _, hour, hours, _ in activity] == [(5, 2), (6, 6), (23, 0.9)]
    vocal_s = sum(row["end_s"] - row["start_s"] for row in raw_rows(".", "segments"))
    assert sum(hours * 3600 * share for *_, hours, share in activity) == pytest.approx(vocal_s)
    assert activity[-1][-1] == 0
    assert rates == [("site", "rise", pytest.approx(4 / 8.9 * 3600))]
    assert problems == [(f"file://{archive}/broken.wav", "failed", "the file is empty")]


def test_the_python_examples(archive, templates, monkeypatch, capsys):
    monkeypatch.chdir(archive.parent)
    shutil.copy(templates, "song.templates")
    names = {}
    write_files(".", {"wren.wav": recording(9, 1.8)})
    for example in code_blocks("python.md", "python"):
        exec(example, names)
    printed = capsys.readouterr().out
    assert printed.count("loudest_db") == 2
    assert "broken.wav" in printed
    assert (len(names["phrases"]), len(names["labels"])) == (2, 8)
    assert len(names["hits"]) == printed.count("HitRow") == 8
    assert names["embeddings"].shape[1] == 176
