"""What a run has to do for each file, and the counts of that."""

from collections import Counter
from collections.abc import Iterable, Sequence

from birdseg_transforms.indexing.balancing import work_of
from birdseg_transforms.indexing.inventory import Entry
from birdseg_transforms.indexing.partitions import Listed, Partition, Pending, Rules, Task
from birdseg_transforms.indexing.tally import Files, Tally
from birdseg_transforms.lake.identity import content_of
from birdseg_transforms.lake.placement import deployment_of
from birdseg_transforms.lake.schemas import Failure
from birdseg_transforms.lake.staging import Move


class Decisions:
    """Those of one partition. `counts` go by the fields of `Files`."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self.counts: Counter[str] = Counter()
        self._to_retry = {*Failure} if rules.settings.retry_failed else {Failure.UNAVAILABLE, Failure.ERROR}
        self._tasks: list[Task] = []
        self._own, self._passed_on = Tally(), Tally()
        self._work = 0

    @classmethod
    def gather(
        cls, partitions: Iterable[Partition], rules: Rules
    ) -> tuple[Decisions, dict[str, Listed], dict[str, Entry]]:
        """Join the pieces of one partition: what they have decided, and their files and entries by URI."""
        decisions, files, entries = cls(rules), dict[str, Listed](), dict[str, Entry]()
        for partition in partitions:
            files.update((one.file.uri, one) for one in partition.files)
            for entry in partition.entries:
                entries[entry.uri] = _combined(entries[entry.uri], entry) if entry.uri in entries else entry
            if partition.decided:
                decisions._tasks += partition.decided.tasks
                decisions._passed_on += partition.decided.tally
        return decisions, files, entries

    def known(self, listed: Listed, entry: Entry) -> None:
        """Decide what to do for a file that the lake has. One that cannot be examined now counts as unchanged."""
        file, stamp, fingerprint = listed
        moved = file.uri != entry.uri
        kind, models = self._state_of(listed, entry)
        # The lake takes a new change stamp once the content has proved the same, so as not to read the file again.
        restamped = stamp != entry.change_stamp and (fingerprint or not entry.change_stamp)
        move = None
        if moved or (restamped and file.version and kind in ("behind", "unchanged")):
            move = Move(entry.uri, entry.fingerprint, file.uri, file.version, stamp)
        self.counts["moved"] += moved
        self.add(None if moved and not models else kind, Task(file, models, stamp, move, entry.part), entry.members)

    def _state_of(self, listed: Listed, entry: Entry) -> tuple[str, tuple[str, ...]]:
        """The field of `Files` that the file counts for, and the models that have to analyse it."""
        file, _, fingerprint = listed
        swapped = fingerprint and content_of(fingerprint) != content_of(entry.fingerprint)
        if file.uri == entry.uri and file.version and (file.version != entry.version or swapped):
            return "changed", self._rules.models
        if self._to_retry.intersection(entry.failures):
            return "retried", self._rules.models
        lacking = tuple(one for one in self._rules.models if entry.models is not None and one not in entry.models)
        return "behind" if lacking else "unchanged", lacking

    def add(self, kind: str | None, task: Task, members: Sequence[str] | None = None) -> None:
        """Count a file under `kind`, a field of `Files`, and keep its task if there is anything to do."""
        if kind:
            self.counts[kind] += 1
        if self._rules.gives_timing:
            self._own.deployments.update(
                deployment_of(one + task.file.uri, self._rules.deployment_pattern) for one in members or [""]
            )
        if (task.models or task.move) and not self._rules.settings.dry_run:
            self._tasks.append(task)
        if task.models:
            self.counts["pending_bytes"] += task.file.size_bytes
            self._work += (work := work_of(task.file))
            self._own.files_of.update(task.models)
            self._own.work_of.update(dict.fromkeys(task.models, work))

    def pending(self) -> Pending:
        tally = self._passed_on + self._own + Tally(Files(**self.counts), self._work)
        return Pending(self._tasks, tally, self._rules.settings.batch_mb)


def _combined(one: Entry, other: Entry) -> Entry:
    """What publishing will make of two entries for one file."""
    older, newer = sorted([one, other], key=lambda entry: (not entry.part, entry.indexed_at_us))
    if (older.version, older.fingerprint) == (newer.version, newer.fingerprint) and older.models is not None:
        newer = newer._replace(models=(*older.models, *(newer.models or ())))
    elif older.indexed_at_us > newer.indexed_at_us:
        newer = older
    return newer._replace(part=one.part or other.part)
