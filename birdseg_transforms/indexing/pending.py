"""Finding the work of a run, by comparing the listed files with the lake's entry for each stored file.

It takes two joins, each divided into buckets so that any worker can do a share. The first joins files to entries by
URI, and finds what has changed. The second joins the remaining files to the remaining entries by content, and finds
what has moved. The files that are left are new.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.indexing.balancing import work_of
from birdseg_transforms.indexing.inventory import Entry
from birdseg_transforms.indexing.opening import Run
from birdseg_transforms.indexing.settings import Settings
from birdseg_transforms.indexing.tally import Files, Tally
from birdseg_transforms.lake.identity import Sighting, content_of, fingerprints_of, gone, size_in, twins
from birdseg_transforms.lake.placement import TimingRequest, deployment_of
from birdseg_transforms.lake.schemas import Failure
from birdseg_transforms.lake.staging import Move
from birdseg_transforms.storage import StoredFile
from birdseg_transforms.storage.local import change_stamp
from birdseg_transforms.storage.uris import WEB_SCHEMES, path_of, split_scheme

# With 25 million recordings, a worker holds 100,000 at a time.
_BUCKETS = 256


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

    They travel inside each share and not as a side input, because Flink reserves memory for every side input.
    """

    settings: Settings
    models: tuple[str, ...]
    deployment_pattern: str | None
    gives_timing: bool

    @classmethod
    def of(cls, run: Run) -> "Rules":
        models = tuple(model.id for model in run.lake.models if model.id in run.files)
        return cls(run.job.settings, models, run.lake.settings.deployment_pattern, run.job.timing != TimingRequest())


@dataclass
class Pending:
    """A share of a run's work, and what was counted on the way to it."""

    tasks: list[Task]
    tally: Tally
    batch_mb: float = Settings.batch_mb


@dataclass
class Share:
    """One bucket's part of a join: the files and entries that are still unmatched, and the work decided so far."""

    files: list[Listed] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    decided: Pending | None = None
    rules: Rules | None = None


def listed_shares(files: Iterable[StoredFile], passed_over: Counter[str]) -> Iterable[tuple[int, Share]]:
    shares: dict[int, Share] = defaultdict(Share, {0: Share(decided=Pending([], Tally(passed_over=passed_over)))})
    for file in files:
        shares[_bucket(file.uri)].files.append(Listed(file, change_stamp(file.uri)))
    return shares.items()


def entry_shares(entries: Iterable[Entry], tally: Tally) -> Iterable[tuple[int, Share]]:
    shares: dict[int, Share] = defaultdict(Share, {0: Share(decided=Pending([], tally))})
    for entry in entries:
        shares[_bucket(entry.uri)].entries.append(entry)
    return shares.items()


def compare(shares: Iterable[Share], run: Run) -> Share:
    """Decide about the files that the lake has under their URI. The other files and entries are left over."""
    decisions, files, entries = _Decisions.gather(shares, rules := Rules.of(run))
    known = [one for one in files.values() if one.file.uri in entries]
    doubtful = [one.file for one in known if _may_be_swapped(one, entries[one.file.uri])]
    fingerprints = dict(zip(doubtful, fingerprints_of(doubtful), strict=True))
    for one in known:
        decisions.known(
            one._replace(fingerprint=fingerprints[one.file]) if one.file in fingerprints else one,
            entries.pop(one.file.uri),
        )
        del files[one.file.uri]
    return Share(list(files.values()), list(entries.values()), decisions.pending(), rules)


def unlisted_sizes(left: Share) -> set[int]:
    return {size_in(entry.fingerprint) for entry in left.entries if entry.fingerprint}


def content_shares(key: int, left: Share, sizes: Collection[int]) -> Iterable[tuple[int, Share]]:
    """Put what the first join left over into buckets by content.

    A new file's fingerprint is read only if its size is one of `sizes`, those of the entries that no listed file
    matched.
    """
    shares: dict[int, Share] = defaultdict(lambda: Share(rules=left.rules))
    shares[key].decided = left.decided
    suspects = [one.file for one in left.files if one.file.version and one.file.size_bytes in sizes]
    fingerprints = dict(zip(suspects, fingerprints_of(suspects), strict=True))
    for one in left.files:
        fingerprint = fingerprints.get(one.file)
        shares[_bucket(content_of(fingerprint)) if fingerprint else key].files.append(
            one._replace(fingerprint=fingerprint)
        )
    for entry in left.entries:
        shares[_bucket(content_of(entry.fingerprint)) if entry.fingerprint else key].entries.append(entry)
    return shares.items()


def find_moves(shares: Iterable[Share]) -> Pending:
    """The second join. An unmatched file with the content of one that is gone has moved. All others are new."""
    shares = list(shares)
    rules = next(share.rules for share in shares if share.rules)
    decisions, files, entries = _Decisions.gather(shares, rules)
    new = [Sighting.of(uri, one.fingerprint) for uri, one in files.items() if one.fingerprint]
    contents = {one.content for one in new}
    old = [
        Sighting.of(uri, entry.fingerprint, entry.duration_s)
        for uri, entry in entries.items()
        if entry.fingerprint and content_of(entry.fingerprint) in contents
    ]
    free = {one.uri for one in old} if rules.settings.moved else gone([one.uri for one in old])
    # A web address whose query has changed is the same place.
    places = {path_of(one.uri) for one in new}
    free |= {one.uri for one in old if path_of(one.uri) in places and split_scheme(one.uri)[0] in WEB_SCHEMES}
    for uri, twin in twins(new, (one for one in old if one.uri in free)):
        decisions.known(files.pop(uri), entries.pop(twin))
    originals = (one for one in old if one.uri not in free and entries[one.uri].models is not None)
    if copy := next(twins((one for one in new if one.uri in files), originals, any_name=False), None):
        uri, twin = copy
        raise BirdsegError(
            f"{uri} is already in the lake as {twin}. If the archive has moved, add --moved to "
            "re-root its rows. To count both copies, give both places as inputs. "
            "No row has changed, but the lake has taken any new model or setting"
        )
    for one in files.values():
        decisions.add("new", Task(one.file, rules.models, one.change_stamp))
    decisions.counts["absent"] += sum(not uri.endswith("/") for uri in entries)
    return decisions.pending()


class _Decisions:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self.counts: Counter[str] = Counter()
        self._to_retry = {*Failure} if rules.settings.retry_failed else {Failure.UNAVAILABLE, Failure.ERROR}
        self._tasks: list[Task] = []
        self._own, self._passed_on = Tally(), Tally()
        self._work = 0

    @classmethod
    def gather(cls, shares: Iterable[Share], rules: Rules) -> tuple["_Decisions", dict[str, Listed], dict[str, Entry]]:
        decisions, files, entries = cls(rules), dict[str, Listed](), dict[str, Entry]()
        for share in shares:
            files.update((one.file.uri, one) for one in share.files)
            for entry in share.entries:
                entries[entry.uri] = _combined(entries[entry.uri], entry) if entry.uri in entries else entry
            if share.decided:
                decisions._tasks += share.decided.tasks
                decisions._passed_on += share.decided.tally
        return decisions, files, entries

    def known(self, listed: Listed, entry: Entry) -> None:
        """Decide what to do for a file that the lake has. One that cannot be examined now counts as unchanged."""
        file, stamp, fingerprint = listed
        moved = file.uri != entry.uri
        swapped = fingerprint and content_of(fingerprint) != content_of(entry.fingerprint)
        if not moved and file.version and (file.version != entry.version or swapped):
            kind, models = "changed", self._rules.models
        elif self._to_retry.intersection(entry.failures):
            kind, models = "retried", self._rules.models
        else:
            models = tuple(one for one in self._rules.models if entry.models is not None and one not in entry.models)
            kind = "behind" if models else "unchanged"
        restamped = (
            stamp != entry.change_stamp and (fingerprint or not entry.change_stamp) and kind in ("behind", "unchanged")
        )
        move = (
            Move(entry.uri, entry.fingerprint, file.uri, file.version, stamp)
            if moved or (restamped and file.version)
            else None
        )
        self.counts["moved"] += moved
        self.add(None if moved and not models else kind, Task(file, models, stamp, move, entry.part), entry.members)

    def add(self, kind: str | None, task: Task, members: Sequence[str] | None = None) -> None:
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


def _may_be_swapped(listed: Listed, entry: Entry) -> bool:
    """Whether another file may have taken this one's place with the same size and modification time.

    That is no rare chance: recorders on one schedule write files whose names, sizes and times all agree.
    """
    stamps = {listed.change_stamp, entry.change_stamp}
    return len(stamps) > 1 and all(stamps) and listed.file.version == entry.version and bool(entry.fingerprint)


def _combined(one: Entry, other: Entry) -> Entry:
    """What publishing will make of two entries for one file."""
    older, newer = sorted([one, other], key=lambda entry: (not entry.part, entry.indexed_at_us))
    if (older.version, older.fingerprint) == (newer.version, newer.fingerprint) and older.models is not None:
        newer = newer._replace(models=(*older.models, *(newer.models or ())))
    elif older.indexed_at_us > newer.indexed_at_us:
        newer = older
    return newer._replace(part=one.part or other.part)


def _bucket(text: str) -> int:
    return zlib.crc32(text.encode()) % _BUCKETS
