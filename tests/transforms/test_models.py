"""Models join a lake, take one another's place, and leave it."""

import os
from dataclasses import dataclass

import pytest

from birdseg_transforms import BirdsegError, Dictionary, TemplateBank, analyser
from birdseg_transforms.indexing.models import Packed
from birdseg_transforms.lake import Lake
from birdseg_transforms.lake.removal import remove_model
from birdseg_transforms.lake.status import status_of
from birdseg_transforms.model_file import ModelFile
from birdseg_transforms.review.evaluation import evaluate
from birdseg_transforms.review.report.survey import survey
from tests.archives import contents, file_states, index, raw_rows, song_starts_s


def coverage(lake):
    return {model["name"]: (model["recordings"], model["behind"]) for model in status_of(Lake.open(lake))["models"]}


def test_a_new_bank_runs_alone_and_changes_no_other_row(archive, tmp_path, lake, templates, second_bank, analysed):
    index(archive, lake, templates=templates)
    phrases, recordings, files = raw_rows(lake, "phrases"), raw_rows(lake, "recordings"), file_states(lake)
    estimate = index(archive, lake, templates=second_bank, dry_run=True)
    assert [(model["name"], model["files"]) for model in estimate["models"]] == [("other.templates", 4)]
    assert 0 < estimate["models"][0]["core_hours"] < estimate["core_hours"]

    analysed.clear()
    assert index(archive, lake, templates=second_bank)["files"]["behind"] == 4
    assert [call[1:] for call in analysed] == 4 * [("other.templates",)]
    assert [row for row in raw_rows(lake, "phrases") if row["label"] == "rise"] == phrases
    assert file_states(lake)[lake / "segments/part-00000.parquet"] == files[lake / "segments/part-00000.parquet"]
    counted = dict.fromkeys(["models", "phrase_count"])
    assert [row | counted for row in raw_rows(lake, "recordings")] == [row | counted for row in recordings]

    index(archive, tmp_path / "both", templates=[templates, second_bank])
    assert contents(lake) == contents(tmp_path / "both")
    assert len(raw_rows(lake, "phrases")) == 16
    assert Lake.open(lake).templates("other").labels == ["echo"]
    with pytest.raises(BirdsegError, match="several template banks"):
        Lake.open(lake).templates()


def test_a_bank_is_replaced_recording_by_recording(archive, tmp_path, lake, templates, retrained_bank):
    index(archive, lake, templates=templates)
    before = contents(lake)
    with pytest.raises(BirdsegError, match=r"'better.templates'.* shares 'rise' with 'song.templates'.*--replace"):
        index(archive, lake, templates=retrained_bank)
    with pytest.raises(BirdsegError, match="give only one of them"):
        index(archive, lake, templates=[templates, retrained_bank], replace=True)
    assert contents(lake) == before

    index(archive / "north", lake, templates=retrained_bank, replace=True)
    old, new = (TemplateBank.load(path).id for path in (templates, retrained_bank))
    assert {("north" in row["uri"], row["model"]) for row in raw_rows(lake, "phrases")} == {(True, new), (False, old)}
    assert coverage(lake) == {"built-in": (4, 0), "notes": (4, 0), "song.templates": (2, 0), "better.templates": (2, 2)}

    index(archive, lake)
    index(archive, tmp_path / "fresh", templates=retrained_bank)
    assert contents(lake) == contents(tmp_path / "fresh")
    assert old not in os.listdir(lake / "_birdseg/models")


@pytest.mark.parametrize("removed", [False, True])
def test_a_replacement_can_be_taken_back(archive, lake, templates, retrained_bank, analysed, removed):
    index(archive, lake, templates=templates)
    before = contents(lake)
    index(archive / "north", lake, templates=retrained_bank, replace=True)
    analysed.clear()
    if removed:
        remove_model(Lake.open(lake), "better")
    index(archive, lake, **({} if removed else {"templates": templates, "replace": True}))
    assert len(analysed) == 2
    assert contents(lake) == before


def test_another_dictionary_leaves_the_phrases_alone(archive, lake, templates):
    index(archive, lake, templates=templates)
    before = contents(lake)
    index(archive, lake, method="paper", replace=True)
    assert contents(lake)["phrases"] == before["phrases"]
    assert contents(lake)["segments"] != before["segments"]
    assert Lake.open(lake).dictionary().id == Dictionary.default("paper").id


def test_upgrading_leaves_ones_own_dictionary_unless_it_may_be_replaced(archive, lake, analysed):
    index(archive, lake, dictionary=os.path.join(os.path.dirname(__file__), "../released/0.1/adaptive.dictionary"))
    analysed.clear()
    index(archive, lake, upgrade=True)
    assert not analysed
    index(archive, lake, upgrade=True, replace=True)
    assert coverage(lake) == {"built-in": (4, 0), "notes": (4, 0)}


def test_a_removed_bank_leaves_no_trace(archive, lake, templates, second_bank):
    index(archive, lake, templates=templates)
    before = contents(lake)
    index(archive, lake, templates=second_bank)
    assert remove_model(Lake.open(lake), "other.templates", dry_run=True)[1] == 4
    assert contents(lake) != before
    remove_model(Lake.open(lake), "other.templates")
    assert contents(lake) == before
    assert index(archive, lake)["files"]["unchanged"] == 5
    with pytest.raises(BirdsegError, match="needs its dictionary"):
        remove_model(Lake.open(lake), "built-in")
    with pytest.raises(BirdsegError, match=r"no model 'other'.*song.templates"):
        remove_model(Lake.open(lake), "other")


def test_not_searched_never_reads_as_absent(archive, tmp_path, lake, templates):
    index(archive, lake, timezone="UTC")
    index(archive / "north", lake, templates=templates, phrase_threshold=0.4)
    found = survey(Lake.open(lake), {"phrases": ["rise"]}, [], {"segments": 0.5, "phrases": 0.5}, 1, None, sample=False)
    north, south = (found.activity.charts(row)["rates"] for row in (1, 2))
    assert (north[1][6], south[1][5], south[0][5] > 0) == (1800, None, True)

    names = {"20260501_060000.WAV": 1, "20260502_050000.wav": 3}
    lines = [f"{name},{at},{at + 0.39},rise\n" for name, seed in names.items() for at in song_starts_s(seed, 4)]
    (tmp_path / "labels.csv").write_text("".join(["file,start_s,end_s,label\n", *lines]))
    scores = evaluate(lake, [tmp_path / "labels.csv"])
    assert "Labels left out because their recording was not searched for their class: 2." in scores.notes
    assert scores.phrases.curves["rise"].at(0.5).recall == 1


@dataclass(frozen=True)
class Level:
    start_s: float
    end_s: float
    shards: int


class Meter(analyser.Analyser):
    table, row_type, method = "levels", Level, "own"
    file = ModelFile("meter", {}, {})

    @classmethod
    def from_bytes(cls, data, source):
        return cls()

    def detect_shard(self, shard, threshold):
        return [Level(shard.start_s, shard.end_s, 1)]


def test_a_new_kind_of_analyser_needs_no_change_to_the_run_or_the_lake(archive, lake, monkeypatch):
    monkeypatch.setitem(analyser.KINDS, "meter", (__name__, "Meter"))
    index(archive, lake, timezone="UTC")
    index(archive, lake, templates=Packed("meter", "own.meter", Meter.file.to_bytes()))
    rows = Lake.open(lake).read("levels").to_pylist()
    assert [(row["end_s"], row["shards"], row["model"]) for row in rows] == 4 * [(4, 1, Meter.file.id)]
    assert rows[0]["start_time"].hour == 6
    (lake / "levels/part-00000.parquet").unlink()
    index(archive, lake)
    assert raw_rows(lake, "levels") == rows
