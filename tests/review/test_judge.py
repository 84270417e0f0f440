import csv
import json
import re
import shutil

import numpy as np
import pyarrow as pa
import pytest

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.lake import SCHEMAS, Lake
from birdseg_transforms.review.verdicts import Verdicts
from tests.archives import index, packed, recording, write_files
from tests.review.lakes import NOW, bank_of, entry, made_up_lake

HEADER = "file,start_s,end_s,label,verdict,judged_at,score,review"


@pytest.fixture(scope="module")
def bank():
    return bank_of("wren")


@pytest.fixture
def lake(tmp_path, bank):
    phrases = [(at, at + 0.4, 0.55 + at / 100, "wren") for at in range(40)]
    return made_up_lake(tmp_path / "lake", [entry("gs://b/north/x.wav", phrases=phrases)], bank)


@pytest.fixture
def saved(tmp_path):
    def save(*lines):
        (path := tmp_path / "verdicts.csv").write_text("\n".join([HEADER, *lines]))
        return path

    return save


def stored(lake, *columns):
    return [
        tuple(row.values()) for row in Lake.open(lake).read("verdicts", columns or ["start_s", "verdict"]).to_pylist()
    ]


@pytest.fixture
def exported(birdseg, tmp_path):
    def export(lake, *options):
        birdseg("export", lake, "--format=csv", "--overwrite", "--output", tmp_path / "out", *options)
        return list(csv.DictReader((tmp_path / "out/phrases.csv").read_text().splitlines()))

    return export


def test_the_latest_verdict_holds_in_whatever_order_the_files_come(birdseg, lake, saved):
    early, late = "x.wav,1,1.4,wren,right,2026-06-01T10:00Z", "x.wav,1.04,1.44,Wren,wrong,2026-06-02T10:00Z"
    assert "Stored 1 new verdict\n" in birdseg("judge", lake, saved(early))
    assert "in place of 1 earlier" in birdseg("judge", lake, saved(late))
    assert "Stored 0 new" in birdseg("judge", lake, saved(early))
    assert stored(lake, "label", "verdict") == [("wren", "wrong")]
    birdseg("judge", lake, saved("x.wav,1,1.4,wren,unsure,2026-06-03T10:00Z"))
    assert "0 right verdicts and 0 wrong" in birdseg("judge", lake, saved(late, early))
    birdseg("judge", lake, saved("x.wav,1,1.4,wren,wrong", "x.wav,1,1.4,wren,right"))
    assert "Stored 0 new" in birdseg("judge", lake, saved("x.wav,1,1.4,wren,wrong", "x.wav,1,1.4,wren,right"))
    assert stored(lake) == [(1, "right")]


def test_verdicts_that_fit_no_recording_are_named_and_keep_no_others_out(birdseg, lake, saved):
    printed = birdseg("judge", lake, saved("y.wav,1,2,wren,right", "x.wav,1,2,owl,right", "x.wav,3,4,wren,"))
    assert all(text in printed for text in ("line 2: no recording named 'y.wav'", "class 'owl'", "passed over: 1"))
    for line, message in (("y.wav,1,2,wren,right", "no recording"), ("x.wav,1,2,wren,", "holds no verdict")):
        with pytest.raises(BirdsegError, match=message):
            birdseg("judge", lake, saved(line))
    assert stored(lake) == [(1, "right")]


def test_export_drops_the_rejected_or_keeps_to_the_confirmed(birdseg, lake, saved, exported):
    birdseg("judge", lake, saved("x.wav,0,30,wren,wrong", "x.wav,2,2.4,wren,right"))
    assert [int(row["start_s"]) for row in exported(lake)] == [2, *range(30, 40)]
    assert [(row["start_s"], row["verdict"]) for row in exported(lake, "--keep=confirmed")] == [("2", "right")]
    assert len(exported(lake, "--keep=all")) == 40


def test_a_hit_gets_the_latest_verdict_that_holds_most_of_it():
    rng = np.random.default_rng(0)

    def stretches(count):
        start_s = rng.uniform(0, 20, count)
        keys = {name: rng.choice(["a", "b", "c"], count) for name in ("recording_id", "label")}
        return pa.table({**keys, "start_s": start_s, "end_s": start_s + rng.uniform(0.1, 3, count)}).to_pylist()

    rows = [row | {"verdict": str(rng.choice(["right", "wrong", "unsure"])), "judged_at": NOW} for row in stretches(60)]
    hits = stretches(500)

    def expected(hit):
        for row in rows[::-1]:
            shared_s = min(row["end_s"], hit["end_s"]) - max(row["start_s"], hit["start_s"])
            same = (row["recording_id"], row["label"]) == (hit["recording_id"], hit["label"])
            if same and shared_s > (hit["end_s"] - hit["start_s"]) / 2:
                return None if row["verdict"] == "unsure" else row["verdict"]
        return None

    verdicts = Verdicts(pa.Table.from_pylist(rows, SCHEMAS["verdicts"]))
    found = verdicts.column("verdict", verdicts.numbers_on(pa.Table.from_pylist(hits))).to_pylist()
    assert found == list(map(expected, hits))
    assert set(found) == {"right", "wrong", None}


def test_precision_is_over_the_judged_hits(birdseg, lake, saved):
    file = saved(*(f"x.wav,{at},{at}.4,wren,{'right' if at >= 20 else 'wrong'}" for at in range(0, 40, 4)))
    from_file = json.loads(birdseg("evaluate", lake, file, "--json"))
    birdseg("judge", lake, file)
    assert from_file == json.loads(birdseg("evaluate", lake, "--json"))
    (wren,) = from_file["verdicts"]["classes"]
    assert (wren["right"], wren["wrong"], wren["precision"], from_file["phrases"]) == (5, 5, 0.5, None)
    assert wren["wanted_threshold"]["low"] <= 0.73 <= wren["wanted_threshold"]["high"]
    assert "0.500" in birdseg("evaluate", lake)


@pytest.mark.parametrize("cells", [",daily", "0.1,sample"])
def test_no_threshold_rests_on_the_days_best_or_on_another_model(birdseg, lake, saved, cells):
    file = saved(*(f"x.wav,{at},{at}.4,wren,right,,{cells}" for at in range(20)))
    (wren,) = json.loads(birdseg("evaluate", lake, file, "--json"))["verdicts"]["classes"]
    assert (wren["right"], wren["sampled"], wren["wanted_threshold"]) == (20, 0, None)


@pytest.fixture
def judged(birdseg, tmp_path, saved, templates):
    """An archive, and its lake with the first hit of `a.wav` rejected."""
    archive = write_files(tmp_path / "archive", {"north/a.wav": recording(1), "north/b.wav": recording(2)})
    index(archive, lake := tmp_path / "indexed", templates=templates)
    hit = Lake.open(lake).read("phrases").to_pylist()[0]
    birdseg("judge", lake, saved(f"{hit['uri']},{hit['start_s']},{hit['end_s']},rise,wrong,2026-06-01T10:00Z"))
    return archive, lake


@pytest.mark.parametrize("change", ["retrain", "move", "move and overwrite", "pack", "copy the lake"])
def test_verdicts_last(judged, exported, tmp_path, templates, change):
    archive, lake = judged
    if change == "retrain":
        bank_of("rise").save(tmp_path / "second.templates")
        index(archive, lake, templates=tmp_path / "second.templates", replace=True)
    elif change == "copy the lake":
        lake = shutil.move(lake, tmp_path / "elsewhere")
    else:
        shutil.rmtree(archive)
        files = {"renamed.wav": recording(1), "b.wav": recording(2)}
        moved = write_files(tmp_path / "new", {"all.tar": packed("tar", files)} if change == "pack" else files)
        index(moved, lake, templates=templates, overwrite="overwrite" in change)
    (rejected,) = (row for row in exported(lake, "--keep=all") if row["verdict"])
    assert stored(lake, "recording_id", "uri") == [(rejected["recording_id"], rejected["file"])]
    assert len(exported(lake)) == 3


def test_a_verdict_is_not_held_against_other_audio_under_the_same_name(birdseg, judged, exported, tmp_path):
    archive, lake = judged
    write_files(archive, {"north/a.wav": recording(1, 5)})
    printed = birdseg("export", lake, "--format=clips", "--keep=all", "--output", tmp_path / "clips")
    assert "a.wav: it has changed since it was indexed" in printed
    assert {path.name[0] for path in tmp_path.glob("clips/*/*.wav")} == {"b"}
    index(archive, lake)
    birdseg("judge", lake, tmp_path / "verdicts.csv")
    assert stored(lake, "recording_id") == [(None,)]
    assert "1 on audio that it no longer has" in birdseg("status", lake)
    index(write_files(archive, {"north/a.wav": recording(1)}), lake)
    assert len(exported(lake)) == 3


def test_search_and_training_take_the_lakes_verdicts(birdseg, judged, saved, tmp_path):
    _, lake = judged
    rejected, *others = Lake.open(lake).read("phrases").to_pylist()
    birdseg("judge", lake, saved(*(f"{hit['uri']},{hit['start_s']},{hit['end_s']},rise,right" for hit in others)))
    birdseg("search", lake, "--verdicts", "--index-only", "--output", tmp_path / "hits.csv")
    hits = list(csv.DictReader((tmp_path / "hits.csv").read_text().splitlines()))
    assert len(hits) == 3
    assert all(hit["file"] != rejected["uri"] or float(hit["start_s"]) > rejected["end_s"] for hit in hits)
    assert "1 class" in birdseg("train", "templates", lake, "--output", tmp_path / "new.templates")


def test_a_verdict_does_not_spill_onto_the_next_window(birdseg, tmp_path, bank, saved, exported):
    windows = [(at, at + 3, 0.9, "wren") for at in range(4)]
    lake = made_up_lake(tmp_path / "windows", [entry("gs://b/x.wav", phrases=windows)], bank)
    birdseg("judge", lake, saved("x.wav,1,4,wren,right", "x.wav,2,5,wren,wrong"))
    assert [row["verdict"] for row in exported(lake, "--keep=all")] == ["", "right", "wrong", ""]


def test_a_right_stretch_goes_once_most_of_it_is_judged_wrong(birdseg, lake, saved):
    birdseg("judge", lake, saved("x.wav,1,2,wren,right", "x.wav,1,1.3,wren,wrong"))
    assert stored(lake) == [(1, "right"), (1, "wrong")]
    birdseg("judge", lake, saved("x.wav,1.5,1.9,wren,wrong"))
    assert stored(lake) == [(1, "wrong"), (1.5, "wrong")]


@pytest.mark.parametrize("time", ["10:00:07.5Z", "10:00:07", "10:00"])
def test_a_correction_in_a_spreadsheet_holds_against_the_original(birdseg, lake, saved, time):
    original = "x.wav,1,1.4,wren,right,2026-06-01T10:00:07.5Z"
    birdseg("judge", lake, saved(original))
    birdseg("judge", lake, saved(f"x.wav,1,1.4,wren,wrong,2026-06-01 {time}"))
    assert "Overruled by a later verdict: 1" in birdseg("judge", lake, saved(original))
    assert stored(lake) == [(1, "wrong")]


def test_an_old_export_revives_no_verdict_and_its_folder_reads_back(birdseg, lake, saved, exported, tmp_path):
    birdseg("judge", lake, saved("x.wav,1,1.4,wren,right"))
    exported(lake)
    birdseg("export", lake, "--format=csv", "--table=recordings", "--output", tmp_path / "out")
    birdseg("judge", lake, saved("x.wav,1,1.4,wren,wrong"))
    birdseg("judge", lake, tmp_path / "out")
    assert stored(lake) == [(1, "wrong")]


@pytest.mark.parametrize(
    ("line", "cause"), [("x.wav,780,781,wren,right", "outside"), ("x.wav,5,6,wren,right,2172-06-01", "in the future")]
)
def test_a_bad_line_is_left_out_alone(birdseg, lake, saved, line, cause):
    assert cause in birdseg("judge", lake, saved(line, "x.wav,1,1.4,wren,right"))
    assert stored(lake) == [(1, "right")]


def test_saved_verdicts_go_to_the_audio_that_was_heard(birdseg, judged, tmp_path):
    archive, lake = judged
    birdseg("report", lake, "--output", tmp_path / "page.html")
    data = json.loads(re.search(r'id="data">(.*?)</script>', (tmp_path / "page.html").read_text("utf-8"))[1])
    lines = [f"{row},right," for row in data["rows"] if '"rise"' in row]
    (tmp_path / "late.csv").write_text("\n".join([data["header"], *lines]))
    (archive / "north/b.wav").rename(archive / "renamed.wav")
    index(write_files(archive, {"north/a.wav": recording(1, 5)}), lake)
    assert "a.wav has changed since it was judged" in birdseg("judge", lake, tmp_path / "late.csv")
    assert [uri for uri, verdict in stored(lake, "uri", "verdict") if verdict == "right"] == [
        f"file://{archive}/renamed.wav"
    ] * 2


def test_no_estimate_reaches_far_below_the_judged_scores(birdseg, lake, saved):
    file = saved(*(f"x.wav,{at},{at}.4,wren,right" for at in range(30, 40)))
    (wren,) = json.loads(birdseg("evaluate", lake, file, "--json"))["verdicts"]["classes"]
    assert (wren["estimated_precision"], wren["wanted_threshold"]["low"]) == (None, 0.75)
