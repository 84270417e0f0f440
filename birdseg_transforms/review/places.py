"""The site, time zone and position of each deployment."""

from collections import Counter
from collections.abc import Mapping
from datetime import tzinfo
from typing import Any, NamedTuple

import pyarrow as pa

from birdseg_transforms.audio.timing import parse_zone
from birdseg_transforms.lake import Lake, Table
from birdseg_transforms.lake.deployments import DeploymentList
from birdseg_transforms.review.file_names import common_folder
from birdseg_transforms.review.sun import Position


class Place(NamedTuple):
    """Without a `zone`, local time is what each recorder's clock showed."""

    site: str
    zone: tzinfo | None
    position: Position | None


def places_of(lake: Lake, timezone: str | None = None) -> dict[str, Place]:
    """By deployment. `timezone` overrules the zones of the list of deployments, which overrule the lake's.

    A deployment without a listed site is a site of its own, and one without a listed position takes its files'.
    """
    stated: dict[str, Counter[Position]] = {}
    columns = ["deployment", "latitude", "longitude"]
    for rows in map(pa.table, lake.scan(Table.RECORDINGS, columns)):
        for group in rows.group_by(columns, use_threads=False).aggregate([([], "count_all")]).to_pylist():
            counts = stated.setdefault(group["deployment"], Counter())
            # A receiver without a fix writes zeros.
            if (position := _position(group)) and any(position):
                counts[position] += group["count_all"]
    listed, root = DeploymentList(lake.deployments), common_folder(stated)
    places = {}
    for name, counts in stated.items():
        entry = listed.entry_of(name) or {}
        zone = timezone or entry.get("timezone") or lake.settings.timezone
        position = _position(entry) or max(sorted(counts), key=counts.__getitem__, default=None)
        places[name] = Place(
            entry.get("site") or name.removeprefix(root) or name, parse_zone(zone) if zone else None, position
        )
    return places


def _position(row: Mapping[str, Any]) -> Position | None:
    degrees = [row.get(name) for name in Position._fields]
    return None if None in degrees else Position._make(degrees)
