"""Which of a recording's verdicts still hold."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

from birdseg_transforms.audio.labelled import Label
from birdseg_transforms.labels.marks import Mark
from birdseg_transforms.verdict import covers


def current_marks(marks: Sequence[Mark]) -> list[Mark]:
    """One recording's marks, in the order given, without the verdicts that a later one of their class covers.

    A verdict without `judged_at` is later than any with it. Plain labels and `unsure` verdicts stay.
    """
    by_class: dict[str, list[int]] = defaultdict(list)
    for number in sorted(range(len(marks)), key=lambda number: _judged_s(marks[number])):
        if marks[number].verdict:
            by_class[marks[number].label.name].append(number)
    replaced = {own[place] for own in by_class.values() for place in _replaced([marks[one].label for one in own])}
    return [mark for number, mark in enumerate(marks) if number not in replaced]


def _judged_s(mark: Mark) -> float:
    return mark.judged_at.timestamp() if mark.judged_at else float("inf")


def _replaced(oldest_first: Sequence[Label]) -> Iterator[int]:
    """The indices of the verdicts that a later one covers. Only the longest later one over each centre is tested."""
    centres_s = sorted((label.start_s + label.end_s) / 2 for label in oldest_first)
    count = len(centres_s)
    # A segment tree over the centres. A node holds the length, start and end of the longest stretch that spans it.
    longest = [(0.0, 0.0, 0.0)] * (2 * count)
    for place in reversed(range(count)):
        start_s, end_s = oldest_first[place].start_s, oldest_first[place].end_s
        leaf = count + bisect_left(centres_s, (start_s + end_s) / 2)
        if covers(*max(longest[leaf >> level] for level in range(leaf.bit_length()))[1:], start_s, end_s):
            yield place
        stretch = (end_s - start_s, start_s, end_s)
        low, high = count + bisect_right(centres_s, start_s), count + bisect_left(centres_s, end_s)
        while low < high:
            if low % 2:
                longest[low] = max(longest[low], stretch)
            if high % 2:
                longest[high - 1] = max(longest[high - 1], stretch)
            low, high = (low + 1) // 2, high // 2
