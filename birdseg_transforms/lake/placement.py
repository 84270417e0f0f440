"""A recording's deployment and UTC time. Both follow from stored columns, so they can change without its audio."""

import posixpath
import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from functools import cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from birdseg_transforms.audio.gaps import named_as_triggered
from birdseg_transforms.audio.names import FROM_NAME, FROM_PATTERN, clock_by_pattern, read_name
from birdseg_transforms.audio.timing import Clock, offset_at, parse_zone, start_of
from birdseg_transforms.lake.deployments import DeploymentList
from birdseg_transforms.lake.rows import Row
from birdseg_transforms.lake.schemas import Status
from birdseg_transforms.storage.uris import path_of, unchained

# A recorder whose clock was reset counts from 2000 or earlier. Such a time says nothing of when it was put out.
FIRST_SET_TIME = datetime(2001, 1, 1)

# Until it is placed, a row that has moved holds its former self under this key.
MOVED_FROM = "moved from"
# A name that is corrected by more than this was simply wrong, and so may be the offset that it led to.
_LEAST_CORRECTION = timedelta(days=30)

_zone_named = cache(parse_zone)


class Timing(NamedTuple):
    """How a recording's clock time becomes UTC, as the ledger stores it.

    `timezone` came from `--timezone`, and `listed_timezone` from the list of deployments. `zone_offset_s` is the offset
    that a named zone gave. It is None until that is final, and for a zone that is itself an offset.
    """

    timezone: str | None = None
    force_timezone: bool = False
    zone_offset_s: int | None = None
    time_pattern: str | None = None
    listed_timezone: str | None = None

    @property
    def zone_name(self) -> str | None:
        return self.listed_timezone or self.timezone


class TimingRequest(NamedTuple):
    """What a run asks for its deployments. None keeps what they have, and an empty text clears it."""

    timezone: str | None = None
    force_timezone: bool | None = None
    time_pattern: str | None = None

    @classmethod
    def of(cls, timezone: str | None, force_timezone: bool | None, time_pattern: str | None) -> TimingRequest:
        """With the zone as a user typed it."""
        return cls(timezone and str(parse_zone(timezone)), force_timezone, time_pattern)


def deployment_of(uri: str, pattern: str | None) -> str:
    return pattern_match(uri, pattern) or posixpath.dirname(path_of(uri))


def pattern_match(uri: str, pattern: str | None) -> str | None:
    """The group called `deployment`, or else the first group, or else all that matched."""
    found = re.search(pattern, unchained(uri)) if pattern else None
    return found[found.re.groupindex.get("deployment", min(1, found.re.groups))] if found else None


def offset_varies(zone_name: str | None) -> bool:
    return bool(zone_name) and isinstance(_zone_named(zone_name), ZoneInfo)


@dataclass
class Placement:
    """Gives each recording its deployment and its start in UTC.

    A recording keeps its zone and its time pattern until the list of deployments or a run gives its deployment others.
    A new recording takes those of its deployment, and a new deployment takes `default`.

    Recorders do not follow daylight saving, so a named zone gives the offset that held when the deployment began. That
    offset is stored for good once `settling` is set, which means that the run has seen all of its recordings.
    """

    pattern: str | None = None
    default: Timing = field(default_factory=Timing)
    listed: DeploymentList = field(default_factory=DeploymentList)
    asked: dict[str, TimingRequest] = field(default_factory=dict)
    settling: bool = False
    _timings: dict[str, Timing] = field(default_factory=dict)
    _corrected_began: dict[str, datetime] = field(default_factory=dict)
    # By deployment and time pattern, and the offsets also by zone.
    _began: dict[tuple[str, str | None], datetime] = field(default_factory=dict)
    _offsets_s: dict[tuple[str, str | None, str | None], int] = field(default_factory=dict)

    def note_published(self, deployment: str, timing: Timing, began: datetime | None) -> None:
        known = self._timings.get(deployment, timing)
        zone = known if known.timezone or not timing.zone_name else timing
        self._timings[deployment] = zone._replace(time_pattern=known.time_pattern or timing.time_pattern)
        if timing.zone_offset_s is not None:
            self._offsets_s.setdefault((deployment, timing.time_pattern, timing.zone_name), timing.zone_offset_s)
        self._note_time(deployment, timing, began)

    def note_row(self, row: Row) -> None:
        """Every row that is about to be placed has to be noted first."""
        deployment, timing, clock = self._read(row)
        self._note_time(deployment, timing, clock.time if clock else None)
        if clock and _is_corrected(row):
            self._corrected_began[deployment] = min(clock.time, self._corrected_began.get(deployment, clock.time))

    def renew_default(self) -> None:
        """Set `default` to the zone and the time pattern that all deployments share, or to none where they differ.

        A deployment whose zone comes only from the list of deployments has no say in the zone.
        """
        timings = [self.timing_of(name, Timing()) for name in self._timings.keys() | self.asked]
        zones = {one[:2] for one in timings if one.timezone or not one.listed_timezone} or {self.default[:2]}
        patterns = {one.time_pattern for one in timings} or {self.default.time_pattern}
        name, forced = zones.pop() if len(zones) == 1 else (None, False)
        self.default = Timing(name, forced, None, patterns.pop() if len(patterns) == 1 else None)

    def timing_of(self, deployment: str, own: Timing) -> Timing:
        usual, asked = self._timings.get(deployment, self.default), self.asked.get(deployment, TimingRequest())
        pattern = (own.time_pattern or usual.time_pattern) if asked.time_pattern is None else asked.time_pattern or None
        had = own if own.timezone or (own.listed_timezone and not usual.timezone) else usual
        given = had.timezone if asked.timezone is None else asked.timezone or None
        listed = entry["timezone"] if (entry := self.listed.entry_of(deployment)) else None
        if not (name := listed or given):
            return Timing(time_pattern=pattern)
        stays_forced = had.force_timezone and (name == had.timezone or deployment in self._timings)
        forced = stays_forced if asked.force_timezone is None else asked.force_timezone
        offset_s = own.zone_offset_s if (name, pattern) == (own.zone_name, own.time_pattern) else None
        if offset_s is None and offset_varies(name):
            offset_s = self._offsets_s.get((deployment, pattern, name))
            if offset_s is None and self.settling and (began := self._began.get((deployment, pattern))):
                offset_s = offset_at(_zone_named(name), began)
        return Timing(given, bool(forced), offset_s, pattern, listed)

    def place(self, row: Row) -> Row:
        """The row's columns for its deployment, zone, clock and start time."""
        deployment, timing, clock = self._read(row)
        if clock and offset_varies(timing.zone_name) and _is_corrected(row):
            timing = timing._replace(
                zone_offset_s=offset_at(_zone_named(timing.zone_name), self._corrected_began[deployment])
            )
        if timing.zone_offset_s is None:
            zone = _zone_named(timing.zone_name) if timing.zone_name else None
        else:
            zone = timezone(timedelta(seconds=timing.zone_offset_s))
        began = self._began.get((deployment, timing.time_pattern))
        start = start_of(clock, zone, force=timing.force_timezone, set_at=began)
        return {"deployment": deployment, **timing._asdict(), **clock_columns(clock), **start._asdict()}

    def _read(self, row: Row) -> tuple[str, Timing, Clock | None]:
        deployment = deployment_of(row["uri"], self.pattern)
        own: Any = map(row.get, Timing._fields)
        if (
            row.get(MOVED_FROM, {}).get("deployment", deployment) != deployment
            and self._timings.get(deployment, Timing()).timezone
        ):
            own = ()  # It has joined a deployment that has its own zone.
        timing = self.timing_of(deployment, Timing(*own))
        return deployment, timing, _clock_of(row, timing.time_pattern)

    def _note_time(self, deployment: str, timing: Timing, time: datetime | None) -> None:
        if time and time >= FIRST_SET_TIME:
            self._began[deployment, timing.time_pattern] = min(
                time, self._began.get((deployment, timing.time_pattern), time)
            )


def _is_corrected(row: Row) -> bool:
    was, now = row.get(MOVED_FROM, {}).get("clock_time"), row.get("clock_time")
    return bool(was and now and abs(now - was) > _LEAST_CORRECTION)


def clock_columns(clock: Clock | None) -> Row:
    return {
        "clock_time": clock and clock.time,
        "clock_utc_offset_s": clock and clock.utc_offset_s,
        "clock_source": clock and clock.source,
    }


def _clock_of(row: Row, pattern: str | None) -> Clock | None:
    """The header's time, or else the pattern's, or else the path's. A time that a former name gave stays."""
    source = row.get("clock_source")
    stored = Clock(row["clock_time"], row["clock_utc_offset_s"], source) if source else None
    if (
        row["status"] == Status.FAILED
        or source not in (None, FROM_NAME, FROM_PATTERN)
        or (source == FROM_NAME and not pattern)
    ):
        return stored
    path = path_of(row["uri"])
    if not source and named_as_triggered(path):  # Its marks were lost, so its times would be wrong.
        return None
    is_outdated = source == FROM_PATTERN and pattern != row.get("time_pattern")
    return (
        (clock_by_pattern(path, pattern) if pattern else None)
        or (None if is_outdated else stored)
        or read_name(path)[0]
    )
