"""The options `--since` and `--until`."""

from datetime import MAXYEAR, MINYEAR, UTC, datetime, timedelta

from birdseg_transforms.audio.timing import parse_zone
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.lake import Lake
from birdseg_transforms.wording import quoted

_DATE_LENGTH = len("2026-05-01")


def time_bounds(
    lake: Lake, since: datetime | str | None, until: datetime | str | None, timezone: str | None
) -> tuple[datetime | None, datetime | None]:
    """In UTC. A time that states no offset is in `timezone`, or else in the lake's."""
    zone = parse_zone(timezone or lake.settings.timezone or "UTC")
    first, end = (one and one.replace(tzinfo=one.tzinfo or zone).astimezone(UTC) for one in typed_bounds(since, until))
    if first and end and first >= end:
        raise BirdsegError(f"--since {since} is not before --until {until}")
    return first, end


def typed_bounds(since: datetime | str | None, until: datetime | str | None) -> tuple[datetime | None, datetime | None]:
    """With an offset only if one was typed. A date as `until` means the end of that day."""
    return _parse_time(str(since)) if since else None, _parse_time(str(until), end_of_day=True) if until else None


def _parse_time(text: str, *, end_of_day: bool = False) -> datetime:
    try:
        time = datetime.fromisoformat(text.strip())
        if not MINYEAR < time.year < MAXYEAR:
            raise OverflowError
        return time + timedelta(days=end_of_day and len(text.strip()) <= _DATE_LENGTH)
    except ValueError, OverflowError:
        raise BirdsegError(f"{quoted(text)} is not a time such as 2026-05-01 or 2026-05-01T06:30") from None
