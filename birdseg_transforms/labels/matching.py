"""Which recording each label belongs to."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from birdseg_transforms import storage
from birdseg_transforms.audio.labelled import Label
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels.marks import LabelFile, Mark
from birdseg_transforms.labels.overruling import settled_labels
from birdseg_transforms.labels.recording_names import (
    OtherRecording,
    base_name,
    folders_of,
    name_key,
    stated_folders,
)
from birdseg_transforms.wording import quoted

# Annotation tools and decoders disagree a little on where an MP3 ends.
MAX_OVERHANG_S = 1.0
_LABELS_SUFFIX = re.compile(r"[-_ ]+(labels?|annotations?|selections?|segments|phrases)$", re.IGNORECASE)

_log = logging.getLogger(__name__)


Find = Callable[[str, LabelFile], str | None]


class FileMark(NamedTuple):
    """A mark, with the label file that it is from."""

    file: LabelFile
    mark: Mark


class _Match(NamedTuple):
    """`folders` are those of the label file, and then those of the path that it gives."""

    uri: str
    folders: tuple[str, ...]
    file: LabelFile
    marks: list[Mark]

    @property
    def names_site(self) -> bool:
        return len(self.folders) > 1 and [self.folders[-1]] == folders_of(self.uri)[-1:]


def wanted_keys(files: Iterable[LabelFile]) -> set[str]:
    """The keys of all the recordings that these files might mean."""
    names = {name for file in files for audio in _audio_names(file) for name in _candidates(audio, file)}
    return {name_key(spelling) for name in names for spelling in (name, base_name(name))}


def assign(
    files: Iterable[LabelFile], find: Find, where: str, last_resort: Find = lambda name, file: None
) -> dict[str, list[FileMark]]:
    """Group the files' marks by the URI of their recording, which `find` or else `last_resort` looks up by name.

    Raises if a recording is missing. `where` ends that message, as in "in the lake".
    """
    matches: list[_Match] = []
    missing: list[str] = []
    for file in files:
        for audio, marks in _audio_names(file).items():
            candidates = list(_candidates(audio, file))
            sheet = [file.sheet] if file.sheet and audio is None else []
            found = (seek(name, file) for seek in (find, last_resort) for name in candidates + sheet)
            try:
                uri = next(filter(None, found), None)
                cause = f"no recording named {' or '.join(map(quoted, candidates[-1:] + sheet))} {where}"
            except OtherRecording as other:
                uri, cause = None, f"{other} is not {where}"
            if uri:
                matches.append(_Match(uri, tuple(stated_folders(audio or "", file)), file, marks))
            elif marks:
                missing.append(f"{file.location(marks[0])}: {cause}")
    # If labels/south/ holds the labels of some other folder south, then labels/north/ is for a folder north.
    by_site = {one.folders[:-1] for one in matches if one.names_site and one.folders != tuple(folders_of(one.uri))}
    placed: dict[str, list[FileMark]] = {}
    for match in matches:
        if match.folders[:-1] not in by_site or match.folders[-1] in folders_of(match.uri):
            placed.setdefault(match.uri, []).extend(FileMark(match.file, mark) for mark in match.marks)
        elif match.marks:
            name = quoted(f"{match.folders[-1]}/{storage.file_name(match.uri)}")
            missing.append(f"{match.file.location(match.marks[0])}: {name} is not {where}")
    _refuse(missing)
    return placed


def checked_labels(placed: dict[str, list[FileMark]], durations_s: dict[str, float]) -> dict[str, tuple[Label, ...]]:
    """Each recording's labels in order of time, without points and without what verdicts overrule."""
    outside = [
        f"{file.location(mark)}: the label from {mark.label.start_s:g} to {mark.label.end_s:g} s "
        f"lies outside {quoted(storage.file_name(uri))}, which lasts {durations_s[uri]:.2f} s"
        for uri, marks in placed.items()
        for file, mark in marks
        if not _is_point(mark.label) and not _lies_within(mark.label, durations_s[uri])
    ]
    _refuse(outside)
    if points := [each for marks in placed.values() for each in marks if _is_point(each.mark.label)]:
        location = points[0].file.location(points[0].mark)
        _log.warning("%s: a point has no length and is left out%s", location, _others(len(points) - 1))
    labels = {
        uri: settled_labels([mark for _, mark in own if not _is_point(mark.label)]) for uri, own in placed.items()
    }
    if overruled := [each for uri, own in placed.items() for each in _overruled(own, labels[uri])]:
        location = overruled[0].file.location(overruled[0].mark)
        _log.warning("%s: the label is left out, as it was judged wrong%s", location, _others(len(overruled) - 1))
    return labels


def _overruled(marks: Sequence[FileMark], settled: Sequence[Label]) -> list[FileMark]:
    if not any(label.wrong for label in settled):
        return []
    kept = {(label.start_s, label.end_s, label.name) for label in settled if not label.wrong}
    plain = (each for each in marks if not each.mark.verdict and not _is_point(each.mark.label))
    return [
        each for each in plain if (each.mark.label.start_s, each.mark.label.end_s, each.mark.label.name) not in kept
    ]


def _is_point(label: Label) -> bool:
    return label.start_s == label.end_s


def _lies_within(label: Label, duration_s: float) -> bool:
    overlaps = label.start_s < duration_s and label.end_s > 0
    return overlaps and label.start_s >= -MAX_OVERHANG_S and label.end_s <= duration_s + MAX_OVERHANG_S


def _audio_names(file: LabelFile) -> dict[str | None, list[Mark]]:
    """A file with no marks still says that its recording holds nothing."""
    grouped: dict[str | None, list[Mark]] = defaultdict(list)
    for mark in file.marks:
        grouped[mark.audio].append(mark)
    return grouped or {None: []}


def _candidates(audio: str | None, file: LabelFile) -> Iterator[str]:
    """`X.Table.1.selections.txt`, `X.wav.txt` and `X_labels.txt` all belong to `X`."""
    if audio is not None:
        yield audio
        return
    name = storage.file_name(file.uri)
    while stem := name.rpartition(".")[0]:
        yield (name := stem)
        if (shorter := _LABELS_SUFFIX.sub("", name)) != name:
            yield shorter


def _refuse(problems: Sequence[str]) -> None:
    if problems:
        raise BirdsegError(problems[0] + _others(len(problems) - 1))


def _others(count: int) -> str:
    return f" (and {count:,} more like it)" if count else ""
