"""Audacity label tracks: start, end and text, perhaps followed by a line with the band."""

import re

from birdseg_transforms.labels.birdnet import common_name
from birdseg_transforms.labels.cells import NumberReader, TextRow, find_table, unguarded
from birdseg_transforms.labels.marks import LineError, Mark, checked_label
from birdseg_transforms.text import DELIMITERS, is_total

BAND_LINE_START = "\\"


def read_audacity(text: str) -> list[Mark] | None:
    """The marks of a label track, or None if no line near the top begins with times."""
    if not text.strip(f" \n{DELIMITERS}"):
        return []
    table = find_table(text, _begins_with_times)
    # More than a title above it, and this is some other table.
    if not table or any(sum(map(bool, re.split(f"[{DELIMITERS}]", line.strip()))) > 1 for line in table.titles):
        return None
    return _marks([row for row in table.rows if not is_total(row.cell(0))], table.delimiter)


def _begins_with_times(cells: list[str], delimiter: str) -> bool:
    """Between tabs one time is enough, so that a slip in the other is named."""
    if len(cells := cells[:2]) < 2:
        return False
    times = [time for time in map(NumberReader(cells).parse, cells) if time is not None]
    return len(times) >= (1 if delimiter == "\t" else 2)


def _marks(rows: list[TextRow], delimiter: str) -> list[Mark]:
    numbers = NumberReader(row.cell(1) for row in rows)
    marks: list[Mark] = []
    for row in rows:
        if row.cell(0) != BAND_LINE_START:
            start_s, end_s = numbers.required(row, 0, "start"), numbers.required(row, 1, "end")
            name, score = _name_and_score(row, delimiter, numbers)
            marks.append(Mark(checked_label(row.line, start_s, end_s, name), row.line, score=score))
        elif marks:
            label = marks[-1].label
            band = numbers.optional(row, 1, "low frequency"), numbers.optional(row, 2, "high frequency")
            marks[-1] = marks[-1]._replace(label=checked_label(row.line, label.start_s, label.end_s, label.name, *band))
        else:
            raise LineError(row.line, "frequencies stand before any label")
    return marks


def _name_and_score(row: TextRow, delimiter: str, numbers: NumberReader) -> tuple[str, float | None]:
    """BirdNET writes its confidence in a cell after the name."""
    cells = list(filter(None, row.cells[2:]))
    score = numbers.parse(cells[-1]) if any(row.cells[3:]) else None
    if score is not None and 0 <= score <= 1:
        return common_name(unguarded(delimiter.join(cells[:-1]))), score
    return unguarded(delimiter.join(cells)), None
