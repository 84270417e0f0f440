"""Text files as people save them."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from birdseg_transforms.errors import BirdsegError

# Commas come last: they may be decimal marks.
DELIMITERS = "\t;|,"
_MAX_SAMPLE_LENGTH = 20_000
_TOTAL = re.compile(r"(grand |sub-?|\S+\.\w+ )?(totals?|sum|mean|average)( ?\(.*\))?:?", re.IGNORECASE)
_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f<>:"/\\|?*\u202a-\u202e\u2066-\u2069]|^[. ]|[. ]$')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_MAX_NAME_BYTES = 200
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
_INVISIBLE_CHARACTERS = re.compile(r"[\u200b\ufeff]")


class NotTextError(BirdsegError):
    pass


def decode_text(data: bytes, source: str) -> str:
    """The text, with every line ending in a line feed. `source` names the file in the error."""
    import charset_normalizer  # Every command imports this module, and few of them decode a file.

    decoded = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if decoded is None:
        raise NotTextError(f"{source} is not text in UTF-8, UTF-16 or Windows-1252: save it as UTF-8")
    return re.sub(r"\r+\n?", "\n", str(decoded)).strip("\ufeff\x1a\0")


def splittings(lines: Sequence[str]) -> Iterator[tuple[str, list[list[str]]]]:
    """Split the lines by each delimiter in turn, the likeliest first. The caller picks the result that it knows."""
    for delimiter in DELIMITERS:
        rows = (csv.reader([line[:_MAX_SAMPLE_LENGTH]], delimiter=delimiter, skipinitialspace=True) for line in lines)
        yield delimiter, [[cell.strip() for cell in next(row, [])] for row in rows]


def is_total(cell: str) -> bool:
    """Whether it names a row that sums up others."""
    return bool(_TOTAL.fullmatch(cell))


def safe_name(text: str) -> str:
    """A file name that any system allows."""
    name = _UNSAFE.sub("_", text.encode(errors="replace")[:_MAX_NAME_BYTES].decode(errors="ignore"))
    return f"_{name}" if not name or _WINDOWS_DEVICE.match(name) else name


def one_line(text: str) -> str:
    """The text on one line, without invisible characters and in NFC form, so that look-alikes compare equal."""
    if text.isascii() and text.isprintable():
        return text.strip()
    text = _INVISIBLE_CHARACTERS.sub("", _CONTROL_CHARACTERS.sub(" ", text)).replace("\N{NO-BREAK SPACE}", " ")
    return unicodedata.normalize("NFC", text).strip()


def as_list(texts: str | Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)
