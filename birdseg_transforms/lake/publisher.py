"""Rewriting parts, for whoever holds the lake. Every change to a published row goes through here."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.lake.catalog import Lake
from birdseg_transforms.lake.deployments import DeploymentList
from birdseg_transforms.lake.journal import Journal, Step
from birdseg_transforms.lake.layout import LEDGERS, MODEL_FILES, Part, files_in, part_name, part_path, set_aside
from birdseg_transforms.lake.merging import without_outgoing_models
from birdseg_transforms.lake.models import Model
from birdseg_transforms.lake.outline import PART_WEIGHT, Outline, in_portions, parts_of, weight_of
from birdseg_transforms.lake.parts import Contents, Ledger, read_ledger, read_part, steps_to_write
from birdseg_transforms.lake.placement import Placement, Timing
from birdseg_transforms.lake.rows import RecordingRows
from birdseg_transforms.lake.schemas import Table
from birdseg_transforms.lake.totals import Summable, Totals
from birdseg_transforms.lake.verdicts import read_verdicts, steps_to_store
from birdseg_transforms.lake.writing import require_own_files, steps_to_record
from birdseg_transforms.model_file import ID_PATTERN
from birdseg_transforms.storage import StoredFile, join

Change = Callable[[list[RecordingRows]], list[RecordingRows]]

_OVERFULL = 1.4


@dataclass(frozen=True)
class Changes(Summable):
    """What publishing did, for the run's summary.

    `updated` counts earlier recordings that got another deployment or time, and `merged` those that were found again
    after a move. `kept` counts files that failed and kept their old rows. `damaged` are files of the lake, and
    `set_aside` the copies that were made of them and of displaced rows.
    """

    updated: int = 0
    merged: int = 0
    kept: int = 0
    kept_causes: tuple[str, ...] = ()
    damaged: tuple[str, ...] = ()
    set_aside: tuple[str, ...] = ()


class Publisher:
    def __init__(self, lake: Lake, journal: Journal) -> None:
        require_own_files(lake)
        self.lake, self.journal, self.changes = lake, journal, Changes()
        self.models = {model.id: model for model in lake.models}
        self.outlines: dict[str, Outline] = {}
        # The parts that have to be read in full, because they may be damaged.
        self.suspects: set[str] = set()
        settings = lake.settings
        default = Timing(settings.timezone, settings.force_timezone, None, settings.time_pattern)
        self.placement = Placement(settings.deployment_pattern, default, DeploymentList(lake.deployments))
        parts = lake.parts()
        self.batches_of_format_1 = [part for part in parts if part.is_format_1]
        for part in parts:
            if not part.is_format_1:
                ledger = read_ledger(lake, part)
                if ledger.digests is None:
                    self.rewrite(part.name)
                else:
                    self._note(part.name, ledger)

    @property
    def totals(self) -> Totals:
        return Totals.sum(outline.totals for outline in self.outlines.values())

    @property
    def deployments(self) -> set[str]:
        return {deployment for outline in self.outlines.values() for deployment, _ in outline.began}

    @property
    def coverage(self) -> Counter[str]:
        """How many recordings each model has analysed."""
        return sum((outline.models for outline in self.outlines.values()), Counter())

    def part(self, name: str) -> Part:
        folders = (Table.RECORDINGS, *self.lake.tables, LEDGERS)
        return Part(name, {one: StoredFile(join(self.lake.uri, part_path(one, name)), 0, "") for one in folders})

    def parts_holding(self, sources: Collection[str]) -> dict[str, str]:
        return parts_of(sources, {name: outline.sources for name, outline in self.outlines.items()})

    def parts_with_audio(self, contents: Collection[str]) -> dict[str, str]:
        return parts_of(contents, {name: outline.contents for name, outline in self.outlines.items()})

    def taken_ids(self, ids: Collection[str]) -> Collection[str]:
        return parts_of(ids, {name: outline.ids for name, outline in self.outlines.items()})

    def room(self) -> dict[str, int]:
        """The weight that each part can still take, in order of name. Full parts are left out, and a new one added."""
        names = sorted({*self.outlines, *(part_name(number) for number in range(len(self.outlines) + 1))})
        room = {name: PART_WEIGHT - (self.outlines[name].weight if name in self.outlines else 0) for name in names}
        # A part that is nearly full is not worth rewriting for the little that it could take.
        return {name: weight for name, weight in room.items() if weight > PART_WEIGHT / 20}

    def rewrite(self, name: str, change: Change = list) -> None:
        self.journal.commit(self.steps(name, self.read(self.part(name)), change))

    def read(self, part: Part) -> Contents:
        """A damaged file is copied aside before anything can replace it."""
        contents = read_part(self.lake, part)
        for folder in contents.damaged:
            path, data = part_path(folder, part.name), contents.files.get(folder)
            copies = () if data is None else (set_aside(self.lake.uri, path, data),)
            self.changes += Changes(damaged=(join(self.lake.uri, path),), set_aside=copies)
        self.suspects.discard(part.name)
        return contents

    def steps(self, name: str, before: Contents, change: Change) -> list[Step]:
        """The steps that apply a change to a part. From here on, the part is taken to have been written.

        A part that a new model has made too heavy hands some of its recordings on to new parts.
        """
        results = [without_outgoing_models(result, self.models) for result in change(before.results)]
        for row, _ in results:
            self.placement.note_row(row)
        results = [result.with_row(self.placement.place(result.row)) for result in results]
        self.changes += Changes(updated=_count_replaced(before.results, results))
        steps: list[Step] = []
        for portion in in_portions(results) if weight_of(results) > _OVERFULL * PART_WEIGHT else [results]:
            own, ledger = steps_to_write(self.lake, name, before, portion)
            self._note(name, ledger)
            steps += own
            name, before = self.unused_name(), Contents([], {})
        return steps

    def unused_name(self) -> str:
        return next(name for name in self.room() if name not in self.outlines)

    def set_aside(self, results: Sequence[RecordingRows]) -> None:
        for path, data in steps_to_write(self.lake, "displaced", Contents([], {}), results)[0]:
            if data and not path.startswith(LEDGERS):
                self.changes += Changes(set_aside=(set_aside(self.lake.uri, path, data),))

    def bring_up_to_date(self) -> None:
        """Rewrite the parts that are damaged, or out of date after a new zone, a new pattern or a removed model."""
        self.placement.renew_default()
        for name, outline in list(self.outlines.items()):
            retimed = any(self.placement.timing_of(deployment, one) != one for deployment, one in outline.began)
            outgoing = any(one not in self.models or self.models[one].removed for one in outline.models)
            if retimed or outgoing or outline.has_old_pattern or name in self.suspects:
                self.rewrite(name)

    def retire(self, model: Model) -> None:
        """Remove a model. That is recorded first, so that any later publish would finish it.

        The models that it was taking the place of are in use again.
        """
        others = self.models.keys() - {model.id}
        self.models = {
            one.id: replace(
                one,
                replaced_by=[heir for heir in one.replaced_by if heir in others],
                removed=one.removed or one.id == model.id,
            )
            for one in self.lake.models
        }
        self.lake = self.lake.with_models(self.models.values())
        self.journal.commit(steps_to_record(self.lake))
        self.bring_up_to_date()

    def record(self, **values: Any) -> None:
        """Save the catalog, with these values. Models that were put out of use and have no row left are forgotten."""
        coverage, (zone, forced, _, time_pattern, _) = self.coverage, self.placement.default
        lake = self.lake.with_models(model for model in self.lake.models if model.current or coverage[model.id])
        settings = replace(lake.settings, timezone=zone, force_timezone=forced, time_pattern=time_pattern)
        self.lake, self.models = replace(lake, settings=settings, **values), {model.id: model for model in lake.models}
        self.journal.commit(steps_to_record(self.lake, self.deployments))
        steps: list[Step] = []
        with suppress(BirdsegError):  # A damaged table stays as it is, and its readers say so.
            steps = steps_to_store(self.lake, read_verdicts(self.lake))
        self.journal.commit(steps)
        for name in files_in(lake.uri, MODEL_FILES).keys() - self.models.keys():
            if ID_PATTERN.fullmatch(name):
                self.journal.commit([(f"{MODEL_FILES}/{name}", None)])

    def _note(self, name: str, ledger: Ledger) -> None:
        self.outlines[name] = outline = Outline.of(ledger, self.placement.pattern)
        for (deployment, timing), began in outline.began.items():
            self.placement.note_published(deployment, timing, began)


def _count_replaced(before: Sequence[RecordingRows], after: Sequence[RecordingRows]) -> int:
    """Those that stayed where they were and as they were, but have another deployment or time."""

    def placed(results: Sequence[RecordingRows]) -> Mapping[object, object]:
        return {(row["uri"], row["indexed_at"]): (row["deployment"], row["start_time"]) for row, _ in results}

    old = placed(before)
    return sum(old.get(key, place) != place for key, place in placed(after).items())
