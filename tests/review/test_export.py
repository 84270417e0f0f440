import csv

import numpy as np
import pytest
import soundfile

from birdseg_transforms import storage
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels import read_labelled
from birdseg_transforms.lake import Lake
from birdseg_transforms.review import selection
from tests.archives import RATE, birdsong, packed, recording, write_files
from tests.recorders import noise, wav
from tests.review.lakes import bank_of, entry, made_up_lake

SLY = "../../=up"


@pytest.fixture(scope="module")
def bank():
    return bank_of("wren", SLY)


@pytest.fixture
def lake(tmp_path, bank):
    entries = [
        entry(
            "gs://b/north/a.wav", clock="2026-05-01 06:00", offset_h=2, phrases=[(1, 2, 0.9, "wren"), (3, 4, 0.4, SLY)]
        ),
        entry("gs://b/north/b.wav", clock="2026-05-02 06:00", offset_h=2, phrases=[(5, 6, 0.7, "wren")]),
        entry("gs://b/south/c.wav", phrases=[(7, 8, 0.8, "wren"), (9, 10, 0.6, SLY)], segments=[(11, 12, 0.5)]),
    ]
    return made_up_lake(tmp_path / "lake", entries, bank)


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("kind", ["raven", "audacity", "csv"])
@pytest.mark.parametrize("table", ["segments", "phrases"])
def test_exported_labels_read_back_the_same(birdseg, survey, tmp_path, kind, table):
    birdseg("export", survey / "lake", "--format", kind, "--table", table, "--output", tmp_path)
    rows = sorted(Lake.open(survey / "lake").read(table).to_pylist(), key=lambda row: (row["uri"], row["start_s"]))
    read = [(each.name, label) for each in read_labelled([tmp_path], survey / "archive") for label in each.labels]
    assert len(read) == len(rows) >= 8
    for (name, label), row in zip(read, rows, strict=True):
        assert (f"file://{name}", label.name) == (row["uri"], row.get("label", "bird"))
        for column in ("start_s", "end_s", "low_hz", "high_hz"):
            assert getattr(label, column) == pytest.approx(row[column], abs=1e-6)


@pytest.mark.parametrize(
    ("options", "starts_s"),
    [
        ("", [1, 5, 7, 9]),
        ("--min-score 0", [1, 3, 5, 7, 9]),
        ("--max-score 0.45", [3]),
        ("--table segments", [11]),
        ("--label Wren", [1, 5, 7]),
        ("--min-score 0.6 --max-score 0.8", [5, 7, 9]),
        ("--deployment south", [7, 9]),
        ("--since 2026-05-02", [5]),
        ("--until 2026-05-01 --min-score 0.1", [1, 3]),
        ("--until 2026-05-01T04:00:02", [1]),
        ("--until 2026-05-01T06:00:02 --timezone Europe/Madrid", [1]),
        ("--top 1", [1, 9]),
        ("--top 2 --per deployment", [1, 5, 7, 9]),
        ("--min-score 0.99 --top 1", []),
    ],
)
def test_filters(birdseg, lake, tmp_path, options, starts_s):
    printed = birdseg("export", lake, "--format", "csv", "--output", tmp_path / "out", *options.split())
    assert [float(row["start_s"]) for row in rows_of(next((tmp_path / "out").iterdir()))] == starts_s
    assert ("time in UTC is not known: 1" in printed) == ("2026" in options)


def test_the_top_rows_of_a_stream_are_those_of_a_full_sort(birdseg, tmp_path, bank, monkeypatch):
    monkeypatch.setattr(selection, "_MIN_SORTED_ROWS", 5)
    scores = np.random.default_rng(0).integers(0, 30, (20, 10)) / 30
    phrases = [[(at, at + 1, score, bank.labels[at % 2]) for at, score in enumerate(own)] for own in scores.tolist()]
    entries = [entry(f"gs://b/{index:02}.wav", phrases=own) for index, own in enumerate(phrases)]
    birdseg(
        "export", made_up_lake(tmp_path / "lake", entries[::-1], bank), "--format=csv", "--top=7", "--output", tmp_path
    )
    ranked = sorted(
        (-score, f"gs://b/{index:02}.wav", at) for index, own in enumerate(phrases) for at, _, score, _ in own
    )
    expected = [row[1:] for parity in (0, 1) for row in [row for row in ranked if row[2] % 2 == parity][:7]]
    assert [(row["file"], int(row["start_s"])) for row in rows_of(tmp_path / "phrases.csv")] == sorted(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--label wern", "no class 'wern'; the nearest are 'wren'"),
        ("--deployment east", "no deployment 'east'"),
        ("--since 01/05/2026", "not a time such as"),
        ("--table segments --label wren", "segments have no class"),
    ],
)
def test_a_filter_that_cannot_match_is_an_error(birdseg, lake, tmp_path, options, message):
    with pytest.raises(BirdsegError, match=message):
        birdseg("export", lake, "--format", "csv", "--output", tmp_path / "out", *options.split())


def test_a_recording_whose_rows_span_row_groups_gets_one_table(birdseg, tmp_path):
    lake = made_up_lake(tmp_path / "lake", [entry("gs://b/a.wav", segments=[(at, at + 1, 1) for at in range(8)])])
    birdseg("export", lake, "--format", "raven", "--output", tmp_path)
    lines = (tmp_path / "a.segments.selections.txt").read_text().splitlines()
    assert [line.split("\t")[0] for line in lines[1:]] == list("12345678")


def test_files_stay_in_the_folder_and_apart(birdseg, tmp_path):
    names = ["a.wav", "a.flac", "A.WAV", "a?.wav", "a*.wav", "con.wav", "é" * 125 + "1.wav", "é" * 125 + "2.wav"]
    uris = [*(f"gs://b/{name}" for name in names), "tar://../../../x.wav::gs://b/shard.tar"]
    lake = made_up_lake(tmp_path / "lake", [entry(uri, segments=[(1, 2, 1)]) for uri in uris])
    birdseg("export", lake, "--format", "audacity", "--output", tmp_path / "deep/out")
    written = {str(path).casefold() for path in tmp_path.rglob("*.txt")}
    assert len(written) == len(uris)
    assert all(path.startswith(f"{tmp_path}/deep/out/".casefold()) for path in written)


def test_an_earlier_export_is_kept_unless_overwriting_is_asked_for(birdseg, lake, tmp_path):
    command = "export", lake, "--format", "raven", "--output", tmp_path / "out"
    birdseg(*command)
    (corrected := tmp_path / "out/north/a.phrases.selections.txt").write_text("corrected")
    with pytest.raises(BirdsegError, match="--overwrite"):
        birdseg(*command)
    assert corrected.read_text() == "corrected"
    birdseg(*command, "--overwrite")
    assert corrected.read_text().startswith("Selection")


def test_clips_hold_the_padded_samples_and_are_listed_as_labels(birdseg, tmp_path, bank):
    write_files(tmp_path, {"a.flac": recording(1, kind="FLAC"), "shard.tar": packed("tar", {"b.wav": recording(1)})})
    uris = [f"file://{tmp_path}/a.flac", f"tar://b.wav::file://{tmp_path}/shard.tar", f"file://{tmp_path}/gone.wav"]
    entries = [entry(uri, phrases=[(0.25, 1, 0.9, SLY), (2, 3, 0.9, "wren")]) for uri in uris]
    out = tmp_path / "deep/er/clips"
    printed = birdseg("export", made_up_lake(tmp_path / "lake", entries, bank), "--format", "clips", "--output", out)
    assert "could not be read: 2" in printed
    assert "gone.wav: no such file" in printed
    clips = read_labelled([out / "clips.csv"])
    assert len(clips) == len(list(out.rglob("*.wav"))) == 4
    for clip in clips:
        (label,) = clip.labels
        start_s, end_s, within = (0, 1.5, (0.25, 1)) if label.name == SLY else (1.5, 3.5, (0.5, 1.5))
        assert (label.start_s, label.end_s) == within
        expected = birdsong(1)[round(start_s * RATE) : round(end_s * RATE)]
        np.testing.assert_array_equal(soundfile.read(clip.name, dtype="int16")[0], expected)


def test_clips_are_read_by_range_and_written_to_an_object_store(birdseg, bucket, tmp_path):
    write_files(bucket.url, {"long.wav": wav(noise(5_000_000))})
    lake = made_up_lake(
        f"{bucket.url}/lake", [entry(f"{bucket.url}/long.wav", segments=[(200, 201, 1), (202, 203, 1)])]
    )
    bucket.server.reset()
    birdseg("export", lake, "--format", "clips", "--output", f"{bucket.url}/clips")
    # The file is ten blocks long. Two requests ask for its version, one reads its header and one both clips.
    assert bucket.server.count("long.wav") <= 4
    assert len(list(storage.list_files(f"{bucket.url}/clips"))) == 3


def test_clips_of_an_archive_that_is_gone_are_an_error(birdseg, tmp_path):
    lake = made_up_lake(tmp_path / "lake", [entry(f"file://{tmp_path}/gone.wav", segments=[(1, 2, 1)])])
    with pytest.raises(BirdsegError, match=r"no clip could be read.*gone.wav"):
        birdseg("export", lake, "--format", "clips", "--output", tmp_path / "out")
