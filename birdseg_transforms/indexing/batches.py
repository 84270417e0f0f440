"""From a run's tasks to batches, and from a batch to its staged file."""

import math
import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from birdseg_transforms.indexing.balancing import MIN_BATCH_WORK, balanced_batches, work_of
from birdseg_transforms.indexing.models import load_cached
from birdseg_transforms.indexing.opening import Run
from birdseg_transforms.indexing.partitions import Task
from birdseg_transforms.lake.journal import digest
from birdseg_transforms.lake.rows import RecordingRows, ledger_rows
from birdseg_transforms.lake.staging import Staged, stage, staged_recordings, staged_uri
from birdseg_transforms.lake.totals import Totals
from birdseg_transforms.storage.uris import is_local, with_login

# One worker sorts and packs a pile in memory.
_FILES_PER_PILE = 250_000
_WORK_PER_MOVE = 20_000
_SMALL_BATCHES = 32
_MOST_SMALL_WORK = 1e9
# Each batch of remote files begins with a wait for its first block, and ends with one for the lake.
_LEAST_REMOTE_WORK = 5e8


class Batch(NamedTuple):
    """The tasks that one worker analyses and stages as one file.

    Batches are published in order of `sort_key`, which keeps those of one part or one folder together.
    """

    sort_key: str
    tasks: Sequence[Task]

    @property
    def content(self) -> str:
        """A hash of the tasks. It is the same for every attempt at the same work."""
        return digest(repr([task._replace(file=task.file._replace(access_url=None)) for task in self.tasks]).encode())


def pile_count(files: int) -> int:
    """A pile is a share of a run's tasks that is small enough for one worker to divide into batches."""
    return max(1, math.ceil(files / _FILES_PER_PILE))


def pile_of(task: Task, piles: int) -> int:
    return zlib.crc32((task.part or task.file.uri.rpartition("/")[0]).encode()) % piles


def make_batches(
    pile: int, tasks: Iterable[Task], workers: int, max_work: float, *, small: bool = False
) -> list[Batch]:
    """Divide a pile's tasks into batches, heaviest first.

    `small` suits workers that take the next batch when they are free: with small batches, they all finish at about the
    same time.
    """
    ordered = sorted(tasks, key=lambda task: (task.part, task.file.uri))
    weighed = [(work_of(task.file) if task.models else _WORK_PER_MOVE, number) for number, task in enumerate(ordered)]
    if small:
        share = sum(work for work, _ in weighed) / workers
        least = MIN_BATCH_WORK if is_local(ordered[0].file.uri) else _LEAST_REMOTE_WORK
        max_work = min(max_work, _MOST_SMALL_WORK, max(share / _SMALL_BATCHES, least))
    return [
        Batch(f"{ordered[numbers[0]].part or 'new'}-{pile:04}-{numbers[0]:08}", [ordered[number] for number in numbers])
        for numbers in map(sorted, balanced_batches(weighed, workers, max_work))
    ]


def analyse_batch(run: Run, batch: Batch) -> Totals:
    """Analyse a batch and stage its rows, unless an earlier attempt of this run has."""
    from birdseg_transforms.indexing.analysis import analyse  # A launcher that only hands batches out is spared this.

    with_login(run.job.output)  # This process may not have met it yet.
    if staged := staged_recordings(run.lake, _uri(run, batch)):
        return Totals.of(staged[1])
    tasks = [task for task in batch.tasks if task.models]
    wanted = {one for task in tasks for one in task.models}
    loaded = {model.id: (model, load_cached(run.files[model.id])) for model in run.lake.models if model.id in wanted}
    analysers = ([loaded[one] for one in task.models] for task in tasks)
    return stage_batch(run, batch, analyse((task.file for task in tasks), analysers, run.lake.settings.channel))


def stage_batch(run: Run, batch: Batch, found: Iterable[Sequence[RecordingRows]]) -> Totals:
    """Write a batch's rows to the lake's staging folder. `found` has the recordings of each task that has models."""
    results = [
        result.with_row({"change_stamp": task.change_stamp, "indexed_at": run.lake.indexed_at})
        for task, own in zip((task for task in batch.tasks if task.models), found, strict=True)
        for result in own
    ]
    moves = [task.move for task in batch.tasks if task.move]
    stage(run.lake, _uri(run, batch), Staged(run.job.run_id, run.job.timing, moves, results))
    return Totals.of(ledger_rows(results, run.lake.models))


def _uri(run: Run, batch: Batch) -> str:
    attempt = digest(f"{run.lake.indexed_at} {batch.content}".encode())
    return staged_uri(run.lake, f"{batch.sort_key}-{attempt}", len(batch.tasks))
