"""Merging recordings that the lake holds twice: under their present URI, and under one where they no longer are."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from birdseg_transforms.lake.identity import Sighting, gone, twins
from birdseg_transforms.lake.merging import LASTING
from birdseg_transforms.lake.outline import content_hashes
from birdseg_transforms.lake.parts import read_ledger
from birdseg_transforms.lake.placement import MOVED_FROM
from birdseg_transforms.lake.publisher import Changes, Publisher
from birdseg_transforms.lake.rows import RecordingRows, Row
from birdseg_transforms.storage.uris import container_of

_COLUMNS = (
    "uri",
    "deployment",
    "fingerprint",
    "member_fingerprint",
    "duration_s",
    "models",
    "indexed_at",
    "clock_time",
    *LASTING,
)


def reunite(publisher: Publisher) -> None:
    """Delete the row of each file that is gone. If that row is the older one, the other takes over its id and zone."""
    changes: dict[tuple[str, str], dict[str, Row | None]] = defaultdict(dict)
    for present, absent in _pairs(publisher):
        own = changes[absent["part"], present["part"]]
        own[absent["uri"]] = None
        if absent["indexed_at"] < present["indexed_at"]:
            own[present["uri"]] = {name: absent[name] for name in LASTING if absent[name] is not None} | {
                MOVED_FROM: absent
            }
        publisher.changes += Changes(merged=1)
    for names, own in changes.items():
        parts = {name: publisher.read(publisher.part(name)) for name in dict.fromkeys(names)}
        steps = [publisher.steps(name, contents, partial(_changed, own)) for name, contents in parts.items()]
        publisher.journal.commit([step for some in steps for step in some])


def _pairs(publisher: Publisher) -> Iterator[tuple[Row, Row]]:
    groups = _groups(publisher)
    missing = gone({container_of(uri) for rows in groups for uri in rows})
    for rows in groups:
        sides: dict[bool, list[Sighting]] = {True: [], False: []}
        for uri, row in rows.items():
            sighting = Sighting.of(uri, row["member_fingerprint"] or row["fingerprint"], row["duration_s"])
            sides[container_of(uri) in missing].append(sighting)
        for present, absent in twins(sides[False], sides[True]):
            # Rows of a model that has not seen the present file yet would be lost.
            only_there = {*rows[absent]["models"]} - {*rows[present]["models"]}
            # Two names that state different times are one recording only if the later was copied from the earlier.
            is_copy = (
                rows[absent]["indexed_at"] < rows[present]["indexed_at"]
                or rows[absent]["clock_time"] == rows[present]["clock_time"]
            )
            if is_copy and not any(publisher.models[one].current for one in only_there):
                yield rows[present], rows[absent]


def _groups(publisher: Publisher) -> list[dict[str, Row]]:
    """The recordings that share their content with another, by URI."""
    contents = pa.chunked_array([outline.contents for outline in publisher.outlines.values()], pa.int64())
    ordered = np.sort(contents.drop_null().to_numpy())
    repeated = pa.array(np.unique(ordered[1:][ordered[1:] == ordered[:-1]]))
    groups: dict[int, dict[str, Row]] = defaultdict(dict)
    for name, outline in publisher.outlines.items():
        if len(repeated) and pc.any(chosen := pc.is_in(outline.contents, repeated)).as_py():
            rows = read_ledger(publisher.lake, publisher.part(name)).recordings.filter(chosen)
            for content, row in zip(content_hashes(rows).to_pylist(), rows.select(_COLUMNS).to_pylist(), strict=True):
                groups[content][row["uri"]] = {**row, "part": name}
    return list(groups.values())


def _changed(changes: Mapping[str, Row | None], results: list[RecordingRows]) -> list[RecordingRows]:
    pairs = ((result, changes.get(result.row["uri"], {})) for result in results)
    return [result.with_row(values) for result, values in pairs if values is not None]
