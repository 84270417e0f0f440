"""A file as a decoding library sees it. Its callbacks cannot raise, so a fault is kept until it has returned."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from birdseg_transforms.audio.riff import read_exactly

MAX_POSITION = 2**63 - 1


class GuardedFile:
    def __init__(self, file: BinaryIO) -> None:
        self.size = self.stated_size = file.seek(0, os.SEEK_END)
        self._file, self._position = file, 0
        self._fault: BaseException | None = None

    @property
    def is_exhausted(self) -> bool:
        return self._position >= self.size

    @contextmanager
    def raising_faults(self) -> Iterator[None]:
        try:
            yield
        finally:
            if self._fault is not None:
                raise self._fault from self._fault.__cause__

    def read(self, size: int) -> bytes:
        """Between its real end and `stated_size`, the file holds zeros."""
        if self._fault is not None:
            return b""
        try:
            data = bytes(size) if self.size < self._position < self.stated_size else self.read_at(self._position, size)
        except BaseException as fault:
            self._fault = fault
            return b""
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = min(max(0, offset + (0, self._position, self.stated_size)[whence]), MAX_POSITION)
        return self._position

    def tell(self) -> int:
        return self._position

    def read_at(self, offset: int, size: int) -> bytes:
        return read_exactly(self._file, offset, min(size, self.size - offset))
