import shutil
from collections import Counter
from dataclasses import replace

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.testing.util import assert_that, equal_to

from birdseg_transforms import BirdsegError, SearchLake, search, storage
from birdseg_transforms.analyser import EMBEDDER
from birdseg_transforms.audio.labelled import Label, LabelledRecording
from birdseg_transforms.audio.sound import Sound
from birdseg_transforms.indexing.models import Packed
from birdseg_transforms.labels import read_labelled
from birdseg_transforms.lake import Lake, outline, publisher, rows
from birdseg_transforms.lake.removal import remove_model
from birdseg_transforms.model_file import ModelFile
from birdseg_transforms.synthetic.birds import Whistle, sing
from tests.archives import index, write_files
from tests.cli.test_index import birdseg
from tests.queries.soundscapes import RATE, SOUNDS, scene, true_labels, wav


def likely(found):
    return found.hits.filter(found.hits["score"].to_numpy() >= 0.5)


def label_file(folder, lines):
    return (
        write_files(folder, {"marked.csv": "\n".join(["file,start_s,end_s,label,verdict", *lines]).encode()})
        / "marked.csv"
    )


@pytest.mark.parametrize("index_only", [True, False])
def test_notes_and_songs_are_found_from_one_clip_each(season, index_only):
    found = search(season.lake, season.clips, index_only=index_only, top=12)
    hits = likely(found)
    assert true_labels(hits, season.truth) == hits["label"].to_pylist()
    assert len(hits) == len(season.truth)
    assert {*hits["verified"].to_pylist()} == {not index_only}
    for hit in hits.to_pylist():
        assert hit["end_s"] - hit["start_s"] == pytest.approx(len(sing(SOUNDS[hit["label"]], RATE)) / RATE, abs=0.12)
        assert hit["start_time"].second + hit["start_time"].microsecond / 1e6 == pytest.approx(hit["start_s"], abs=1e-3)


def test_the_order_of_a_songs_notes_counts(season):
    hits = search(season.lake, season.clips / "upward", index_only=True).hits
    assert true_labels(hits, season.truth)[:12] == ["upward"] * 12


def test_a_clip_that_is_all_call_will_do(season, tmp_path):
    write_files(tmp_path, {"peep.wav": wav(scene(7, [(0, SOUNDS["peep"])], seconds=0.2))})
    hits = search(season.lake, tmp_path / "peep.wav", index_only=True).hits
    assert true_labels(hits, season.truth)[:12] == ["peep"] * 12


def test_a_wrong_verdict_pushes_down_its_like(season, tmp_path):
    def scores(*examples):
        hits = search(season.lake, [season.clips / "downward", *examples], index_only=True).hits
        pairs = [*zip(true_labels(hits, season.truth), hits["score"].to_pylist(), strict=True)]
        return [sum(score for label, score in pairs if label == one) for one in ("downward", "upward")]

    name, at_s, _ = next(one for one in season.truth if one[2] == "upward")
    before, after = scores(), scores(label_file(tmp_path, [f"{name},{at_s},{at_s + 0.8},downward,wrong"]))
    assert after[0] == pytest.approx(before[0], rel=0.05)
    assert after[1] < before[1] / 4


def test_a_wrong_verdict_is_matched_to_its_class_or_named(season, tmp_path):
    name, at_s, _ = next(one for one in season.truth if one[2] == "peep")
    for label, count in (("PEEP", 0), ("", 0), ("wren", 1)):
        verdict = label_file(tmp_path, [f"{name},{at_s},{at_s + 0.2},{label},wrong"])
        found = search(season.lake, [season.clips / "peep", verdict], index_only=True, labels="peep")
        assert (
            sum(hit["uri"].endswith(name) and abs(hit["start_s"] - at_s) < 0.1 for hit in found.hits.to_pylist())
            == count
        )
        assert sum("wrong verdicts on 'wren'" in remark for remark in found.remarks) == count


def test_the_index_alone_answers_when_the_audio_is_gone(own_season, tmp_path):
    name, at_s, _ = next(one for one in own_season.truth if one[2] == "hoot")
    marked = label_file(tmp_path / "labels", [f"{name},{at_s},{at_s + 0.35},hoot,"])
    before = search(own_season.lake, own_season.clips, index_only=True).hits
    shutil.rmtree(own_season.archive)

    found = search(own_season.lake, own_season.clips, labels=["HOOT"])
    assert true_labels(likely(found), own_season.truth) == ["hoot"] * 6
    assert "keep the index's ranking" in found.remarks[0]
    assert search(own_season.lake, own_season.clips).hits == before
    found = search(own_season.lake, marked)
    assert true_labels(likely(found), own_season.truth) == ["hoot"] * 6
    assert "no template can be made" in found.remarks[0]


def test_only_the_audio_of_candidates_is_fetched_and_cold_audio_is_named(season, gcs, tmp_path):
    files = {path.relative_to(season.archive).as_posix(): path.read_bytes() for path in season.archive.rglob("*.wav")}
    index(write_files(f"{gcs.url}/archive", files), tmp_path / "lake")
    hoots = search(tmp_path / "lake", season.clips / "hoot", index_only=True).hits.to_pylist()
    marked = label_file(tmp_path, [f"{hoots[0]['uri']},{hoots[0]['start_s']},{hoots[0]['end_s']},hoot,"])
    requests = gcs.server.count("wav")
    assert len(likely(search(tmp_path / "lake", marked, index_only=True))) == 6
    assert gcs.server.count("wav") == requests

    south = gcs.server.count("south")
    gcs.server.fail(r"20260502.*alt=media", 403)
    found = search(tmp_path / "lake", season.clips / "hoot", min_score=0.3, deployments=["north"])
    assert Counter(found.hits["verified"].to_pylist()) == {True: 4, False: 2}
    assert "20260502_060000.wav: forbidden" in found.remarks[0]
    assert gcs.server.count("south") == south


def test_filters(season):
    def days(**filters):
        hits = search(season.lake, season.clips / "peep", index_only=True, **{"min_score": 0.5} | filters).hits
        return sorted(time.day for time in hits["start_time"].to_pylist())

    assert days(deployments=["south"]) == [4, 4, 5, 5, 6, 6]
    assert days(since="2026-05-02", until="2026-05-03") == [2, 2, 3, 3]
    assert days(since="2026-05-06T09:00", timezone="UTC+3") == [6, 6]
    assert [day > 3 for day in days(top=1, per="deployment")] == [False, True]
    assert days(min_score=0.5, max_score=0.5) == []
    assert days(deployments="south") == days(deployments=["south"])
    with pytest.raises(BirdsegError, match="is not before"):
        days(since="2026-05-03", until="2026-05-01")


def test_hits_depend_neither_on_the_lakes_files_nor_on_the_runner(season, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "ROW_GROUP_ROWS", 7)
    for module in (outline, publisher):
        monkeypatch.setattr(module, "PART_WEIGHT", 200)
    index(season.archive, tmp_path / "lake", timezone="UTC")
    assert len(Lake.open(tmp_path / "lake").parts()) > 2
    for top in (3, 100):
        whole = search(season.lake, season.clips, index_only=True, top=top).hits
        assert search(tmp_path / "lake", season.clips, index_only=True, top=top).hits == whole

    wanted = [
        (hit["uri"], hit["start_s"], hit["score"], True)
        for hit in search(season.lake, season.clips / "peep", top=5).hits.to_pylist()
    ]
    with beam.Pipeline("FnApiRunner", argv=[]) as pipeline:
        hits = pipeline | SearchLake(tmp_path / "lake", season.clips / "peep", top=5)
        assert_that(hits | beam.Map(lambda hit: (hit.uri, hit.start_s, hit.score, hit.verified)), equal_to(wanted))


def test_the_command_writes_a_label_file_and_never_over_another(season, tmp_path):
    output = tmp_path / "hits.csv"
    for _ in range(2):
        said = birdseg("search", season.lake, season.clips, "--output", output, "--top", 4, "--index-only")
    assert "Wrote 16 hits" in said
    assert output.read_text().startswith("file,start_s,end_s,label,low_hz,high_hz,score\n")
    assert Counter(label.name for one in read_labelled([output]) for label in one.labels) == dict.fromkeys(SOUNDS, 4)

    with pytest.raises(BirdsegError, match="holds the examples"):
        birdseg("search", season.lake, output, "--output", output)
    with pytest.raises(BirdsegError, match="holds no earlier hits"):
        birdseg("search", season.lake, season.clips, "--output", label_file(tmp_path, []))


@pytest.mark.parametrize(
    ("samples", "label", "message"),
    [
        (np.zeros(3 * 48_000), Label(1, 2, "a"), "is silent"),
        (scene(1, [], rate=48_000), Label(1, 2, "a"), "nothing stands out"),
        (scene(1, [(1, [Whistle(1, (15_000, 17_000))])], rate=48_000), Label(1, 2, "a"), "outside 200 to 11,000 Hz"),
        (scene(1, [], rate=48_000), Label(1, 2, "a", 12_000, 15_000), "outside 200 to 11,000 Hz"),
        (scene(1, [], rate=48_000), Label(1, 2, "a", 40, 150), "outside 200 to 11,000 Hz"),
        (np.sin(np.arange(144_000) / 100), Label(1, 2, "a"), "outside 200 to 11,000 Hz"),
        (scene(1, [], 40, 48_000), Label(1, 35, "a"), "over 30 s long"),
        (scene(1, [], rate=48_000), Label(1, 2, "a", wrong=True), "no example to search for"),
    ],
)
def test_an_example_that_cannot_be_searched_for_is_named(season, samples, label, message):
    example = LabelledRecording.in_memory(Sound.of(samples, 48_000), [label])
    with pytest.raises(BirdsegError, match=message):
        search(season.lake, example)
    if not label.wrong:
        found = search(season.lake, [example, season.clips / "peep"], index_only=True)
        assert found.labels == ["peep"]
        assert message in found.remarks[0]


def test_an_example_above_the_lakes_sample_rate_is_named(season, tmp_path):
    index(
        write_files(tmp_path / "a", {"a.wav": wav(scene(1, [(1, SOUNDS["hoot"])], rate=8_000), 8_000)}),
        tmp_path / "lake",
    )
    with pytest.raises(BirdsegError, match="above 4,000 Hz"):
        search(tmp_path / "lake", season.clips / "peep")


def test_a_lake_without_notes_says_why(season, tmp_path):
    index(write_files(tmp_path / "quiet", {"a.wav": wav(scene(1, []))}), tmp_path / "empty")
    with pytest.raises(BirdsegError, match="no bird was heard"):
        search(tmp_path / "empty", season.clips)
    with pytest.raises(BirdsegError, match="no recording among those chosen"):
        search(season.lake, season.clips, since="2030-01-01")

    lake = tmp_path / "lake"
    for options in ({"notes": False}, {}):
        index(season.archive, lake, **options)
        with pytest.raises(BirdsegError, match=r"has no notes.*--upgrade"):
            search(lake, season.clips)
    index(season.archive / "north", lake, upgrade=True)
    assert "3, because they have no notes yet" in search(lake, season.clips, index_only=True).remarks[0]
    with pytest.raises(BirdsegError, match="leave --no-notes out"):
        index(season.archive, lake, notes=False)
    remove_model(Lake.open(lake), "notes")
    assert index(season.archive, lake)["lake"]["notes"] == 0


def test_notes_of_two_versions_are_never_compared(own_season, monkeypatch):
    old = Packed.built_in_embedder()
    file = ModelFile.from_bytes(old.data, EMBEDDER, "")
    newer = replace(file, arrays={**file.arrays, "projection": -file.arrays["projection"]})
    monkeypatch.setattr(Packed, "built_in_embedder", lambda: replace(old, data=newer.to_bytes()))
    index(own_season.archive / "south", own_season.lake, upgrade=True)

    found = search(own_season.lake, own_season.clips / "peep", index_only=True)
    assert {storage.file_name(name) for name in found.hits["deployment"].to_pylist()} == {"south"}
    assert "3, because their notes are of an older embedding version" in found.remarks[0]
    index(own_season.archive, own_season.lake)
    found = search(own_season.lake, own_season.clips / "peep", index_only=True)
    assert (len(likely(found)), found.remarks) == (12, [])
