"""Reading many excerpts of stored recordings."""

import shutil
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from birdseg_transforms import storage
from birdseg_transforms.audio.decoding import Audio, UnreadableAudio, open_audio
from birdseg_transforms.audio.sound import Sound
from birdseg_transforms.storage.uris import container_of
from birdseg_transforms.wording import shown


class StoredAudio:
    """A remote recording is read by range.

    A compressed tar can be read only from its start. So its `wanted` members are unpacked in one pass, into a
    temporary folder that lasts as long as this object.
    """

    def __init__(self, wanted: Iterable[str], block_bytes: int) -> None:
        self._block_bytes = block_bytes
        self._copies: dict[str, str] = {}
        by_container = defaultdict(set)
        for uri in wanted:
            if uri.startswith("tar://") and not storage.path_of(container_of(uri)).lower().endswith(".tar"):
                by_container[container_of(uri)].add(uri)
        for container, uris in by_container.items():
            # A member that is left without a copy raises its own error when it is opened.
            with suppress(storage.Unavailable):
                self._unpack(container, uris)

    @contextmanager
    def open(self, uri: str) -> Iterator[Audio]:
        try:
            with (
                storage.open_binary(self._copies.get(uri, uri), self._block_bytes) as file,
                open_audio(file, storage.file_name(uri)) as audio,
            ):
                yield audio
        except UnreadableAudio as error:
            raise UnreadableAudio(f"{shown(uri)}: {error}") from error

    def excerpt(self, uri: str, start_s: float, end_s: float) -> Sound:
        with self.open(uri) as audio:
            return audio.excerpt(start_s, end_s)

    def _unpack(self, container: str, uris: set[str]) -> None:
        folder = tempfile.mkdtemp(prefix="birdseg-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        for member in storage.list_members(container):
            if member.uri in uris:
                path = storage.join(folder, str(len(uris)))
                with member.open() as packed, storage.open_for_writing(path) as copy:
                    shutil.copyfileobj(packed, copy)
                self._copies[member.uri] = path
                uris.remove(member.uri)
            if not uris:
                return
