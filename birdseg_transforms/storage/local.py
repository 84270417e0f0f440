"""The local file system, without fsspec: a few system calls for each file, and no pattern in any name."""

import os
import secrets
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from birdseg_transforms.storage.faults import Changed, Missing, StorageFault, Unavailable, local_fault
from birdseg_transforms.storage.store import UNFINISHED_SUFFIX, StoredFile
from birdseg_transforms.storage.uris import LOCAL, follow_links, local_path, local_uri


class LocalStore:
    def stat(self, uri: str) -> StoredFile:
        with _faults_of(uri):
            status = os.stat(local_path(uri))
        if not stat.S_ISREG(status.st_mode):
            raise Missing(uri, "not a file")
        return StoredFile(uri, status.st_size, _version(status))

    def is_folder(self, uri: str) -> bool:
        return os.path.isdir(local_path(uri))

    def list_files(self, uri: str, prune: Callable[[str], bool]) -> Iterator[StoredFile]:
        """A folder that cannot be listed appears as an unexamined file whose URI ends in a slash."""
        pending = [local_path(uri)]
        seen = set(pending)
        while pending:
            folder = pending.pop()
            try:
                with _faults_of(local_uri(folder)), os.scandir(folder) as entries:
                    for entry in entries:
                        path = follow_links(entry.path) if entry.is_symlink() else entry.path
                        if not _is_folder(entry):
                            yield from _examine(entry, local_uri(path))
                        elif path not in seen and not prune(local_uri(path)):
                            seen.add(path)
                            pending.append(path)
            except Missing:
                continue
            except Unavailable:
                yield StoredFile(f"{local_uri(folder)}/", 0, "")

    def read(self, uri: str) -> bytes:
        with _faults_of(uri), open(local_path(uri), "rb") as file:
            return file.read()

    @contextmanager
    def open(self, file: StoredFile, block_size: int, *, eager: bool) -> Iterator[BinaryIO]:
        with _faults_of(file.uri), open(local_path(file.uri), "rb") as opened:
            yield opened
            if _version(os.fstat(opened.fileno())) != file.version:
                raise Changed(file.uri)

    def write(self, uri: str, data: bytes) -> None:
        with self.create(uri) as file:
            file.write(data)

    @contextmanager
    def create(self, uri: str) -> Iterator[BinaryIO]:
        path = local_path(uri)
        folder = os.path.dirname(path)
        # Hidden and without the suffix, so that no reader of the folder's Parquet files meets it.
        unfinished = os.path.join(folder, f".{secrets.token_hex(8)}{UNFINISHED_SUFFIX}")
        try:
            os.makedirs(folder, exist_ok=True)
            with open(unfinished, "xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(unfinished, path)
            _sync_folder(folder)
        except OSError as error:
            raise StorageFault(f"cannot write {uri}: {str(error.strerror).lower()}") from error
        finally:
            with suppress(OSError):
                os.unlink(unfinished)

    def delete(self, uri: str) -> None:
        with suppress(Missing), _faults_of(uri):
            os.unlink(local_path(uri))
            _sync_folder(os.path.dirname(local_path(uri)))


def change_stamp(uri: str) -> str | None:
    """What tells a local file from another of the same size and modification time that has taken its place."""
    try:
        status = os.stat(local_path(uri)) if uri.startswith(LOCAL) else None
    except OSError:
        return None
    return status and f"{status.st_ino}-{status.st_ctime_ns}"


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """`is_dir` raises for a link that leads to itself."""
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()


def _examine(entry: os.DirEntry[str], uri: str) -> Iterator[StoredFile]:
    try:
        status = entry.stat()
    except OSError:
        yield StoredFile(uri, 0, "")
    else:
        if stat.S_ISREG(status.st_mode):
            yield StoredFile(uri, status.st_size, _version(status))


def _version(status: os.stat_result) -> str:
    return f"{status.st_size}-{status.st_mtime_ns}"


def _sync_folder(folder: str) -> None:
    """After a power cut, a later change must not outlive this one. Some network file systems refuse the call."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _faults_of(uri: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise local_fault(error, uri) from error
