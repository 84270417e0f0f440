"""A lake's verdicts, as a label file."""

from collections.abc import Iterable

from birdseg_transforms import storage
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels.marks import LabelFile, Mark, checked_label
from birdseg_transforms.method import SEGMENT_LABEL
from birdseg_transforms.storage import Url
from birdseg_transforms.verdict import Review, Verdict
from birdseg_transforms.wording import shown

# Looking for this folder spares plain label files the import of the lake's code.
LAKE_FOLDER = "_birdseg"


def may_be_lake(folder: Url) -> bool:
    return storage.is_folder(storage.join(folder, LAKE_FOLDER))


def read_lake(folder: Url, *, segments: bool) -> LabelFile | None:
    """None if the folder is no lake. Verdicts on a classifier's windows are left out: they teach badly."""
    if not may_be_lake(folder):
        return None
    from birdseg_transforms.lake import Lake, Table
    from birdseg_transforms.lake.verdicts import read_verdicts

    if not (lake := Lake.find(folder)):
        return None
    unwanted = {*lake.labels(Table.SPECIES), SEGMENT_LABEL} - {*lake.labels()}
    if segments:
        unwanted.discard(SEGMENT_LABEL)
    marks = []
    for number, row in enumerate(read_verdicts(lake).to_pylist(), 1):
        if row["recording_id"] and row["label"] not in unwanted:
            verdict, review = Verdict(row["verdict"]), row["review"] and Review(row["review"])
            box = (row[name] for name in ("start_s", "end_s", "label", "low_hz", "high_hz"))
            label = checked_label(number, *box, wrong=verdict == Verdict.WRONG)
            marks.append(Mark(label, number, row["uri"], verdict, row["score"], row["judged_at"], review))
    return LabelFile(lake.uri, marks, is_lake=True)


def without_empty_lakes(files: Iterable[LabelFile], *, alone: bool = True) -> list[LabelFile]:
    """Drop the lakes that have no verdicts. If the files were given `alone`, raise when nothing is left."""
    files = list(files)
    verdicts = (mark.verdict for file in files for mark in file.marks)
    if alone and files and all(file.is_lake for file in files) and all(one == Verdict.UNSURE for one in verdicts):
        raise BirdsegError(
            f"the lake {shown(files[0].uri)} has no verdict to learn from: store some with `birdseg judge`. "
            "Those on a classifier's species do not count, and those on segments only for `train dictionary`"
        )
    return [file for file in files if file.marks or not file.is_lake]
