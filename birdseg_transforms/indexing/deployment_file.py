"""The CSV file or workbook of `--deployments`."""

import re
from collections.abc import Iterable
from typing import Any

from birdseg_transforms.audio.timing import parse_zone
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels.cells import NumberReader, TextRow, find_table, is_missing, unguarded
from birdseg_transforms.labels.marks import LineError
from birdseg_transforms.labels.workbooks import is_workbook, read_sheets
from birdseg_transforms.lake.deployments import name_parts
from birdseg_transforms.storage import Url, read_bytes, stat
from birdseg_transforms.text import decode_text, one_line
from birdseg_transforms.wording import quoted, shown

MAX_BYTES = 4 << 20
# For each column, the headings that may hold it, best first, in lower case and with letters only.
_HEADINGS = {
    "deployment": "deployment deploymentid deploymentname deployments folder directory path site sitename siteid",
    "site": "site sitename siteid location locationname locationid station",
    "timezone": "timezone tz timezonename utcoffset",
    "latitude": "latitude lat decimallatitude",
    "longitude": "longitude lon long lng decimallongitude",
}
# The limit in degrees, and the letters of the two hemispheres.
_AXES = {"latitude": (90, "N", "S"), "longitude": (180, "E", "W")}
_ANGLE = re.compile(r"([A-Z]?)\s*(.+?)\s*[°º]?\s*([A-Z]?)", re.IGNORECASE)
_NO_ENTRY = re.compile(r"# .*|(grand )?total:?", re.IGNORECASE)
_HOURS = re.compile(r"[-+]?\d{1,2}([.,](0|5|75))?")


def read_deployments(url: Url) -> list[dict[str, Any]]:
    """Each line's deployment, site, zone and coordinates, and the user's own columns as text."""
    if stat(url).size_bytes > MAX_BYTES:
        raise BirdsegError(f"{shown(str(url))} is over {MAX_BYTES >> 20} MiB, the limit for a list of deployments")
    data, source = read_bytes(url), shown(str(url))
    texts = [sheet.text for sheet in read_sheets(data, source)] if is_workbook(data) else [decode_text(data, source)]
    try:
        return _entries(*_table(texts))
    except LineError as error:
        raise BirdsegError(f"{source}, {error}") from None


def _table(texts: Iterable[str]) -> tuple[TextRow, list[TextRow]]:
    """Of several sheets, the one whose header names most of the known columns."""
    if not (tables := [table for text in texts if (table := find_table(text, _known_columns))]):
        raise LineError(1, "no header names a column 'deployment'. It holds each deployment's name or folder")
    first, *rows = max(tables, key=lambda table: _known_columns(table.rows[0].cells)).rows
    header = TextRow(first.line, list(map(one_line, first.cells)))
    is_data = (
        row for row in rows if not _NO_ENTRY.fullmatch(row.cells[0]) and list(map(one_line, row.cells)) != header.cells
    )
    return header, list(is_data)


def _known_columns(titles: list[str], _delimiter: str = "") -> int:
    columns = _columns(titles)
    return len({*columns.values()}) if "deployment" in columns else 0


def _columns(titles: list[str]) -> dict[str, int]:
    keys = [re.sub(r"\(.*\)|[\W_]", "", title.lower()) for title in titles]
    found = {name: [keys.index(one) for one in headings.split() if one in keys] for name, headings in _HEADINGS.items()}
    return {name: columns[0] for name, columns in found.items() if columns}


def _entries(header: TextRow, rows: list[TextRow]) -> list[dict[str, Any]]:
    columns = _columns(header.cells)
    own = _own_columns(header, rows, columns.values())
    numbers = NumberReader(row.cell(columns.get(axis)) for row in rows for axis in _AXES)
    entries: dict[tuple[str, ...], dict[str, Any]] = {}
    for row in rows:
        if any(row.cells[len(header.cells) :]):
            raise LineError(row.line, "there are more cells than the header has: put text with a comma in quotes")
        cells = {name: unguarded(row.cell(column)) for name, column in (columns | own).items()}
        entry: dict[str, Any] = {
            "deployment": one_line(cells["deployment"]),
            "site": None if cells.get("site", "") in ("", "NA") else one_line(cells["site"]),  # R writes NA.
            "timezone": _zone(row, one_line(cells.get("timezone", ""))),
            **{axis: _degrees(row, cells.get(axis, ""), axis, numbers) for axis in _AXES},
            **{name: cells[name] or None for name in own},
        }
        if not (key := name_parts(entry["deployment"])):
            raise LineError(row.line, f"there is no deployment under {quoted(header.cells[columns['deployment']])}")
        if entries.setdefault(key, entry) != entry:
            raise LineError(
                row.line, f"the deployment {quoted(entry['deployment'])} is listed twice, with other values"
            )
    return list(entries.values())


def _own_columns(header: TextRow, rows: list[TextRow], taken: Iterable[int]) -> dict[str, int]:
    own, used = {}, {*_HEADINGS}
    for column in sorted({*range(len(header.cells))} - {*taken}):
        if header.cells[column] or (
            column and any(row.cell(column) for row in rows)
        ):  # R and pandas number their rows.
            title = header.cells[column] or f"column_{column + 1}"
            if title.casefold() in used:
                raise LineError(header.line, f"two columns are called {quoted(title)}")
            own[title] = column
            used.add(title.casefold())
    return own


def _zone(row: TextRow, cell: str) -> str | None:
    if is_missing(cell):
        return None
    if _HOURS.fullmatch(cell):  # A spreadsheet makes a number of +2.
        hours, minutes = divmod(round(abs(float(cell.replace(",", "."))) * 60), 60)
        cell = f"{'-' if cell.startswith('-') else '+'}{hours}:{minutes:02}"
    try:
        return str(parse_zone(cell))
    except BirdsegError as error:
        raise LineError(row.line, str(error)) from None


def _degrees(row: TextRow, cell: str, axis: str, numbers: NumberReader) -> float | None:
    if is_missing(cell):
        return None
    limit, positive, negative = _AXES[axis]
    before, number, after = found.groups() if (found := _ANGLE.fullmatch(cell)) and ":" not in cell else ("", "", "")
    degrees, side = numbers.parse(number), (before + after).upper()
    if degrees is None or abs(degrees) > limit or side not in ("", positive, negative) or (side and degrees < 0):
        raise LineError(row.line, f"the {axis} is {quoted(cell)}, not decimal degrees between -{limit} and {limit}")
    return -degrees if side == negative else degrees
