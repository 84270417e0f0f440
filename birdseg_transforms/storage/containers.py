"""The members of tar and zip files, read in the order in which they are stored."""

import errno
import io
import lzma
import posixpath
import struct
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import IO, Any, BinaryIO, NamedTuple, cast

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.storage.readers import WindowReader
from birdseg_transforms.storage.uris import as_text, member_uri, path_of

Opener = Callable[[], AbstractContextManager[BinaryIO]]

MAX_UNPACKED_BYTES = 64 << 30
_SPOOL_IN_MEMORY_BYTES = 32 << 20
_KINDS = {".tar": "tar", ".tar.gz": "tar", ".tgz": "tar", ".tar.bz2": "tar", ".tar.xz": "tar", ".zip": "zip"}
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, struct.error)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_ZIP_LOCAL_HEADER = struct.Struct("<26xHH")
_ZIP_ENCRYPTED = 0x1


class DamagedContainer(BirdsegError):
    """The content of a tar or zip file is bad. The message is the cause alone."""


class NoRoom(BirdsegError):
    """A member cannot be unpacked on this machine. The message is the cause alone."""


class Member(NamedTuple):
    """`open` works only until the next member is asked for. `offset` is where a plain tar holds its bytes."""

    uri: str
    size_bytes: int
    open: Opener
    offset: int | None = None


def container_kind(uri: str) -> str | None:
    path = path_of(uri).lower()
    return next((kind for suffix, kind in _KINDS.items() if path.endswith(suffix)), None)


def members(file: BinaryIO, uri: str) -> Iterator[Member]:
    """The regular files in a container. Raises `DamagedContainer` after those that precede the damage."""
    kind = container_kind(uri) or "tar"
    with _damage_reported():
        for name, size, opener, offset in _zip_members(file) if kind == "zip" else _tar_members(file):
            # `::/` would read as the end of the member's name.
            path = posixpath.normpath(as_text(name).lstrip("/")).replace("::/", ":/")
            yield Member(member_uri(kind, path, uri), size, opener, offset)


def _tar_members(file: BinaryIO) -> Iterator[tuple[str, int, Opener, int | None]]:
    file_size = file.seek(0, io.SEEK_END)
    file.seek(0)
    with tarfile.open(fileobj=file) as tar:
        stream: Any = tar.fileobj
        while entry := tar.next():
            if entry.isreg() and stream is file and not entry.issparse():
                size = min(entry.size, file_size - entry.offset_data)
                yield entry.name, size, WindowReader(file, entry.offset_data, size).buffered, entry.offset_data
            elif entry.isreg():
                yield entry.name, entry.size, partial(unpacked, partial(tar.extractfile, entry), entry.size), None
        # tarfile takes a cut or a bad header for the end. The real end is a block of zeros.
        stream.seek(tar.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError(f"it breaks off at byte {tar.offset:,}")


def _zip_members(file: BinaryIO) -> Iterator[tuple[str, int, Opener, None]]:
    def open_entry(entry: zipfile.ZipInfo) -> AbstractContextManager[BinaryIO]:
        if entry.flag_bits & _ZIP_ENCRYPTED:
            raise DamagedContainer("encrypted zip member")
        if entry.compress_type != zipfile.ZIP_STORED or entry.file_size <= _SPOOL_IN_MEMORY_BYTES:
            return unpacked(partial(archive.open, entry), entry.file_size)
        with _damage_reported():
            file.seek(entry.header_offset)
            header_bytes = _ZIP_LOCAL_HEADER.size + sum(_ZIP_LOCAL_HEADER.unpack(file.read(_ZIP_LOCAL_HEADER.size)))
        start = entry.header_offset + header_bytes
        return WindowReader(file, start, min(entry.file_size, file_size - start)).buffered()

    file_size = file.seek(0, io.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        for entry in sorted(archive.infolist(), key=lambda entry: entry.header_offset):
            if not entry.is_dir():
                yield entry.filename, entry.file_size, partial(open_entry, entry), None


@contextmanager
def unpacked(open_stream: Callable[[], IO[bytes] | None], size: int = 0) -> Iterator[BinaryIO]:
    """A decoder seeks, and each step back in a compressed stream would unpack it again from its start."""
    with tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY_BYTES) as copy:
        with _damage_reported(), cast(IO[bytes], open_stream()) as stream:
            while max(size, copy.tell()) <= MAX_UNPACKED_BYTES and (block := stream.read(1 << 20)):
                _write(copy, block)
        if max(size, copy.tell()) > MAX_UNPACKED_BYTES:
            raise DamagedContainer(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB")
        yield WindowReader(cast(BinaryIO, copy), 0, copy.tell()).buffered()


def _write(copy: IO[bytes], block: bytes) -> None:
    try:
        copy.write(block)
        copy.flush()
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        with suppress(OSError):  # Closing tries once more to write what is buffered.
            copy.close()
        raise NoRoom("unpacked, it does not fit in the temporary folder: set TMPDIR") from None


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, NotImplementedError, ValueError, OverflowError, OSError) as error:
        # gzip and bz2 raise OSError without a number, and a bad offset makes a seek invalid. The rest is the disk's.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        cause = str(error).partition("\n")[0].rstrip(":") or "it ends early"
        raise DamagedContainer(f"damaged container: {cause}") from error
