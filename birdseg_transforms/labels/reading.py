"""Finding label files and telling their formats apart."""

import logging
import os
import re
from collections.abc import Iterable, Iterator

from birdseg_transforms import storage
from birdseg_transforms.audio.formats import is_litter, suffix
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels.audacity import read_audacity
from birdseg_transforms.labels.lakes import LAKE_FOLDER, may_be_lake, read_lake, without_empty_lakes
from birdseg_transforms.labels.marks import LabelFile, LineError, Mark, source_of
from birdseg_transforms.labels.tables import read_table
from birdseg_transforms.labels.textgrid import read_textgrid
from birdseg_transforms.labels.workbooks import WORKBOOK_SUFFIXES, is_workbook, read_sheets
from birdseg_transforms.storage import Url
from birdseg_transforms.text import NotTextError, decode_text
from birdseg_transforms.wording import shown

MAX_LABEL_FILE_BYTES = 100_000_000
_SUFFIXES = (".csv", ".tsv", ".txt", ".textgrid", *WORKBOOK_SUFFIXES)
_LOGS_AND_LOCKS = re.compile(r"(config|.*_summary)\.txt|birdnet_analysis_params\.csv|~\$.*", re.IGNORECASE)

_log = logging.getLogger(__name__)


class NotLabelsError(BirdsegError):
    """A file is in none of the formats, as opposed to being a damaged label file."""


class NoLabelFileError(BirdsegError):
    """A folder holds none."""


def read_label_files(urls: Iterable[Url], *, segments: bool = False) -> list[LabelFile]:
    """Read files, all label files below folders, and lakes' verdicts. With `segments`, also those on segments."""
    return without_empty_lakes(file for url in urls for file in label_files_at(url, segments=segments))


def label_files_at(url: Url, *, segments: bool) -> list[LabelFile]:
    if not storage.is_folder(url):
        return _read(url, storage.stat(url).size_bytes)
    if lake := read_lake(url, segments=segments):
        return [lake]
    if found := list(_read_folder(url)):
        return found
    raise NoLabelFileError(f"there is no label file in {shown(os.fspath(url))}")


def parse_labels(data: bytes, source: str) -> list[Mark]:
    """The marks in a Raven table, an Audacity track, a TextGrid or a CSV file. `source` names it in messages."""
    return _marks_in(decode_text(data, source), source)


def _marks_in(text: str, source: str) -> list[Mark]:
    try:
        for read in (read_textgrid, lambda text: read_table(text, source), read_audacity):
            if (marks := read(text)) is not None:
                return marks
    except LineError as error:
        raise BirdsegError(f"{source}, {error}") from error
    raise NotLabelsError(
        f"{source}, line 1: not a Raven table, Audacity labels or a TextGrid, "
        "and no CSV header with the columns file,start_s,end_s,label"
    )


def _read_folder(url: Url) -> Iterator[LabelFile]:
    folder = storage.canonical_uri(url)
    for file in _files_outside_lakes(url):
        is_log = _LOGS_AND_LOCKS.fullmatch(storage.file_name(file.uri))
        if suffix(file.uri) in _SUFFIXES and not is_log and not is_litter(file.uri.removeprefix(folder)):
            try:
                yield from _read(file.uri, file.size_bytes)
            except NotLabelsError, NotTextError:
                _log.warning("%s is left out: it is not a label file", shown(file.uri))


def _files_outside_lakes(url: Url) -> list[storage.StoredFile]:
    """On a server, asking about each folder would cost more than listing a lake."""
    files = sorted(storage.list_files(url, lambda folder: storage.is_local(folder) and may_be_lake(folder)))
    inside = f"/{LAKE_FOLDER}/"
    lakes = {file.uri.rpartition(inside)[0] + "/" for file in files if inside in file.uri}
    return [file for file in files if not file.uri.startswith(tuple(lakes))]


def _read(url: Url, size_bytes: int) -> list[LabelFile]:
    uri = storage.canonical_uri(url)
    if size_bytes > MAX_LABEL_FILE_BYTES:
        raise BirdsegError(f"{shown(uri)} is over {MAX_LABEL_FILE_BYTES // 10**6} MB, the limit for a label file")
    data = storage.read_bytes(url)
    return _read_workbook(data, uri) if is_workbook(data) else [LabelFile(uri, parse_labels(data, shown(uri)))]


def _read_workbook(data: bytes, uri: str) -> list[LabelFile]:
    files, refusals = [], {}
    for sheet in read_sheets(data, shown(uri)):
        source = source_of(uri, sheet.name)
        try:
            files.append(LabelFile(uri, marks := _marks_in(sheet.text, source), sheet=sheet.name))
        except NotLabelsError as error:
            refusals[source] = error
            continue
        if sheet.short_times and all(mark.label.start_s % 1 == mark.label.end_s % 1 == 0 for mark in marks):
            _log.warning("%s: a time that Excel holds as 1:23:00 is read as 1:23, in minutes and seconds", source)
    if not files:
        raise next(iter(refusals.values()), NotLabelsError(f"{shown(uri)} is an empty workbook"))
    for source in refusals:
        _log.warning("%s is left out: it holds no labels", source)
    return files
