"""Which files of an archive are recordings."""

import posixpath

from birdseg_transforms.errors import BirdsegError

FFMPEG_SUFFIXES = frozenset(
    {".m4a", ".m4b", ".aac", ".wv", ".wma", ".amr", ".mka", ".weba"}
    | {".mp4", ".m4v", ".mov", ".3gp", ".3g2", ".3ga", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".mts", ".m2ts", ".mpg"}
)
READABLE_SUFFIXES = frozenset(
    {".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".mp3", ".ogg", ".oga", ".opus"}
    | {".aif", ".aiff", ".aifc", ".caf", ".au"}
    | FFMPEG_SUFFIXES
)
# These count as recordings too, so that each gets a row that says what it is.
UNSUPPORTED_FORMATS = {".wac": "Wildlife Acoustics WAC", ".w4v": "Wildlife Acoustics W4V", ".sud": "SoundTrap SUD"}
_LITTER_FOLDERS = frozenset(
    {"$recycle.bin", "recycler", "#recycle", "system volume information", "__macosx", "@eadir"}
    | {".appledouble", ".spotlight-v100", ".fseventsd", ".temporaryitems", ".trash", ".trashes"}
)


class UnreadableAudio(BirdsegError):
    """A file's content cannot be decoded. The message gives the cause, without the file's name."""


def suffix(path: str) -> str:
    return posixpath.splitext(path)[1].lower()


def is_recording(path: str) -> bool:
    own = suffix(without_packing(path))
    return (own in READABLE_SUFFIXES or own in UNSUPPORTED_FORMATS) and not is_litter(path)


def without_packing(path: str) -> str:
    """`a.wav` for `a.wav.gz`."""
    return path[:-3] if path[-3:].lower() == ".gz" else path


def is_litter(path: str) -> bool:
    """Whether an operating system left this file: a resource fork, or anything in a waste basket."""
    *folders, name = path.lower().split("/")
    return name.startswith("._") or any(part in _LITTER_FOLDERS or part.startswith(".trash-") for part in folders)
