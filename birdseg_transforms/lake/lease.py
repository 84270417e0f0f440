"""One writer at a time.

A writer announces itself with a claim file, and then looks for rivals. Of two writers at least one sees the other, so
no store has to offer an exclusive create. The one that finds no live rival writes its name to `owner`, and checks that
file before each write. So a writer that was wrongly taken for dead stops.

A local claim is alive while its process holds an operating-system lock on it. Any other is alive while it is renewed.
"""

import json
import logging
import os
import secrets
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from typing import BinaryIO

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.lake.layout import files_in, read_if_there, time_in_name
from birdseg_transforms.storage import delete, is_local, join, write_bytes
from birdseg_transforms.storage.faults import seconds_from
from birdseg_transforms.storage.uris import local_path

if sys.platform != "win32":
    import fcntl

EXPIRY_VARIABLE = "BIRDSEG_LEASE_SECONDS"
_CLAIMS, _OWNER = "_birdseg/claims", "_birdseg/owner"
_DEFAULT_EXPIRY_S = 30
_RENEWALS_PER_EXPIRY = 8
# A claim that is older than this by our own clock is not watched first. It allows for clocks that disagree.
_LONG_DEAD_EXPIRIES = 4

_log = logging.getLogger(__name__)


class LeaseLost(BirdsegError):
    pass


@contextmanager
def lease(lake_uri: str) -> Iterator[Callable[[], None]]:
    """Wait for the lake, and hold it. Yields a check, which raises if another writer has taken it over."""
    name, owner_uri = f"{time_in_name(datetime.now(UTC))}-{secrets.token_hex(4)}", join(lake_uri, _OWNER)
    expiry_s, watched = seconds_from(EXPIRY_VARIABLE, _DEFAULT_EXPIRY_S), dict[str, tuple[float, bytes]]()

    def check() -> None:
        if read_if_there(owner_uri) != name.encode():
            raise LeaseLost("this run no longer holds the lake, as another took it for dead: run it again")

    with ExitStack() as claim:
        claimed = told = False
        while True:
            rivals = _live_claims(lake_uri, name, watched)
            # Of two that wait, the later withdraws its claim. A claim counts only if the look came after it.
            if rivals and min(rivals) < name:
                claim.close()
                claimed = False
            elif not claimed or read_if_there(join(lake_uri, _CLAIMS, name)) is None:
                claim.close()
                claim.enter_context(_claimed(join(lake_uri, _CLAIMS, name), expiry_s))
                claimed = True
                continue
            elif not rivals:
                break
            if not told:
                _log.warning("Waiting for another run to finish writing to the lake")
                told = True
            time.sleep(expiry_s / _RENEWALS_PER_EXPIRY / 8)
        write_bytes(owner_uri, name.encode())
        try:
            yield check
        finally:
            with suppress(LeaseLost):
                check()
                delete(owner_uri)


@contextmanager
def _claimed(uri: str, expiry_s: float) -> Iterator[None]:
    def write() -> None:
        write_bytes(uri, json.dumps({"renewed_at": time.time(), "expires_after_s": expiry_s}).encode())

    def renew() -> None:
        while not stop.wait(expiry_s / _RENEWALS_PER_EXPIRY):
            with suppress(BirdsegError):
                if read_if_there(uri):
                    write()

    write()
    with ExitStack() as held:
        held.callback(delete, uri)
        try:
            if locked := _lock(uri):
                held.enter_context(locked)
            else:
                stop, renewer = threading.Event(), threading.Thread(target=renew, name="birdseg-lease", daemon=True)
                renewer.start()
                held.callback(renewer.join)
                held.callback(stop.set)
        except FileNotFoundError, BlockingIOError:  # A rival came before the lock, and took the claim for dead.
            delete(uri)
        yield


def _live_claims(lake_uri: str, own: str, watched: dict[str, tuple[float, bytes]]) -> list[str]:
    """The others' claims. Dead ones are deleted. `watched` remembers when each was last seen to change."""
    live = []
    for name, file in files_in(lake_uri, _CLAIMS).items():
        if name != own and (claim := read_if_there(file.uri)) is not None:
            if name not in watched or watched[name][1] != claim:
                watched[name] = time.monotonic(), claim
            if _is_alive(file.uri, claim, time.monotonic() - watched[name][0]):
                live.append(name)
            else:
                delete(file.uri)
    return live


def _is_alive(uri: str, claim: bytes, unchanged_s: float) -> bool:
    try:
        if locked := _lock(uri):
            with locked:
                delete(uri)  # Under the lock, or its writer could take the lock in between and think itself safe.
            return False
        stated = json.loads(claim)
        age_s = time.time() - stated["renewed_at"]
        return bool(max(unchanged_s, age_s / _LONG_DEAD_EXPIRIES) <= stated["expires_after_s"])
    except BlockingIOError:
        return True
    except FileNotFoundError, KeyError, TypeError, ValueError:
        return False


def _lock(uri: str) -> BinaryIO | None:
    """The locked file, or None where there are no locks. Raises `BlockingIOError` if another holds it."""
    if sys.platform == "win32" or not is_local(uri):
        return None
    path = local_path(uri)
    # NFS grants an exclusive lock only on a file that is open for writing.
    file = open(path, "r+b" if os.access(path, os.W_OK) else "rb")  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        file.close()
        if isinstance(error, BlockingIOError):
            raise
        return None
    return file
