"""What was recorded where and when, in local time."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta, timezone

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from birdseg_transforms.lake.totals import Totals
from birdseg_transforms.review.places import Place
from birdseg_transforms.review.timeline import Timeline

_UNKNOWN_ZONE = "the recorder's clock, zone unknown"


@dataclass
class Deployment:
    """`first_s` and `last_s` are local times in seconds since 1970. They stay infinite if no time is known."""

    name: str
    recordings: int = 0
    failed: int = 0
    audio_s: float = 0
    first_s: float = np.inf
    last_s: float = -np.inf
    zones: set[str] = field(default_factory=set)
    has_sun: bool = False

    def include(self, other: Deployment) -> None:
        self.recordings += other.recordings
        self.failed += other.failed
        self.audio_s += other.audio_s
        self.first_s, self.last_s = min(self.first_s, other.first_s), max(self.last_s, other.last_s)
        self.zones |= other.zones
        self.has_sun |= other.has_sun


class Coverage:
    def __init__(self, recordings: Iterable[pa.RecordBatch], places: Mapping[str, Place]) -> None:
        self.totals = Totals()
        self.deployments: dict[str, Deployment] = {}
        self.unheard: Counter[str] = Counter()
        self._places = places
        for rows in filter(len, recordings):
            self.totals += Totals.of(rows)
            self.unheard.update(pc.list_flatten(rows["unheard_labels"]).to_pylist())
            self._add_deployments(pa.table(rows))

    def _add_deployments(self, rows: pa.Table) -> None:
        timeline = Timeline(rows, self._places)
        timed = np.flatnonzero(np.isfinite(timeline.end_s))
        keys = ["deployment", "utc_offset_s"]
        table = rows.select([*keys, "duration_s", "failure"])
        for name, times_s in (("first_s", timeline.start_s), ("last_s", timeline.end_s)):
            local_s = np.full(len(rows), np.nan)
            local_s[timed] = timeline.local_s(timed, times_s[timed])
            table = table.append_column(name, pa.array(local_s, from_pandas=True))
        sums = [([], "count_all"), ("failure", "count"), ("duration_s", "sum"), ("first_s", "min"), ("last_s", "max")]
        for group in table.group_by(keys, use_threads=False).aggregate(sums).to_pylist():
            name, offset_s = group["deployment"], group["utc_offset_s"]
            part = Deployment(name, group["count_all"], group["failure_count"], group["duration_s_sum"] or 0)
            if group["last_s_max"] is not None:
                place = self._places[name]
                part.first_s, part.last_s = group["first_s_min"], group["last_s_max"]
                part.zones = {_zone_name(place, offset_s)}
                part.has_sun = offset_s is not None and place.position is not None
            self.deployments.setdefault(name, Deployment(name)).include(part)


def _zone_name(place: Place, utc_offset_s: int | None) -> str:
    return _UNKNOWN_ZONE if utc_offset_s is None else str(place.zone or timezone(timedelta(seconds=utc_offset_s)))
