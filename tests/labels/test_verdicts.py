import shutil
from dataclasses import replace
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from birdseg_transforms import storage
from birdseg_transforms.audio.labelled import Label
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels import read_labelled
from birdseg_transforms.labels.marks import Mark
from birdseg_transforms.labels.overruling import settled_labels
from birdseg_transforms.labels.reading import parse_labels, read_label_files
from birdseg_transforms.labels.verdicts import current_marks
from birdseg_transforms.lake import SCHEMAS, Lake, Table
from birdseg_transforms.lake.layout import CATALOG
from birdseg_transforms.lake.verdicts import steps_to_store
from birdseg_transforms.verdict import Review, Verdict, covers
from tests.archives import index, recording, recordings_by_name, write_files

HALF_PAST_SIX = datetime(2026, 5, 13, 6, 30, tzinfo=UTC)


def marks_of(*lines):
    return parse_labels("\n".join(["start_s,end_s,label,verdict,judged_at,review", *lines]).encode(), "labels")


def test_a_verdict_with_its_time_and_review():
    marks = marks_of("1,2,,?,2026-05-13T06:30:00.123Z,Sample", "3,4,,wrong,NA,")
    assert [(mark.label.name, mark.verdict, mark.judged_at, mark.review) for mark in marks] == [
        ("", Verdict.UNSURE, HALF_PAST_SIX.replace(microsecond=123_000), Review.SAMPLE),
        ("", Verdict.WRONG, None, None),
    ]


@pytest.mark.parametrize(
    "cell",
    [
        "2026-05-13 06:30",
        "2026-05-13T08:30:00+02:00",
        "2026-05-13 06:30:00 UTC",
        "2026/05/13 6:30",
        "13/05/2026 06:30",
        "5/13/26 6:30 AM",
        "12-May-2026 6:30:00 PM -12:00",
        "13.05.2026 06:30:00",
        '"May 13, 2026, 6:30 am"',
    ],
)
def test_judged_at_as_spreadsheets_rewrite_it(cell):
    assert marks_of(f"1,2,a,right,{cell}")[0].judged_at == HALF_PAST_SIX


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("01/05/2026 06:30", "day and month"),
        ("30:00.1", "not a date"),
        ("46143.27", "not a date"),
        ("2026-05-13 06:30 CEST", "not a date"),
        (",weekly", "the review is 'weekly'"),
    ],
)
def test_an_unclear_time_or_review_names_its_line(cells, message):
    with pytest.raises(BirdsegError, match=f"line 2: .*{message}"):
        marks_of(f"1,2,a,right,{cells}")


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["1,2,a,right", "1.04,2.04,a,wrong"], [Label(1.04, 2.04, "a", wrong=True)]),
        (["1,2,a,right,2026-05-02", "1.04,2.04,a,wrong,2026-05-01"], [Label(1, 2, "a")]),
        (["1,2,a,right", "1.04,2.04,a,wrong,2026-05-01"], [Label(1, 2, "a")]),
        (["1,2,a,right", "1,2,b,wrong"], [Label(1, 2, "a"), Label(1, 2, "b", wrong=True)]),
        (["1,2,a,right", "1.04,2.04,a,unsure"], []),
        (["1,2,a", "1,2,a,wrong", "1,2,a,unsure"], [Label(1, 2, "a")]),
        (["1.04,2.04,a,wrong", "1,2,a", "2,3,a"], [Label(1.04, 2.04, "a", wrong=True), Label(2, 3, "a")]),
        (["1,2,a", "1.04,2.04,a,right", "3,4,a,right"], [Label(1, 2, "a"), Label(3, 4, "a")]),
        (["1,2,a,wrong", "1,2,a"], [Label(1, 2, "a")]),
        (["1,2,a,wrong,2026-05-01", "1,2,a"], [Label(1, 2, "a", wrong=True)]),
    ],
)
def test_what_holds(lines, expected):
    assert list(settled_labels(marks_of(*lines))) == expected


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(st.integers(-3, 12), st.integers(0, 9)), max_size=20))
def test_exactly_the_covered_verdicts_are_dropped(boxes):
    spans = [(start, start + length) for start, length in boxes]
    marks = [Mark(Label(*span), line, verdict=Verdict.UNSURE) for line, span in enumerate(spans)]
    kept = [line for line, span in enumerate(spans) if not any(covers(*later, *span) for later in spans[line + 1 :])]
    assert [mark.line for mark in current_marks(marks)] == kept


def test_of_many_verdicts_on_one_stretch_the_last_holds():
    marks = [Mark(Label(line / 1e6, 9), line, verdict=Verdict.RIGHT) for line in range(50_000)]
    assert current_marks(marks) == marks[-1:]


@pytest.fixture
def judge(tmp_path, templates):
    """Indexes a.wav and b.wav, with a classifier's class `owl`, and stores verdicts on them."""
    write_files(tmp_path / "audio", {"a.wav": recording(1), "b.wav": recording(2)})
    index(tmp_path / "audio", tmp_path / "lake", templates=str(templates))
    lake, rows = Lake.open(tmp_path / "lake"), recordings_by_name(tmp_path / "lake")
    classifier = replace(lake.models_of(Table.PHRASES)[0], id="c", table=Table.SPECIES, labels=["owl", "rise"])
    write_files(lake.uri, {CATALOG: replace(lake, models=[*lake.models, classifier]).to_bytes()})

    def store(*verdicts):
        shared = {"start_s": 1, "end_s": 2, "judged_at": HALF_PAST_SIX, "score": 0.7, "review": "daily"}
        own = [rows[name] | shared | {"label": label, "verdict": verdict} for name, label, verdict in verdicts]
        write_files(lake.uri, dict(steps_to_store(lake, pa.Table.from_pylist(own, SCHEMAS[Table.VERDICTS]))))
        return tmp_path / "lake"

    return store


def test_a_lake_gives_the_verdicts_that_teach(judge, tmp_path):
    lake = judge(("a.wav", "rise", "wrong"), ("a.wav", "owl", "right"), ("b.wav", "bird", "right"))
    (file,) = read_label_files([lake])
    uri = storage.canonical_uri(tmp_path / "audio/a.wav")
    assert file.marks == [Mark(Label(1, 2, "rise", wrong=True), 1, uri, "wrong", 0.7, HALF_PAST_SIX, "daily")]
    taught = [(label.name, one.partly_labelled) for one in read_labelled([lake], segments=True) for label in one.labels]
    assert taught == [("rise", True), ("bird", True)]


def test_a_lake_with_nothing_to_teach_is_an_error_only_alone(judge, tmp_path):
    lake = judge(("a.wav", "owl", "right"))
    write_files(tmp_path, {"audio/a.txt": b"1\t2\twren", "lake/b.txt": b"1\t2\texported"})
    for read in (read_label_files, read_labelled):
        with pytest.raises(BirdsegError, match="`birdseg judge`"):
            read([lake])
        assert len(read([lake, tmp_path / "audio"])) == len(read([tmp_path])) == 1
    assert [one.is_clip for one in read_labelled([lake, tmp_path / "audio/b.wav"])] == [True]


def test_verdicts_whose_audio_is_gone_are_left_out(judge, tmp_path, caplog):
    lake = judge(("a.wav", "rise", "right"), ("b.wav", "rise", "right"), ("b.wav", "fall", "right"))
    shutil.copytree(tmp_path / "audio", tmp_path / "backup/audio")
    (tmp_path / "audio/b.wav").unlink()
    caplog.clear()
    assert [one.name for one in read_labelled([lake])] == [f"{tmp_path}/audio/a.wav"]
    assert caplog.messages == [f"verdicts left out because their audio is gone: 2, such as on {tmp_path}/audio/b.wav"]
    assert len(read_labelled([lake], tmp_path / "backup")) == 2


def test_a_label_that_a_verdict_overrules_is_named(tmp_path, caplog):
    lines = "file,start_s,end_s,label,verdict\na.wav,1,2,wren,\na.wav,3,4,wren,\na.wav,1.04,2.05,wren,wrong"
    (labelled,) = read_labelled([write_files(tmp_path, {"a.wav": recording(1), "l.csv": lines.encode()}) / "l.csv"])
    assert [(label.start_s, label.wrong) for label in labelled.labels] == [(1.04, True), (3, False)]
    assert "l.csv, line 2: the label is left out, as it was judged wrong" in caplog.text
