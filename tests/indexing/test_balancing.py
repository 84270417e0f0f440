from hypothesis import given, settings
from hypothesis import strategies as st

from birdseg_transforms.indexing.balancing import work_of
from birdseg_transforms.indexing.batches import make_batches
from birdseg_transforms.indexing.partitions import Task
from birdseg_transforms.storage import StoredFile


def files_of(sizes):
    return [StoredFile(f"file:///{number:06}.wav", size, "1") for number, size in enumerate(sizes)]


def pack(files, workers, max_work):
    batches = make_batches(0, (Task(file, ("model",)) for file in files), workers, max_work)
    return [[task.file for task in batch.tasks] for batch in batches]


def loads(batches):
    return [sum(map(work_of, batch)) for batch in batches]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 10**10), max_size=80), st.integers(1, 9), st.sampled_from([1e6, 1e9, 8e9]))
def test_each_file_is_in_one_batch_whatever_the_order(sizes, workers, max_work):
    files = files_of(sizes)
    batches = pack(files, workers, max_work)
    assert sorted(file for batch in batches for file in batch) == files
    assert batches == pack(reversed(files), workers, max_work)
    assert all(load <= max_work + max(map(work_of, files)) for load in loads(batches))


def test_equal_files_are_shared_equally():
    assert [len(batch) for batch in pack(files_of([30_000_000] * 48), 2, 8e9)] == [24, 24]


def test_a_huge_file_among_small_ones_is_balanced_by_them():
    one, other = loads(pack(files_of([500_000] * 4000 + [2_000_000_000] + [500_000] * 4000), 2, 8e9))
    assert one / other < 1.001


def test_a_small_job_is_not_cut_into_crumbs():
    assert len(pack(files_of([100_000] * 50), 64, 8e9)) == 1
