import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from praatio import textgrid

from birdseg_transforms.audio.labelled import Label
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels import reading
from birdseg_transforms.labels.reading import parse_labels, read_label_files

LABELS = [Label(0.5, 1.25, "01", 2000, 4500), Label(3, 4.125, "NA"), Label(1234.5, 1235, "Mésange a/b", 900, 12000)]
CSV = """file,start_s,end_s,label,low_hz,high_hz
x.wav,0.5,1.25,01,2000,4500
x.wav,3,4.125,NA,,
x.wav,1234.5,1235,Mésange a/b,900,12000
"""
EUROPEAN = re.sub(r"(?<=\d)\.(?=\d)", ",", CSV.replace(",", ";"))
AUDACITY = "0.5\t1.25\t01\n\\\t2000\t4500\n3\t4.125\tNA\n1234.5\t1235\tMésange a/b\n\\\t900\t12000\n"
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"


def marks_of(content):
    return parse_labels(content.encode() if isinstance(content, str) else content, "labels")


def labels_of(content):
    return [mark.label for mark in marks_of(content)]


SAVED = {
    "clean": CSV,
    "bom and crlf": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CSV.replace("\n", "\r"),
    "cp1252": CSV.encode("cp1252"),
    "unicode text": CSV.replace(",", "\t").encode("utf-16"),
    "decomposed accents": CSV.replace("é", "e\N{COMBINING ACUTE ACCENT}"),
    "decimal commas": EUROPEAN,
    "grouped decimal commas": EUROPEAN.replace("1234,5", "1.234,5").replace("12000", "12.000"),
    "grouped": CSV.replace("1234.5", '"1,234.5"').replace("12000", '"12,000"'),
    "quoted decimal commas": CSV.replace("4.125", '"4,125"')
    .replace("0.5,1.25", '"0,5","1,25"')
    .replace("1234.5", '"1234,5"'),
    "minutes": CSV.replace("1234.5,1235", "20:34.5,0:20:35"),
    "title and empty rows": "sep=,\nPond survey, May,,,,\n,,,,,\n" + CSV.replace("\n", "\n,,,,,\n\n"),
    "total": CSV + "Total,1238,1240.375,3,,\nMean:,,413.5,,,\n,,1240.375,Grand total,,\n",
    "pasted from a chat": f"```csv\n{CSV}```\n",
    "header case": CSV.replace("file,start_s,end_s,label", " File, Start (s), END_S, Label"),
    "pasted together": CSV.replace("NA,,\n", "NA,,\n# second day\n" + CSV.partition("\n")[0] + "\n"),
    "from R": CSV.replace("NA,,", '"NA",NA,NA').replace("file", '"",file').replace("x.wav", '"1",x.wav'),
    "audacity": AUDACITY,
    "audacity with a total": AUDACITY + "Sum\t1240.375\n",
    "audacity with decimal commas": AUDACITY.replace(".", ","),
    "audacity with a title": "Pond\n\n" + AUDACITY.replace("NA\n", "NA\n\\\t-1\t-1\n"),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_labels(way):
    assert labels_of(SAVED[way]) == LABELS


@pytest.mark.parametrize(
    ("columns", "cells", "name"),
    [
        ("Annotation", "wren", "wren"),
        ("Species Code\tCommon Name\tConfidence", "winwre\tWren\t0.9", "Wren"),
        ("Peak Freq (Hz)\tNotes\tVogelart", "3000\tfaint\tZaunkönig", "Zaunkönig"),
        ("Annotation\tSpecies", "\twren", "wren"),
        ("Motif", "01", "01"),
        ("Annotation", '5" call', '5" call'),
        ("Annotation", '"unclosed', '"unclosed'),
        ("Delta Time (s)\tselec", "1.0\t7", ""),
    ],
)
def test_a_raven_label_column_has_any_name(columns, cells, name):
    assert labels_of(f"{RAVEN}\t{columns}\n1\tSpectrogram 1\t1\t1\t2\t10\t20\t{cells}\n") == [Label(1, 2, name, 10, 20)]


def test_a_class_may_be_called_total():
    assert labels_of("label,file,start_s,end_s\nTotal,x.wav,1,2\nTotal,,1,2") == [Label(1, 2, "Total")]


BIRDNET = {
    "audacity": "3.0\t6.0\tTurdus merula, Eurasian Blackbird\t0.8123\n6.0\t9.0\tDog, Dog\t0.2500\n",
    "audacity with underscores": "3\t6\tTurdus merula_Eurasian Blackbird\t0.8123\n\\\t-1\t-1\n6\t9\tDog_Dog\t0.25\n",
    "audacity as csv": '3,6,"Turdus\u00a0merula, Eurasian Blackbird",0.8123\n6,9,Dog, Dog,0.25\n',
    "raven": f"{RAVEN}\tCommon Name\tSpecies Code\tConfidence\tBegin Path\tFile Offset (s)\n"
    "1\tS\t1\t0\t3\t0\t0\tnocall\tnocall\t1.0\t/a/quiet.wav\t0\n"
    "2\tS\t1\t63\t66\t0\t0\tEurasian Blackbird\teurbla\t0.8123\t/a/x.wav\t3\n"
    "3\tS\t1\t66\t69\t0\t0\tDog\tdog\t0.25\t/a/x.wav\t6\n",
    "csv": "Start (s),End (s),Scientific name,Common name,Confidence,File\n"
    "3.0,6.0,Turdus merula,Eurasian Blackbird,0.8123,/a/x.wav\n6.0,9.0,Dog,Dog,0.25,/a/x.wav",
    "csv with one name": "start_time,end_time,species_name,confidence\n"
    "00:00:03.00,00:00:06.00,Turdus merula_Eurasian Blackbird,0.8123\n00:00:06.00,00:00:09.00,Dog_Dog,0.25",
    "kaleidoscope": "INDIR,FOLDER,IN FILE,OFFSET,DURATION,scientific_name,common_name,confidence,lat\n"
    "/,a,x.wav,3.0,3.0,Turdus merula,Eurasian Blackbird,0.8123,-1\n/,a,x.wav,6.0,3.0,Dog,Dog,0.25,-1",
}


@pytest.mark.parametrize("form", BIRDNET)
def test_every_output_of_birdnet_gives_the_same_classes(form):
    assert [(mark.label, mark.score) for mark in marks_of(BIRDNET[form])] == [
        (Label(3, 6, "Eurasian Blackbird"), 0.8123),
        (Label(6, 9, "Dog"), 0.25),
    ]


def test_a_name_without_a_confidence_stays_whole():
    names = [label.name for label in labels_of("1\t2\tGreat tit, song\n3\t4\ttype 0.5\n5\t6\t0.5\n7\t8\t\t0.5")]
    assert names == ["Great tit, song", "type 0.5", "0.5", ""]


def test_kaleidoscope_prefers_the_manual_id():
    header = "INDIR,FOLDER,IN FILE*,CHANNEL,OFFSET,DURATION,TIME,AUTO ID*,MANUAL ID\n"
    marks = marks_of(header + "D:\\,north,x.wav,0,1.5,2,06:30:00,robin,wren\nD:\\in,,y.wav,0,4,1,06:31:00,robin,")
    assert [(mark.audio, mark.label) for mark in marks] == [
        ("D:/north/x.wav", Label(1.5, 3.5, "wren")),
        ("D:\\in/y.wav", Label(4, 5, "robin")),
    ]


def test_an_offset_beside_an_onset_is_the_end():
    assert labels_of("onset,offset,duration,label\n1,3,2,a") == [Label(1, 3, "a")]


def test_a_choice_between_label_columns_is_told(caplog):
    assert labels_of("start,end,bird,sex\n1,2,wren,m\n") == [Label(1, 2, "wren")]
    assert "taken from 'bird'" in caplog.text


def test_a_multi_file_table_gives_offsets_into_each_file():
    rows = "1\tS\t1\t1.23456\t2\t0\t0\tC:\\a.wav\t1.2346\n2\tS\t1\t61.5\t62\t0\t0\tC:\\b.wav\t1.5\n"
    marks = marks_of(f"{RAVEN}\tBegin Path\tFile Offset (s)\n{rows}")
    assert [(mark.audio, mark.label) for mark in marks] == [
        ("C:\\a.wav", Label(1.23456, 2)),
        ("C:\\b.wav", Label(1.5, 2)),
    ]


@pytest.mark.parametrize("content", [RAVEN, "file,start_s,end_s,label\n", "", "\r\n"])
def test_a_file_without_labels_is_valid(content):
    assert labels_of(content) == []


def test_verdicts():
    marks = marks_of("file,start_s,end_s,label,verdict\nx.wav,1,2,a,Right\nx.wav,3,4,a,wrong\nx.wav,5,6,a,\n")
    assert [(mark.label.wrong, bool(mark.verdict)) for mark in marks] == [(False, True), (True, True), (False, False)]


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_textgrids_as_another_library_writes_them(form, encoding, tmp_path):
    grid = textgrid.Textgrid()
    grid.addTier(textgrid.IntervalTier("item [2]", [(0.5, 1, 'ð "x" = 3'), (2, 2.5, "01")], 0, 4))
    grid.addTier(textgrid.PointTier("peaks", [(3, "top")], 0, 4))
    grid.save(str(tmp_path / "grid"), form, includeBlankSpaces=True)
    content = (tmp_path / "grid").read_text("utf-8").encode(encoding)
    assert labels_of(content) == [Label(0.5, 1, 'ð "x" = 3'), Label(2, 2.5, "01"), Label(3, 3, "top")]


TEXTGRID = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n4\n<exists>\n1\n'
TEXTGRID += '"IntervalTier"\n"t"\n0\n4\n1\n1\n2\n"a"\n'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace("4.125", "soon"), "line 3: the end is 'soon', not a number"),
        (CSV.replace("4.125", "nan"), "line 3: the end is 'nan'"),
        (CSV.replace("4.125", "1e999"), "line 3: the end is '1e999'"),
        (CSV.replace("4.125", "2"), "line 3: the label ends at 2 s, before it starts"),
        (CSV.replace("4500", "450"), "line 2: the high frequency"),
        (CSV.replace("x.wav,3", ",3"), "line 3: there is no recording"),
        (CSV.replace("Mésange a/b", "Mésange, bleue"), "line 4: there are more cells"),
        (CSV.replace("NA", '"NA'), "line 3: a quotation mark is not closed"),
        (CSV.replace("start_s", "from"), "line 1: .*file,start_s,end_s,label"),
        ("start,end,verdict\n1,2,wren", "line 2: the verdict is 'wren'"),
        (f"{RAVEN}\tBegin File\n1\tS\t1\t1\t2\t0\t0\ta.wav\n2\tS\t1\t61\t62\t0\t0\tb.wav", "line 1: .*File Offset"),
        (AUDACITY.replace("0.5", "half"), "line 1: the start is 'half'"),
        (TEXTGRID[:-4], "line 14: the TextGrid is cut short"),
        (TEXTGRID + '2\n3\n"b"\n', "line 16: there are more intervals"),
        (TEXTGRID.replace('"TextGrid"', '"Pitch 1"'), "line 2: this is a Praat 'Pitch 1'"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_mistake_is_named_with_its_file_and_line(content, message):
    with pytest.raises(BirdsegError, match=f"^labels.*{message}"):
        marks_of(content)


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(
    st.sampled_from([CSV, EUROPEAN, AUDACITY, TEXTGRID]),
    st.lists(
        st.tuples(st.integers(0, 140), st.sampled_from([*'\0\t\n\r",;\\-.:9e', "9" * 400]) | st.text(max_size=2)),
        max_size=4,
    ),
)
def test_a_mangled_file_gives_labels_or_one_line(text, changes):
    for offset, replacement in changes:
        text = text[:offset] + replacement + text[offset + 1 :]
    try:
        outcome = all(-float("inf") < label.start_s <= label.end_s < float("inf") for label in labels_of(text))
    except BirdsegError as error:
        outcome = len(str(error).splitlines()) == 1
    assert outcome


def test_a_folder_gives_its_label_files_and_names_the_others(tmp_path, caplog):
    files = {
        "a.txt": AUDACITY,
        "b.TextGrid": TEXTGRID,
        "CONFIG.TXT": "Gain: 2",
        "._a.txt": "\0",
        "sites.csv": "a,b\n1,2",
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content, "utf-8")
    assert [len(file.marks) for file in read_label_files([tmp_path])] == [3, 1]
    assert [message.split("/")[-1] for message in caplog.messages] == ["sites.csv is left out: it is not a label file"]


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(reading.MAX_LABEL_FILE_BYTES + 1)
    with pytest.raises(BirdsegError, match="over 100 MB"):
        read_label_files([tmp_path / "big.csv"])
