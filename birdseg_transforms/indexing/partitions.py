"""What travels through the two joins of `pending.py`, and what comes out of them."""

import pickle
import zlib
from dataclasses import dataclass, field
from typing import NamedTuple

from birdseg_transforms.indexing.inventory import Entry
from birdseg_transforms.indexing.opening import Run
from birdseg_transforms.indexing.settings import Settings
from birdseg_transforms.indexing.tally import Tally
from birdseg_transforms.lake.placement import TimingRequest
from birdseg_transforms.lake.staging import Move
from birdseg_transforms.storage import StoredFile


class Listed(NamedTuple):
    """A file from the listing. Its `fingerprint` is read only if the file may have been moved or swapped."""

    file: StoredFile
    change_stamp: str | None
    fingerprint: str | None = None


class Task(NamedTuple):
    """A stored file, and the ids of the models that it lacks. If it lacks none, only its `move` is to be recorded."""

    file: StoredFile
    models: tuple[str, ...]
    change_stamp: str | None = None
    move: Move | None = None
    part: str = ""


class Rules(NamedTuple):
    """The facts about the run that the second join needs.

    They travel inside each partition and not as a side input, because Flink reserves memory for every side input.
    """

    settings: Settings
    models: tuple[str, ...]
    deployment_pattern: str | None
    gives_timing: bool

    @classmethod
    def of(cls, run: Run) -> Rules:
        models = tuple(model.id for model in run.lake.models if model.id in run.files)
        return cls(run.job.settings, models, run.lake.settings.deployment_pattern, run.job.timing != TimingRequest())


@dataclass
class Pending:
    """Some of a run's work, and what was counted on the way to it."""

    tasks: list[Task]
    tally: Tally
    batch_mb: float = Settings.batch_mb


@dataclass
class Partition:
    """One key's part of a join: the files and entries that are still unmatched, and the work decided so far."""

    files: list[Listed] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    decided: Pending | None = None
    rules: Rules | None = None

    def __getstate__(self) -> bytes:
        """Compressed, because the local runner keeps all that is shuffled in memory."""
        return zlib.compress(pickle.dumps(vars(self)), 1)

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(zlib.decompress(state)))
