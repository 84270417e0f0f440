"""From what a recorder's clock showed to UTC. Nothing here reads audio, so stored rows can be timed again."""

import re
import zoneinfo
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.units import HOUR_S

MAX_UTC_OFFSET_S = 14 * HOUR_S
# A clock that was never set counts from 1970.
_PLAUSIBLE_YEARS = range(1971, 2200)
_OFFSET = re.compile(r"(?:UTC|GMT|Z)?\s*(?:([-+\N{MINUS SIGN}])(\d{1,2})(?::?([0-5]\d))?)?", re.IGNORECASE)


class Gap(NamedTuple):
    """At `offset_s` into the file, the recorder left out `skipped_s` of quiet."""

    offset_s: float
    skipped_s: float


class Start(NamedTuple):
    start_time: datetime | None = None
    utc_offset_s: int | None = None
    time_source: str | None = None


@dataclass(frozen=True, slots=True)
class Clock:
    """What the recorder's clock showed at the first sample, its offset from UTC if the file says, and who says so."""

    time: datetime
    utc_offset_s: int | None
    source: str


def clock_of(fields: Sequence[str], offset: str, source: str) -> Clock | None:
    """`fields` run from the year to the second, and end with the second's fraction. 24:00:00 is the end of a day."""
    year, month, day, hour, minute, second = map(int, fields[:6])
    days = int((hour, minute, second) == (24, 0, 0))
    if year not in _PLAUSIBLE_YEARS:
        return None
    try:
        time = datetime(year, month, day, hour - 24 * days, minute, second) + timedelta(days, float(fields[6] or 0))
    except ValueError:
        return None
    return Clock(time, parse_offset(offset), source)


def start_of(
    clock: Clock | None, zone: tzinfo | None = None, *, force: bool = False, set_at: datetime | None = None
) -> Start:
    """When a recording began. `zone` serves where the file states no offset, or everywhere with `force`.

    Recorders do not follow daylight saving, so a named zone gives the offset that held when the clock was set.
    `set_at` is the earliest clock time of the deployment; it defaults to this recording's own.
    """
    if clock is None:
        return Start()
    if zone is not None and (force or clock.utc_offset_s is None):
        offset_s, source = offset_at(zone, set_at or clock.time), f"{clock.source}+timezone"
    elif clock.utc_offset_s is not None:
        offset_s, source = clock.utc_offset_s, clock.source
    else:
        return Start()
    return Start(clock.time.replace(tzinfo=UTC) - timedelta(seconds=offset_s), offset_s, source)


def offset_at(zone: tzinfo, time: datetime) -> int:
    """The zone's offset from UTC at a local time."""
    return round((zone.utcoffset(time) or timedelta()).total_seconds())


def elapsed_s(offsets_s: ArrayLike, gaps: Sequence[Gap]) -> NDArray[np.float64]:
    """The time since the recording began at each offset into the file."""
    offsets = np.asarray(offsets_s, np.float64)
    skipped = np.cumsum([0.0, *(skipped_s for _, skipped_s in gaps)])
    passed = np.searchsorted([offset_s for offset_s, _ in gaps], offsets, side="right")
    return np.asarray(offsets + skipped[passed])


def parse_offset(text: str) -> int | None:
    """The seconds east of Greenwich in `Z`, `UTC`, `UTC-3:30`, `+0100` and the like."""
    match = _OFFSET.fullmatch(text.strip())
    if not match or not match[0]:
        return None
    seconds = int(match[2] or 0) * HOUR_S + int(match[3] or 0) * 60
    if seconds > MAX_UTC_OFFSET_S:
        return None
    return seconds if match[1] == "+" else -seconds


def parse_zone(text: str) -> tzinfo:
    """A fixed offset or a zone's name, as a user types it."""
    if (offset_s := parse_offset(text)) is not None:
        return timezone(timedelta(seconds=offset_s))
    name = text.strip().replace(" ", "_")
    try:
        return zoneinfo.ZoneInfo(name)
    except zoneinfo.ZoneInfoNotFoundError, ValueError, OSError:
        for known in zoneinfo.available_timezones():
            if known.lower() == name.lower():
                return zoneinfo.ZoneInfo(known)
    raise BirdsegError(f"{text!r} is not a time zone: give an offset such as UTC-05:00 or a name such as Europe/Madrid")
