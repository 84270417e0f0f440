"""Running batches on an executor, so that a file that kills its worker costs only its own row."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.indexing.batches import Batch, analyse_batch, stage_batch
from birdseg_transforms.indexing.models import Packed, describe
from birdseg_transforms.indexing.opening import Run
from birdseg_transforms.indexing.pool import process_pool
from birdseg_transforms.lake.layout import STAGED, read_if_there
from birdseg_transforms.lake.models import Model
from birdseg_transforms.lake.rows import failed
from birdseg_transforms.lake.schemas import Failure
from birdseg_transforms.lake.totals import Totals
from birdseg_transforms.storage import delete, join, write_bytes

# Makes an executor with that many workers, as `ProcessPoolExecutor` does.
Executors = Callable[[int], Executor]

STARTED_SUFFIX = ".started"
_DEATH = "it killed the process that analysed it: memory ran out, or the decoder crashed"


def describe_on(executors: Executors, packed: Packed) -> Model:
    """Describe a model on a worker. That has already imported the model's libraries, and the launcher has not."""
    with _shut_down_after(executors(1)) as executor:
        return executor.submit(describe, packed).result()


def execute(run: Run, batches: Iterable[Batch], executors: Executors, workers: int) -> Iterator[tuple[Batch, Totals]]:
    """Analyse the batches, and yield each with its totals when it is staged.

    When a worker process dies, the executor fails every batch in flight. Their files are tried again, one to a batch.
    If that fails too, each runs alone, and the one that kills its worker gets a failed row.
    """
    waiting = deque(batches)
    while waiting:
        lost: list[Batch] = []
        yield from _until_broken(run, waiting, executors, workers, lost)
        singles = [Batch(batch.sort_key, [task]) for batch in lost for task in batch.tasks]
        if len(singles) > len(lost):
            yield from execute(run, singles, executors, workers)
        else:
            yield from ((batch, _alone(run, batch, executors)) for batch in singles)


def analyse_guarded(run: Run, batch: Batch) -> Totals:
    """Analyse a batch on a cluster's worker.

    A marker file shows whether an earlier attempt at the batch died. If so, this attempt runs in a child process, so
    that one bad file cannot kill the worker again.
    """
    marker = join(run.lake.uri, STAGED, batch.content + STARTED_SUFFIX)
    has_died = read_if_there(marker) is not None
    write_bytes(marker, b"")
    try:
        return (
            Totals.sum(totals for _, totals in execute(run, [batch], process_pool, 1))
            if has_died
            else analyse_batch(run, batch)
        )
    finally:
        delete(marker)


@contextmanager
def _shut_down_after(executor: Executor) -> Iterator[Executor]:
    """After an error the batches in flight may finish. After Ctrl-C nobody waits for them."""
    interrupted = False
    try:
        yield executor
    except KeyboardInterrupt, GeneratorExit:
        interrupted = True
        raise
    finally:
        executor.shutdown(wait=not interrupted, cancel_futures=True)


def _until_broken(
    run: Run, waiting: deque[Batch], executors: Executors, workers: int, lost: list[Batch]
) -> Iterator[tuple[Batch, Totals]]:
    running: dict[Future[Totals], Batch] = {}
    with _shut_down_after(executors(min(workers, len(waiting)))) as executor:
        while running or (waiting and not lost):
            # One more than there are workers, so that none waits for the launcher.
            while waiting and not lost and len(running) <= workers:
                batch = waiting.popleft()
                try:
                    running[executor.submit(analyse_batch, run, batch)] = batch
                except BrokenExecutor:
                    lost.append(batch)
            for done in wait(running, return_when=FIRST_COMPLETED).done:
                if isinstance(done.exception(), BrokenExecutor):
                    lost.append(running.pop(done))
                else:
                    yield running.pop(done), done.result()


def _alone(run: Run, batch: Batch, executors: Executors) -> Totals:
    with _shut_down_after(executors(1)) as executor:
        if executor.submit(int).exception():
            raise BirdsegError("the worker processes die as they start: is there enough memory?")
        try:
            return executor.submit(analyse_batch, run, batch).result()
        except BrokenExecutor:
            return stage_batch(
                run, batch, ([failed(task.file, Failure.ERROR, _DEATH)] for task in batch.tasks if task.models)
            )
