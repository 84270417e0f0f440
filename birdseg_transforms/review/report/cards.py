"""Hits to see and hear, each with its site and time, and how many of them a page has room for."""

import io
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from birdseg_transforms.labels.writing import write_csv
from birdseg_transforms.lake import Lake, Table
from birdseg_transforms.review.excerpts import Lost, map_excerpts
from birdseg_transforms.review.places import Place
from birdseg_transforms.review.report.hits import Hit
from birdseg_transforms.review.report.media import Clip, clip_of, span_of
from birdseg_transforms.review.timeline import Timeline

MAX_HITS = 600
# A longer clip takes the room of several.
_USUAL_CLIP_S = 6


class Origin(NamedTuple):
    site: str
    local_time: datetime | None


@dataclass(frozen=True)
class Card:
    """A hit on the page, which has it as its `number`th."""

    number: int
    hit: Hit
    origin: Origin
    clip: Clip | None
    problem: str | None

    def row(self, columns: Sequence[str]) -> str:
        """Its line in a label file."""
        text = io.BytesIO()
        write_csv(text, columns, [pa.Table.from_pylist([{**self.hit, "file": self.hit["uri"]}])])
        return text.getvalue().decode().partition("\n")[2].removesuffix("\n")


def most_that_fit(wanted: int, chosen: Callable[[int], Iterable[Hit]], room: int | None = None) -> int:
    """The highest count, from 1 to `wanted`, for which the page has room for the hits that are `chosen(count)`."""

    def size(count: int) -> float:
        return sum(max(1, (span.end_s - span.start_s) / _USUAL_CLIP_S) for span in map(span_of, chosen(count)))

    return max(1, bisect_right(range(1, min(wanted, MAX_HITS) + 1), float(room or MAX_HITS), key=size))


def cards_of(lake: Lake, places: Mapping[str, Place], hits: Sequence[Hit]) -> list[Card]:
    origins = origins_of(lake, places, [(hit["uri"], hit["start_s"]) for hit in hits])
    # Each thread that makes clips has a heap of its own, and cannot use what a scan has freed.
    pa.default_memory_pool().release_unused()
    clips = map_excerpts([span_of(hit) for hit in hits], lambda index, sound: clip_of(hits[index], sound), lake)
    return [
        Card(number, hit, origin, *((None, clip.reason) if isinstance(clip, Lost) else (clip, None)))
        for number, (hit, origin, clip) in enumerate(zip(hits, origins, clips, strict=True))
    ]


def origins_of(lake: Lake, places: Mapping[str, Place], moments: Sequence[tuple[str, float]]) -> list[Origin]:
    """Of some seconds into the recordings with these URIs."""
    if not moments:
        return []
    uris, offsets_s = map(pa.array, zip(*moments, strict=True))
    timeline = Timeline(lake.read(Table.RECORDINGS, ["uri", *Timeline.COLUMNS], pc.field("uri").isin(uris)), places)
    ids = timeline.recordings["recording_id"].take(pc.index_in(uris, timeline.recordings["uri"]))
    owners, times_s = timeline.times_of(pa.table({"recording_id": ids, "start_s": offsets_s}))
    timed = np.isfinite(times_s)
    times_s[timed] = timeline.local_s(owners[timed], times_s[timed])
    return [
        Origin(timeline.places[place].site, datetime(1970, 1, 1) + timedelta(seconds=time_s) if is_timed else None)
        for place, time_s, is_timed in zip(timeline.place_numbers[owners], times_s.tolist(), timed, strict=True)
    ]
