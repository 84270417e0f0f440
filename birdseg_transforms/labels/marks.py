"""What every reader of label files returns, and the checks that they share."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from birdseg_transforms.audio.labelled import Label
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.text import one_line
from birdseg_transforms.verdict import Review, Verdict
from birdseg_transforms.wording import quoted, shown


class Mark(NamedTuple):
    """One line of a label file: the label, and what else the line says.

    `audio` is the recording as the line names it. If it is None, the label file's own name says which recording is
    meant.
    """

    label: Label
    line: int
    audio: str | None = None
    verdict: Verdict | None = None
    score: float | None = None
    judged_at: datetime | None = None
    review: Review | None = None
    # Of the audio that was judged.
    fingerprint: str | None = None


@dataclass(frozen=True)
class LabelFile:
    uri: str
    marks: list[Mark]
    is_lake: bool = False
    sheet: str | None = None

    @property
    def folder(self) -> str:
        return self.uri.rpartition("/")[0]

    def location(self, mark: Mark) -> str:
        """Where a mark stands, for messages: `labels.csv, line 3`."""
        return f"{source_of(self.uri, self.sheet)}, {'verdict' if self.is_lake else 'line'} {mark.line}"


class LineError(BirdsegError):
    """The reader that raises this does not know the file's name. Its caller adds it."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


def checked_label(
    line: int,
    start_s: float,
    end_s: float,
    name: str,
    low_hz: float | None = None,
    high_hz: float | None = None,
    *,
    wrong: bool = False,
) -> Label:
    if end_s < start_s:
        raise LineError(line, f"the label ends at {end_s:g} s, before it starts at {start_s:g} s")
    # Audacity writes -1 for a bound that is not set.
    if low_hz is None or high_hz is None or min(low_hz, high_hz) < 0 or low_hz == high_hz:
        low_hz = high_hz = None
    elif high_hz < low_hz:
        raise LineError(line, f"the high frequency, {high_hz:g} Hz, is below the low one, {low_hz:g} Hz")
    return Label(start_s, end_s, one_line(name), low_hz, high_hz, wrong)


def source_of(uri: str, sheet: str | None) -> str:
    return f"{shown(uri)}, sheet {quoted(sheet)}" if sheet else shown(uri)
