"""Seekable files over ranges of bytes that lie elsewhere."""

import io
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, BinaryIO, cast

# An eager reader asks for these at once, so that it need not wait for its second block.
FIRST_BLOCKS = 2
_BLOCKS_AHEAD = 3
# Besides those ahead: the one being read, and the file's first and last, where decoders look for metadata.
_BLOCKS_KEPT = _BLOCKS_AHEAD + 3
# Python's own size is more than a small block, so a look at a header would fetch several.
_BUFFER_BYTES = 8 << 10
fetchers = ThreadPoolExecutor(64, thread_name_prefix="birdseg-fetch")


class _SizedReader(io.RawIOBase):
    def __init__(self, size: int) -> None:
        self._size = size
        self._position = 0

    def buffered(self) -> BinaryIO:
        """The buffer joins short reads, and serves a decoder's many small ones without Python."""
        return cast(BinaryIO, io.BufferedReader(self, _BUFFER_BYTES))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        wanted = min(len(buffer), self._size - self._position)
        if wanted <= 0:
            return 0
        data = self._read_at(self._position, wanted)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _read_at(self, position: int, at_most: int) -> bytes | memoryview:
        raise NotImplementedError


class WindowReader(_SizedReader):
    """A stretch of another file."""

    def __init__(self, file: BinaryIO, start: int, size: int) -> None:
        super().__init__(size)
        self._file, self._start = file, start

    def _read_at(self, position: int, at_most: int) -> bytes:
        self._file.seek(self._start + position)
        return self._file.read(at_most)


class BlockReader(_SizedReader):
    """A remote file, fetched in aligned blocks by `fetch(start, end)`. An `eager` one fetches while it is read."""

    def __init__(self, fetch: Callable[[int, int], bytes], size: int, block_size: int, *, eager: bool) -> None:
        super().__init__(size)
        self._fetch, self._block_size, self._eager = fetch, block_size, eager
        self._blocks: dict[int, Future[bytes]] = {}
        self._ahead_of = -1
        for index in range(min(FIRST_BLOCKS, -(-size // block_size)) if eager else 0):
            self._request(index)

    def close(self) -> None:
        for block in self._blocks.values():
            block.cancel()
        self._blocks.clear()
        super().close()

    def _read_at(self, position: int, at_most: int) -> memoryview:
        index, offset = divmod(position, self._block_size)
        block = self._request(index)
        if self._eager and index != self._ahead_of:
            self._ahead_of = index
            for later in range(index + 1, min(index + 1 + _BLOCKS_AHEAD, -(-self._size // self._block_size))):
                self._request(later)
        return memoryview(block.result())[offset : offset + at_most]

    def _request(self, index: int) -> Future[bytes]:
        start = index * self._block_size
        end = min(start + self._block_size, self._size)
        block = self._blocks.pop(index) if index in self._blocks else fetchers.submit(self._fetch, start, end)
        self._blocks[index] = block
        if len(self._blocks) > _BLOCKS_KEPT:
            self._blocks.pop(next(iter(self._blocks))).cancel()
        return block
