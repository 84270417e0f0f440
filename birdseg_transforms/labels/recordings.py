"""Labels joined to their audio, for training."""

import logging
import os
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial

from birdseg_transforms import storage
from birdseg_transforms.audio.decoding import Audio, UnreadableAudio, open_audio
from birdseg_transforms.audio.formats import is_recording
from birdseg_transforms.audio.labelled import Label, LabelledRecording
from birdseg_transforms.audio.sound import Sound
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels.clips import as_example, class_of_file, clips_below
from birdseg_transforms.labels.lakes import without_empty_lakes
from birdseg_transforms.labels.marks import LabelFile, shown
from birdseg_transforms.labels.matching import Catalogue, Placed, assign, checked_labels, wanted_keys
from birdseg_transforms.labels.reading import NoLabelFileError, label_files_at
from birdseg_transforms.method import DEFAULT_THRESHOLD
from birdseg_transforms.storage import Url
from birdseg_transforms.storage.readers import concurrently
from birdseg_transforms.storage.uris import container_of

EXCERPT_BLOCK_BYTES = 1 << 20

_log = logging.getLogger(__name__)


def read_labelled(
    label_urls: Iterable[Url],
    audio_url: Url | None = None,
    *,
    include_unlabelled: bool = False,
    segments: bool = False,
    indexed: Callable[[set[str]], Mapping[str, float]] = lambda keys: {},
) -> list[LabelledRecording]:
    """The recordings that label files refer to, and audio clips. A folder without label files is a folder of clips.

    Labels' audio is sought in `audio_url`, or beside them. With `include_unlabelled`, the other recordings of that
    folder are returned too, without labels. `indexed` gives the URI and duration of a lake's recordings whose
    `name_key` is wanted. Those are not opened, and need not exist. With `segments`, a lake among the labels also
    gives its verdicts on segments.
    """
    files: dict[Url, list[LabelFile]] = {}
    classes: dict[str, str] = {}
    for url in label_urls:
        uri = storage.canonical_uri(url)
        if is_recording(storage.file_name(uri)) and not storage.is_folder(url):
            classes[uri] = class_of_file(url)
            continue
        try:
            files[url] = label_files_at(url, segments=segments)
        except NoLabelFileError as error:
            if not (clips := clips_below(url)):
                raise BirdsegError(f"{error}, and no audio clip") from error
            _log.warning("%s, so each recording there is taken for one example of its folder's class", error)
            classes |= clips
    every_file = without_empty_lakes((file for found in files.values() for file in found), alone=not classes)
    durations_s = _durations_s(sorted(classes), needed=classes)
    examples = [as_example(_recording(uri, duration_s), classes[uri]) for uri, duration_s in durations_s.items()]
    marked = _read_marked(every_file, list(files), audio_url, include_unlabelled, indexed) if every_file else []
    # A clip that lies among the recordings must not come again as one in which nothing is marked.
    names = {example.name for example in examples}
    return [one for one in marked if one.labels or one.name not in names] + examples


def _read_marked(
    files: list[LabelFile],
    label_urls: list[Url],
    audio_url: Url | None,
    include_unlabelled: bool,
    indexed: Callable[[set[str]], Mapping[str, float]],
) -> list[LabelledRecording]:
    known_s = indexed(wanted_keys(files))
    finder = _AudioFinder(label_urls, audio_url, known_s)
    where = f"in {shown(os.fspath(audio_url))}" if audio_url else "beside the labels: name its folder with --audio"
    placed = assign(_with_audio(files, finder.find), finder.find, where)
    # Verdicts cover only the hits that were reviewed, so they do not make a folder completely labelled.
    marked = {uri for uri, marks in placed.items() if not marks or not all(mark.verdict for _, mark in marks)}
    covered = set(finder.recordings_around(placed) if include_unlabelled else ()) | marked
    durations_s = _durations_s(sorted((covered | placed.keys()) - known_s.keys()), needed=placed)
    durations_s |= {uri: known_s[uri] for uri in sorted(placed.keys() & known_s.keys())}
    labels = checked_labels(placed, durations_s)
    marks = (mark for own in placed.values() for _, mark in own if mark.score is not None and not mark.verdict)
    if weak := sum(0 <= (mark.score or 0) < DEFAULT_THRESHOLD for mark in marks):
        _log.warning(
            "%d labels are hits that score below 0.5, and may be other sounds: `report --show` checks them", weak
        )
    return [_recording(uri, length, labels.get(uri, ()), uri not in covered) for uri, length in durations_s.items()]


def _with_audio(files: list[LabelFile], find: Callable[[str, LabelFile], str | None]) -> Iterator[LabelFile]:
    """A lake outlasts its audio, and its verdicts cannot be edited as a file's lines can."""
    gone: list[str] = []
    for file in files:
        if not file.is_lake:
            yield file
            continue
        found = {uri: find(uri, file) for uri in {mark.audio or "" for mark in file.marks}}
        gone += [mark.audio for mark in file.marks if mark.audio and not found[mark.audio]]
        if marks := [mark._replace(audio=uri) for mark in file.marks if (uri := found[mark.audio or ""])]:
            yield replace(file, marks=marks)
    if gone:
        _log.warning("verdicts left out because their audio is gone: %d, such as on %s", len(gone), shown(gone[0]))


def read_background(folder_url: Url) -> list[LabelledRecording]:
    """All the recordings below a folder, without labels."""
    if not (durations_s := _durations_s(_recordings_in(storage.canonical_uri(folder_url)))):
        raise BirdsegError(f"there is no readable recording in {shown(os.fspath(folder_url))}")
    return [_recording(uri, duration_s) for uri, duration_s in durations_s.items()]


@contextmanager
def _open_recording(uri: str) -> Iterator[Audio]:
    """Open a stored recording for excerpts. A remote one is read by range."""
    try:
        with (
            storage.open_binary(uri, EXCERPT_BLOCK_BYTES) as file,
            open_audio(file, storage.file_name(uri)) as audio,
        ):
            yield audio
    except UnreadableAudio as error:
        raise UnreadableAudio(f"{shown(uri)}: {error}") from error


class _AudioFinder:
    def __init__(self, label_urls: list[Url], audio_url: Url | None, indexed: Collection[str]) -> None:
        self._indexed, self._lake = indexed, Catalogue(indexed)
        self._audio_uri = storage.canonical_uri(audio_url) if audio_url else None
        self._label_folders = [storage.canonical_uri(url) for url in label_urls if storage.is_folder(url)]
        self._listing = cache(_recordings_in)
        self._catalogue = cache(lambda folder: Catalogue(self._listing(folder)))
        if self._audio_uri and not self._audio_uri.startswith("http") and not storage.exists(self._audio_uri):
            raise BirdsegError(f"there is no folder {shown(self._audio_uri)}")

    def find(self, name: str, file: LabelFile) -> str | None:
        if name in self._indexed:
            return name
        return self._find_stored(name, file) or (None if self._audio_uri else self._lake.find(name, file))

    def _find_stored(self, name: str, file: LabelFile) -> str | None:
        is_absolute = "://" in name or name.startswith("/")
        if is_absolute and _is_stored_recording(name):
            return storage.canonical_uri(name)
        if file.is_lake and not self._audio_uri:
            return None
        folder = self._folder_for(file)
        if is_recording(folder) and not any(mark.audio for mark in file.marks):
            return folder
        # Trying the likeliest place first spares listing an archive, and a web server cannot be listed at all.
        likeliest = storage.join(self._audio_uri or file.folder, name.replace("\\", "/"))
        for guess in [likeliest] if is_recording(name) else _web_guesses(likeliest):
            if not is_absolute and _is_stored_recording(guess):
                return storage.canonical_uri(guess)
        return self._catalogue(folder).find(name, file)

    def recordings_around(self, placed: Mapping[str, list[Placed]]) -> list[str]:
        """All the recordings of the folders in which labels, other than verdicts, found these."""
        files = {(uri, file.uri): file for uri, marks in placed.items() for file, mark in marks if not mark.verdict}
        searched = {(uri, self._folder_for(file)) for (uri, _), file in files.items()}
        folders = (
            {self._audio_uri} if self._audio_uri else {folder for uri, folder in searched if uri.startswith(folder)}
        )
        return [uri for folder in folders for uri in self._listing(folder)]

    def _folder_for(self, file: LabelFile) -> str:
        given = (folder for folder in self._label_folders if file.uri.startswith(f"{folder}/"))
        return self._audio_uri or next(given, file.folder)


def _web_guesses(stem_url: str) -> list[str]:
    return [stem_url + suffix for suffix in (".wav", ".WAV", ".flac", ".mp3")] if stem_url.startswith("http") else []


def _is_stored_recording(url: str) -> bool:
    try:
        storage.stat(container_of(url))
    except storage.Unavailable:
        return False
    return is_recording(storage.file_name(url))


def _recordings_in(uri: str) -> list[str]:
    if not storage.is_folder(uri):
        return [uri] if _is_stored_recording(uri) else []
    return sorted({file.uri for file in storage.list_files(uri) if is_recording(file.uri.removeprefix(uri))})


def _durations_s(uris: list[str], needed: Container[str] = ()) -> dict[str, float]:
    """A recording that cannot be read is left out with a warning, unless it is needed."""

    def measure(uri: str) -> float | None:
        try:
            with _open_recording(uri) as audio:
                return audio.duration_s
        except UnreadableAudio as error:
            if uri in needed:
                raise
            _log.warning("left out %s", error)
            return None

    measured = zip(uris, concurrently(measure, uris, remote=not all(map(storage.is_local, uris))), strict=True)
    return {uri: duration_s for uri, duration_s in measured if duration_s or (duration_s == 0 and uri in needed)}


def _recording(uri: str, duration_s: float, labels: tuple[Label, ...] = (), partly: bool = False) -> LabelledRecording:
    return LabelledRecording(uri.removeprefix("file://"), duration_s, labels, partial(_excerpt, uri), partly)


def _excerpt(uri: str, start_s: float, end_s: float) -> Sound:
    with _open_recording(uri) as audio:
        return audio.excerpt(start_s, end_s)
