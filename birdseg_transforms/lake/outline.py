"""A small summary of each part. With these, a publish needs to hold only one whole part in memory at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from birdseg_transforms.audio.names import may_hold_time
from birdseg_transforms.lake.arrow import value_counts
from birdseg_transforms.lake.identity import is_blank
from birdseg_transforms.lake.parts import Ledger
from birdseg_transforms.lake.placement import FIRST_SET_TIME, Timing, deployment_of, pattern_match
from birdseg_transforms.lake.rows import RecordingRows
from birdseg_transforms.lake.totals import Totals
from birdseg_transforms.storage.uris import container_of, path_of

# A part is full at a million detections, or 250,000 notes, or 20,000 recordings, or a mix of them.
PART_WEIGHT = 1_000_000
_NOTE_WEIGHT, _RECORDING_WEIGHT = 4, 50
_UNTIMED = pc.field("clock_time").is_null() & pc.field("duration_s").is_valid()


@dataclass(frozen=True)
class Outline:
    """The summary of one part.

    `sources`, `ids` and `contents` hold a hash of each recording's stored file, id and audio. `weight` measures the
    part's size against `PART_WEIGHT`. `began` is the earliest clock time for each deployment and timing.

    `folders` are those that could not be listed. `unmatched` counts the recordings that the deployment pattern misses.
    `unread_names` holds one recording that has no time although its name seems to state one, if there is any.
    """

    sources: pa.Array
    ids: pa.Array
    contents: pa.Array
    weight: int
    totals: Totals
    models: Counter[str]
    began: Mapping[tuple[str, Timing], datetime | None]
    folders: list[str]
    unmatched: int
    unread_names: list[str]
    has_old_pattern: bool

    @classmethod
    def of(cls, ledger: Ledger, pattern: str | None) -> Self:
        rows, has_old_pattern = ledger.recordings, ledger.pattern != pattern
        uris = rows["uri"].to_pylist()
        deployments = (
            pa.array([deployment_of(uri, pattern) for uri in uris], pa.string())
            if has_old_pattern
            else rows["deployment"]
        )
        times = pc.if_else(pc.greater_equal(rows["clock_time"], FIRST_SET_TIME), rows["clock_time"], None)
        zones = pa.table({"deployment": deployments, **{name: rows[name] for name in Timing._fields}, "time": times})
        groups = zones.group_by(zones.column_names[:-1], use_threads=False).aggregate([("time", "min")])
        counts = {name: pc.sum(rows[name]).as_py() or 0 for name in rows.column_names if name.endswith("_count")}
        return cls(
            sources=hashes(map(container_of, uris)),
            ids=hashes(rows["recording_id"].to_pylist()),
            contents=content_hashes(rows),
            weight=_NOTE_WEIGHT * counts.pop("note_count") + sum(counts.values()) + _RECORDING_WEIGHT * len(rows),
            totals=Totals.of(rows),
            models=model_counts(rows),
            began={
                (one.pop("deployment"), Timing(*map(one.get, Timing._fields))): one["time_min"]
                for one in groups.to_pylist()
            },
            folders=[uri for uri in uris if uri.endswith("/")],
            unmatched=sum(not pattern_match(uri, pattern) for uri in uris) if pattern else 0,
            unread_names=[uri for uri in rows.filter(_UNTIMED)["uri"].to_pylist() if may_hold_time(path_of(uri))][:1],
            has_old_pattern=has_old_pattern,
        )


def weight_of(results: Iterable[RecordingRows]) -> int:
    return sum(_RECORDING_WEIGHT + sum(map(_weight_of_rows, result.found.values())) for result in results)


def in_portions(results: Sequence[RecordingRows]) -> Iterator[list[RecordingRows]]:
    """Divide recordings into lists of about one part's weight, in order of URI. A container is never divided."""
    portion, weight = list[RecordingRows](), 0
    for source in by_source(results):
        if weight >= PART_WEIGHT:
            yield portion
            portion, weight = [], 0
        portion += source
        weight += weight_of(source)
    yield portion


def by_source(results: Sequence[RecordingRows]) -> list[list[RecordingRows]]:
    return [list(own) for _, own in groupby(sorted(results, key=attrgetter("source")), attrgetter("source"))]


def _weight_of_rows(rows: pa.Table) -> int:
    return len(rows) * (_NOTE_WEIGHT if "embedding" in rows.column_names else 1)


def hashes(texts: Iterable[str]) -> pa.Array:
    return pa.array(list(map(hash, texts)), pa.int64())


def content_hashes(recordings: pa.Table) -> pa.Array:
    """Equal for recordings of the same content, and null if that is unknown. Silent ones also differ by their time."""
    fingerprints = pc.if_else(is_member(recordings), recordings["member_fingerprint"], recordings["fingerprint"])
    pairs = zip(fingerprints.to_pylist(), recordings["clock_time"].cast(pa.int64()).to_pylist(), strict=True)
    return pa.array([one and hash((one, time) if is_blank(one) else one) for one, time in pairs], pa.int64())


def is_member(recordings: pa.Table) -> pa.ChunkedArray:
    return pc.match_substring_regex(recordings["uri"], "^(tar|zip)://")


def model_counts(recordings: pa.Table | pa.RecordBatch) -> Counter[str]:
    return value_counts(pc.list_flatten(recordings["models"]))


def parts_of(values: Iterable[str], hashed: Mapping[str, pa.Array]) -> dict[str, str]:
    """The part that holds each of the values, if any does."""
    wanted = {hash(value): value for value in values}
    held = pc.is_in(pa.chunked_array(list(hashed.values()), pa.int64()), pa.array(list(wanted), pa.int64()))
    places, first = dict[str, str](), 0
    for name, own in hashed.items():
        places |= {wanted[one]: name for one in own.filter(held[first : first + len(own)]).to_pylist()}
        first += len(own)
    return places
