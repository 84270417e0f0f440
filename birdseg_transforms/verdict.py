"""A verdict is a reviewer's word on whether a stretch of a recording is of a class. It applies to the hits there."""

from enum import StrEnum
from typing import Any


class Verdict(StrEnum):
    """`unsure` takes back an earlier verdict, and otherwise counts as none."""

    RIGHT = "right"
    WRONG = "wrong"
    UNSURE = "unsure"


class Review(StrEnum):
    """How the hits that a page offers were chosen."""

    BEST = "best"
    DAILY = "daily"
    SAMPLE = "sample"


def covers(judged_start_s: Any, judged_end_s: Any, start_s: Any, end_s: Any) -> Any:
    """Whether more than half of a stretch lies in the judged one. Takes numbers or arrays."""
    centre_s = (start_s + end_s) / 2
    is_inside = (judged_start_s < centre_s) & (centre_s < judged_end_s)
    return is_inside & (judged_end_s - judged_start_s > (end_s - start_s) / 2)
