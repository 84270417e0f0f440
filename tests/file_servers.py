"""An SFTP and an FTP server on loopback, and a relay that makes any connection misbehave."""

import asyncio
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

import asyncssh
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

USER, PASSWORD = "ranger", "se/cr#et?"
# Both servers refuse to read a file of this name.
SHUT = "shut.wav"


class _Login(asyncssh.SSHServer):
    def password_auth_supported(self):
        return True

    def validate_password(self, username, password):
        return (username, password) == (USER, PASSWORD)


class _Sftp(asyncssh.SFTPServer):
    def open(self, path, flags, attributes):
        if path.endswith(SHUT.encode()):
            raise asyncssh.SFTPPermissionDenied("Permission denied")
        return super().open(path, flags, attributes)


@contextmanager
def sftp_server(root):
    """Yields its port."""

    async def listen():
        keys = [asyncssh.generate_private_key("ssh-ed25519")]
        options = {"server_factory": _Login, "sftp_factory": lambda channel: _Sftp(channel, chroot=bytes(root))}
        return await asyncssh.listen("127.0.0.1", 0, server_host_keys=keys, **options)

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    server = asyncio.run_coroutine_threadsafe(listen(), loop).result()
    yield server.get_port()
    loop.call_soon_threadsafe(server.close)


@contextmanager
def ftp_server(root):
    class Authorizer(DummyAuthorizer):
        def has_perm(self, username, right, path=None):
            return not (right == "r" and path.endswith(SHUT))

    class Handler(FTPHandler):
        authorizer, auth_failed_timeout = Authorizer(), 0

    Handler.authorizer.add_user(USER, PASSWORD, str(root), perm="elradfmw")
    server = FTPServer(("127.0.0.1", 0), Handler, IOLoop())
    threading.Thread(target=server.serve_forever, args=[0.05], kwargs={"handle_exit": False}, daemon=True).start()
    yield server.address[1]


class Relay(socketserver.ThreadingTCPServer):
    """Passes bytes on. Set `mishap` to "stall" or "drop", and it befalls the next reply."""

    daemon_threads = True

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), _Relayed)
        self.port, self.upstream_port, self.mishap = self.server_address[1], upstream_port, None

    @contextmanager
    def running(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        yield self
        self.shutdown()
        self.server_close()


class _Relayed(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.upstream_port)) as upstream, suppress(OSError):
            for end in (upstream, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.reply, args=[upstream], daemon=True).start()
            while data := self.request.recv(1 << 16):
                upstream.sendall(data)

    def reply(self, upstream):
        with suppress(OSError):
            while data := upstream.recv(1 << 16):
                mishap, self.server.mishap = self.server.mishap, None
                if mishap == "stall":
                    return
                self.request.sendall(data[: len(data) // 2] if mishap else data)
                if mishap:
                    break
            self.request.shutdown(socket.SHUT_RDWR)
