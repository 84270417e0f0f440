"""Loopback servers: a proxy that makes an emulated object store misbehave, and a web server."""

import http.client
import json
import re
import socket
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

DROP, STALL = "drop", "stall"
_S3_CODES = {403: "AccessDenied", 429: "TooManyRequests", 500: "InternalError", 503: "SlowDown"}


@dataclass
class Fault:
    """Requests that match get a status, or half their reply and then a dropped connection or silence."""

    pattern: str
    reply: int | str
    times: float = float("inf")
    code: str | None = None
    body: str | None = None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.note(f"{self.command} {unquote(self.path)}")
        time.sleep(self.server.latency_s)
        if fault and fault.reply not in (DROP, STALL):
            error = f"<Error><Code>{fault.code or _S3_CODES.get(fault.reply)}</Code><Message>no</Message></Error>"
            status, headers, content = fault.reply, {}, (fault.body or error).encode()
        else:
            status, headers, content = self.server.answer(self, body)
        self.send_response_only(status)
        for name, value in {"content-length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if fault and fault.reply in (DROP, STALL):
            content, self.close_connection = content[: len(content) // 2], True
        if self.command != "HEAD":
            for start in range(0, len(content), piece := self.server.trickle_bytes or len(content) or 1):
                self.wfile.write(content[start : start + piece])
                time.sleep(0.1 * bool(self.server.trickle_bytes))
        if fault and fault.reply == STALL:
            self.rfile.read(1)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_PATCH = serve  # noqa: N815

    def log_message(self, *_):
        pass


class _UnreliableServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._lock = threading.Condition()
        self.reset()

    def reset(self):
        self.requests, self.faults, self.latency_s, self.trickle_bytes = [], [], 0, 0

    def fail(self, pattern, reply, **more):
        self.faults.append(Fault(pattern, reply, **more))
        return self.faults[-1]

    def count(self, pattern):
        return sum(bool(re.search(pattern, request)) for request in self.requests)

    def wait_for(self, pattern, count):
        with self._lock:
            assert self._lock.wait_for(lambda: self.count(pattern) >= count, timeout=60)

    def note(self, request):
        with self._lock:
            self.requests.append(request)
            self._lock.notify_all()
            for fault in self.faults:
                if fault.times and re.search(fault.pattern, request):
                    fault.times -= 1
                    return fault
        return None

    def handle_error(self, request, client_address):
        """Clients that are killed hang up."""

    @contextmanager
    def running(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        with self:
            yield self
            self.shutdown()


class Proxy(_UnreliableServer):
    """It also cuts listings into pages, which the GCS emulator does not do."""

    def __init__(self, upstream_port):
        super().__init__()
        self._upstream_port = upstream_port
        self._one_at_a_time = threading.Lock()

    def answer(self, request, body):
        headers = {name: value for name, value in request.headers.items() if name.lower() != "expect"}
        with self._one_at_a_time:
            upstream = http.client.HTTPConnection("127.0.0.1", self._upstream_port)
            upstream.request(request.command, request.path, body, headers)
            reply = upstream.getresponse()
            content = reply.read()
            upstream.close()
        passed = {name.lower(): value for name, value in reply.getheaders()}
        for name in ("connection", "transfer-encoding", *(["content-length"] * (request.command != "HEAD"))):
            passed.pop(name, None)
        query = parse_qs(urlsplit(request.path).query)
        if "maxResults" in query and reply.status == 200:
            content = _page(json.loads(content), int(query["maxResults"][0]), query.get("pageToken", [""])[0])
        return reply.status, passed, content


class WebServer(_UnreliableServer):
    """Serves `files` by name. Where `signature` is set, the query must hold it as it was written."""

    def reset(self):
        super().reset()
        self.files, self.serves_ranges, self.signature = {}, True, ""

    def answer(self, request, _):
        url = urlsplit(request.path)
        content = self.files.get(unquote(url.path[1:]))
        if self.signature not in url.query:
            return 403, {}, b""
        if content is None:
            return 404, {}, b""
        headers = {"etag": f'"{hash(content)}"'}
        if self.serves_ranges and (wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", ""))):
            return 206, headers, content[int(wanted[1]) : int(wanted[2]) + 1]
        return 200, headers, content


def _page(listing, size, after):
    items = sorted((item for item in listing["items"] if item["name"] > after), key=lambda item: item["name"])
    more = {"nextPageToken": items[size - 1]["name"]} if len(items) > size else {}
    return json.dumps({**listing, "items": items[:size], **more}).encode()


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [one.getsockname()[1] for one in sockets]
    for one in sockets:
        one.close()
    return ports
