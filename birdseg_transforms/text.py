"""Text files as people save them."""

import re
import unicodedata
from collections.abc import Iterable

import charset_normalizer

from birdseg_transforms.errors import BirdsegError

DELIMITERS = "\t,;|"
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
_INVISIBLE_CHARACTERS = re.compile(r"[\u200b\ufeff]")


class NotTextError(BirdsegError):
    pass


def decode_text(data: bytes, source: str) -> str:
    """The text, with every line ending in a line feed. `source` names the file in the error."""
    decoded = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if decoded is None:
        raise NotTextError(f"{source} is not text in UTF-8, UTF-16 or Windows-1252: save it as UTF-8")
    return re.sub(r"\r+\n?", "\n", str(decoded)).strip("\ufeff\x1a\0")


def one_line(text: str) -> str:
    """The one spelling of texts that look alike."""
    if text.isascii() and text.isprintable():
        return text.strip()
    text = _INVISIBLE_CHARACTERS.sub("", _CONTROL_CHARACTERS.sub(" ", text)).replace("\N{NO-BREAK SPACE}", " ")
    return unicodedata.normalize("NFC", text).strip()


def as_list(texts: str | Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)
