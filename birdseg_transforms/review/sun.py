"""Sunrise and sunset, and the hours around them."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Self

import ephem
import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.units import DAY_S, HOUR_S
from birdseg_transforms.wording import quoted

EVENTS = ("sunrise", "sunset")
_MAX_SHIFT_H = 12
# Short of the polar circles, a straight line between every fourth day is within 20 s.
_DAYS_BETWEEN, _HIGH_LATITUDE = 4, 60
_UNIX_EPOCH = float(ephem.Date("1970/1/1"))
_MOMENT = r"(sunrise|sunset)(?:([-+](?:\d+\.?\d*|\.\d+))(h|min)?)?"


class Position(NamedTuple):
    latitude: float
    longitude: float

    def solar_day(self, utc_s: NDArray[Any]) -> NDArray[np.int64]:
        """The day, counted from 1970, by a clock that shows noon when the sun is highest here."""
        return np.asarray((utc_s + self.longitude / 360 * DAY_S) // DAY_S, np.int64)

    def noon_s(self, days: Any) -> Any:
        return (days + 0.5 - self.longitude / 360) * DAY_S

    def sun_s(self, event: str, days: NDArray[np.int64]) -> NDArray[np.float64]:
        """The sunrise or sunset of each solar day, in seconds since 1970. NaN in a polar day or night."""
        step = _DAYS_BETWEEN if abs(self.latitude) < _HIGH_LATITUDE else 1
        distinct, which = np.unique(days // step * step, return_inverse=True)
        before_s, after_s = (
            np.array([_event_s(self, event, day + ahead) for day in distinct.tolist()], np.float64)[which]
            for ahead in (0, step)
        )
        return np.where(days % step, before_s + (after_s - before_s) * (days % step) / step, before_s)


@dataclass(frozen=True)
class SunHours:
    """From one moment of a day to another. One that runs from sunset to sunrise ends on the next day."""

    first_event: str
    first_shift_s: float
    last_event: str
    last_shift_s: float

    @classmethod
    def parse(cls, text: str) -> Self:
        typed = re.sub(r"\s", "", text.lower()).replace("\N{MINUS SIGN}", "-")
        if not (match := re.fullmatch(rf"{_MOMENT}\.\.{_MOMENT}", typed)):
            raise BirdsegError(f"--hours is {quoted(text)}: write it like sunrise-1..sunrise+3 or sunset..sunrise")
        first_s, last_s = (float(match[n] or 0) * (60 if match[n + 1] == "min" else HOUR_S) for n in (2, 5))
        if max(abs(first_s), abs(last_s)) > _MAX_SHIFT_H * HOUR_S:
            raise BirdsegError(f"--hours is {quoted(text)}: an end may lie at most {_MAX_SHIFT_H} hours from the sun's")
        if match[1] == match[4] and first_s >= last_s:
            raise BirdsegError(f"--hours is {quoted(text)}, which ends before it begins")
        return cls(match[1], first_s, match[4], last_s)

    def on(self, position: Position, days: NDArray[np.int64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """When they begin and end on each solar day."""
        is_night = (self.first_event, self.last_event) == ("sunset", "sunrise")
        return (
            position.sun_s(self.first_event, days) + self.first_shift_s,
            position.sun_s(self.last_event, days + is_night) + self.last_shift_s,
        )


@lru_cache(1 << 16)
def _event_s(position: Position, event: str, day: int) -> float:
    observer = ephem.Observer()
    observer.lat, observer.lon = map(math.radians, position)
    # As in almanacs: the sun's upper edge on the horizon, with a fixed allowance for refraction.
    observer.pressure, observer.horizon = 0, "-0:34"
    find = observer.previous_rising if event == "sunrise" else observer.next_setting
    try:
        return float(find(ephem.Sun(), start=_UNIX_EPOCH + position.noon_s(day) / DAY_S) - _UNIX_EPOCH) * DAY_S
    except ephem.CircumpolarError:
        return math.nan
