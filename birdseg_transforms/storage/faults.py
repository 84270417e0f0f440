"""Telling an outage, which is retried and then fails the job, from one object that cannot be had."""

import errno
import ftplib
import os
import random
import re
import time
from collections.abc import Callable, Iterator
from typing import Any

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.storage.uris import WEB_SCHEMES, split_scheme, without_secrets

PATIENCE_VARIABLE = "BIRDSEG_RETRY_SECONDS"
STALL_VARIABLE = "BIRDSEG_STALL_SECONDS"
_DEFAULT_PATIENCE_S = 60
_DEFAULT_STALL_S = 60
_FIRST_PAUSE_S = 0.1
_LONGEST_PAUSE_S = 15
_MACHINE_FAULTS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EMFILE, errno.ENFILE, errno.ENOMEM}
_MOUNT_FAULTS = {errno.ESTALE, errno.ETIMEDOUT, errno.ENOTCONN, errno.EHOSTDOWN, errno.EHOSTUNREACH}
_REFUSALS = {401: "not authorized (401)", 403: "forbidden (403)", 416: "it changed while it was being read"}
_HOPELESS = {"ValueError", "NotImplementedError", "ParamValidationError", "InvalidUrlClientError"}
_NO_LOGIN = {
    "NoCredentialsError",
    "DefaultCredentialsError",
    "ClientAuthenticationError",
    "AuthenticationException",
    "BadAuthenticationType",
    "BadHostKeyException",
}
# FTP has one code for a file that is missing and for one that is forbidden.
_DENIED = re.compile("denied|privilege", re.IGNORECASE)
_COLD = ("InvalidObjectState", "BlobArchived")
_FOR_PUBLIC_DATA = {"gs": "FSSPEC_GCS_TOKEN=anon", "s3": "FSSPEC_S3_ANON=true", "abfs": "AZURE_STORAGE_ANON=true"}
_FOR_REQUESTER_PAYS = {"gs": "FSSPEC_GCS_REQUESTER_PAYS=YOUR-PROJECT", "s3": "FSSPEC_S3_REQUESTER_PAYS=true"}


class StorageFault(BirdsegError):
    """Storage itself is failing. That says nothing about the file."""


class Unavailable(BirdsegError):
    """One file is forbidden, in cold storage, gone or changing. Its neighbours may be fine."""

    def __init__(self, uri: str, reason: str) -> None:
        super().__init__(uri, reason)
        self.uri, self.reason = uri, reason

    def __str__(self) -> str:
        return f"{self.uri}: {self.reason}"


class Missing(Unavailable):
    def __init__(self, uri: str, reason: str = "no such file") -> None:
        super().__init__(uri, reason)


class Changed(Unavailable):
    def __init__(self, uri: str, reason: str = "it changed since it was listed") -> None:
        super().__init__(uri, reason)


def local_fault(error: OSError, uri: str) -> BirdsegError:
    reason = (error.strerror or str(error)).lower()
    if error.errno in _MACHINE_FAULTS | _MOUNT_FAULTS:
        return StorageFault(f"{uri}: {reason}")
    return Missing(uri) if isinstance(error, FileNotFoundError | NotADirectoryError) else Unavailable(uri, reason)


def seconds_from(variable: str, default_s: float) -> float:
    try:
        return float(os.environ.get(variable, default_s))
    except ValueError:
        raise BirdsegError(f"{variable} must be a number of seconds, not {os.environ[variable]!r}") from None


def stall_s() -> float:
    """How long a server may be silent. A request may take any time while data flow."""
    return seconds_from(STALL_VARIABLE, _DEFAULT_STALL_S)


def with_retries[Value](request: Callable[[], Value], uri: str) -> Value:
    """Repeat a request to a remote store until it succeeds, is refused, or has failed for too long."""
    deadline, pause_s = None, _FIRST_PAUSE_S
    while True:
        try:
            return request()
        except BirdsegError:
            raise
        except Exception as error:
            # `from None`: the libraries' messages quote signed URLs, which must not reach a log.
            if permanent := _permanent_error(error, uri):
                raise permanent from None
            # From the first failure on, so that a request that stalled for a long time is tried again too.
            deadline = deadline or time.monotonic() + seconds_from(PATIENCE_VARIABLE, _DEFAULT_PATIENCE_S)
            if time.monotonic() >= deadline:
                raise StorageFault(f"storage keeps failing at {uri}: {_describe(error)}") from None
        time.sleep(pause_s * random.uniform(0.5, 1.5))
        pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)


def _permanent_error(error: BaseException, uri: str) -> BirdsegError | None:
    """The error to raise if asking again would not help, or else None. Libraries wrap errors, so the causes decide."""
    causes, scheme = list(_causes(error)), split_scheme(uri)[0]
    root, reason = causes[-1], _describe(error)
    status = next(filter(None, map(_http_status, causes)), None)
    reply = str(root)[:3] if isinstance(root, ftplib.error_perm) else None
    if (type(root).__name__ in _NO_LOGIN and status != 403) or "ExpiredToken" in reason or reply == "530":
        advice = f". For public data, set {_FOR_PUBLIC_DATA[scheme]}" if scheme in _FOR_PUBLIC_DATA else ""
        return StorageFault(f"no valid credentials for {uri}: {reason.rstrip('.')}{advice}")
    if "requester pays" in reason.lower() and scheme in _FOR_REQUESTER_PAYS:
        return StorageFault(f"{uri}: {reason.rstrip('.')}. To pay for reading it, set {_FOR_REQUESTER_PAYS[scheme]}")
    if any(code in str(root) for code in _COLD):
        return Unavailable(uri, "in cold storage")
    if status:
        if status in (404, 410):
            return Missing(uri)
        # S3 reports a stalled upload as 400 RequestTimeout.
        if status >= 500 or status in (408, 409, 429) or "RequestTimeout" in reason:
            return None
        return _refusal(uri, status, reason)
    if isinstance(root, PermissionError) or reason.startswith("Forbidden") or (reply and _DENIED.search(reason)):
        return _refusal(uri, 403, reason)
    # The web file system calls every failure "not found", so there that alone does not count.
    not_found = any(isinstance(one, FileNotFoundError) for one in ([root] if scheme in WEB_SCHEMES else causes))
    if reply == "550" or (not_found and not isinstance(root, ConnectionError | TimeoutError | EOFError)):
        return Missing(uri)
    return Unavailable(uri, reason) if reply or type(root).__name__ in _HOPELESS else None


def _refusal(uri: str, status: int, reason: str) -> Unavailable:
    """S3 does not say that a bucket is requester pays."""
    scheme, kind = split_scheme(uri)[0], _REFUSALS.get(status, f"the request was refused ({status})")
    if scheme in WEB_SCHEMES or status == 416:
        return Unavailable(uri, kind)
    advice = f". If the requester pays, set {_FOR_REQUESTER_PAYS[scheme]}" if (scheme, status) == ("s3", 403) else ""
    return Unavailable(uri, f"{kind}: {reason.rstrip('.')}{advice}")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _http_status(error: Any) -> int | None:
    """The status that a server sent. aiohttp gives a code of 400 to a dropped connection too, so the type matters."""
    match type(error).__module__.partition(".")[0]:
        case "aiohttp" if hasattr(error, "request_info"):
            status = error.status
        case "gcsfs":
            status = getattr(error, "code", None)
        case "azure":
            status = getattr(error, "status_code", None)
        case "botocore" if isinstance(getattr(error, "response", None), dict):
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        case _:
            return None
    return status if isinstance(status, int) and status >= 400 else None


def _describe(error: BaseException) -> str:
    *_, root = _causes(error)
    # Azure adds a line for each of the request's id, its time and the whole reply.
    text = str(root).partition("\nRequestId:")[0]
    return without_secrets(" ".join(text.split()))[:300] or type(root).__name__
