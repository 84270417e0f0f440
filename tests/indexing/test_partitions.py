import pickle
from collections import Counter

from birdseg_transforms.indexing.pending import listed_partitions
from birdseg_transforms.storage import StoredFile


def test_a_listing_is_shuffled_in_a_fraction_of_the_size_of_its_urls():
    files = [StoredFile(f"gs://archive/2026/north-ridge/card-07/{n:06}.WAV", 28_800_488, "1") for n in range(30_000)]
    partitions = [partition for _, partition in listed_partitions(files, Counter())]
    packed = list(map(pickle.dumps, partitions))
    assert list(map(pickle.loads, packed)) == partitions
    assert sum(map(len, packed)) < sum(len(file.uri) for file in files) / 2
