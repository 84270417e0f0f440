"""A verdict is a reviewer's word on whether a stretch of a recording is of a class. It applies to the hits there."""

from enum import StrEnum
from typing import Any

# The overlapping windows of a classifier are of one length, and each needs its own verdict.
_SAME_LENGTH_S, _LEAST_HOP_S = 1e-4, 0.099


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
    """Whether more than half of a stretch lies in the judged one, and is not the next window. Takes arrays too."""
    centre_s = (start_s + end_s) / 2
    is_inside = (judged_start_s < centre_s) & (centre_s < judged_end_s)
    judged_s, length_s = judged_end_s - judged_start_s, end_s - start_s
    is_no_neighbour = (abs(judged_s - length_s) > _SAME_LENGTH_S) | (abs(judged_start_s - start_s) < _LEAST_HOP_S)
    return is_inside & (judged_s > length_s / 2) & is_no_neighbour
