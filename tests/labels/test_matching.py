import pyarrow as pa
import pytest

from birdseg_transforms import storage
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels import writing
from birdseg_transforms.labels.matching import assign, wanted_keys
from birdseg_transforms.labels.reading import read_label_files
from birdseg_transforms.labels.recording_names import RecordingNames, name_key
from birdseg_transforms.review.file_names import FileNames
from tests.archives import write_files

TRACK = b"1\t2\twren\n"
SITES = {"data/north/X.WAV": b"north", "data/south/X.WAV": b"south"}


def table(*names):
    return "\n".join(["file,start_s,end_s,label", *(f"{name},1,2,wren" for name in names)]).encode()


def matched(folder, files, indexed=("data/south/X.WAV",)):
    """The paths of the indexed recordings that the labels among these files go to."""
    write_files(folder, {name: content.replace(b"ROOT", bytes(folder)) for name, content in files.items()})
    labels, root = read_label_files([folder]), f"{storage.canonical_uri(folder)}/"
    uris = [root + path for path in indexed if name_key(storage.file_name(path)) in wanted_keys(labels)]
    return [uri.removeprefix(root) for uri in assign(labels, RecordingNames(uris).find, "in the lake")]


@pytest.mark.parametrize(
    "files",
    [
        SITES | {"data/north/X.txt": TRACK},
        SITES | {"data/north/all.csv": table("X.WAV")},
        SITES | {"data/north/raven/X.txt": TRACK},
        SITES | {"labels/north/X.txt": TRACK},
        SITES | {"a.csv": table(r"D:\survey\north\X.WAV")},
        SITES | {"other/X.WAV": b"other", "a.csv": table("ROOT/other/X.WAV")},
        SITES | {"2025/south/X.WAV": b"last year", "2025/south/X.txt": TRACK},
        SITES | {"east/x.flac": b"east", "east/x.txt": TRACK},
        {"labels/north/X.txt": TRACK, "labels/south/X.txt": TRACK},
        {"a.csv": table(r"D:\north\X.WAV", r"D:\south\X.WAV")},
    ],
    ids=lambda files: list(files)[-1],
)
def test_labels_never_go_to_a_namesake(files, tmp_path):
    with pytest.raises(BirdsegError, match=r"(?i)(north|other|2025/south|east)/X\.\w+'? is not in the lake$"):
        matched(tmp_path, files)


@pytest.mark.parametrize(
    "files",
    [
        SITES | {"data/south/X.txt": TRACK},
        SITES | {"labels/south/X.txt": TRACK},
        SITES | {"labels/ana/X.txt": TRACK},
        SITES | {"a.csv": table(r"C:\Users\ana\Desktop\X.WAV")},
        SITES | {"copies/X.WAV": b"south", "copies/X.txt": TRACK},
        {"moved/south/X.WAV": b"south", "moved/south/X.txt": TRACK},
        {"renamed/X.WAV": b"south", "renamed/X.txt": TRACK},
        SITES | {"a.csv": table("ROOT/old/south/X.WAV")},
    ],
    ids=lambda files: list(files)[-1],
)
def test_labels_follow_a_copy_or_a_move(files, tmp_path, caplog):
    assert matched(tmp_path, files) == ["data/south/X.WAV"]
    assert ("is taken to have moved" in caplog.text) == ("renamed/X.txt" in files)


@pytest.mark.parametrize("form", ["audacity", "raven"])
@pytest.mark.parametrize(
    "name", ["2026-05-01T06:30:00", 'what? "a|b"*', "a\\b", "a\tb", " a.", ".hidden", "con", "é" * 110], ids=range(8)
)
def test_an_export_reads_back_under_a_name_that_had_to_change(name, form, tmp_path):
    paths = [f"site {number}:a/{name}.wav" for number in (1, 2)]
    row = {"start_s": 1.0, "end_s": 2.0, "low_hz": 1.0, "high_hz": 2.0, "label": "a", "score": 1.0}
    content = writing.raven_table(writing.raven_lines(pa.Table.from_pylist([row | {"file": f"{name}.wav"}])), 1)
    exported = FileNames().claim_beside(f"file:///{paths[1]}", "/")
    assert matched(tmp_path, {f"out/{exported}.txt": content if form == "raven" else TRACK}, paths) == paths[1:]
