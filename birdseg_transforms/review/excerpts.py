"""Fetching the audio around detections: by range, each file opened once, several files at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import BinaryIO, NamedTuple

from birdseg_transforms import storage
from birdseg_transforms.audio.decoding import UnreadableAudio, open_audio
from birdseg_transforms.audio.sound import Sound
from birdseg_transforms.labels.recordings import EXCERPT_BLOCK_BYTES
from birdseg_transforms.lake import Lake
from birdseg_transforms.lake.identity import Fingerprint, may_be_same
from birdseg_transforms.lake.recordings import fingerprints_by_uri
from birdseg_transforms.storage.concurrency import run_overlapped
from birdseg_transforms.storage.containers import DamagedContainer, Opener, members
from birdseg_transforms.storage.uris import container_of


class Span(NamedTuple):
    uri: str
    start_s: float
    end_s: float


class Lost(NamedTuple):
    """The audio of a span cannot be had."""

    reason: str


def map_excerpts[Value](
    spans: Sequence[Span], use: Callable[[int, Sound], Value], lake: Lake, *, all_channels: bool = False
) -> list[Value | Lost]:
    """`use(index, sound)` for each span. A recording that is gone, damaged or replaced loses only its own spans."""
    channel = None if all_channels else lake.settings.channel
    indexed = fingerprints_by_uri(lake, {span.uri for span in spans})
    by_file: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index in sorted(range(len(spans)), key=spans.__getitem__):
        by_file[container_of(spans[index].uri)][spans[index].uri].append(index)
    results: list[Value | Lost] = [Lost("it is no longer in its container")] * len(spans)

    def lose(indices: Iterable[int], error: Exception) -> None:
        for index in indices:
            results[index] = Lost(error.reason if isinstance(error, storage.Unavailable) else str(error))

    def read_recording(uri: str, opener: Opener, indices: list[int]) -> None:
        try:
            with opener() as file:
                if indexed.get(uri) and not may_be_same(Fingerprint(file).finish(), indexed[uri]):
                    raise UnreadableAudio("it has changed since it was indexed")
                file.seek(0)
                with open_audio(file, storage.file_name(uri), channel=channel) as audio:
                    for index in indices:
                        sound = audio.excerpt(spans[index].start_s, spans[index].end_s)
                        results[index] = use(index, sound) if len(sound.samples) else Lost("it has become shorter")
        except UnreadableAudio as error:
            lose(indices, error)

    def read_file(file_uri: str) -> None:
        pending = by_file[file_uri]
        try:
            with storage.open_binary(file_uri, EXCERPT_BLOCK_BYTES) as file:
                for uri, opener in _recordings_in(file, file_uri, pending):
                    read_recording(uri, opener, pending[uri])
                    del pending[uri]
        except (storage.Unavailable, DamagedContainer) as error:
            lose((index for indices in pending.values() for index in indices), error)

    run_overlapped(read_file, by_file, remote=not all(map(storage.is_local, by_file)))
    return results


def _recordings_in(file: BinaryIO, uri: str, pending: Mapping[str, object]) -> Iterator[tuple[str, Opener]]:
    if uri in pending:
        yield uri, lambda: nullcontext(file)
        return
    for member in members(file, uri):
        if member.uri in pending:
            yield member.uri, member.open
        if not pending:
            return
