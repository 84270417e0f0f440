"""The remarks under an evaluation: what was left out of the scores, and why."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from birdseg_transforms.audio.labelled import Label
from birdseg_transforms.lake import Table
from birdseg_transforms.wording import listed, quoted, shown


def unsearched_notes(count: int) -> Iterator[str]:
    if count:
        yield f"Labels left out because their recording was not searched for their class: {count:,}."


def coverage_notes(
    chosen: Mapping[str, float | None],
    neighbours: Collection[str],
    labels: Mapping[str, Sequence[Label]],
    complete: bool,
) -> Iterator[str]:
    if failed := [uri for uri in chosen if uri not in labels]:
        yield f"Recordings left out because they failed to index: {len(failed):,}, such as {shown(failed[0])}."
    if unmentioned := sum(uri not in chosen for uri in neighbours):
        yield (
            f"Recordings in the same folders that no label mentions, and that were not scored: {unmentioned:,}. "
            "If they hold nothing to mark, add --complete-labels."
        )
    if not complete:
        yield "A detection that no label marks counts as wrong, so precision needs every occurrence to be marked."


def class_notes(labelled: Collection[str], known: set[str]) -> Iterator[str]:
    if known and (unknown := set(labelled) - known):
        yield f"Labelled classes that have no template, and are left out of the phrase scores: {_listed(unknown)}."
    if unlabelled := known - set(labelled):
        yield f"Classes that no label names, and that cannot be scored: {_listed(unlabelled)}."


def species_notes(unknown: set[str]) -> Iterator[str]:
    if unknown:
        yield f"Labelled classes that the classifier does not name, and that are left out: {_listed(unknown)}."


def _listed(names: set[str]) -> str:
    return listed([quoted(name) for name in sorted(names)])


def threshold_note(table: Table, lowest_score: float) -> str:
    ends = f"The lake holds no {table} that score below {lowest_score:g}, so the sweep ends there"
    if table is Table.SEGMENTS:
        return f"{ends}. It drops whole segments, as a filter on score does; --segment-threshold also moves their ends."
    option = "--phrase-threshold 0" if table is Table.PHRASES else "a lower --species-threshold"
    return f"{ends}, and the true EER may be lower. To see the rest, index into a new lake with {option}."
