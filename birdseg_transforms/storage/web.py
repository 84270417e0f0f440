"""Files on web servers, and fetching a whole file where a server gives no ranges."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, BinaryIO

import aiohttp
import fsspec

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.storage.faults import stall_s, with_retries
from birdseg_transforms.storage.remote import Page, RemoteStore, scratch_path
from birdseg_transforms.storage.store import StoredFile


class WebStore(RemoteStore):
    """One file on a web server. It is asked for by the URL as given, which may be signed."""

    def is_folder(self, uri: str) -> bool:
        return False

    def open(self, file: StoredFile, block_size: int, *, eager: bool) -> AbstractContextManager[BinaryIO]:
        if file.size_bytes and (file.size_bytes <= block_size or with_retries(self._serves_ranges, file.uri)):
            return super().open(file, block_size, eager=eager)
        return downloaded(file.uri, lambda copy: self.fs.get_file(self.url, copy))

    def _serves_ranges(self) -> bool:
        async def probe() -> bool:
            session = await self.fs.set_session()
            options = {**self.fs.kwargs, "headers": {**self.fs.kwargs.get("headers", {}), "Range": "bytes=0-0"}}
            async with session.get(self.fs.encode_url(self.url), raise_for_status=True, **options) as response:
                return bool(response.status == 206)

        return bool(fsspec.asyn.sync(self.fs.loop, probe))

    def _connect(self, url: str) -> Any:
        client = {
            **session_options(),
            **fsspec.config.conf.get("https", fsspec.config.conf.get("http", {})).get("client_kwargs", {}),
        }
        # Requoting a signed URL would break its signature.
        encoded = "?" in url and url.isascii() and " " not in url
        # fsspec's own retries would log the signature.
        return fsspec.filesystem("https", encoded=encoded, retries=0, client_kwargs=client)

    def _path(self, uri: str) -> str:
        return self.url

    def _list_page(self, uri: str, token: str | None) -> Page:
        raise BirdsegError(f"a web server cannot be listed: {uri}")

    def _put(self, uri: str, content: bytes | str) -> None:
        raise BirdsegError(f"cannot write to a web server: {uri}")


def session_options() -> dict[str, Any]:
    """By itself, aiohttp passes over `HTTP_PROXY`, and gives up on any request after five minutes."""
    return {
        "timeout": aiohttp.ClientTimeout(total=None, sock_connect=stall_s(), sock_read=stall_s()),
        "trust_env": True,
    }


@contextmanager
def downloaded(uri: str, download: Callable[[str], object]) -> Iterator[BinaryIO]:
    with scratch_path() as copy:
        with_retries(lambda: download(copy), uri)
        with open(copy, "rb") as opened:
            yield opened
