"""Opening a run of stored files in turn, with the next ones already on their way."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import BinaryIO

from birdseg_transforms.storage import (
    Missing,
    StorageFault,
    StoredFile,
    Unavailable,
    is_folder,
    is_local,
    list_files,
    open_stored,
    stat,
)
from birdseg_transforms.storage.faults import local_fault
from birdseg_transforms.storage.readers import FIRST_BLOCKS
from birdseg_transforms.storage.store import BLOCK_BYTES

# A 5 s clip takes a few milliseconds to analyse, and 50 ms or more to fetch.
_FILES_AHEAD = 32
_FETCHED_AT_ONCE = FIRST_BLOCKS * BLOCK_BYTES
_BYTES_AHEAD = 2 * _FETCHED_AT_ONCE


class FileReader:
    """One file, whose first blocks are fetched from the moment that this exists."""

    def __init__(self, file: StoredFile) -> None:
        self.file = file
        self._opening: AbstractContextManager[BinaryIO] | None = None
        if file.version:
            with suppress(Unavailable):  # `open` meets it again.
                self._opening = open_stored(file, eager=True)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        if self.file.uri.endswith("/"):
            there = is_local(self.file.uri) and is_folder(self.file.uri)
            raise Unavailable(self.file.uri, "the folder cannot be listed" if there else "no such file or folder")
        if not self.file.version:
            self.file = stat(self.file.access_url or self.file.uri)._replace(uri=self.file.uri)
        try:
            with self._opening or open_stored(self.file, eager=True) as opened:
                yield opened
        except OSError as error:
            raise local_fault(error, self.file.uri) from error
        except Missing:
            folder = self.file.uri.rpartition("/")[0]
            if is_local(folder) and next(list_files(folder), None) is None:
                raise StorageFault(
                    f"all files of {folder} have gone since they were listed: is it still mounted?"
                ) from None
            raise


def read_ahead(files: Iterable[StoredFile]) -> Iterator[FileReader]:
    waiting: deque[FileReader] = deque()
    waiting_bytes = 0
    for file in files:
        waiting.append(FileReader(file))
        waiting_bytes += min(file.size_bytes, _FETCHED_AT_ONCE)
        while len(waiting) > _FILES_AHEAD or waiting_bytes >= _BYTES_AHEAD:
            waiting_bytes -= min(waiting[0].file.size_bytes, _FETCHED_AT_ONCE)
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()
