import json
import re
import sys
from pathlib import Path

import duckdb
import numpy as np
import pytest
import soxr

from birdseg_transforms import BirdsegError
from birdseg_transforms.classifiers.names import Name, listed_classes, names_of, read_lines
from birdseg_transforms.indexing import models
from birdseg_transforms.indexing.pool import process_pool
from birdseg_transforms.lake import Lake
from birdseg_transforms.lake.removal import remove_model
from birdseg_transforms.windows import Windows
from tests.archives import SONG, contents, index, raw_rows, write_files
from tests.classifiers.models import LINES, flags, onnx_model, reference_scores, saved, tflite_model
from tests.cli.test_index import birdseg
from tests.queries.soundscapes import scene, wav

WREN = "Eurasian Wren"


def split_like_birdnet(samples, length, step):
    """Up to the first window that reaches the end, unless that holds under a third of a window."""
    last = max(0, -(-(len(samples) - length) // step) * step)
    last -= step * (last > 0 and len(samples) - last < length / 3)
    return [
        (first, np.pad(samples[first : first + length], (0, max(0, first + length - len(samples)))))
        for first in range(0, last + 1, step)
    ]


@pytest.fixture
def sparse(tmp_path):
    """Songs in the first and the fourth of five windows."""
    return write_files(
        tmp_path / "sparse", {"20260501_060000.wav": wav(scene(4, [(1, SONG * 2), (10, SONG * 2)], seconds=15))}
    )


@pytest.mark.parametrize(
    ("model", "rate", "seconds", "hop_s"),
    [
        (tflite_model, 48_000, 145.5, 3),
        (onnx_model, 22_050, 142.2, 2.3),
        (onnx_model, 96_000, 6.5, 3),
        (onnx_model, 8_000, 0.6, 1),
    ],
)
def test_scores_are_those_of_a_plain_loop(tmp_path, model, rate, seconds, hop_s):
    songs = [(at_s, SONG) for at_s in np.arange(0.1, seconds, 1.7)]
    stereo = np.column_stack([scene(1, songs, seconds, rate), scene(2, songs[::3], seconds, rate)])
    archive = write_files(tmp_path / "archive", {"a.wav": wav(stereo, rate)})
    index(archive, tmp_path / "lake", **saved(tmp_path, model()), species_threshold=0, classifier_hop=hop_s)

    windows = split_like_birdnet(soxr.resample(stereo.mean(axis=1), rate, 48_000), 144_000, round(48_000 * hop_s))
    rows = raw_rows(tmp_path / "lake", "species")
    assert [row["start_s"] for row in rows[::3]] == pytest.approx([first / 48_000 for first, _ in windows])
    assert [row["score"] for row in rows] == pytest.approx(
        np.ravel([reference_scores(one) for _, one in windows]), abs=3e-3
    )
    assert [(row["label"], row["scientific_name"]) for row in rows[:3]] == [
        tuple(line.split("_")[::-1]) for line in LINES
    ]
    assert rows[-1]["end_s"] <= seconds


@pytest.mark.parametrize("hop", [30, 13, 10, 45])
def test_windows_are_birdnets_at_every_length(hop):
    for length in range(1, 200):
        firsts = [first for first, _ in split_like_birdnet(np.zeros(length), 30, hop)]
        assert Windows(3, hop / 10).starts_s(0, length / 10, length / 10) == pytest.approx(np.array(firsts) / 10)


def test_it_joins_a_lake_alone_and_stays_for_the_next_night(archive, lake, tmp_path, analysed, monkeypatch):
    monkeypatch.setattr(models, "MAX_CARRIED_BYTES", 2_000_000)
    keywords = saved(tmp_path, onnx_model(ballast_mb=3))
    index(archive / "north", lake)
    before = contents(lake)
    analysed.clear()
    index(archive / "north", lake, **keywords)
    assert {call[1:] for call in analysed} == {("tiny.onnx",)}
    assert contents(lake)["segments"] == before["segments"]

    index(archive, tmp_path / "fresh", **keywords, executor=process_pool, workers=2)
    keywords["classifier"].unlink()
    index(archive, lake)
    assert contents(lake) == contents(tmp_path / "fresh")
    assert len(raw_rows(lake, "species")) > 4
    index(archive, lake, **saved(tmp_path, onnx_model(ballast_mb=3)), overwrite=True)
    assert contents(lake) == contents(tmp_path / "fresh")
    remove_model(Lake.open(lake), "tiny")
    assert raw_rows(lake, "species") == []


def test_options_choose_windows_and_classes(sparse, lake, tmp_path):
    def found(**options):
        index(sparse, lake, **saved(tmp_path), replace=True, **options)
        return [(row["start_s"], row["label"]) for row in raw_rows(lake, "species")]

    assert found() == [(0, WREN), (3, "Noise"), (6, "Noise"), (9, WREN), (12, "Noise")]
    assert found(classifier_on_segments=True) == [(0, WREN), (9, WREN)]
    listed = (
        write_files(tmp_path, {"list.txt": "# Ours\r\nTroglodytes troglodytes_Zaunkönig\r\n\r\n".encode("utf-16")})
        / "list.txt"
    )
    assert found(species_list=listed, species_threshold=0.1) == [(start_s, WREN) for start_s in range(0, 15, 3)]
    with pytest.raises(BirdsegError, match="--replace"):
        index(sparse, lake, **saved(tmp_path))
    with pytest.raises(BirdsegError, match="shares 'Troglodytes troglodytes'"):
        index(sparse, lake, **saved(tmp_path, lines=["Troglodytes troglodytes_Zaunkönig", "b", "c"]))


def test_another_model_is_described_by_options_that_are_stored(sparse, lake, tmp_path):
    options = {"classifier_rate": 16_000, "classifier_window": 5, "classifier_activation": "none"}
    birdseg("index", sparse, "--output", lake, *flags(saved(tmp_path, onnx_model("any", sigmoid=True)) | options))
    assert [(row["start_s"], row["end_s"]) for row in raw_rows(lake, "species") if row["label"] == WREN] == [
        (0, 5),
        (10, 15),
    ]
    assert "Windows of 5 s, every 5 s, at 16,000 Hz, activation none" in birdseg("status", lake)

    index(sparse, lake, **saved(tmp_path), classifier_activation="softmax", species_threshold=0, replace=True)
    assert sum(row["score"] for row in raw_rows(lake, "species")) == pytest.approx(5, abs=0.01)


@pytest.mark.parametrize(
    ("model", "lines", "options", "message"),
    [
        (b"not a model", LINES, {}, "is no TFLite or ONNX model"),
        (tflite_model()[:300], LINES, {}, "is no TFLite or ONNX model"),
        (tflite_model(), LINES[:2], {}, "has 3 outputs, but --classifier-labels has 2 lines"),
        (None, [*LINES[:2], LINES[0]], {}, "more than once"),
        (onnx_model(3), LINES, {}, "no model of audio"),
        (None, [], {}, "holds no labels"),
        (onnx_model(80_000), LINES, {}, "give its --classifier-rate"),
        (onnx_model("any"), LINES, {"classifier_rate": 16_000}, "give a --classifier-window"),
        (None, LINES, {"classifier_rate": 16_000, "classifier_window": 3}, "which at 16,000 Hz is 9 s"),
        (onnx_model(sigmoid=True), LINES, {}, "--classifier-activation none"),
        (None, LINES, {"classifier_activation": "none"}, "outside 0 to 1"),
        (None, LINES, {"classifier_hop": 0}, "--classifier-hop must lie between"),
        (None, LINES, {"classifier_labels": None}, "needs --classifier-labels"),
        (None, LINES, {"classifier": None}, "goes with --classifier"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_work_stops_the_run_before_any_audio(
    archive, lake, tmp_path, analysed, model, lines, options, message
):
    with pytest.raises(BirdsegError, match=message):
        index(archive, lake, **saved(tmp_path, model, lines) | options)
    assert (analysed, lake.exists()) == ([], False)


def test_a_missing_runtime_is_named_also_for_a_stored_model(archive, lake, tmp_path, analysed, monkeypatch):
    index(archive / "north", lake, **saved(tmp_path, tflite_model(), name="tiny.tflite"))
    analysed.clear()
    models._cached.cache_clear()
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    with pytest.raises(BirdsegError, match="needs the extra classifiers"):
        index(archive, lake)
    assert not analysed


def test_names(tmp_path):
    lines = ["A a_Robin", "B b_Robin", "C c_Wren, Winter", "frog_call", "Dog_Dog"]
    assert names_of(lines) == [
        Name("A a_Robin", "A a"),
        Name("B b_Robin", "B b"),
        Name("Wren, Winter", "C c"),
        Name("frog_call", None),
        Name("Dog", "Dog"),
    ]
    path = write_files(tmp_path, {"a.csv": b'\xef\xbb\xbf"wren, winter",,\r\n b b \r\n,,\r\n'}) / "a.csv"
    assert listed_classes(lines, read_lines(path), "a.csv") == [1, 2]
    with pytest.raises(BirdsegError, match="no class 'Emu', nor 1 more"):
        listed_classes(lines, ["Dog", "Emu", "Moa"], "a.csv")


def test_every_command_takes_species(sparse, lake, tmp_path, templates, monkeypatch):
    index(sparse, lake, **saved(tmp_path), templates=templates, timezone="UTC")
    labels = "file,start_s,end_s,label\n" + "".join(
        f"20260501_060000.wav,{times},troglodytes troglodytes\n" for times in ("1,1.8", "6.5,7", "8.5,9.1")
    )
    scored = json.loads(
        birdseg(
            "evaluate",
            lake,
            write_files(tmp_path, {"l.csv": labels.encode()}) / "l.csv",
            "--json",
            "--plot",
            tmp_path / "a.png",
        )
    )
    (wren,) = scored["species"]["classes"]
    assert [wren[name] for name in ("label", "labelled", "found", "precision", "recall")] == [WREN, 2, 1, 1, 0.5]

    assert "--table species" in birdseg("export", lake, "--format", "csv", "--output", tmp_path / "phrases")
    for kind in ("raven", "audacity", "csv", "clips"):
        assert "Species hits: 2 " in birdseg(
            "export", lake, "--format", kind, "--label", "Troglodytes troglodytes", "--output", tmp_path / kind
        )
    assert "2026-05-01 06:00:09" in (tmp_path / "csv/species.csv").read_text()
    with pytest.raises(BirdsegError, match="one --table at a time"):
        birdseg("export", lake, "--format", "csv", "--label", "rise", "--label", WREN, "--output", tmp_path / "both")

    birdseg("report", lake, "--output", tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text("utf-8")
    assert re.findall("<h3>(.*?)</h3>", page) == ["rise", "Noise", WREN, "All vocalizations"]
    rates = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])["charts"][0]["rates"]
    assert [series[6] for series in rates[2:]] == [3 * 240, 2 * 240]

    monkeypatch.chdir(lake)
    (query,) = re.findall("```sql\n(.*?)```", (Path(__file__).parents[2] / "docs/species.md").read_text(), re.DOTALL)
    joined = duckdb.connect(config={"autoinstall_known_extensions": False}).execute(query).fetchall()
    notes = [row["note_id"] for row in raw_rows(lake, "notes") if row["score"] >= 0.5]
    assert [row[:2] for row in joined] == [(WREN, one) for one in notes] != []
