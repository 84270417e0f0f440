"""Timing whole processes, as users meet them, and calls within this one."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

BIRDSEG = Path(sys.executable).with_name("birdseg")
_LOOK_EVERY_S = 0.2


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


def process_cost(command: Sequence[object], cores: int = 1, environment: Mapping[str, str] = {}) -> Cost:
    """Run a command on that many cores. Its memory is that of all its processes, with shared pages counted once."""
    chosen, peak_bytes, ended = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores])), 0, threading.Event()

    def watch() -> None:
        nonlocal peak_bytes
        while not ended.wait(_LOOK_EVERY_S):
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(one.memory_full_info().pss for one in family))

    began, words = time.perf_counter(), ["taskset", "-c", chosen, *map(str, command)]
    process = psutil.Popen(words, env={**os.environ, **environment}, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    threading.Thread(target=watch, daemon=True).start()
    errors = process.communicate()[1].decode()
    ended.set()
    if process.returncode:
        sys.exit(f"{errors}\n{command} failed")
    return Cost(time.perf_counter() - began, peak_bytes / 1e6)


def best_seconds(job: Callable[[], object], runs: int = 3) -> float:
    def once() -> float:
        began = time.perf_counter()
        job()
        return time.perf_counter() - began

    return min(once() for _ in range(runs))


def times_real_time(audio_s: float, seconds: float) -> str:
    return f"{round(audio_s / seconds, -1):,.0f}"
