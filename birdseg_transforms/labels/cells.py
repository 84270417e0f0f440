"""Rows, numbers and text as spreadsheets write and read them."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from birdseg_transforms.labels.marks import LineError
from birdseg_transforms.text import splittings
from birdseg_transforms.units import HOUR_S
from birdseg_transforms.wording import quoted

_MAX_TITLE_LINES = 50
# A spreadsheet takes a cell that starts like this for a formula, unless an apostrophe comes first.
FORMULA_START = r"^('*[=+\-@\t\r])"
_GUARDED_FORMULA = re.compile(f"'{FORMULA_START[1:]}")
_GROUPED = {
    ".": re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_SPACED_GROUPS = re.compile(r"(?<=\d)[ '\u00a0\u202f\u2019](?=\d{3}(?!\d))")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_CLOCK = re.compile(r"(?:(\d{1,3}):)?(\d{1,4}):([0-5]\d(?:\.\d+)?)")
_MARKDOWN_FENCE = "```"
_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-"})


class TextRow(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


class TextTable(NamedTuple):
    """`rows` begin with the line that was recognised. `titles` are the lines above it."""

    delimiter: str
    titles: list[str]
    rows: list[TextRow]


def find_table(text: str, rank: Callable[[list[str], str], int]) -> TextTable | None:
    """From the first line near the top whose cells and delimiter rank highest. None if all rank 0."""
    lines = text.split("\n", _MAX_TITLE_LINES)
    ranks = {
        (index, delimiter): rank(cells, delimiter)
        for delimiter, rows in splittings(lines[:_MAX_TITLE_LINES])
        for index, cells in enumerate(rows)
    }
    index, delimiter = max(ranks, key=lambda start: (ranks[start], -start[0]))
    if not ranks[index, delimiter]:
        return None
    return TextTable(delimiter, lines[:index], _rows("\n".join(lines[index:]), delimiter, index + 1))


def _rows(text: str, delimiter: str, first_line: int) -> list[TextRow]:
    """The rows that hold anything, with their cells stripped."""
    try:
        return _split_rows(text, delimiter, first_line, quoting=True)
    except LineError:
        # Raven and Audacity do not quote, so there a stray quotation mark is part of a label.
        if delimiter != "\t":
            raise
        return _split_rows(text, delimiter, first_line, quoting=False)


def _split_rows(text: str, delimiter: str, first_line: int, *, quoting: bool) -> list[TextRow]:
    reader = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    rows, line = [], first_line
    try:
        for cells in reader:
            if first_line + reader.line_num > line + 1 and any("\t" in cell for cell in cells):
                raise csv.Error("it swallows the next rows")
            if any(stripped := [cell.strip() for cell in cells]) and stripped != [_MARKDOWN_FENCE]:
                rows.append(TextRow(line, stripped))
            line = first_line + reader.line_num
    except csv.Error as error:
        raise LineError(line, f"a quotation mark is not closed, or a cell is too long ({error})") from error
    return rows


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def unguarded(cell: str) -> str:
    return cell[1:] if _GUARDED_FORMULA.match(cell) else cell


class NumberReader:
    """Reads the numbers of one file. Its times, which nearly always have decimals, tell its decimal mark."""

    def __init__(self, times: Iterable[str]) -> None:
        votes = sum((cell.rfind(",") > cell.rfind(".")) - (cell.rfind(".") > cell.rfind(",")) for cell in times)
        self._decimal_mark = "," if votes > 0 else "."

    def parse(self, cell: str) -> float | None:
        if self._decimal_mark == "," or not _NUMBER.fullmatch(cell):
            cell = _SPACED_GROUPS.sub("", cell.removeprefix("'")).replace("\N{MINUS SIGN}", "-")
            if _GROUPED[self._decimal_mark].fullmatch(cell):
                cell = cell.replace("." if self._decimal_mark == "," else ",", "")
            cell = cell.replace(",", ".")
            if clock := _CLOCK.fullmatch(cell):
                return int(clock[1] or 0) * HOUR_S + int(clock[2]) * 60 + float(clock[3])
            if not _NUMBER.fullmatch(cell):
                return None
        return number if math.isfinite(number := float(cell)) else None

    def required(self, row: TextRow, column: int, what: str) -> float:
        cell = row.cell(column)
        if (number := self.parse(cell)) is None:
            raise LineError(row.line, f"the {what} is {quoted(cell)}, not a number" if cell else f"there is no {what}")
        return number

    def optional(self, row: TextRow, column: int | None, what: str) -> float | None:
        return None if column is None or is_missing(row.cell(column)) else self.required(row, column, what)
