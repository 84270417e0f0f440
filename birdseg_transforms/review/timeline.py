"""When recordings listened, for what, and when their detections were heard."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from birdseg_transforms.audio.timing import Gap, elapsed_s
from birdseg_transforms.lake import Table
from birdseg_transforms.lake.arrow import indices_in, lists_contain
from birdseg_transforms.lake.models import Model
from birdseg_transforms.review.places import Place
from birdseg_transforms.review.sun import Position
from birdseg_transforms.units import DAY_S

Seconds = NDArray[np.float64]
Owners = NDArray[np.intp]

# A damaged gap marker can claim years.
_MAX_ELAPSED_S = 366 * DAY_S
# Local hours and days begin, and zones change their offset, on a quarter hour of UTC.
_QUARTER_S = 900


class Pieces(NamedTuple):
    """Stretches of listening, each within one local hour. `owners` number their recordings."""

    owners: Owners
    start_s: Seconds
    end_s: Seconds


class Timeline:
    """Some recordings in time. Times are seconds since 1970 in UTC, or on the recorder's clock if its zone is unknown.

    `start_s` is NaN for a recording without a time, and `end_s` also for a failed one. The quiet that a triggered
    recorder left out counts as listening. `places` are the distinct ones, and `place_numbers` give each recording's.
    """

    COLUMNS = (
        "recording_id",
        "deployment",
        "duration_s",
        "start_time",
        "clock_time",
        "utc_offset_s",
        "gaps",
        "unheard_labels",
        "models",
    )

    def __init__(self, recordings: pa.Table, places: Mapping[str, Place]) -> None:
        self.recordings = recordings
        clock_s, utc_s = (_floats(recordings[name].cast(pa.int64())) / 1e6 for name in ("clock_time", "start_time"))
        self.in_utc = np.isfinite(utc_s)
        self.start_s = np.where(self.in_utc, utc_s, clock_s)
        gaps = recordings["gaps"]
        skipped_s = _floats(pc.struct_field(pc.list_flatten(gaps), "skipped_s"))
        quiet_s = np.bincount(np.asarray(pc.list_parent_indices(gaps)), skipped_s, len(recordings))
        self.end_s = self.start_s + np.minimum(_floats(recordings["duration_s"]) + quiet_s, _MAX_ELAPSED_S)
        deployments = recordings["deployment"].combine_chunks().dictionary_encode()
        self.places = [places[name] for name in deployments.dictionary.to_pylist()]
        self.place_numbers: Owners = deployments.indices.to_numpy().astype(np.intp)
        self._clock_offsets_s = np.nan_to_num(_floats(recordings["utc_offset_s"]))

    def pieces(self) -> Pieces:
        counts = np.nan_to_num(np.ceil(self.end_s / _QUARTER_S) - self.start_s // _QUARTER_S).astype(np.intp)
        owners = np.repeat(np.arange(len(counts)), counts)
        quarters = self.start_s[owners] // _QUARTER_S + np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
        start_s = np.maximum(self.start_s[owners], quarters * _QUARTER_S)
        return Pieces(owners, start_s, np.minimum(self.end_s[owners], (quarters + 1) * _QUARTER_S))

    def times_of(self, detections: pa.Table) -> tuple[Owners, Seconds]:
        """Each detection's recording and start. The time is NaN if it is unknown, or the recording is not here."""
        owners = indices_in(detections["recording_id"], self.recordings["recording_id"].combine_chunks())
        offsets_s, gaps = detections["start_s"].to_numpy().copy(), self.recordings["gaps"]
        for owner in np.intersect1d(np.flatnonzero(gaps.is_valid()), owners) if gaps.null_count < len(gaps) else ():
            own = owners == owner
            offsets_s[own] = elapsed_s(offsets_s[own], [Gap(**gap) for gap in gaps[owner].as_py()])
        return owners, np.append(self.start_s, np.nan)[owners] + offsets_s

    def local_s(self, owners: Owners, times_s: Seconds) -> Seconds:
        """Known times, as the wall clocks of their recordings' places showed them."""
        offsets_s = self._clock_offsets_s[owners]
        for zone, own in self._groups([place.zone for place in self.places], owners):
            quarters, which = np.unique(times_s[own] // _QUARTER_S, return_inverse=True)
            offsets_s[own] = np.array([_offset_s(zone, quarter * _QUARTER_S) for quarter in quarters.tolist()])[which]
        return times_s + offsets_s

    def by_position(self, owners: Owners) -> Iterator[tuple[Position, Owners]]:
        """Each position, and which of `owners` lie there. The sun's time is unknown for all the others."""
        return self._groups([place.position for place in self.places], owners)

    def searched(self, models: Sequence[Model], table: Table, labels: Sequence[str]) -> NDArray[np.bool_]:
        """Whether each recording could have given a hit of each class: (recordings, labels)."""
        models = [model for model in models if model.table == table]
        classes = [{*model.labels} for model in models]
        covers = np.array([[table is Table.SEGMENTS or label in own for label in labels] for own in classes], np.bool_)
        analysed = lists_contain(self.recordings["models"], [model.id for model in models])
        searched = analysed @ covers.reshape(len(models), len(labels))
        return (
            searched & ~lists_contain(self.recordings["unheard_labels"], labels) if table is Table.PHRASES else searched
        )

    def _groups(self, of_places: Sequence[Any], owners: Owners) -> Iterator[tuple[Any, Owners]]:
        """By a value of their places, for those that have one and whose time is in UTC."""
        numbers: dict[Any, int] = defaultdict(lambda: len(numbers), {None: 0})
        keys = np.array([numbers[value] for value in of_places], np.intp)[self.place_numbers] * self.in_utc
        order = np.argsort(keys[owners], kind="stable")
        edges = np.searchsorted(keys[owners][order], np.arange(len(numbers) + 1))
        for value, number in numbers.items():
            if number and edges[number] < edges[number + 1]:
                yield value, order[edges[number] : edges[number + 1]]


def _offset_s(zone: tzinfo, utc_s: float) -> float:
    return (datetime.fromtimestamp(utc_s, UTC).astimezone(zone).utcoffset() or timedelta()).total_seconds()


def _floats(column: pa.Array | pa.ChunkedArray) -> Seconds:
    return np.array(column.to_numpy(zero_copy_only=False), np.float64)
