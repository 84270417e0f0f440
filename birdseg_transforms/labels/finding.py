"""Seeking the audio of labels in storage, and inside its tar and zip files."""

import logging
from collections.abc import Collection, Mapping
from functools import cache

from birdseg_transforms import storage
from birdseg_transforms.audio.formats import is_litter, is_recording
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels.marks import LabelFile
from birdseg_transforms.labels.matching import FileMark
from birdseg_transforms.labels.recording_names import RecordingNames
from birdseg_transforms.storage import Url
from birdseg_transforms.storage.containers import container_kind
from birdseg_transforms.storage.uris import container_of, split_member, unchained
from birdseg_transforms.wording import shown

_log = logging.getLogger(__name__)


class Listings:
    """Lists each folder and each container once."""

    def __init__(self) -> None:
        self._files, self.members = cache(_files_in), cache(_recordings_packed_in)

    def recordings(self, uri: str, *, packed: bool = False) -> list[str]:
        """Those in a folder or a container, or the file itself. With `packed`, also those in a folder's containers."""
        files = self._files(uri)
        containers = [one for one in files if container_kind(one) and (packed or one == uri)]
        loose = [one for one in files if not container_kind(one)]
        return loose + sorted(member for container in containers for member in self.members(container))

    def has(self, url: str) -> bool:
        if not is_recording(storage.file_name(url)) or not _is_file(container_of(url)):
            return False
        return not split_member(url) or (uri := storage.canonical_uri(url)) in self.members(container_of(uri))


class AudioFinder:
    def __init__(self, label_urls: list[Url], audio_url: Url | None, indexed: Collection[str]) -> None:
        self._indexed, self._lake = indexed, RecordingNames(indexed)
        self._audio_uri = storage.canonical_uri(audio_url) if audio_url else None
        self._label_folders = [storage.canonical_uri(url) for url in label_urls if storage.is_folder(url)]
        self._stored = stored = Listings()
        self._names_in = cache(
            lambda folder, packed: RecordingNames(stored.recordings(folder, packed=packed), chosen=True)
        )
        audio = self._audio_uri
        if audio and not audio.startswith("http") and not storage.exists(container_of(audio)):
            raise BirdsegError(f"there is no folder {shown(audio)}")

    def find(self, name: str, file: LabelFile) -> str | None:
        if name in self._indexed:
            return name
        if ("://" in name or name.startswith("/")) and self._stored.has(name):
            return storage.canonical_uri(name)
        if self._audio_uri:
            return self._find_loose(name, file)
        return None if file.is_lake else self._find_loose(name, file) or self._lake.find(name, file)

    def find_packed(self, name: str, file: LabelFile) -> str | None:
        """Looks into the folder's containers too, which is slow."""
        if file.is_lake and not self._audio_uri:
            return None
        return self._names_in(self._folder_for(file), True).find(name, file)

    def _find_loose(self, name: str, file: LabelFile) -> str | None:
        folder = self._folder_for(file)
        if is_recording(storage.file_name(folder)) and not any(mark.audio for mark in file.marks):
            return folder
        # Trying the likeliest place first spares listing an archive, and a web server cannot be listed at all.
        if "://" not in name and not name.startswith("/") and not container_kind(folder):
            likeliest = storage.join(self._audio_uri or file.folder, name.replace("\\", "/"))
            for guess in [likeliest] if is_recording(name) else _web_guesses(likeliest):
                if self._stored.has(guess):
                    return storage.canonical_uri(guess)
        return self._names_in(folder, False).find(name, file)

    def recordings_around(self, placed: Mapping[str, list[FileMark]]) -> list[str]:
        """All the recordings of the folders and containers in which labels, other than verdicts, found these."""
        files = {(uri, file.uri): file for uri, marks in placed.items() for file, mark in marks if not mark.verdict}
        searched = {(uri, self._folder_for(file)) for (uri, _), file in files.items()}
        inside = [(uri, folder) for uri, folder in searched if unchained(uri).startswith(folder)]
        folders = {self._audio_uri} if self._audio_uri else {folder for _, folder in inside}
        containers = {container_of(uri) for uri, _ in inside if split_member(uri)}
        return [uri for place in folders | containers for uri in self._stored.recordings(place)]

    def _folder_for(self, file: LabelFile) -> str:
        given = (folder for folder in self._label_folders if file.uri.startswith(f"{folder}/"))
        return self._audio_uri or next(given, file.folder)


def _web_guesses(stem_url: str) -> list[str]:
    return [stem_url + suffix for suffix in (".wav", ".WAV", ".flac", ".mp3")] if stem_url.startswith("http") else []


def _is_file(url: str) -> bool:
    try:
        storage.stat(url)
    except storage.Unavailable:
        return False
    return True


def _files_in(uri: str) -> list[str]:
    """The recordings and containers."""
    if not split_member(uri) and storage.is_folder(uri):
        paths = {file.uri: file.uri.removeprefix(uri) for file in storage.list_files(uri)}
    else:
        paths = {uri: storage.file_name(uri)} if _is_file(container_of(uri)) else {}
    return sorted(
        one for one, path in paths.items() if is_recording(path) or (container_kind(one) and not is_litter(path))
    )


def _recordings_packed_in(container: str) -> set[str]:
    uris = set()
    try:
        for member in storage.list_members(container):
            if is_recording(unchained(member.uri).removeprefix(container)):
                uris.add(member.uri)
    except storage.Unavailable as error:
        _log.warning("%s", error)
    return uris
