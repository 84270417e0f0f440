"""Where a lake keeps its files."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import UTC, datetime
from typing import BinaryIO, NamedTuple

from birdseg_transforms.storage import (
    Missing,
    StoredFile,
    canonical_uri,
    join,
    list_files,
    open_binary,
    read_bytes,
    write_bytes,
)

CATALOG = "_birdseg/lake.json"
LAST_RUN = "_birdseg/last_run.json"
MODEL_FILES = "_birdseg/models"
LEDGERS = "_birdseg/ledgers"
STAGED = "_birdseg/staged"
JOURNALS = "_birdseg/journal"
SET_ASIDE = "_birdseg/set-aside"

# After the parts come the batches of format 1, and the file that it kept in a table without rows.
PART_FILE = re.compile(r"(part-\d{5,}|\d{8}T\d{12}Z-[0-9a-f]{16}|empty)\.parquet")
_BLOCK_BYTES = 1 << 20


class Part(NamedTuple):
    """A set of recordings that is stored as one Parquet file in each table. `files` is by folder.

    Each part also has a ledger: a private copy of its rows of `recordings`, with columns for bookkeeping and a hash of
    each of its files.
    """

    name: str
    files: Mapping[str, StoredFile | bytes]

    @property
    def is_format_1(self) -> bool:
        return not self.name.startswith("part-")

    def read(self, folder: str) -> bytes | None:
        file = self.files.get(folder)
        return read_if_there(file.uri) if isinstance(file, StoredFile) else file

    def open(self, folder: str, *, whole: bool) -> AbstractContextManager[BinaryIO | bytes | None]:
        """Unless the file is wanted `whole`, it is read by range."""
        file = self.files.get(folder)
        return (
            open_binary(file.uri, _BLOCK_BYTES)
            if isinstance(file, StoredFile) and not whole
            else nullcontext(self.read(folder))
        )


def part_name(number: int) -> str:
    return f"part-{number:05}"


def part_path(folder: str, name: str) -> str:
    return f"{folder}/{name}.parquet"


def list_parts(lake_uri: str, tables: Iterable[str], unwritten: Mapping[str, bytes | None]) -> list[Part]:
    """In order of name. `unwritten` holds what a publish has still to write or delete, by path."""
    folders = [*tables, LEDGERS]
    found: dict[str, StoredFile | bytes | None] = {}
    for folder in folders:
        found |= {f"{folder}/{name}": file for name, file in files_in(lake_uri, folder).items()}
    parts: dict[str, dict[str, StoredFile | bytes]] = defaultdict(dict)
    for path, file in {**found, **unwritten}.items():
        folder, _, name = path.rpartition("/")
        if file is not None and folder in folders and (named := PART_FILE.fullmatch(name)):
            parts[named[1]][folder] = file
    return [Part(name, parts[name]) for name in sorted(parts)]


def files_in(lake_uri: str, folder: str) -> dict[str, StoredFile]:
    """By path below the folder, in order. Hidden files, such as those still being written, are left out."""
    root = canonical_uri(join(lake_uri, folder))
    files = {file.uri.removeprefix(f"{root}/"): file for file in sorted(list_files(root))}
    return {name: file for name, file in files.items() if not name.startswith(".")}


def read_if_there(uri: str) -> bytes | None:
    with suppress(Missing):
        return read_bytes(uri)
    return None


def set_aside(lake_uri: str, path: str, data: bytes) -> str:
    """Keep a copy of what is about to leave its place. Returns the copy's URI."""
    uri = join(lake_uri, SET_ASIDE, time_in_name(datetime.now(UTC)), path.removeprefix("_birdseg/"))
    write_bytes(uri, data)
    return uri


def time_in_name(time: datetime) -> str:
    return f"{time:%Y%m%dT%H%M%S%f}Z"
