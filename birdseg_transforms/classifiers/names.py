"""A classifier's labels and a species list, as people save them."""

import csv
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from birdseg_transforms import storage
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.storage import Url
from birdseg_transforms.text import decode_text, one_line

_MAX_BYTES = 10_000_000


class Name(NamedTuple):
    label: str
    scientific_name: str | None


def read_lines(url: Url) -> list[str]:
    """Those that hold anything. A spreadsheet may have quoted them, and added empty cells."""
    uri = storage.canonical_uri(url)
    if storage.stat(url).size_bytes > _MAX_BYTES:
        raise BirdsegError(f"{uri} is over {_MAX_BYTES // 10**6} MB, and no list of names")
    lines = (line.strip().rstrip(",;\t ") for line in decode_text(storage.read_bytes(url), uri).split("\n"))
    unquoted = (next(csv.reader([line], delimiter="\t"))[0] if line.startswith('"') else line for line in lines)
    return [name for name in map(one_line, unquoted) if name]


def names_of(lines: Sequence[str]) -> list[Name]:
    """BirdNET writes `Turdus merula_Eurasian Blackbird`. Where two share a common name, both keep the whole line."""
    names = list(map(_name_of, lines))
    counts = Counter(name.label for name in names)
    return [
        name._replace(label=line) if counts[name.label] > 1 else name for line, name in zip(lines, names, strict=True)
    ]


def _name_of(line: str) -> Name:
    """A line such as `frog_call` is one name. BirdNET's classes that are no species read `Dog_Dog`."""
    first, _, common = map(str.strip, line.partition("_"))
    return Name(common, first) if common and (" " in first or first == common) else Name(line, None)


def listed_classes(lines: Sequence[str], wanted: Sequence[str], source: str) -> list[int]:
    """The numbers of the classes on a species list, which may give whole lines or either name, in any language."""
    numbers: dict[str, set[int]] = {}
    for number, (line, name) in enumerate(zip(lines, names_of(lines), strict=True)):
        for spelling in filter(None, (line, *name)):
            numbers.setdefault(spelling.casefold(), set()).add(number)
    wanted = [line for line in wanted if not line.startswith("#")]
    found = [numbers.get(line.casefold()) or numbers.get(line.partition("_")[0].casefold()) for line in wanted]
    if unknown := [line for line, own in zip(wanted, found, strict=True) if not own]:
        more = f", nor {len(unknown) - 1:,} more of its lines" if len(unknown) > 1 else ""
        raise BirdsegError(f"{source}: the classifier has no class {unknown[0][:80]!r}{more}")
    if not found:
        raise BirdsegError(f"{source} lists no species")
    return sorted(set().union(*filter(None, found)))
