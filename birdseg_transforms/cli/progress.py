"""The progress of `birdseg index`, on standard error: a bar on a terminal, and a line now and then in a log."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn, TimeRemainingColumn

from birdseg_transforms.indexing.progress import ADVANCED, PLANNED
from birdseg_transforms.wording import counted

_LOG_EVERY_S = 60


@contextmanager
def progress_bar(first_step: str) -> Iterator[None]:
    console, log = Console(stderr=True), logging.getLogger("birdseg_transforms")
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    disable = not console.is_interactive
    bar = Progress(
        *columns, console=console, transient=True, disable=disable, refresh_per_second=4, redirect_stdout=False
    )
    log.addHandler(handler := _Handler(bar, first_step))
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with nullcontext() if disable else bar:
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)
        log.propagate = True


class _Handler(logging.Handler):
    def __init__(self, bar: Progress, first_step: str) -> None:
        super().__init__()
        self._bar, self._task = bar, bar.add_task(first_step, total=None)
        self._files, self._done_files, self._size = 0, 0, ""
        self._log_due = time.monotonic() + _LOG_EVERY_S

    def emit(self, record: logging.LogRecord) -> None:
        if record.msg not in (PLANNED, ADVANCED):
            print(record.getMessage(), file=sys.stderr)
            return
        amounts: Any = record.args
        files, size_bytes = amounts
        # Files count too, and the last unit is never done, so that the bar moves for empty files and until the end.
        if record.msg == PLANNED:
            self._files, self._size = files, decimal(size_bytes)
            self._bar.update(self._task, total=size_bytes + files + 1)
        else:
            self._done_files += files
            self._bar.advance(self._task, size_bytes + files)
        text = f"{self._done_files:,} of {counted(self._files, 'file')} ({self._size})"
        self._bar.update(self._task, description=text)
        if self._bar.disable and time.monotonic() > self._log_due:
            self._log_due = time.monotonic() + _LOG_EVERY_S
            print(f"{text}, {self._bar.tasks[0].percentage:.0f}%", file=sys.stderr)
