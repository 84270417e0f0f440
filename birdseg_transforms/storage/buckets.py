"""Object stores. fsspec finds their credentials. They are listed by pages, which fsspec would gather in memory."""

import os
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, BinaryIO

import fsspec
from fsspec.asyn import sync

from birdseg_transforms.storage import remote
from birdseg_transforms.storage.faults import stall_s
from birdseg_transforms.storage.remote import Info, Page, RemoteStore
from birdseg_transforms.storage.store import StoredFile
from birdseg_transforms.storage.uris import split_scheme
from birdseg_transforms.storage.web import downloaded, session_options

_UNPACKED_BY_SERVER = "+gzip"


class _BucketStore(RemoteStore):
    def _path(self, uri: str) -> str:
        return split_scheme(uri)[1]

    def _put(self, uri: str, content: bytes | str) -> None:
        self._upload(self._path(uri), content)

    def _remove(self, uri: str) -> None:
        self.fs.rm_file(self._path(uri))

    def _bucket_and_key(self, uri: str) -> tuple[str, str]:
        bucket, _, key = self._path(uri).partition("/")
        return bucket, key


class GoogleStore(_BucketStore):
    def open(self, file: StoredFile, block_size: int, *, eager: bool) -> AbstractContextManager[BinaryIO]:
        """An object with `Content-Encoding: gzip` comes whole and unpacked, whatever range is asked for."""
        if file.version.endswith(_UNPACKED_BY_SERVER):
            return downloaded(file.uri, lambda copy: self.fs.get_file(self._path(file.uri), copy, consistency="none"))
        return super().open(file, block_size, eager=eager)

    def _stored(self, uri: str, info: Info) -> StoredFile:
        file = super()._stored(uri, info)
        return (
            file._replace(version=file.version + _UNPACKED_BY_SERVER) if info.get("contentEncoding") == "gzip" else file
        )

    def _connect(self, url: str) -> Any:
        # The class that fsspec would choose also asks a gRPC service about each bucket, which needs more rights.
        from gcsfs.core import GCSFileSystem

        emulator, session = os.environ.get("STORAGE_EMULATOR_HOST"), session_options()
        options = {"token": "anon", "endpoint_url": emulator} if emulator and "://" in emulator else {}
        session |= fsspec.config.conf.get("gcs", {}).get("session_kwargs", {})
        return GCSFileSystem(
            use_listings_cache=False, requests_timeout=session["timeout"], session_kwargs=session, **options
        )

    def _info(self, uri: str) -> Info:
        bucket, key = self._bucket_and_key(uri)
        return (
            {**self.fs.call("GET", "b/{}/o/{}", bucket, key, json_out=True), "type": "file"}
            if key
            else {"type": "directory"}
        )

    def _list_page(self, uri: str, token: str | None) -> Page:
        bucket, prefix = self._bucket_and_key(f"{uri}/")
        query = {"prefix": prefix or None, "pageToken": token, "maxResults": remote.PAGE_SIZE}
        fields = "nextPageToken,items(name,size,generation,contentEncoding)"
        page = self.fs.call("GET", "b/{}/o", bucket, json_out=True, fields=fields, **query)
        return [(item["name"].removeprefix(prefix), item) for item in page.get("items", [])], page.get("nextPageToken")


class S3Store(_BucketStore):
    def _connect(self, url: str) -> Any:
        config = {"read_timeout": stall_s(), **fsspec.config.conf.get("s3", {}).get("config_kwargs", {})}
        return fsspec.filesystem("s3", use_listings_cache=False, config_kwargs=config)

    def _info(self, uri: str) -> Info:
        bucket, key = self._bucket_and_key(uri)
        if not key:
            return {"type": "directory"}
        head = self.fs.call_s3("head_object", self.fs.req_kw, Bucket=bucket, Key=key)
        return {**head, "size": head["ContentLength"], "type": "file"}

    def _list_page(self, uri: str, token: str | None) -> Page:
        bucket, prefix = self._bucket_and_key(f"{uri}/")
        query = {"Prefix": prefix, "MaxKeys": remote.PAGE_SIZE, **({"ContinuationToken": token} if token else {})}
        page = self.fs.call_s3("list_objects_v2", self.fs.req_kw, Bucket=bucket, **query)
        entries = [(item["Key"][len(prefix) :], {**item, "size": item["Size"]}) for item in page.get("Contents", [])]
        return entries, page.get("NextContinuationToken")


class AzureStore(_BucketStore):
    """It uses the client that adlfs makes. adlfs's own methods would cut a name at `?` or `#`."""

    def _connect(self, url: str) -> Any:
        account = split_scheme(url)[1].partition("/")[0].partition("@")[2].partition(".")[0]
        return fsspec.filesystem("abfs", **({"account_name": account} if account else {}))

    def _info(self, uri: str) -> Info:
        if not self._bucket_and_key(uri)[1]:
            return {"type": "directory"}
        return _blob_info(
            self._call(uri, lambda container, key, limits: container.get_blob_client(key).get_blob_properties(**limits))
        )

    def _list_page(self, uri: str, token: str | None) -> Page:
        async def page(container: Any, prefix: str, limits: Info) -> Page:
            blobs = container.list_blobs(prefix or None, ["metadata"], results_per_page=remote.PAGE_SIZE, **limits)
            pages = blobs.by_page(token)
            found = [(blob.name.removeprefix(prefix), _blob_info(blob)) async for blob in await anext(pages)]
            return [entry for entry in found if entry[1]["type"] == "file"], pages.continuation_token

        entries: Page = self._call(f"{uri}/", page)
        return entries

    def _get(self, uri: str, start: int | None, end: int | None) -> bytes:
        async def get(container: Any, key: str, limits: Info) -> Any:
            length = None if start is None or end is None else end - start
            return await (await container.download_blob(key, start, length, decompress=False, **limits)).readall()

        return bytes(self._call(uri, get))

    def _put(self, uri: str, content: bytes | str) -> None:
        with nullcontext(content) if isinstance(content, bytes) else open(content, "rb") as data:
            self._call(uri, lambda container, key, limits: container.upload_blob(key, data, overwrite=True, **limits))

    def _remove(self, uri: str) -> None:
        self._call(uri, lambda container, key, limits: container.delete_blob(key, **limits))

    def _call(self, uri: str, request: Callable[[Any, str, Info], Awaitable[Any]]) -> Any:
        async def run() -> Any:
            container = self.fs.service_client.get_container_client(bucket.partition("@")[0])
            return await request(container, key, {"retry_total": 0, "read_timeout": stall_s()})

        bucket, key = self._bucket_and_key(uri)
        return sync(self.fs.loop, run)


def _blob_info(blob: Any) -> Info:
    """An account with a hierarchical namespace lists its folders as empty blobs."""
    is_folder = (blob.metadata or {}).get("hdi_isfolder") == "true"
    return {"type": "directory" if is_folder else "file", "size": blob.size, "etag": blob.etag}
