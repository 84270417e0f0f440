"""The processes that analyse recordings for a local run.

Threads would leave most of a large machine waiting for the GIL, and Beam's own local processes listen on every network
interface. These talk over pipes, and on Linux are forked from one server that has done their imports.
"""

import math
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import forkserver
from pathlib import Path

from birdseg_transforms.indexing.startup import WORKER_ENVIRONMENT


def usable_cores() -> int:
    """The cores that this process may run on, and no more than its container's quota pays for."""
    cores = os.process_cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    return cores


def process_pool(workers: int) -> ProcessPoolExecutor:
    """Its processes leave Ctrl-C to the launcher, and end when the launcher does."""
    context = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    return ProcessPoolExecutor(workers, context, initializer=_follow_launcher, initargs=(dict(os.environ),))


def warm_up() -> None:
    """Let the server do the workers' imports while the launcher does its own. Call it from the main thread."""
    os.environ.update(WORKER_ENVIRONMENT)
    if sys.platform == "linux":
        multiprocessing.set_forkserver_preload(["birdseg_transforms.cli.main", "birdseg_transforms.indexing.preload"])
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # The server inherits this.
        try:
            forkserver.ensure_running()
        finally:
            signal.signal(signal.SIGINT, handler)


def _follow_launcher(environment: Mapping[str, str]) -> None:
    def end_with_launcher() -> None:
        if launcher := multiprocessing.parent_process():
            launcher.join()
            os._exit(1)

    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_launcher, daemon=True).start()
