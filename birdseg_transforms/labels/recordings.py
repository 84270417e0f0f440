"""Labels joined to their audio, for training."""

import logging
import os
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from birdseg_transforms import storage
from birdseg_transforms.audio.decoding import UnreadableAudio
from birdseg_transforms.audio.formats import is_recording
from birdseg_transforms.audio.labelled import LabelledRecording
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels.clips import as_example, class_of_file, clips_below
from birdseg_transforms.labels.finding import AudioFinder, Listings
from birdseg_transforms.labels.lakes import without_empty_lakes
from birdseg_transforms.labels.marks import LabelFile
from birdseg_transforms.labels.matching import assign, checked_labels, wanted_keys
from birdseg_transforms.labels.reading import NoLabelFileError, label_files_at
from birdseg_transforms.labels.recording_names import OtherRecording
from birdseg_transforms.labels.stored_audio import StoredAudio
from birdseg_transforms.method import DEFAULT_THRESHOLD
from birdseg_transforms.storage import Url
from birdseg_transforms.storage.concurrency import concurrently
from birdseg_transforms.wording import shown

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
    examples = [as_example(clip, classes[uri]) for uri, clip in _opened(sorted(classes), needed=classes).items()]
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
    finder = AudioFinder(label_urls, audio_url, known_s)
    where = f"in {shown(os.fspath(audio_url))}" if audio_url else "beside the labels: name its folder with --audio"
    placed = assign(_with_audio(files, finder), finder.find, where, finder.find_packed)
    # Verdicts cover only the hits that were reviewed, so they do not make a folder completely labelled.
    marked = {uri for uri, marks in placed.items() if not marks or not all(mark.verdict for _, mark in marks)}
    covered = set(finder.recordings_around(placed) if include_unlabelled else ()) | marked
    recordings = _opened(sorted((covered | placed.keys()) - known_s.keys()), needed=placed)
    unopened = StoredAudio((), EXCERPT_BLOCK_BYTES)
    recordings |= {uri: _recording(unopened, uri, known_s[uri]) for uri in sorted(placed.keys() & known_s.keys())}
    labels = checked_labels(placed, {uri: one.duration_s for uri, one in recordings.items()})
    marks = (mark for own in placed.values() for _, mark in own if mark.score is not None and not mark.verdict)
    if weak := sum(0 <= (mark.score or 0) < DEFAULT_THRESHOLD for mark in marks):
        _log.warning(
            "%d labels are hits that score below 0.5, and may be other sounds: `report --show` checks them", weak
        )
    return [
        replace(one, labels=labels.get(uri, ()), partly_labelled=uri not in covered) for uri, one in recordings.items()
    ]


def _with_audio(files: list[LabelFile], finder: AudioFinder) -> Iterator[LabelFile]:
    """The files, without those of a lake's verdicts whose audio is gone. A user could not edit them out."""
    gone: list[str] = []
    for file in files:
        if not file.is_lake:
            yield file
            continue
        found: dict[str, str | None] = dict.fromkeys(mark.audio or "" for mark in file.marks)
        for audio in found:
            with suppress(OtherRecording):
                found[audio] = finder.find(audio, file) or finder.find_packed(audio, file)
        gone += [mark.audio for mark in file.marks if mark.audio and not found[mark.audio]]
        if marks := [mark._replace(audio=uri) for mark in file.marks if (uri := found[mark.audio or ""])]:
            yield replace(file, marks=marks)
    if gone:
        _log.warning("verdicts left out because their audio is gone: %d, such as on %s", len(gone), shown(gone[0]))


def read_background(folder_url: Url) -> list[LabelledRecording]:
    """All the recordings below a folder, without labels."""
    if not (recordings := _opened(Listings().recordings(storage.canonical_uri(folder_url)))):
        raise BirdsegError(f"there is no readable recording in {shown(os.fspath(folder_url))}")
    return list(recordings.values())


def _opened(uris: list[str], needed: Container[str] = ()) -> dict[str, LabelledRecording]:
    """By URI, without labels. A recording that cannot be read is left out with a warning, unless it is needed."""
    stored = StoredAudio(uris, EXCERPT_BLOCK_BYTES)

    def measure(uri: str) -> float | None:
        try:
            with stored.open(uri) as audio:
                return audio.duration_s
        except UnreadableAudio as error:
            if uri in needed:
                raise
            _log.warning("left out %s", error)
            return None

    measured = zip(uris, concurrently(measure, uris, remote=not all(map(storage.is_local, uris))), strict=True)
    return {
        uri: _recording(stored, uri, duration_s)
        for uri, duration_s in measured
        if duration_s or (duration_s == 0 and uri in needed)
    }


def _recording(stored: StoredAudio, uri: str, duration_s: float) -> LabelledRecording:
    return LabelledRecording(uri.removeprefix("file://"), duration_s, (), partial(stored.excerpt, uri))
