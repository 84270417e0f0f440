"""From the batches of format 1 to parts. Each part takes the place of some batches in one change."""

from collections.abc import Iterator, Sequence

from birdseg_transforms.lake.layout import Part
from birdseg_transforms.lake.outline import PART_WEIGHT, weight_of
from birdseg_transforms.lake.parts import Contents, read_ledger, steps_to_write
from birdseg_transforms.lake.publisher import Publisher
from birdseg_transforms.lake.rows import RecordingRows
from birdseg_transforms.lake.writing import steps_to_clear
from birdseg_transforms.storage.uris import container_of


def migrate(publisher: Publisher) -> None:
    for batches, results in _in_groups(publisher):
        name = publisher.unused_name()
        empty, _ = steps_to_write(publisher.lake, name, Contents([], {}), [])
        steps = publisher.steps(name, Contents([], {}), lambda _, results=results: results)  # type: ignore[misc]
        publisher.journal.commit([*steps_to_clear(empty[:-1], batches), *steps])


def _in_groups(publisher: Publisher) -> Iterator[tuple[Sequence[Part], list[RecordingRows]]]:
    """Oldest first. Where a crash of release 0.1 left a file in two batches, the later one counts."""
    latest = {
        hash(container_of(uri)): batch.name
        for batch in publisher.batches_of_format_1
        for uri in read_ledger(publisher.lake, batch).recordings["uri"].to_pylist()
    }
    batches: list[Part] = []
    results: list[RecordingRows] = []
    weight = 0
    for batch in publisher.batches_of_format_1:
        own = [result for result in publisher.read(batch).results if latest[hash(result.source)] == batch.name]
        if results and weight + weight_of(own) > PART_WEIGHT:
            yield batches, results
            batches, results, weight = [], [], 0
        batches.append(batch)
        results += own
        weight += weight_of(own)
    if batches:
        yield batches, results
