"""What the steps of a run count, for its summary."""

from collections import Counter
from dataclasses import dataclass, field

from birdseg_transforms.lake.publisher import Changes
from birdseg_transforms.lake.totals import Summable, Totals


@dataclass(frozen=True)
class Files(Summable):
    """Counts of stored files, so a container is one.

    Those `behind` have not changed, but lack a model. Those `absent` are in the lake and not in these inputs.
    """

    new: int = 0
    changed: int = 0
    retried: int = 0
    behind: int = 0
    unchanged: int = 0
    moved: int = 0
    absent: int = 0
    pending_bytes: int = 0

    @property
    def pending(self) -> int:
        return self.new + self.changed + self.retried + self.behind


@dataclass(frozen=True)
class Tally(Summable):
    """The counts that a run's steps add up.

    `work` is what is pending, in the unit of `balancing.py`. `files_of` and `work_of` say the same for each model's id.
    `deployments` holds the run's deployments, but only if the run gives them a time zone or a time pattern. `checked`
    holds the states of the parts that are intact, and `suspects` the names of the others.
    """

    files: Files = field(default_factory=Files)
    work: int = 0
    files_of: Counter[str] = field(default_factory=Counter)
    work_of: Counter[str] = field(default_factory=Counter)
    deployments: Counter[str] = field(default_factory=Counter)
    passed_over: Counter[str] = field(default_factory=Counter)
    checked: tuple[str, ...] = ()
    suspects: tuple[str, ...] = ()
    indexed: Totals = field(default_factory=Totals)
    changes: Changes = field(default_factory=Changes)
