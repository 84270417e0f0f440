"""What all stores on a network share: retries, reading in blocks, and noticing a file that changes meanwhile.

A subclass makes the single requests. This class itself makes them of any fsspec file system.
"""

import os
import secrets
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from functools import partial
from typing import Any, BinaryIO

import fsspec

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.storage.faults import Changed, Missing, with_retries
from birdseg_transforms.storage.readers import BlockReader, fetchers
from birdseg_transforms.storage.store import UNFINISHED_SUFFIX, StoredFile
from birdseg_transforms.storage.uris import split_scheme

Info = dict[str, Any]
# Names relative to a folder, and the token of the next page if there is one.
Page = tuple[list[tuple[str, Info]], str | None]

PAGE_SIZE = 1000
_EXTRAS = {"s3": "s3", "abfs": "azure", "abfss": "azure", "az": "azure", "sftp": "sftp", "ssh": "sftp"}


class RemoteStore:
    def __init__(self, url: str) -> None:
        self.url = url
        try:
            self.fs = self._connect(url)
        except (ImportError, TypeError, ValueError) as error:
            scheme = split_scheme(url)[0]
            lacks_extra = isinstance(error, ImportError) and scheme in _EXTRAS
            advice = f"pip install 'birdseg-transforms[{_EXTRAS[scheme]}]'" if lacks_extra else error
            raise BirdsegError(f"cannot use {scheme}:// URLs: {advice}") from None

    def stat(self, uri: str) -> StoredFile:
        info = self._ask(self._info, uri)
        if info["type"] != "file":
            raise Missing(uri, "not a file")
        return self._stored(uri, info)

    def is_folder(self, uri: str) -> bool:
        return next(self.list_files(uri, lambda _: False), None) is not None

    def list_files(self, uri: str, prune: Callable[[str], bool]) -> Iterator[StoredFile]:
        token = None
        with suppress(Missing):
            while True:
                entries, token = self._ask(self._list_page, uri, token)
                yield from (self._stored(f"{uri}/{name}", info) for name, info in entries if name and name[-1] != "/")
                if not token:
                    return

    def read(self, uri: str) -> bytes:
        return self._ask(self._get, uri, None, None)

    def open(self, file: StoredFile, block_size: int, *, eager: bool) -> AbstractContextManager[BinaryIO]:
        watch = _Watch(file, partial(self._fetch, file), partial(self._check_unchanged, file), eager=eager)
        return watch.over(BlockReader(watch.fetch, file.size_bytes, block_size, eager=eager).buffered())

    def write(self, uri: str, data: bytes) -> None:
        self._ask(self._put, uri, data)

    @contextmanager
    def create(self, uri: str) -> Iterator[BinaryIO]:
        with scratch_path() as copy:
            with open(copy, "wb") as file:
                yield file
            self._ask(self._put, uri, copy)

    def delete(self, uri: str) -> None:
        with suppress(Missing):
            self._ask(self._remove, uri)

    def _ask[Value](self, request: Callable[..., Value], uri: str, *more: Any) -> Value:
        return with_retries(partial(request, uri, *more), uri)

    def _check_unchanged(self, file: StoredFile) -> None:
        if self.stat(file.uri).version != file.version:
            raise Changed(file.uri)

    def _fetch(self, file: StoredFile, start: int, end: int) -> bytes:
        def request(uri: str) -> bytes:
            # One byte past the end shows a file that has grown, without another request.
            data = self._get(uri, start, end + (end == file.size_bytes))
            if len(data) != end - start:
                self._check_unchanged(file)
                raise ConnectionError(f"asked for {end - start} bytes and got {len(data)}")
            return data

        return self._ask(request, file.uri)

    def _stored(self, uri: str, info: Info) -> StoredFile:
        size = int(info["size"] or 0)
        tag = info.get("generation") or info.get("ETag") or info.get("etag")
        modified = next(
            filter(None, map(info.get, ("Last-Modified", "mtime", "modify", "last_modified", "created"))), ""
        )
        modified = modified.timestamp() if isinstance(modified, datetime) else modified
        return StoredFile(uri, size, str(tag).strip('"') if tag else f"{size}-{modified}")

    def _connect(self, url: str) -> Any:
        return fsspec.url_to_fs(url, use_listings_cache=False)[0]

    def _path(self, uri: str) -> str:
        return str(fsspec.core.strip_protocol(uri))

    def _info(self, uri: str) -> Info:
        return dict(self.fs.info(self._path(uri)))

    def _list_page(self, uri: str, token: str | None) -> Page:
        prefix = f"{self._path(uri)}/"
        found = self.fs.find(prefix, detail=True)
        return [(name.removeprefix(prefix), info) for name, info in found.items() if name.startswith(prefix)], None

    def _get(self, uri: str, start: int | None, end: int | None) -> bytes:
        return bytes(self.fs.cat_file(self._path(uri), start=start, end=end))

    def _put(self, uri: str, content: bytes | str) -> None:
        """`content` is bytes, or a local file's path. This may be a real file system, where only a rename is atomic."""
        path = self._path(uri)
        self.fs.makedirs(path.rpartition("/")[0], exist_ok=True)
        self._upload(unfinished := unfinished_beside(path), content)
        # fsspec's own `mv` would take brackets for a pattern.
        if type(self.fs).mv is fsspec.AbstractFileSystem.mv:
            self.fs.cp_file(unfinished, path)
            self.fs.rm_file(unfinished)
        else:
            self.fs.mv(unfinished, path)

    def _upload(self, path: str, content: bytes | str) -> None:
        if isinstance(content, bytes):
            self.fs.pipe_file(path, content)
        else:
            self.fs.put_file(content, path)

    def _remove(self, uri: str) -> None:
        if self.fs.exists(self._path(uri)):  # They differ in what they raise for a missing file.
            self.fs.rm_file(self._path(uri))


class _Watch:
    """Checks that a file is unchanged after its last block has come. An eager reader does so while it decodes."""

    def __init__(
        self, file: StoredFile, fetch: Callable[[int, int], bytes], check: Callable[[], None], *, eager: bool
    ) -> None:
        self._fetch, self._check, self._eager = fetch, check, eager
        self._lock, self._unfetched_bytes, self._requests = threading.Lock(), file.size_bytes, 0
        self._checking: Future[None] | None = None

    def fetch(self, start: int, end: int) -> bytes:
        data = self._fetch(start, end)
        with self._lock:
            self._unfetched_bytes, self._requests = self._unfetched_bytes - len(data), self._requests + 1
            has_all = self._eager and self._requests > 1 and self._unfetched_bytes == 0
            self._checking = fetchers.submit(self._check) if has_all else None
        return data

    @contextmanager
    def over(self, opened: BinaryIO) -> Iterator[BinaryIO]:
        with opened:
            yield opened
        if checking := self._checking:
            checking.result()
        elif self._requests > 1 or self._unfetched_bytes:
            self._check()


def unfinished_beside(path: str) -> str:
    return f"{path.rpartition('/')[0]}/.{secrets.token_hex(8)}{UNFINISHED_SUFFIX}"


@contextmanager
def scratch_path() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        yield os.path.join(folder, "copy")
