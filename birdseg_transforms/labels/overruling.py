"""Applying a recording's verdicts to its plain labels: a wrong verdict removes the labels that it covers."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from birdseg_transforms.audio.labelled import Label
from birdseg_transforms.labels.marks import Mark
from birdseg_transforms.labels.verdicts import current_marks
from birdseg_transforms.verdict import Verdict, covers


def settled_labels(marks: Sequence[Mark]) -> tuple[Label, ...]:
    """The examples and negatives, in order of time."""
    plain: dict[tuple[float, float, str], Label] = {}
    judged: dict[tuple[float, float, str], Mark] = {}
    for mark in current_marks(marks):
        event = _event(mark.label)
        if mark.verdict is None:
            plain[event] = mark.label
            # Of exact repeats that have no date, the last one given counts.
            if event in judged and not judged[event].judged_at:
                del judged[event]
        elif mark.verdict != Verdict.UNSURE:
            judged[event] = mark
    labels = sorted(plain.values(), key=_class_and_centre)
    wrong = [mark.label for mark in judged.values() if mark.label.wrong]
    overruled = {label for verdict in wrong for label in _covered(verdict, labels)}
    labels = [label for label in labels if label not in overruled]
    right = [mark.label for mark in judged.values() if not mark.label.wrong and not any(_covered(mark.label, labels))]
    return tuple(sorted([*labels, *wrong, *right], key=_event))


def _covered(verdict: Label, labels: Sequence[Label]) -> Iterator[Label]:
    first = bisect_right(labels, (verdict.name, verdict.start_s), key=_class_and_centre)
    end = bisect_left(labels, (verdict.name, verdict.end_s), key=_class_and_centre)
    return (label for label in labels[first:end] if covers(verdict.start_s, verdict.end_s, label.start_s, label.end_s))


def _event(label: Label) -> tuple[float, float, str]:
    return label.start_s, label.end_s, label.name


def _class_and_centre(label: Label) -> tuple[str, float]:
    return label.name, (label.start_s + label.end_s) / 2
