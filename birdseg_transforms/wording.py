"""How counts, lists, names and paths are written in messages."""

from collections.abc import Sequence

from birdseg_transforms.storage import canonical_uri
from birdseg_transforms.storage.uris import without_secrets
from birdseg_transforms.text import one_line
from birdseg_transforms.units import HOUR_S

_SHOWN_LENGTH = 60
_MAX_LISTED = 5


def quoted(text: str) -> str:
    """A user's text, short and harmless enough for a message."""
    text = without_secrets(text)
    return repr(text if len(text) <= _SHOWN_LENGTH else f"...{text[-_SHOWN_LENGTH:]}")


def shown(url: str) -> str:
    """A URL as a user would type it: a local file is a plain path, and credentials are left out."""
    return one_line(canonical_uri(url).removeprefix("file://"))


def duration_text(seconds: float) -> str:
    unit, length_s = next((one for one in (("hours", HOUR_S), ("minutes", 60)) if seconds >= one[1]), ("seconds", 1))
    return f"{seconds / length_s:,.1f} {unit}"


def printable(text: str) -> str:
    """The text with its control characters escaped, so that a file's name cannot drive the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def counted(count: int, noun: str, plural: str = "") -> str:
    """`1 file` or `1,200 files`. Give the `plural` if it is not the noun with an s."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(texts: Sequence[str], most: int = _MAX_LISTED) -> str:
    """`a, b, c and 12 more`."""
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def some_of(names: Sequence[str]) -> str:
    """`listed`, with each name in quotation marks."""
    return listed([repr(name) for name in names])


def flag_of(keyword: str) -> str:
    """The command's option for a keyword: `--batch-mb` for `batch_mb`."""
    return f"--{keyword.replace('_', '-')}"
