"""Text files that list recordings: one to a line, or in a column of a spreadsheet."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain, islice

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.storage import StoredFile, Unavailable, file_name, is_folder, join, read_bytes
from birdseg_transforms.text import decode_text, is_total, splittings

MANIFEST_SUFFIXES = (".txt", ".csv", ".tsv", ".lst", ".list", ".manifest")
MAX_MANIFEST_BYTES = 1 << 30
_SAMPLE_LINES = 1000
_SAMPLE_FOLDERS = 20
_HEADING = re.compile(
    r"(audio|sound|full|input)?[ _]?(file|folder|directory|path|ur[il]|recording|name)s?[ _]?(name|path)?s?:?",
    re.IGNORECASE,
)
_COMMENT = re.compile(r"\s*(#(?!\d)|```)")
_ABSOLUTE = re.compile(r"[/~]|[A-Za-z]:[\\/]|[A-Za-z][A-Za-z0-9+.-]+://")
_PATH_LIKE = re.compile(r"\S[/\\]|\*")


def read_manifest(file: StoredFile, names_audio: Callable[[str], bool]) -> Iterator[str]:
    """The listed paths and URLs, without titles and headers. Relative ones start from the manifest's folder."""
    if file.size_bytes > MAX_MANIFEST_BYTES:
        raise BirdsegError(f"{file.uri} is over 1 GiB, the limit for a manifest: split it")
    text = decode_text(read_bytes(file.access_url or file.uri), file.uri)
    lines = [line for line in text.split("\n") if line.strip() and not _COMMENT.match(line)]
    name = file_name(file.uri)
    folder = file.uri.rpartition(f"/{name}")[0]

    def url_of(entry: str) -> str:
        return entry if _ABSOLUTE.match(entry) else join(folder, entry.replace("\\", "/"))

    @cache
    def names_folder(entry: str) -> bool:
        try:
            return bool(entry.strip(".")) and "\0" not in entry and is_folder(url_of(entry))
        except Unavailable:
            return False

    def is_surely_entry(entry: str) -> bool:
        return bool(names_audio(entry) or _PATH_LIKE.search(entry) or names_folder(entry))

    sample, spreadsheet = lines[:_SAMPLE_LINES], name.lower().endswith("sv")
    try:
        if any(names_audio(cell) for rows in _readings(sample).values() for row in rows for cell in row):
            delimiter, column = _layout(sample, names_audio, spreadsheet=spreadsheet)
        else:
            delimiter, column = _layout(sample[:_SAMPLE_FOLDERS], names_folder, spreadsheet=spreadsheet)
        entries = ("".join(cells[column : column + 1]) for cells in _rows(lines, delimiter))
        head = list(islice(entries, _SAMPLE_LINES))
        first = next((number for number, one in enumerate(head) if is_surely_entry(one)), len(head))
        header = _header_among(head[:first], is_table=bool(delimiter))
        # Tables that were pasted together repeat their header.
        no_entries = {"", *(one.lower() for one in head[header : header + 1] if header >= 0)}
        for entry in chain(head[header + 1 :], entries):
            if not (entry.lower() in no_entries or is_total(entry)) or names_folder(entry):
                yield url_of(entry)
    except csv.Error as error:
        raise BirdsegError(
            f"{file.uri} is not a list of recordings, or a quotation mark is not closed: {error}"
        ) from error


def _header_among(lines: list[str], *, is_table: bool) -> int:
    """The place of the header, or -1. Above it are titles. A table has one, whatever it calls its columns."""
    known = (number for number, line in enumerate(lines) if _HEADING.fullmatch(line))
    filled = [number for number, line in enumerate(lines) if line]
    return next(known, filled[-1] if filled and is_table else -1)


def _layout(lines: list[str], is_entry: Callable[[str], bool], *, spreadsheet: bool) -> tuple[str | None, int]:
    """The delimiter and column under which most lines name something. Names may themselves hold commas."""

    def rank(delimiter: str | None, rows: list[list[str]]) -> tuple[int, bool, int]:
        found = [(column, cell) for row in rows for column, cell in enumerate(row) if is_entry(cell)]
        hits = Counter(column for column, _ in found)
        # A table may have the bare name in one column and the whole path in another.
        depths = Counter(column for column, cell in found for _ in _PATH_LIKE.findall(cell))
        headed = {column for row in rows for column, cell in enumerate(row) if _HEADING.fullmatch(cell)}
        column = max(hits, key=lambda column: (hits[column], depths[column], column in headed), default=0)
        split = [len(row) > 1 for row in rows if any(map(is_entry, row))]
        has_header = any(len(row) > 1 and not any(map(is_entry, row)) for row in rows)
        return hits[column], all(split) and (spreadsheet or has_header or delimiter == "\t"), column

    ranks = {delimiter: rank(delimiter, rows) for delimiter, rows in _readings(lines).items()}
    best = max(ranks, key=lambda delimiter: ranks[delimiter][:2])
    return best, ranks[best][2]


def _readings(lines: list[str]) -> dict[str | None, list[list[str]]]:
    return dict([(None, list(_rows(lines, None))), *splittings(lines)])


def _rows(lines: Iterable[str], delimiter: str | None) -> Iterator[list[str]]:
    if delimiter:
        return (
            [cell.strip() for cell in row]
            for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        )
    return ([line[1:-1] if line[0] + line[-1] in ('""', "''", "<>") else line] for line in map(str.strip, lines))
