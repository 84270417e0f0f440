"""Excel and OpenDocument workbooks, as the tab-separated text that the other readers take."""

import csv
import io
import re
import zipfile
import zlib
from datetime import datetime, time, timedelta
from typing import Any, NamedTuple

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.text import NotTextError, one_line

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
MAX_UNPACKED_BYTES = 200_000_000
# The reader sets memory aside for the empty cells between filled ones too.
MAX_CELLS = 10_000_000
_ZIP, _OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_FILLED_CELL = re.compile(rb"""\br=["']([A-Z]{1,3})(\d{1,10})["'][^<>/]{0,200}>""")
_EXCEL_DAY_0 = datetime.fromisoformat("1899-12-31")


class Sheet(NamedTuple):
    """Each row is the line of the same number. `short_times` is set if `1:23` was kept from being 1:23:00."""

    name: str
    text: str
    short_times: bool


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP, _OLE))


def read_sheets(data: bytes, source: str) -> list[Sheet]:
    """The visible sheets that hold anything."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        if data.startswith(_ZIP):
            _check_size(data, source)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = [
            _sheet(one.name, book.get_sheet_by_name(one.name, load_merged_cells=False).to_python(skip_empty_area=False))
            for one in book.sheets_metadata
            if one.typ == SheetTypeEnum.WorkSheet and one.visible == SheetVisibleEnum.Visible
        ]
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise NotTextError(f"{source} is no workbook, or one that is damaged or has a password") from error
    return [sheet for sheet in sheets if sheet.text.strip()]


def _check_size(data: bytes, source: str) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise BirdsegError(f"{source} unpacks to over {MAX_UNPACKED_BYTES // 10**6} MB, the limit for a workbook")
        for entry in archive.infolist():
            # Unpacking each part also checks the size that it claims.
            with archive.open(entry) as part:
                cells = _FILLED_CELL.finditer(part.read(entry.file_size + 1))
            height, letters = 0, set()
            for cell in cells:
                height = max(height, int(cell[2]))
                letters.add(cell[1])
            if height * max(map(_column_number, letters), default=0) > MAX_CELLS:
                raise BirdsegError(f"{source} has a sheet that spans over {MAX_CELLS:,} cells: save the table as CSV")


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _sheet(name: str, rows: list[list[Any]]) -> Sheet:
    rows = [[_as_duration(cell) for cell in row] for row in rows]
    # Excel takes a typed 1:23 for hours and minutes. Real times would not all be whole minutes.
    times = [cell for row in rows for cell in row if isinstance(cell, timedelta)]
    short_times = bool(times) and not any(cell % timedelta(minutes=1) for cell in times)
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        [_text(cell, short_times) for cell in row] for row in rows
    )
    return Sheet(one_line(name), text.getvalue(), short_times)


def _as_duration(cell: object) -> object:
    if isinstance(cell, time):
        cell = datetime.combine(_EXCEL_DAY_0, cell)
    return cell - _EXCEL_DAY_0 if isinstance(cell, datetime) and cell.year <= 1900 else cell


def _text(cell: object, short_times: bool) -> str:
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(abs(cell.total_seconds()), 60)
        clock = f"{'-' * (cell.days < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}"
        return clock if short_times else f"{clock}:{seconds:06.3f}".removesuffix(".000")
    return f"{cell:.15g}" if isinstance(cell, float) else one_line(str(cell))
