"""Finding the work of a run, by comparing the listed files with the lake's entry for each stored file.

It takes two joins, each divided into partitions for any worker to take. The first joins files to entries by
URI, and finds what has changed. The second joins the remaining files to the remaining entries by content, and finds
what has moved. The files that are left are new.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.indexing.decisions import Decisions
from birdseg_transforms.indexing.inventory import Entry
from birdseg_transforms.indexing.opening import Run
from birdseg_transforms.indexing.partitions import Listed, Partition, Pending, Rules, Task
from birdseg_transforms.indexing.tally import Tally
from birdseg_transforms.lake.identity import Sighting, content_of, fingerprints_of, gone, size_in, twins
from birdseg_transforms.storage import StoredFile
from birdseg_transforms.storage.local import change_stamp
from birdseg_transforms.storage.uris import WEB_SCHEMES, path_of, split_scheme

# With 25 million recordings, a worker holds 100,000 at a time.
_PARTITIONS = 256


def listed_partitions(files: Iterable[StoredFile], passed_over: Counter[str]) -> Iterable[tuple[int, Partition]]:
    partitions: dict[int, Partition] = defaultdict(
        Partition, {0: Partition(decided=Pending([], Tally(passed_over=passed_over)))}
    )
    for file in files:
        partitions[_key_of(file.uri)].files.append(Listed(file, change_stamp(file.uri)))
    return partitions.items()


def entry_partitions(entries: Iterable[Entry], tally: Tally) -> Iterable[tuple[int, Partition]]:
    partitions: dict[int, Partition] = defaultdict(Partition, {0: Partition(decided=Pending([], tally))})
    for entry in entries:
        partitions[_key_of(entry.uri)].entries.append(entry)
    return partitions.items()


def compare(partitions: Iterable[Partition], run: Run) -> Partition:
    """Decide about the files that the lake has under their URI. The other files and entries are left over."""
    decisions, files, entries = Decisions.gather(partitions, rules := Rules.of(run))
    known = [one for one in files.values() if one.file.uri in entries]
    doubtful = [one.file for one in known if _may_be_swapped(one, entries[one.file.uri])]
    fingerprints = dict(zip(doubtful, fingerprints_of(doubtful), strict=True))
    for one in known:
        decisions.known(
            one._replace(fingerprint=fingerprints[one.file]) if one.file in fingerprints else one,
            entries.pop(one.file.uri),
        )
        del files[one.file.uri]
    return Partition(list(files.values()), list(entries.values()), decisions.pending(), rules)


def unlisted_sizes(left: Partition) -> set[int]:
    return {size_in(entry.fingerprint) for entry in left.entries if entry.fingerprint}


def content_partitions(key: int, left: Partition, sizes: Collection[int]) -> Iterable[tuple[int, Partition]]:
    """Put what the first join left over into partitions by content.

    A new file's fingerprint is read only if its size is one of `sizes`, those of the entries that no listed file
    matched.
    """
    partitions: dict[int, Partition] = defaultdict(lambda: Partition(rules=left.rules))
    partitions[key].decided = left.decided
    suspects = [one.file for one in left.files if one.file.version and one.file.size_bytes in sizes]
    fingerprints = dict(zip(suspects, fingerprints_of(suspects), strict=True))
    for one in left.files:
        fingerprint = fingerprints.get(one.file)
        partitions[_key_of(content_of(fingerprint)) if fingerprint else key].files.append(
            one._replace(fingerprint=fingerprint)
        )
    for entry in left.entries:
        partitions[_key_of(content_of(entry.fingerprint)) if entry.fingerprint else key].entries.append(entry)
    return partitions.items()


def find_moves(partitions: Iterable[Partition]) -> Pending:
    """The second join. An unmatched file with the content of one that is gone has moved. All others are new."""
    partitions = list(partitions)
    rules = next(partition.rules for partition in partitions if partition.rules)
    decisions, files, entries = Decisions.gather(partitions, rules)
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


def _may_be_swapped(listed: Listed, entry: Entry) -> bool:
    """Whether another file may have taken this one's place with the same size and modification time.

    That is no rare chance: recorders on one schedule write files whose names, sizes and times all agree.
    """
    stamps = {listed.change_stamp, entry.change_stamp}
    return len(stamps) > 1 and all(stamps) and listed.file.version == entry.version and bool(entry.fingerprint)


def _key_of(text: str) -> int:
    return zlib.crc32(text.encode()) % _PARTITIONS
