"""A recording's deployment and UTC time. Both follow from stored columns, so they can change without its audio."""

import posixpath
import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from birdseg_transforms.audio.timing import Clock, offset_at, parse_zone, start_of
from birdseg_transforms.lake.deployments import DeploymentList
from birdseg_transforms.lake.rows import Row
from birdseg_transforms.storage.uris import path_of, unchained

# A recorder whose clock was reset counts from 2000 or earlier. Such a time says nothing of when it was put out.
FIRST_SET_TIME = datetime(2001, 1, 1)

_zone_named = cache(parse_zone)


class Zone(NamedTuple):
    """The ledger's columns for a recording's zone. The offset is None until it is settled, or if it cannot vary."""

    timezone: str | None = None
    force_timezone: bool = False
    zone_offset_s: int | None = None


class ZoneRequest(NamedTuple):
    """What a run asks for its deployments. None keeps what they have, and an empty text clears it."""

    timezone: str | None = None
    force_timezone: bool | None = None

    @classmethod
    def of(cls, timezone: str | None, force_timezone: bool | None) -> "ZoneRequest":
        """With the zone as a user typed it."""
        return cls(timezone and str(parse_zone(timezone)), force_timezone)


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
    """A recording keeps its zone until the list or a run gives its deployment another.

    A new one takes its deployment's zone, and a new deployment takes `default`. Recorders do not follow daylight
    saving, so a named zone gives the offset that held when the deployment began. While `settling`, that becomes final.
    """

    pattern: str | None = None
    default: Zone = field(default_factory=Zone)
    listed: DeploymentList = field(default_factory=DeploymentList)
    asked: dict[str, ZoneRequest] = field(default_factory=dict)
    settling: bool = False
    _zones: dict[str, Zone] = field(default_factory=dict)
    _offsets_s: dict[tuple[str, str | None], int] = field(default_factory=dict)
    _began: dict[str, datetime] = field(default_factory=dict)

    def note_zone(self, deployment: str, zone: Zone) -> None:
        if not self._zones.get(deployment, Zone()).timezone:
            self._zones[deployment] = zone
        if zone.zone_offset_s is not None:
            self._offsets_s.setdefault((deployment, zone.timezone), zone.zone_offset_s)

    def note_time(self, deployment: str, clock_time: datetime | None) -> None:
        if clock_time and clock_time >= FIRST_SET_TIME:
            self._began[deployment] = min(clock_time, self._began.get(deployment, clock_time))

    def renew_default(self) -> None:
        """It is the zone that all deployments share, those of the list aside. If they differ, none is guessed."""
        unlisted = [name for name in self._zones.keys() | self.asked if not self._listed_zone(name)]
        if zones := {self.zone_of(name, Zone())._replace(zone_offset_s=None) for name in unlisted}:
            self.default = zones.pop() if len(zones) == 1 else Zone()

    def zone_of(self, deployment: str, own: Zone) -> Zone:
        had = own if own.timezone else self._zones.get(deployment, self.default)
        asked = self.asked.get(deployment, ZoneRequest())
        name = self._listed_zone(deployment) or (had.timezone if asked.timezone is None else asked.timezone)
        if not name:
            return Zone()
        stays_forced = had.force_timezone and (name == had.timezone or deployment in self._zones)
        forced = stays_forced if asked.force_timezone is None else asked.force_timezone
        offset_s = own.zone_offset_s if name == own.timezone else None
        if offset_s is None and offset_varies(name):
            offset_s = self._offsets_s.get((deployment, name))
            if offset_s is None and self.settling and deployment in self._began:
                offset_s = offset_at(_zone_named(name), self._began[deployment])
        return Zone(name, bool(forced), offset_s)

    def place(self, row: Row) -> Row:
        """The columns that say where and when."""
        deployment = deployment_of(row["uri"], self.pattern)
        zone = self.zone_of(deployment, Zone(*map(row.get, Zone._fields)))  # type: ignore[arg-type]
        if zone.zone_offset_s is None:
            clocks_zone = _zone_named(zone.timezone) if zone.timezone else None
        else:
            clocks_zone = timezone(timedelta(seconds=zone.zone_offset_s))
        clock = (
            Clock(row["clock_time"], row["clock_utc_offset_s"], row["clock_source"]) if row.get("clock_time") else None
        )
        start = start_of(clock, clocks_zone, force=zone.force_timezone, set_at=self._began.get(deployment))
        return {"deployment": deployment, **zone._asdict(), **start._asdict()}

    def _listed_zone(self, deployment: str) -> str | None:
        entry = self.listed.entry_of(deployment)
        return entry["timezone"] if entry else None
