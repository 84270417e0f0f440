"""Label files with a header: Raven selection tables and CSV, which differ only in the names of their columns."""

import csv
import logging
import re
from collections.abc import Iterator

from birdseg_transforms.labels.cells import MAX_TITLE_LINES, Numbers, Row, split_rows, unguarded
from birdseg_transforms.labels.judgements import judged_at_in, review_in, verdict_in
from birdseg_transforms.labels.marks import LineError, Mark, checked_label, quoted
from birdseg_transforms.text import DELIMITERS, one_line
from birdseg_transforms.verdict import Verdict

_MAX_HEADER_LENGTH = 20_000
# Raven rounds `File Offset (s)` to four decimals.
_OFFSET_ROUNDING_S = 1e-4
# For each field, the headings that may hold it, best first, in lower case and with letters and digits only.
_HEADINGS = {
    "start": "starts begintimes starttimes startsec onsets start begin onset starttime begintime",
    "end": "ends endtimes endsec offsets stops end stop offset endtime stoptime",
    "duration": "deltatimes durations duration",
    "low": "lowhz lowfreqhz lowfrequencyhz minfreqhz lowfreq lowfrequency minfreq",
    "high": "highhz highfreqhz highfrequencyhz maxfrequencyhz highfreq highfrequency",
    "file": "beginpath file filepath path uri beginfile filename soundfiles soundfile audiofile recording audio",
    "file_offset": "fileoffsets fileoffset",
    "verdict": "verdict",
    "judged_at": "judgedat",
    "review": "review",
    "score": "score confidence",
    "label": "label labels annotation annotations species commonname speciescode scientificname class phrase "
    "syllable songtype calltype type tag tags name",
}
_NEVER_LABELS = re.compile(
    r"selec|view$|channel|note|comment|remark|file|path|date|time|hour|score|confidence|unnamed|deployment|^(index|id|)$"
)
_UNIT = re.compile(r"\(.*\)|_(s|hz|db)$")

_log = logging.getLogger(__name__)


class _Header:
    def __init__(self, line: int, titles: list[str]) -> None:
        self.line, self.titles = line, [one_line(title) for title in titles]
        self.keys = [re.sub(r"[\W_]", "", title.lower()) for title in self.titles]

    def columns(self, field: str) -> Iterator[int]:
        return (self.keys.index(heading) for heading in _HEADINGS[field].split() if heading in self.keys)

    def column(self, *fields: str) -> int | None:
        return next((column for field in fields for column in self.columns(field)), None)


def read_table(text: str, source: str) -> list[Mark] | None:
    """The marks of a table, or None if no line near the top names a start and an end."""
    lines = text.split("\n", MAX_TITLE_LINES)
    for index, line in enumerate(lines[:MAX_TITLE_LINES]):
        for delimiter in DELIMITERS:
            titles = next(csv.reader([line[:_MAX_HEADER_LENGTH]], delimiter=delimiter, skipinitialspace=True), [])
            header = _Header(index + 1, titles)
            start, end = header.column("start"), header.column("end", "duration")
            if start is not None and end is not None:
                rows = split_rows("\n".join(lines[index + 1 :]), delimiter, index + 2)
                return _marks(header, [row for row in rows if _is_data(row, header, start)], start, end, source)
    return None


def _is_data(row: Row, header: _Header, start: int) -> bool:
    """Tables that were pasted together repeat their header."""
    is_comment = row.cells[0].startswith("#") and not row.cell(start)[:1].isdigit()
    return not is_comment and one_line(row.cell(start)) != header.titles[start]


def _marks(header: _Header, rows: list[Row], start: int, end: int, source: str) -> list[Mark]:
    numbers = Numbers(row.cell(column) for row in rows for column in (start, end))
    low, high, offset, score = map(header.column, ("low", "high", "file_offset", "score"))
    judged, judged_at, review = map(header.column, ("verdict", "judged_at", "review"))
    file, label = _filled_column(header, "file", rows), _label_column(header, rows, numbers, source)
    ends_with_duration = header.column("end") is None
    marks = []
    for row in rows:
        if any(row.cells[len(header.titles) :]):
            raise LineError(row.line, "there are more cells than the header has: put text with a comma in quotes")
        start_s, end_s = numbers.required(row, start, "start"), numbers.required(row, end, "end")
        end_s += start_s if ends_with_duration else 0
        offset_s = numbers.optional(row, offset, "file offset")
        if offset_s is not None and abs(offset_s - start_s) > _OFFSET_ROUNDING_S:
            start_s, end_s = offset_s, offset_s + end_s - start_s
        band = numbers.optional(row, low, "low frequency"), numbers.optional(row, high, "high frequency")
        verdict = verdict_in(row, judged)
        if file is not None and not row.cell(file):
            raise LineError(row.line, f"there is no recording under {quoted(header.titles[file])}")
        checked = checked_label(
            row.line, start_s, end_s, unguarded(row.cell(label)), *band, wrong=verdict == Verdict.WRONG
        )
        audio = unguarded(row.cell(file)) or None
        mark = Mark(checked, row.line, audio, verdict, numbers.parse(row.cell(score)))
        if verdict:
            mark = mark._replace(judged_at=judged_at_in(row, judged_at), review=review_in(row, review))
        marks.append(mark)
    has_running_times = file is not None and header.keys[file].startswith("begin") and offset is None
    if has_running_times and len({mark.audio for mark in marks}) > 1:
        raise LineError(header.line, "the times run on through several files: add the measurement 'File Offset (s)'")
    return marks


def _filled_column(header: _Header, field: str, rows: list[Row]) -> int | None:
    return next((column for column in header.columns(field) if any(row.cell(column) for row in rows)), None)


def _label_column(header: _Header, rows: list[Row], numbers: Numbers, source: str) -> int | None:
    """A column with a usual name, or else the one that is neither a measurement nor a note."""
    if (usual := _filled_column(header, "label", rows)) is not None:
        return usual
    taken = {column for field in _HEADINGS for column in header.columns(field)}
    others = {
        column: cells
        for column, (title, key) in enumerate(zip(header.titles, header.keys, strict=True))
        if column not in taken and (cells := {row.cell(column) for row in rows} - {""})
        if not _NEVER_LABELS.search(key) and not _UNIT.search(title)
    }
    worded = [column for column, cells in others.items() if any(numbers.parse(cell) is None for cell in cells)]
    candidates = worded or [column for column, cells in others.items() if all(map(str.isdigit, cells))]
    if len(candidates) > 1:
        title = quoted(header.titles[candidates[0]])
        _log.warning("%s: labels are taken from %s; to use another column, name it 'Label'", source, title)
    return candidates[0] if candidates else None
