"""Making many requests to storage at once, on threads."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

_CONCURRENT_REQUESTS = 32
# Each thread keeps some tens of megabytes, which only the wait for a remote file is worth.
_REMOTE_THREADS, _LOCAL_THREADS = 8, 2


def concurrently[Item, Value](request: Callable[[Item], Value], items: Iterable[Item], *, remote: bool) -> list[Value]:
    """`map` for requests to storage. Remote ones mostly wait, so they are made side by side."""
    if not remote:
        return list(map(request, items))
    with ThreadPoolExecutor(_CONCURRENT_REQUESTS) as threads:
        return list(threads.map(request, items))


def run_overlapped[Item](task: Callable[[Item], None], items: Iterable[Item], *, remote: bool) -> None:
    """Run a task that waits on storage for each item, without running far ahead in `items`."""
    count = _REMOTE_THREADS if remote else _LOCAL_THREADS
    with ThreadPoolExecutor(count) as threads:
        list(threads.map(task, items, buffersize=2 * count))
