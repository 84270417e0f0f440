"""Label files with a header: Raven, Kaleidoscope and CSV tables, which differ in the names of their columns."""

import logging
import re
from collections.abc import Iterator
from itertools import islice

from birdseg_transforms.labels.birdnet import NOTHING_FOUND, common_name
from birdseg_transforms.labels.cells import NumberReader, TextRow, find_table, unguarded
from birdseg_transforms.labels.marks import LineError, Mark, checked_label
from birdseg_transforms.labels.verdict_cells import judged_at_in, review_in, verdict_in
from birdseg_transforms.text import is_total, one_line
from birdseg_transforms.verdict import Verdict
from birdseg_transforms.wording import quoted

# Raven rounds `File Offset (s)` to four decimals.
_OFFSET_ROUNDING_S = 1e-4
# For each field, the headings that may hold it, best first, in lower case and with letters and digits only.
_HEADINGS = {
    "start": "starts begintimes starttimes startsec onsets start begin onset starttime begintime",
    "end": "ends endtimes endsec offsets stops end stop offset endtime stoptime",
    "duration": "deltatimes durations duration",
    "low": "lowhz lowfreqhz lowfrequencyhz minfreqhz lowfreq lowfrequency minfreq",
    "high": "highhz highfreqhz highfrequencyhz maxfrequencyhz highfreq highfrequency",
    "file": "beginpath file filepath path uri beginfile filename soundfiles soundfile audiofile recording audio infile",
    "folder": "indir folder",
    "identification": "manualid autoid top1match",
    "file_offset": "fileoffsets fileoffset",
    "verdict": "verdict",
    "judged_at": "judgedat",
    "review": "review",
    "fingerprint": "fingerprint",
    "score": "score confidence",
    "label": "label labels annotation annotations species commonname speciescode scientificname class phrase "
    "speciesname syllable songtype calltype type tag tags name",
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
        # Kaleidoscope's offset is where a sound starts. Beside an onset, it is where the sound ends.
        if "offset" in self.keys and self.column("start") is None and self.column("duration") is not None:
            self.keys[self.keys.index("offset")] = "start"

    def columns(self, field: str) -> Iterator[int]:
        return (self.keys.index(heading) for heading in _HEADINGS[field].split() if heading in self.keys)

    def column(self, *fields: str) -> int | None:
        return next((column for field in fields for column in self.columns(field)), None)

    def times(self) -> tuple[int, int] | None:
        start, end = self.column("start"), self.column("end", "duration")
        return None if start is None or end is None else (start, end)


def read_table(text: str, source: str) -> list[Mark] | None:
    """The marks of a table, or None if no line near the top names a start and an end."""
    if not (table := find_table(text, lambda cells, _: len(cells) > 1 and _Header(0, cells).times() is not None)):
        return None
    header = _Header(*table.rows[0])
    # An exported table of recordings has a start and a duration too.
    if not (times := header.times()) or "sourceversion" in header.keys:
        return None
    needed = [*times, *islice(header.columns("file"), 1)]
    return _marks(header, [row for row in table.rows[1:] if _is_data(row, header, needed)], *times, source)


def _is_data(row: TextRow, header: _Header, needed: list[int]) -> bool:
    """Tables that were pasted together repeat their header. A row that names a recording may be labelled `total`."""
    start, _, *file = map(row.cell, needed)
    is_comment = row.cells[0].startswith("#") and not start[:1].isdigit()
    leading = row.cells if not all(map(row.cell, needed)) else file or row.cells[:1]
    is_sum = any(map(is_total, [start, *leading]))
    return not is_comment and not is_sum and one_line(start) != header.titles[needed[0]]


def _marks(header: _Header, rows: list[TextRow], start: int, end: int, source: str) -> list[Mark]:
    numbers = NumberReader(row.cell(column) for row in rows for column in (start, end))
    low, high, offset, score = map(header.column, ("low", "high", "file_offset", "score"))
    judged, judged_at, review, fingerprint = map(header.column, ("verdict", "judged_at", "review", "fingerprint"))
    file = _filled_column(header, "file", rows)
    folders = list(header.columns("folder")) if file is not None and header.keys[file] == "infile" else []
    names = _name_columns(header, rows, numbers, source)
    may_be_birdnet = "confidence" in header.keys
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
        name = unguarded(next(filter(None, map(row.cell, names)), ""))
        if may_be_birdnet and name == NOTHING_FOUND:
            continue
        name = common_name(name) if may_be_birdnet and "_" in name else name
        checked = checked_label(row.line, start_s, end_s, name, *band, wrong=verdict == Verdict.WRONG)
        path = [row.cell(column).rstrip("/\\") for column in folders if row.cell(column) not in ("", ".")]
        audio = "/".join([*path, unguarded(row.cell(file))]) or None
        mark = Mark(checked, row.line, audio, verdict, numbers.parse(row.cell(score)))
        if verdict:
            mark = mark._replace(
                judged_at=judged_at_in(row, judged_at),
                review=review_in(row, review),
                fingerprint=row.cell(fingerprint) or None,
            )
        marks.append(mark)
    has_running_times = file is not None and header.keys[file].startswith("begin") and offset is None
    if has_running_times and len({mark.audio for mark in marks}) > 1:
        raise LineError(header.line, "the times run on through several files: add the measurement 'File Offset (s)'")
    return marks


def _filled_column(header: _Header, field: str, rows: list[TextRow]) -> int | None:
    return next((column for column in header.columns(field) if any(row.cell(column) for row in rows)), None)


def _name_columns(header: _Header, rows: list[TextRow], numbers: NumberReader, source: str) -> list[int | None]:
    """A row's label is in the first of these that it fills: Kaleidoscope's MANUAL ID corrects what was found."""
    manual = [column for column in header.columns("identification") if header.keys[column] == "manualid"]
    if found := list(header.columns("identification")):
        return [*manual, _filled_column(header, "label", rows), *found]
    return [_label_column(header, rows, numbers, source)]


def _label_column(header: _Header, rows: list[TextRow], numbers: NumberReader, source: str) -> int | None:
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
