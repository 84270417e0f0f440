"""SFTP and FTP, where a process logs in once and its threads take turns on that connection.

fsspec's own classes for these log in once for each thread, never notice a stall, and accept any SSH host key.
"""

import ftplib
import io
import os
import stat
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO, ClassVar
from urllib.parse import SplitResult, unquote, urlsplit

import fsspec

from birdseg_transforms.storage.faults import Missing, Unavailable, stall_s
from birdseg_transforms.storage.remote import Info, RemoteStore, unfinished_beside
from birdseg_transforms.storage.store import StoredFile
from birdseg_transforms.storage.uris import split_scheme


class _SessionStore(RemoteStore):
    _sessions: ClassVar[dict[tuple[int, SplitResult], Any]] = {}
    _turns: ClassVar[dict[tuple[int, SplitResult], threading.RLock]] = defaultdict(threading.RLock)

    def list_files(self, uri: str, prune: Callable[[str], bool]) -> Iterator[StoredFile]:
        """As on a disk, a folder that cannot be listed appears as an unexamined file whose URI ends in a slash."""
        waiting = [uri]
        while waiting:
            folder = waiting.pop()
            try:
                entries = self._ask(self._entries, folder)
            except Unavailable as error:
                yield from () if isinstance(error, Missing) else [StoredFile(f"{folder}/", 0, "")]
                continue
            for name, info in entries:
                if info["type"] == "file":
                    yield self._stored(f"{folder}/{name}", info)
                elif info["type"] == "directory" and not prune(f"{folder}/{name}"):
                    waiting.append(f"{folder}/{name}")

    def _connect(self, url: str) -> Any:
        scheme, rest = split_scheme(url)
        self._server = urlsplit(f"{scheme}://{rest.partition('/')[0]}")
        given = {name: getattr(self._server, name) for name in ("port", "username", "password")}
        self._options = {**fsspec.config.conf.get(scheme, {})}
        self._options |= {name: unquote(one) if isinstance(one, str) else one for name, one in given.items() if one}

    def _ask[Value](self, request: Callable[..., Value], uri: str, *more: Any) -> Value:
        def in_turn(*given: Any) -> Value:
            with self._turns[key := (os.getpid(), self._server)]:
                self.fs = self._sessions[key] = self._sessions.get(key) or self._log_in()
                try:
                    return request(*given)
                except FileNotFoundError, PermissionError, ftplib.error_perm, Unavailable:
                    raise
                except BaseException:
                    with suppress(Exception):
                        self._hang_up(self._sessions.pop(key))
                    raise

        return super()._ask(in_turn, uri, *more)

    def _path(self, uri: str) -> str:
        return "/" + split_scheme(uri)[1].partition("/")[2]

    def _put(self, uri: str, content: bytes | str) -> None:
        path = self._path(uri)
        self._make_folders(uri.rpartition("/")[0])
        with io.BytesIO(content) if isinstance(content, bytes) else open(content, "rb") as file:
            self._replace(path, file, unfinished_beside(path))

    def _make_folders(self, uri: str) -> None:
        with suppress(FileNotFoundError, ftplib.error_perm):
            if self._path(uri) == "/" or self._info(uri):
                return
        self._make_folders(uri.rpartition("/")[0])
        with suppress(OSError, ftplib.error_perm):  # Another process may just have made it.
            self._make_folder(self._path(uri))

    def _make_folder(self, path: str) -> None:
        raise NotImplementedError

    def _log_in(self) -> Any:
        raise NotImplementedError

    def _hang_up(self, session: Any) -> None:
        raise NotImplementedError

    def _entries(self, uri: str) -> list[tuple[str, Info]]:
        raise NotImplementedError

    def _replace(self, path: str, content: BinaryIO, unfinished: str) -> None:
        raise NotImplementedError


class SftpStore(_SessionStore):
    def _connect(self, url: str) -> Any:
        import paramiko

        self._paramiko = paramiko
        super()._connect(url)

    def _log_in(self) -> Any:
        """A host whose key differs from the one in `~/.ssh/known_hosts` is refused. An unknown one is accepted."""
        client = self._paramiko.SSHClient()
        client.load_system_host_keys()
        client.set_missing_host_key_policy(self._paramiko.AutoAddPolicy())
        limits = dict.fromkeys(("timeout", "banner_timeout", "auth_timeout", "channel_timeout"), stall_s())
        try:
            client.connect(self._server.hostname or "", **limits | self._options)
            session = client.open_sftp()
        except BaseException:
            client.close()
            raise
        session.sock.settimeout(stall_s())
        return session

    def _hang_up(self, session: Any) -> None:
        session.sock.get_transport().close()

    def _info(self, uri: str) -> Info:
        return _sftp_info(self.fs.stat(self._path(uri)))

    def _entries(self, uri: str) -> list[tuple[str, Info]]:
        """A link counts if it leads to a file. One that leads to a folder could lead in a circle."""
        if self._info(uri)["type"] != "directory":
            return []
        entries = []
        for entry in self.fs.listdir_attr(self._path(uri)):
            with suppress(FileNotFoundError):
                info = self._info(f"{uri}/{entry.filename}") if stat.S_ISLNK(entry.st_mode) else _sftp_info(entry)
                if info["type"] == "file" or not stat.S_ISLNK(entry.st_mode):
                    entries.append((entry.filename, info))
        return entries

    def _get(self, uri: str, start: int | None, end: int | None) -> bytes:
        with self.fs.open(self._path(uri), "rb") as file:
            size = file.stat().st_size
            start, end = min(start or 0, size), min(end or size, size)
            return b"".join(file.readv([(start, end - start)])) if end > start else b""

    def _make_folder(self, path: str) -> None:
        self.fs.mkdir(path)

    def _replace(self, path: str, content: BinaryIO, unfinished: str) -> None:
        self.fs.putfo(content, unfinished)
        self.fs.posix_rename(unfinished, path)

    def _remove(self, uri: str) -> None:
        self.fs.remove(self._path(uri))


class FtpStore(_SessionStore):
    """It needs a server that has MLSD and REST."""

    def _log_in(self) -> Any:
        options = self._options
        session = ftplib.FTP_TLS(timeout=stall_s()) if options.get("tls") else ftplib.FTP(timeout=stall_s())
        session.connect(self._server.hostname or "", int(options.get("port", 0)))
        session.login(options.get("username", ""), options.get("password", ""))
        if isinstance(session, ftplib.FTP_TLS):
            session.prot_p()
        return session

    def _hang_up(self, session: Any) -> None:
        session.close()

    def _info(self, uri: str) -> Info:
        facts = self.fs.sendcmd(f"MLST {self._path(uri)}").split("\n")[1].split()[0]
        return _ftp_info({name.lower(): value for name, _, value in (fact.partition("=") for fact in facts.split(";"))})

    def _entries(self, uri: str) -> list[tuple[str, Info]]:
        if self._info(uri)["type"] != "directory":
            return []
        return [(name, _ftp_info(facts)) for name, facts in self.fs.mlsd(self._path(uri)) if name not in (".", "..")]

    def _get(self, uri: str, start: int | None, end: int | None) -> bytes:
        self.fs.voidcmd("TYPE I")
        with (
            self.fs.transfercmd(f"RETR {self._path(uri)}", start or None) as connection,
            connection.makefile("rb") as file,
        ):
            data: bytes = file.read(-1 if end is None else end - (start or 0))
        try:
            self.fs.voidresp()
        except ftplib.error_temp:
            # The server also calls a transfer a failure when the client has all that it wanted, and ends it.
            if end is None or len(data) < end - (start or 0):
                raise
        return data

    def _make_folder(self, path: str) -> None:
        self.fs.mkd(path)

    def _replace(self, path: str, content: BinaryIO, unfinished: str) -> None:
        self.fs.storbinary(f"STOR {unfinished}", content)
        self.fs.rename(unfinished, path)

    def _remove(self, uri: str) -> None:
        self.fs.delete(self._path(uri))


def _sftp_info(entry: Any) -> Info:
    kind = "file" if stat.S_ISREG(entry.st_mode) else "directory" if stat.S_ISDIR(entry.st_mode) else "other"
    return {"type": kind, "size": entry.st_size, "mtime": entry.st_mtime}


def _ftp_info(facts: dict[str, str]) -> Info:
    kind = facts.get("type", "").lower()
    return {"size": 0, **facts, "type": "directory" if kind in ("dir", "cdir") else kind}
