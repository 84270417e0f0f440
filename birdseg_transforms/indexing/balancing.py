"""Dividing files into batches of about equal work. Work is measured in bytes of 16-bit WAV."""

import heapq
import math
from collections.abc import Sequence

from birdseg_transforms.audio.formats import suffix
from birdseg_transforms.storage import StoredFile, path_of

# Below this, starting on another worker costs more than it saves.
MIN_BATCH_WORK = 16e6
_WORK_PER_FILE = 200_000
_WORK_PER_BYTE = {".flac": 3, ".mp3": 10, ".ogg": 12, ".oga": 12, ".opus": 20}
# A file is placed on its own merits if it is more than this share of a batch.
_LARGE_SHARE = 1 / 8


def work_of(file: StoredFile) -> int:
    return _WORK_PER_FILE + file.size_bytes * _WORK_PER_BYTE.get(suffix(path_of(file.uri)), 1)


def balanced_batches[Item](weighed: Sequence[tuple[int, Item]], workers: int, max_work: float) -> list[list[Item]]:
    """Divide `(work, item)` pairs into enough batches to keep every worker busy, and return the heaviest first.

    Large items go one by one to the lightest batch. Small ones then fill the batches up, and neighbours stay together.
    """
    total = sum(work for work, _ in weighed)
    count = workers * math.ceil(total / max_work / workers)
    count = min(count, len(weighed), math.ceil(total / min(MIN_BATCH_WORK, max_work)))
    if not count:
        return []
    large = total / count * _LARGE_SHARE
    batches: list[list[Item]] = [[] for _ in range(count)]

    loads = [(0, index) for index in range(count)]
    for work, file in sorted((one for one in weighed if one[0] > large), key=lambda one: -one[0]):
        load, index = loads[0]
        batches[index].append(file)
        heapq.heapreplace(loads, (load + work, index))

    small = [one for one in reversed(weighed) if one[0] <= large]
    final_loads = {}
    for done, (load, index) in enumerate(sorted(loads, reverse=True)):
        quota = total / (count - done)
        while small and (load + small[-1][0] / 2 <= quota or done == count - 1):
            work, file = small.pop()
            batches[index].append(file)
            load += work
        total -= load
        final_loads[index] = load
    return [batches[index] for index in sorted(final_loads, key=lambda index: -final_loads[index]) if batches[index]]
