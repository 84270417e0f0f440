"""Sharing listening time and hits out among the days or weeks of a detection history."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.review.export_options import Occasion
from birdseg_transforms.review.sun import SunHours
from birdseg_transforms.review.timeline import Owners, Pieces, Seconds, Timeline
from birdseg_transforms.units import DAY_S

Integers = NDArray[np.int64]

_EPOCH = date(1970, 1, 1)
_A_MONDAY = 4
# The hours of one solar day can reach this many days back and forth.
_SUN_REACH = range(-2, 2)


@dataclass(frozen=True)
class Occasions:
    """The days or weeks of a detection history, in each site's local time, numbered in order.

    `since` and `until` are local too, unless they state a zone. With `hours`, only those hours count, and they belong
    to the day of the sunrise or sunset that they start from.
    """

    length: Occasion = Occasion.DAY
    hours: tuple[SunHours, ...] = ()
    since: datetime | None = None
    until: datetime | None = None

    def first_date(self, number: int) -> date:
        return _EPOCH + timedelta(days=self._first_day + number * self._days)

    @property
    def asked_range(self) -> tuple[int | None, int | None]:
        """The first and the last one, as far as they were given."""
        first, last = (
            int(self._numbers((one.date() - _EPOCH).days)) if one else None
            for one in (self.since, self.until and self.until - timedelta(microseconds=1))
        )
        return first, last

    def of_listening(self, timeline: Timeline) -> tuple[Owners, Integers, Seconds]:
        """Stretches of listening: their recordings, their occasions and their lengths in seconds."""
        which, numbers, start_s, end_s = self._cut(timeline, pieces := timeline.pieces())
        return pieces.owners[which], numbers, end_s - start_s

    def of_moments(self, timeline: Timeline, owners: Owners, times_s: Seconds) -> tuple[Owners, Integers]:
        """Which of some moments fall into an occasion, and into which."""
        timed = np.flatnonzero(np.isfinite(times_s))
        moments = Pieces(owners[timed], times_s[timed], np.nextafter(times_s[timed], np.inf))
        which, numbers, *_ = self._cut(timeline, moments)
        return timed[which], numbers

    def _cut(self, timeline: Timeline, pieces: Pieces) -> tuple[Owners, Integers, Seconds, Seconds]:
        """The parts of the pieces that count: which piece each is from, its occasion, its start and its end."""
        offsets_s = timeline.local_s(pieces.owners, pieces.start_s) - pieces.start_s
        if self.hours:
            which, days, start_s, end_s = self._under_the_sun(timeline, pieces)
        else:
            which, start_s, end_s = np.arange(len(pieces.owners)), pieces.start_s, pieces.end_s
            days = ((start_s + offsets_s) // DAY_S).astype(np.int64)
        counts = np.ones(len(which), np.bool_)
        for bound, is_start in ((self.since, True), (self.until, False)):
            if bound and self.hours and not bound.tzinfo and bound.time() == datetime.min.time():
                counts &= (days >= (bound.date() - _EPOCH).days) == is_start  # A night is not cut at midnight.
            elif bound:
                bound_s = bound.replace(tzinfo=bound.tzinfo or UTC).timestamp() - offsets_s[which] * (not bound.tzinfo)
                start_s, end_s = (
                    (np.maximum(start_s, bound_s), end_s) if is_start else (start_s, np.minimum(end_s, bound_s))
                )
        counts &= start_s < end_s
        return which[counts], self._numbers(days[counts]), start_s[counts], end_s[counts]

    def _under_the_sun(self, timeline: Timeline, pieces: Pieces) -> tuple[Owners, Integers, Seconds, Seconds]:
        found: list[tuple[Any, ...]] = [(np.zeros(0, np.intp), np.zeros(0, np.int64), np.zeros(0), np.zeros(0))]
        for position, own in timeline.by_position(pieces.owners):
            start_s, end_s = pieces.start_s[own], pieces.end_s[own]
            days = np.unique(np.add.outer(np.unique(position.solar_day(start_s)), _SUN_REACH))
            opens_s, closes_s, days = _without_overlaps([(*one.on(position, days), days) for one in self.hours])
            firsts, ends = closes_s.searchsorted(start_s, "right"), opens_s.searchsorted(end_s, "left")
            for step in range((ends - firsts).max(initial=0)):
                some = np.flatnonzero(firsts + step < ends)
                window = firsts[some] + step
                # Near the date line, the calendar is a day away from the sun's clock.
                dates = timeline.local_s(pieces.owners[own[some]], position.noon_s(days[window])) // DAY_S
                within_s = np.maximum(start_s[some], opens_s[window]), np.minimum(end_s[some], closes_s[window])
                found.append((own[some], dates.astype(np.int64), *within_s))
        which, days, start_s, end_s = map(np.concatenate, zip(*found, strict=True))
        return which, days, start_s, end_s

    @property
    def _days(self) -> int:
        return 7 if self.length is Occasion.WEEK else 1

    @property
    def _first_day(self) -> int:
        return (self.since.date() - _EPOCH).days if self.since else _A_MONDAY

    def _numbers(self, days: Any) -> Any:
        return (days - self._first_day) // self._days


def _without_overlaps(windows: list[tuple[Seconds, Seconds, Integers]]) -> tuple[Seconds, Seconds, Integers]:
    """Starts, ends and days, in order. Where two overlap, the earlier has that time."""
    opens_s, closes_s, days = map(np.concatenate, zip(*windows, strict=True))
    order = np.flatnonzero(opens_s < closes_s)
    order = order[np.argsort(opens_s[order], kind="stable")]
    closes_s = np.maximum.accumulate(closes_s[order])
    opens_s = np.maximum(opens_s[order], np.append(-np.inf, closes_s)[:-1])
    is_left = opens_s < closes_s
    return opens_s[is_left], closes_s[is_left], days[order][is_left]
