"""Recordings with marked events: what training learns from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

from birdseg_transforms.audio.sound import Sound


@dataclass(frozen=True, slots=True)
class Label:
    """One marked event. `wrong` is a reviewer's verdict that this stretch is not `name`."""

    start_s: float
    end_s: float
    name: str = ""
    low_hz: float | None = None
    high_hz: float | None = None
    wrong: bool = False


@dataclass(frozen=True)
class LabelledRecording:
    """A recording and its labels. `read(start_s, end_s)` fetches an excerpt, so long files need not fit in memory.

    Where `partly_labelled`, as for a recording known only from verdicts, unmarked sound says nothing.
    Where `is_clip`, the recording itself is the example, and its one label covers it but for its quiet ends.
    """

    name: str
    duration_s: float
    labels: tuple[Label, ...]
    read: Callable[[float, float], Sound]
    partly_labelled: bool = False
    is_clip: bool = False

    @classmethod
    def in_memory(cls, sound: Sound, labels: Iterable[Label] = (), name: str = "samples") -> Self:
        return cls(name, sound.duration_s, tuple(labels), sound.excerpt)
