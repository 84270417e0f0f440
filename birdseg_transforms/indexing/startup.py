"""A quick start for a process that does nothing but index. Imports are most of a small run."""

import gc
import logging
from collections.abc import Iterator
from contextlib import contextmanager

WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"),
    # glibc would hand each shard's arrays back to the kernel, and pay for every page again in the next shard.
    "MALLOC_MMAP_THRESHOLD_": str(12 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    # Or a file in the current folder could stand in for a library.
    "PYTHONSAFEPATH": "1",
    # A launcher that is stopped leaves its semaphores for multiprocessing to clear away.
    "PYTHONWARNINGS": "ignore:resource_tracker",
}


@contextmanager
def importing() -> Iterator[None]:
    """What imports make stays for good, so it is never scanned for garbage."""
    gc.disable()
    logging.disable(logging.WARNING)  # Beam warns of every extra that is not installed.
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
        gc.freeze()
        gc.enable()
