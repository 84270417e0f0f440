"""Finding a recording by the name that a label file gives it."""

import logging
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import PureWindowsPath

from birdseg_transforms import storage
from birdseg_transforms.audio.formats import is_recording, suffix, without_packing
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels.marks import LabelFile
from birdseg_transforms.storage.uris import LOCAL, container_of, shared_tail, unchained
from birdseg_transforms.text import one_line, safe_name
from birdseg_transforms.wording import quoted, shown

_COMPARED_BYTES = 1 << 18
# How far above a recording the folder of its site may be: north/2026/Data/x.wav.
_SITE_DEPTH = 3
_CONTAINER_SUFFIX = re.compile(r"\.(tar(\.\w+)?|tgz|zip)$")

_log = logging.getLogger(__name__)


class OtherRecording(BirdsegError):
    """The label is for the recording that the message names. Only another recording of the same name is known."""


class RecordingNames:
    """Looks recordings up by the name in a label file. Letter case and the suffix may differ.

    Recorders at different sites write the same file names. So a match is refused if another recording of that name lies
    where the labels point. That check is relaxed if the recordings are `chosen`, which means that the user named them
    as the labels' audio.
    """

    def __init__(self, uris: Iterable[str], *, chosen: bool = False) -> None:
        self._uris, self._chosen = set(uris), chosen
        self._folders = {_folder_of(uri) for uri in self._uris}
        self._by_stem = _by_key(self._uris)
        self._listing = lru_cache(None)(_recordings_directly_in)
        self._has_warned = False

    def find(self, name: str, file: LabelFile) -> str | None:
        """Of several recordings with the name, the one whose folders agree best with the name's and the file's."""
        for exact in (name, f"file://{name}", f"{file.folder}/{name}"):
            if exact in self._uris:
                return exact
        candidates = self._by_stem.get(name_key(base_name(name)), [])
        if "://" in name or _names_a_subfolder(name):
            # A moved archive keeps its folders.
            candidates = [uri for uri in candidates if folders_of(uri)[-1:] == folders_of(name)[-1:]]
        # Only on Windows is a backslash no part of a name.
        if not (candidates := candidates or self._by_stem.get(name_key(name), []) * ("\\" in name)):
            return None
        wanted, spelling = stated_folders(name, file), _spelling(base_name(name))

        def agreement(uri: str) -> tuple[int, int, bool, bool]:
            folders, own = folders_of(uri), _spelling(storage.file_name(uri))
            return (
                shared_tail(folders, wanted),
                len({*folders} & {*wanted}),
                own == spelling,
                _stem(own) == _stem(spelling),
            )

        best, *others = sorted(candidates, key=agreement, reverse=True)
        if others and agreement(best) == agreement(others[0]):
            raise BirdsegError(
                f"{shown(file.uri)}: {quoted(name)} may be {shown(best)} or {shown(others[0])}; "
                "give its folder and suffix in a 'file' column, or keep the labels beside the audio"
            )
        self._refuse_namesake(best, name, file)
        return best

    def _refuse_namesake(self, uri: str, name: str, file: LabelFile) -> None:
        key = name_key(storage.file_name(uri))
        if not self._chosen and (own := self._listing(_named_folder(name, file)).get(key)):
            if uri not in own and not any(self._is_same(one, uri) for one in own):
                raise OtherRecording(shown(own[0]))
            return
        for folder in _other_sites(uri, name, file):
            if folder in self._folders or (
                not self._chosen and storage.is_local(folder) and key in self._listing(folder)
            ):
                raise OtherRecording(shown(storage.join(folder, storage.file_name(uri))))

    def _is_same(self, own: str, listed: str) -> bool:
        """A copy has the same bytes. Where they cannot be compared, the folders' names decide."""
        in_same_folder = folders_of(own)[-1:] == folders_of(listed)[-1:]
        is_costly = not listed.startswith(LOCAL)
        if (is_costly and in_same_folder) or suffix(own) != suffix(storage.file_name(listed)):
            return in_same_folder
        if storage.exists(container_of(listed)):
            return _beginning(own) == _beginning(listed)
        if not in_same_folder and not self._has_warned:
            _log.warning("%s is gone, and is taken to have moved to %s", shown(listed), shown(own))
            self._has_warned = True
        return True


def name_key(name: str) -> str:
    """What all the spellings of a recording's name have in common, among them that of an exported file."""
    return _spelling(_stem(name)).replace(" ", "_").strip("_")


def base_name(path: str) -> str:
    return storage.path_of(path).replace("\\", "/").rpartition("/")[2]


def folders_of(path: str) -> list[str]:
    """In a form to compare. A container is a folder: `north.tar` is `north`."""
    folders = storage.path_of(path).replace("\\", "/").split("/")[:-1]
    return [_CONTAINER_SUFFIX.sub("", _spelling(one)) for one in folders if one not in ("", ".", "..")]


def stated_folders(name: str, file: LabelFile) -> list[str]:
    return [*folders_of(file.uri), *folders_of(name)]


def _stem(name: str) -> str:
    return posixpath.splitext(without_packing(name))[0] if is_recording(name) else name


def _spelling(name: str) -> str:
    return one_line(safe_name(name)).casefold()


def _by_key(uris: Iterable[str]) -> dict[str, list[str]]:
    by_key = defaultdict(list)
    for uri in sorted(uris):
        by_key[name_key(storage.file_name(uri))].append(uri)
    return by_key


def _folder_of(uri: str) -> str:
    return unchained(uri).rpartition("/")[0]


def _names_a_subfolder(name: str) -> bool:
    """Whether it is a relative path with a folder. The folders of someone else's computer say little."""
    return not PureWindowsPath(name).anchor and not name.startswith("~") and bool(folders_of(name))


def _named_folder(name: str, file: LabelFile) -> str:
    """Where the label file says that its audio is. For another computer's path, that is beside the labels."""
    if name.startswith(("/", "file://")):
        return _folder_of(name)
    is_foreign = "://" in name or not _names_a_subfolder(name)
    return file.folder if is_foreign else _folder_of(storage.join(file.folder, name.replace("\\", "/")))


def _other_sites(uri: str, name: str, file: LabelFile) -> Iterator[str]:
    """The recording's folder, with one of its parts swapped for a folder that only the labels have."""
    parts, own = _folder_of(uri).split("/"), folders_of(uri)
    stated = storage.path_of(name if folders_of(name) else file.uri).replace("\\", "/").split("/")[:-1]
    for site in stated[-_SITE_DEPTH:]:
        if folders_of(f"{site}/") and folders_of(f"{site}/")[0] not in own:
            for place in range(max(3, len(parts) - _SITE_DEPTH), len(parts)):
                yield "/".join([*parts[:place], site, *parts[place + 1 :]])


def _recordings_directly_in(folder: str) -> dict[str, list[str]]:
    if "\0" in folder or not storage.is_folder(folder):
        return {}
    files, uri = storage.list_files(folder, prune=lambda _: True), storage.canonical_uri(folder)
    # A link is listed as what it leads to, which may lie anywhere.
    own = (file.uri for file in files if storage.is_local(uri) or _folder_of(file.uri) == uri)
    return _by_key(one for one in own if is_recording(storage.file_name(one)))


def _beginning(uri: str) -> bytes:
    with storage.open_binary(uri, _COMPARED_BYTES) as file:
        return file.read(_COMPARED_BYTES)
