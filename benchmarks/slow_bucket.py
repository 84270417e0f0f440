"""Serves a folder as the read-only bucket `bench`, like GCS, after 50 ms: python -m benchmarks.slow_bucket FOLDER

It sends files from the kernel, so that the client is what gets timed. It prints its URL, on loopback.
"""

import asyncio
import socket
import sys
from pathlib import Path

from aiohttp import web

LATENCY_S = 0.05
_PREFIX = "archive/"


def application(folder: Path) -> web.Application:
    items = {
        _PREFIX + path.name: {"name": _PREFIX + path.name, "size": path.stat().st_size, "generation": "1"}
        for path in sorted(folder.iterdir())
    }

    async def listing(request: web.Request) -> web.Response:
        await asyncio.sleep(LATENCY_S)
        first, size = int(request.query.get("pageToken", 0)), int(request.query["maxResults"])
        found = [item for name, item in items.items() if name.startswith(request.query.get("prefix", ""))]
        more = {"nextPageToken": str(first + size)} if len(found) > first + size else {}
        return web.json_response({"items": found[first : first + size], **more})

    async def one(request: web.Request) -> web.StreamResponse:
        await asyncio.sleep(LATENCY_S)
        if (name := request.match_info["name"]) not in items:
            raise web.HTTPNotFound
        is_content = request.query.get("alt") == "media"
        return web.FileResponse(folder / name.removeprefix(_PREFIX)) if is_content else web.json_response(items[name])

    served = web.Application()
    served.router.add_get("/storage/v1/b/bench/o", listing)
    for start in ("", "/download"):
        served.router.add_get(start + "/storage/v1/b/bench/o/{name:.+}", one)
    return served


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0), backlog=256)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    web.run_app(application(Path(sys.argv[1])), sock=listener, print=None)
