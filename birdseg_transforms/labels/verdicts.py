"""Which of a recording's verdicts still hold."""

from bisect import bisect_left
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
    """The places of those that a later one covers, and of right ones that later wrong ones mostly fill."""
    by_centre = sorted(((label.start_s + label.end_s) / 2, place) for place, label in enumerate(oldest_first))
    for place, judged in reversed(list(enumerate(oldest_first))):
        inside = slice(bisect_left(by_centre, (judged.start_s,)), bisect_left(by_centre, (judged.end_s,)))
        kept, rejected_s = [], 0.0
        for centre_s, other_place in by_centre[inside]:
            other = oldest_first[other_place]
            is_covered = covers(judged.start_s, judged.end_s, other.start_s, other.end_s)
            if is_covered and other_place < place:
                yield other_place
            else:
                kept.append((centre_s, other_place))
                if is_covered and other.wrong and not judged.wrong:
                    rejected_s += min(other.end_s, judged.end_s) - max(other.start_s, judged.start_s)
        by_centre[inside] = kept
        if rejected_s > (judged.end_s - judged.start_s) / 2:
            yield place
