"""Which recording each label belongs to."""

import logging
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import PureWindowsPath
from typing import NamedTuple

from birdseg_transforms import storage
from birdseg_transforms.audio.formats import is_recording, without_packing
from birdseg_transforms.audio.labelled import Label
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels.marks import LabelFile, Mark, quoted, shown
from birdseg_transforms.labels.overruling import settled_labels
from birdseg_transforms.storage.uris import shared_tail
from birdseg_transforms.text import one_line

# Annotation tools and decoders disagree a little on where an MP3 ends.
MAX_OVERHANG_S = 1.0
_LABELS_SUFFIX = re.compile(r"[-_ ]+(labels?|annotations?|selections?|segments|phrases)$", re.IGNORECASE)

_log = logging.getLogger(__name__)


class Placed(NamedTuple):
    file: LabelFile
    mark: Mark


class Catalogue:
    """Recordings by name. Letter case and the suffix may differ from what a label file says."""

    def __init__(self, uris: Iterable[str]) -> None:
        self._uris = set(uris)
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for uri in sorted(self._uris):
            self._by_stem[name_key(storage.file_name(uri))].append(uri)

    def find(self, name: str, file: LabelFile) -> str | None:
        """Of several recordings with the name, the one whose folders agree best with the name's and the file's."""
        for exact in (name, f"file://{name}", f"{file.folder}/{name}"):
            if exact in self._uris:
                return exact
        given = _parts(name)
        candidates = self._by_stem.get(name_key(given[-1]), [])
        if "://" in name or _names_a_subfolder(name):
            # Recorders at other sites use the same names. A moved archive keeps its folders.
            candidates = [uri for uri in candidates if _parts(uri)[-2] == given[-2:][0]]
        wanted = [*_parts(file.uri)[:-1], *given]

        def agreement(uri: str) -> tuple[int, int, bool]:
            *folders, own_name = _parts(uri)
            return shared_tail(folders, wanted[:-1]), len(set(folders) & set(wanted)), own_name == wanted[-1]

        ranked = sorted(candidates, key=agreement, reverse=True)
        if len(ranked) > 1 and agreement(ranked[0]) == agreement(ranked[1]):
            raise BirdsegError(
                f"{shown(file.uri)}: {quoted(name)} may be {shown(ranked[0])} or {shown(ranked[1])}; "
                "give its folder and suffix in a 'file' column, or keep the labels beside the audio"
            )
        return ranked[0] if ranked else None


def _names_a_subfolder(name: str) -> bool:
    """Whether it is a relative path with a folder. The folders of someone else's computer say little."""
    return not PureWindowsPath(name).anchor and not name.startswith("~") and _parts(f"./{name}")[-2] not in (".", "..")


def name_key(name: str) -> str:
    """What all the spellings of a recording's name have in common."""
    return one_line(posixpath.splitext(without_packing(name))[0] if is_recording(name) else name).casefold()


def wanted_keys(files: Iterable[LabelFile]) -> set[str]:
    """The keys of all the recordings that these files might mean."""
    names = {name for file in files for audio in _audio_names(file) for name in _candidates(audio, file)}
    return {name_key(_parts(name)[-1]) for name in names}


def assign(
    files: Iterable[LabelFile], find: Callable[[str, LabelFile], str | None], where: str
) -> dict[str, list[Placed]]:
    """The marks of each recording, by URI. `where` ends the message about a missing one."""
    placed: dict[str, list[Placed]] = {}
    missing: list[str] = []
    for file in files:
        for audio, marks in _audio_names(file).items():
            candidates = list(_candidates(audio, file))
            if uri := next(filter(None, (find(name, file) for name in candidates)), None):
                placed.setdefault(uri, []).extend(Placed(file, mark) for mark in marks)
            elif marks:
                missing.append(f"{file.place(marks[0])}: no recording named {quoted(candidates[-1])} {where}")
    _refuse(missing)
    return placed


def checked_labels(placed: dict[str, list[Placed]], durations_s: dict[str, float]) -> dict[str, tuple[Label, ...]]:
    """Each recording's labels in order of time, without points and without what verdicts overrule."""
    outside = [
        f"{file.place(mark)}: the label from {mark.label.start_s:g} to {mark.label.end_s:g} s "
        f"lies outside {quoted(storage.file_name(uri))}, which lasts {durations_s[uri]:.2f} s"
        for uri, marks in placed.items()
        for file, mark in marks
        if not _is_point(mark.label) and not _lies_within(mark.label, durations_s[uri])
    ]
    _refuse(outside)
    if points := [each for marks in placed.values() for each in marks if _is_point(each.mark.label)]:
        place = points[0].file.place(points[0].mark)
        _log.warning("%s: a point has no length and is left out%s", place, _others(len(points) - 1))
    return {uri: settled_labels([mark for _, mark in own if not _is_point(mark.label)]) for uri, own in placed.items()}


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


def _parts(path: str) -> list[str]:
    return one_line(storage.path_of(path)).casefold().replace("\\", "/").split("/")


def _refuse(problems: Sequence[str]) -> None:
    if problems:
        raise BirdsegError(problems[0] + _others(len(problems) - 1))


def _others(count: int) -> str:
    return f" (and {count:,} more like it)" if count else ""
