"""What a lake knows of its models, and how one takes the place of another."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.wording import some_of


@dataclass(frozen=True)
class Model:
    """A lake's record of one model.

    `columns` gives the Arrow type of each value that it reports. `cost` is in core-seconds for a second of audio.
    """

    id: str
    kind: str
    name: str
    format_version: int
    method: str
    table: str
    columns: Mapping[str, str]
    labels: Sequence[str]
    cost: float
    threshold: float = 0
    # Hits from this score up to `threshold` are kept apart, as candidates.
    candidate_threshold: float = 1
    # Of a classifier's labels, in their order.
    scientific_names: Sequence[str | None] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    # A recording keeps this model's rows until one of these has analysed it.
    replaced_by: Sequence[str] = ()
    removed: bool = False

    @property
    def current(self) -> bool:
        return not self.replaced_by and not self.removed

    @property
    def lowest_score(self) -> float:
        return min(self.threshold, self.candidate_threshold)

    def clashes_with(self, other: Model) -> bool:
        if self.table != other.table or self.id == other.id:
            return False
        return not (self.labels and other.labels) or bool(self.names & other.names)

    @property
    def names(self) -> set[str]:
        """All that its classes go by. A species is the same in every language."""
        return {*self.labels, *filter(None, self.scientific_names)}

    def __str__(self) -> str:
        return f"{self.name!r} ({'; '.join(filter(None, [self.id, some_of(self.labels)]))})"


def admit(stored: Sequence[Model], given: Sequence[Model], *, may_replace: bool) -> tuple[Model, ...]:
    """The lake's models with the given ones added. A stored model that clashes is marked as replaced, if allowed."""
    for index, new in enumerate(given):
        if rival := next(filter(new.clashes_with, given[:index]), None):
            raise BirdsegError(f"{_clash(new, rival)}: give only one of them")
        if not any(model.id == new.id and model.current for model in stored):
            stored = [*_giving_way(stored, new, may_replace=may_replace), new]
        stored = [replace(model, name=new.name) if model.name == model.id == new.id else model for model in stored]
    return tuple(stored)


def _giving_way(stored: Sequence[Model], new: Model, *, may_replace: bool) -> Iterator[Model]:
    rivals = {model.id: model for model in stored if new.clashes_with(model) and not model.removed}
    if not may_replace and (rival := next((model for model in rivals.values() if model.current), None)):
        raise BirdsegError(
            f"{_clash(new, rival)}, which the lake was made with. "
            "Leave it out to go on as before, or add --replace to put its rows in place of all that model's"
            + (". To have both, leave the shared classes out with --species-list" if new.scientific_names else "")
        )
    if odd := next((model for model in stored if model.table == new.table and model.columns != new.columns), None):
        raise BirdsegError(
            f"the {new.kind} {new} has other columns than {odd}: give it another table, or remove that model first"
        )
    for model in stored:
        if model.id in rivals or (model.id != new.id and rivals.keys() & model.replaced_by):
            yield replace(model, replaced_by=[*model.replaced_by, new.id])
        elif model.id != new.id:
            yield model


def _clash(new: Model, rival: Model) -> str:
    shared = some_of(sorted(new.names & rival.names))
    return f"the {new.kind} {new} {f'shares {shared} with' if shared else 'is another than'} {rival}"
