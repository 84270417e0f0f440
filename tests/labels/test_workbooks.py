import io
from datetime import UTC, datetime, time, timedelta

import openpyxl
import pytest

from birdseg_transforms.audio.labelled import Label
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.indexing.deployment_file import read_deployments
from birdseg_transforms.labels import read_labelled, workbooks
from birdseg_transforms.labels.reading import read_label_files
from tests.archives import packed, recording, write_files

HEADER = ["Start", "End", "Label"]


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def marks_of(folder, content):
    (file,) = read_label_files([write_files(folder, {"x.xlsx": content}) / "x.xlsx"])
    return file.marks


def test_cells_of_every_type(tmp_path):
    judged_at = datetime(2026, 5, 1, 6, 30, 0, 123_000, UTC)
    rows = [
        ["Pond survey"],
        [],
        [*HEADER, "verdict", "judged_at"],
        [0.5, "1,25", 7, False, judged_at.replace(tzinfo=None)],
        [time(0, 1), time(0, 1, 23, 500_000), '5" call\nfaint'],
        [timedelta(hours=25), timedelta(hours=25, seconds=2), "01"],
        ["Total", 99],
    ]
    assert [(mark.line, mark.label, mark.judged_at) for mark in marks_of(tmp_path, workbook(a=rows))] == [
        (4, Label(0.5, 1.25, "7", wrong=True), judged_at),
        (5, Label(60, 83.5, '5" call faint'), None),
        (6, Label(90_000, 90_002, "01"), None),
    ]


def test_minutes_and_seconds_that_excel_took_for_hours_and_minutes(tmp_path, caplog):
    (mark,) = marks_of(tmp_path, workbook(a=[HEADER, [time(1, 23), timedelta(hours=25, minutes=1), "a"]]))
    assert mark.label == Label(83, 1501, "a")
    assert "minutes and seconds" in caplog.text


def test_a_sheet_for_each_recording_in_a_folder(tmp_path, caplog):
    book = workbook(notes=[["By Ana", "May"]], x=[HEADER, [1, 2, "wren"]], y=[[2, 3, "robin"]])
    write_files(tmp_path, {"all.xlsx": book, "~$all.xlsx": b"lock", "x.wav": recording(1), "y.wav": recording(2)})
    assert [one.labels for one in read_labelled([tmp_path])] == [(Label(1, 2, "wren"),), (Label(2, 3, "robin"),)]
    assert caplog.messages == [f"{tmp_path}/all.xlsx, sheet 'notes' is left out: it holds no labels"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: workbook(May=[HEADER, [1, "soon", "a"]]), "sheet 'May', line 2: the end is 'soon'"),
        (lambda: workbook(a=[HEADER])[:-100], "damaged"),
        (lambda: packed("zip", {"x.wav": b""}), "no workbook"),
        (lambda: b"\xd0\xcf\x11\xe0" + bytes(600), "no workbook"),
        (lambda: workbook(), "empty workbook"),
        (lambda: packed("zip", {"xl/workbook.xml": bytes(2_000_000)}, compressed=True), "unpacks to over 1 MB"),
        (lambda: workbook(a=[HEADER, *[[]] * 999, {"XFD": 1}]), "spans over"),
    ],
)
def test_a_bad_workbook_is_named(content, message, tmp_path, monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 1_000_000)
    with pytest.raises(BirdsegError, match=f"x.xlsx.*{message}"):
        marks_of(tmp_path, content())


def test_a_list_of_deployments(tmp_path):
    rows = [["Deployment", "Timezone", "Lat", "Lon"], [12, 5.5, 52.125, -1.5]]
    write_files(tmp_path, {"sites.xlsx": workbook(notes=[["Site", "is the pond"]], sites=rows)})
    (entry,) = read_deployments(tmp_path / "sites.xlsx")
    assert list(entry.values()) == ["12", None, "UTC+05:30", 52.125, -1.5]
