"""The operations on files, for any path or URL."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from importlib import import_module
from typing import BinaryIO

from birdseg_transforms.storage.containers import DamagedContainer, Member, NoRoom, members
from birdseg_transforms.storage.faults import Missing, Unavailable
from birdseg_transforms.storage.local import LocalStore
from birdseg_transforms.storage.readers import WindowReader
from birdseg_transforms.storage.store import BLOCK_BYTES, Store, StoredFile
from birdseg_transforms.storage.uris import (
    AZURE_SCHEMES,
    WEB_SCHEMES,
    Url,
    access_url,
    canonical_uri,
    container_of,
    split_member,
    split_scheme,
    with_login,
)

_HEADER_BLOCK_BYTES = 1 << 18
_STORES = {
    "gs": ("buckets", "GoogleStore"),
    "s3": ("buckets", "S3Store"),
    **dict.fromkeys(AZURE_SCHEMES, ("buckets", "AzureStore")),
    **dict.fromkeys(WEB_SCHEMES, ("web", "WebStore")),
    **dict.fromkeys(("sftp", "ssh"), ("sessions", "SftpStore")),
    "ftp": ("sessions", "FtpStore"),
}


def store_for(url: str) -> Store:
    scheme = split_scheme(url)[0]
    if scheme == "file":
        return LocalStore()
    # Importing a store's library takes a noticeable share of a small job.
    module, name = _STORES.get(scheme, ("remote", "RemoteStore"))
    store: Store = getattr(import_module(f"{__package__}.{module}"), name)(with_login(url))
    return store


def stat(url: Url) -> StoredFile:
    store, uri = _locate(url)
    return store.stat(uri)._replace(access_url=access_url(url))


def exists(url: Url) -> bool:
    """Whether there is a file or a folder."""
    try:
        stat(url)
    except Unavailable as error:
        # Rights on `bucket/2026/*` do not cover the key `2026`.
        if (found := is_folder(url)) or isinstance(error, Missing):
            return found
        raise
    return True


def is_folder(url: Url) -> bool:
    store, uri = _locate(url)
    return store.is_folder(uri)


def list_files(folder_url: Url, prune: Callable[[str], bool] = lambda _: False) -> Iterator[StoredFile]:
    """Every file below a folder, in no stated order. A folder that does not exist is empty.

    Folders for whose URI `prune` holds need not be entered.
    """
    store, uri = _locate(folder_url)
    credentials = access_url(folder_url)
    files = store.list_files(uri, prune)
    return (file._replace(access_url=credentials) for file in files) if credentials else files


def read_bytes(url: Url) -> bytes:
    if split_member(os.fspath(url)):
        with open_binary(url) as file:
            return file.read()
    store, uri = _locate(url)
    return store.read(uri)


def write_bytes(url: Url, data: bytes) -> None:
    """Publish a whole file at once, making its folder if need be."""
    store, uri = _locate(url)
    store.write(uri, data)


def open_for_writing(url: Url) -> AbstractContextManager[BinaryIO]:
    """`write_bytes` for a large file. It is published when the context is left without an exception."""
    store, uri = _locate(url)
    return store.create(uri)


def delete(url: Url) -> None:
    store, uri = _locate(url)
    store.delete(uri)


@contextmanager
def open_binary(url: Url, block_size: int = BLOCK_BYTES) -> Iterator[BinaryIO]:
    """A seekable file, or a member such as `tar://a.wav::gs://bucket/b.tar`. Remote reads are retried."""
    uri, file = canonical_uri(url), stat(container_of(os.fspath(url)))
    with open_stored(file, block_size) as opened:
        if uri == file.uri:
            yield opened
            return
        if window := _windows(file).get(uri):
            yield WindowReader(opened, *window).buffered()
            return
        try:
            for member in _members(opened, file):
                if member.uri == uri:
                    with member.open() as inner:
                        yield inner
                    return
        except (DamagedContainer, NoRoom) as damage:
            raise Unavailable(uri, str(damage)) from damage
        raise Missing(uri)


def list_members(url: Url) -> Iterator[Member]:
    """The files in a tar or zip file. Raises `Unavailable` after those that precede any damage."""
    file = stat(url)
    with open_stored(file, _HEADER_BLOCK_BYTES) as opened:
        try:
            yield from _members(opened, file)
        except DamagedContainer as damage:
            raise Unavailable(file.uri, str(damage)) from damage


def _members(opened: BinaryIO, file: StoredFile) -> Iterator[Member]:
    windows = _windows(file)
    for member in members(opened, file.uri):
        if member.offset is not None:
            windows.setdefault(member.uri, (member.offset, member.size_bytes))
        yield member


@lru_cache(64)
def _windows(file: StoredFile) -> dict[str, tuple[int, int]]:
    """The offset and size of the members passed so far in this version of a tar, which has no index of its own."""
    return {}


def open_stored(
    file: StoredFile, block_size: int = BLOCK_BYTES, *, eager: bool = False
) -> AbstractContextManager[BinaryIO]:
    """Open a listed file without examining it again. See `Store.open`."""
    return store_for(file.access_url or file.uri).open(file, block_size, eager=eager)


def _locate(url: Url) -> tuple[Store, str]:
    uri = canonical_uri(url)
    return store_for(access_url(url) or uri), uri
