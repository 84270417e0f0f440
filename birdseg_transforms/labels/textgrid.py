"""Praat TextGrids. The long and the short form hold the same strings and numbers, with or without words between."""

import math
import re
from collections.abc import Iterator

from birdseg_transforms.labels.marks import LineError, Mark, checked_label
from birdseg_transforms.wording import quoted

_TOKEN = re.compile(
    r'"(?P<text>(?:[^"]|"")*+)"|![^\n]*|(?<![^\s=])(?P<number>[-+]?(?:\d+\.?\d*+|\.\d+)(?:[eE][-+]?\d+)?)(?!\S)'
)


class _Tokens:
    def __init__(self, text: str) -> None:
        self._text = text
        self._matches = (match for match in _TOKEN.finditer(text) if match.lastgroup)
        self._position = 0
        self.line = 1

    def text(self) -> str:
        return self._next("text").replace('""', '"')

    def number(self) -> float:
        if not math.isfinite(number := float(self._next("number"))):
            raise LineError(self.line, "a number is too large")
        return number

    def count(self) -> range:
        return range(int(self.number()))

    def finish(self) -> None:
        if match := next(self._matches, None):
            self._advance(match)
            raise LineError(self.line, "there are more intervals or tiers than the TextGrid declares")

    def _next(self, kind: str) -> str:
        if (match := next(self._matches, None)) is None:
            raise LineError(self.line, "the TextGrid is cut short")
        self._advance(match)
        if match.lastgroup != kind:
            raise LineError(self.line, f"expected a {kind}, found {quoted(match[0])}")
        return match[kind]

    def _advance(self, match: re.Match[str]) -> None:
        self.line += self._text.count("\n", self._position, match.start())
        self._position = match.start()


def read_textgrid(text: str) -> list[Mark] | None:
    """The marks of all tiers, or None if this is no TextGrid. Empty intervals are gaps."""
    if "ooTextFile" not in text[:200]:
        return None
    tokens = _Tokens(text)
    _file_type, kind = tokens.text(), tokens.text()
    if kind != "TextGrid":
        raise LineError(tokens.line, f"this is a Praat {quoted(kind)}, not a TextGrid")
    _start_s, _end_s = tokens.number(), tokens.number()
    tiers = range(0) if "<absent>" in text[:200] else tokens.count()
    marks = [mark for _ in tiers for mark in _tier(tokens) if mark.label.name]
    tokens.finish()
    return marks


def _tier(tokens: _Tokens) -> Iterator[Mark]:
    kind, _name, _start_s, _end_s = tokens.text(), tokens.text(), tokens.number(), tokens.number()
    for _ in tokens.count():
        start_s, line = tokens.number(), tokens.line
        end_s = tokens.number() if kind == "IntervalTier" else start_s
        yield Mark(checked_label(line, start_s, end_s, tokens.text()), line)
