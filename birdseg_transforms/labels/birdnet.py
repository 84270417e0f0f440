"""What is particular to the result files of BirdNET."""

import re

from birdseg_transforms.text import one_line

# BirdNET gives a recording in which it found nothing one row of this class.
NOTHING_FOUND = "nocall"
_TWO_NAMES = re.compile(r"(?:[A-Z][a-z]+(?: [a-z-]+){1,2}(?:_|, ?)(.+))|(.+?)(?:_|, ?)\2")


def common_name(name: str) -> str:
    """Of `Turdus merula, Eurasian Blackbird`, `Turdus merula_Eurasian Blackbird` or `Dog_Dog`."""
    found = _TWO_NAMES.fullmatch(one_line(name))
    return found[1] or found[2] if found else name
