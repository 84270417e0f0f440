"""Knowing a recording again after it was renamed, moved or packed."""

import hashlib
import io
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.storage import Missing, StoredFile, Unavailable, file_name, is_local, open_stored, stat
from birdseg_transforms.storage.concurrency import concurrently
from birdseg_transforms.storage.credentials import HASH_FIELD
from birdseg_transforms.storage.uris import shared_tail, split_member

_END_BYTES = 8 << 10
# Marks a fingerprint whose ends are digital silence, which different recordings have in common.
_BLANK = "-blank"
_LEAST_BYTES_PER_S = 500


class Fingerprint:
    """A file's size, and a hash of its two ends.

    Make it before the file is read and finish it afterwards: then neither end has to be fetched for it.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._head = file.read(_END_BYTES)
        file.seek(0)

    def finish(self) -> str:
        size = self._file.seek(0, io.SEEK_END)
        self._file.seek(max(0, size - _END_BYTES))
        ends = self._head + self._file.read()
        inner = ends[len(ends) // 4 : -len(ends) // 4]
        blank = not inner or len(zlib.compress(inner, 1)) < len(inner) / 10
        return f"{size}-{hashlib.blake2b(ends, digest_size=8).hexdigest()}{_BLANK * blank}"


class Sighting(NamedTuple):
    """A file's URI and content. If the content is not `distinctive`, as with silence, the name has to match too."""

    uri: str
    content: str
    distinctive: bool

    @classmethod
    def of(cls, uri: str, fingerprint: str, duration_s: float | None = None) -> Sighting:
        packed_silence = size_in(fingerprint) < _LEAST_BYTES_PER_S * (duration_s or 0)
        return cls(uri, content_of(fingerprint), not (is_blank(fingerprint) or packed_silence))


def content_of(fingerprint: str | None) -> str:
    return (fingerprint or "").removesuffix(_BLANK)


def may_be_same(one: str | None, other: str | None) -> bool:
    """Whether two fingerprints agree, or one is not known."""
    return not one or not other or content_of(one) == content_of(other)


def audio_of(row: Mapping[str, Any]) -> str:
    """The fingerprint of a recording's own audio. Empty if it is unknown, or if other recordings could share it."""
    fingerprint = row.get("member_fingerprint" if split_member(row["uri"]) else "fingerprint")
    sighting = Sighting.of(row["uri"], fingerprint, row.get("duration_s")) if fingerprint else None
    return sighting.content if sighting and sighting.distinctive else ""


def is_blank(fingerprint: str) -> bool:
    return fingerprint.endswith(_BLANK)


def size_in(fingerprint: str) -> int:
    return int(fingerprint.partition("-")[0])


def fingerprints_of(files: Collection[StoredFile]) -> list[str | None]:
    """None for a file that cannot be read just now."""
    return concurrently(_fingerprint_of, files, remote=not all(is_local(file.uri) for file in files))


def gone(uris: Collection[str]) -> set[str]:
    """Those that storage says are no longer there, or are now links to another place."""
    answers = concurrently(_is_gone, uris, remote=not all(map(is_local, uris)))
    return {uri for uri, is_gone in zip(uris, answers, strict=True) if is_gone}


def twins(
    present: Iterable[Sighting], earlier: Iterable[Sighting], *, any_name: bool = True
) -> Iterator[tuple[str, str]]:
    """Pair present files with earlier ones of the same content, and yield each pair of URIs.

    Files that kept their name are paired first. With `any_name`, renamed ones follow. No file is used twice.
    """
    by_name: dict[tuple[str, str], list[Sighting]] = defaultdict(list)
    for old in sorted(earlier):
        by_name[old.content, file_name(old.uri)].append(old)
    renamed = []
    for new in sorted(present):
        if namesakes := by_name.get((new.content, file_name(new.uri))):
            old = max(namesakes, key=lambda one: shared_tail(one.uri.split("/"), new.uri.split("/")))
            namesakes.remove(old)
            yield new.uri, old.uri
        elif new.distinctive and any_name:
            renamed.append(new)
    by_content: dict[str, list[str]] = defaultdict(list)
    for old in sorted((one for namesakes in by_name.values() for one in namesakes if one.distinctive), reverse=True):
        by_content[old.content].append(old.uri)
    yield from ((new.uri, by_content[new.content].pop()) for new in renamed if by_content[new.content])


def _fingerprint_of(file: StoredFile) -> str | None:
    try:
        with open_stored(file, _END_BYTES) as opened:
            return Fingerprint(opened).finish()
    except Unavailable:
        return None


def _is_gone(uri: str) -> bool:
    try:
        return HASH_FIELD not in uri and stat(uri).uri != uri
    except BirdsegError as error:
        return isinstance(error, Missing)
