"""Vocal activity by local hour and by date, as a rate for each hour of listening."""

import math
from collections.abc import Mapping, Sequence
from datetime import date, timedelta, tzinfo
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from birdseg_transforms.audio.timing import Gap, elapsed_s
from birdseg_transforms.lake import Table
from birdseg_transforms.lake.models import Model
from birdseg_transforms.review.report.coverage import DAY_S, HOUR_S, Deployment, listening_s, local_start_s

_HOURS = 24
# Beyond this many days, a bar stands for several.
_MAX_DATE_BARS = 92
_SEGMENTS = 0


class Activity:
    """Sums shaped (deployment, series, bar). The first of `deployments` stands for all recordings.

    Series 0 is the minutes of segments and the others count the classes. The bars are 24 hours and then the dates.
    """

    def __init__(
        self,
        deployments: Sequence[Deployment],
        labels: Mapping[Table, Sequence[str]],
        models: Sequence[Model],
        zone: tzinfo | None,
    ) -> None:
        self._model_ids = pa.array([model.id for model in models], pa.string())
        series = [(table, label) for table, own in labels.items() for label in own]
        searches = [
            [
                model.table == Table.SEGMENTS,
                *(table == model.table and label in model.labels for table, label in series),
            ]
            for model in models
        ]
        self._searches = np.array(searches, np.float32)
        self._names = pa.array([deployment.name for deployment in deployments[1:]], pa.string())
        # For each table, the label of each of its series, and null for the others.
        self._labels = {
            one: pa.array([label if table is one else None for table, label in series], pa.string()) for one in labels
        }
        self._zone = zone
        days = np.array([_first_and_last_day(deployment) for deployment in deployments])
        self._first_day, spans = days[:, 0], days[:, 1] - days[:, 0] + 1
        self._days_per_bar = -(-spans // _MAX_DATE_BARS)
        self._date_bars = -(-spans // self._days_per_bar)
        shape = len(deployments), 1 + len(series), _HOURS + _MAX_DATE_BARS
        self._amounts, self._deaf_h = np.zeros(shape), np.zeros(shape)
        self._listening_h = np.zeros((len(deployments), 1, shape[2]))

    def add_recordings(self, recordings: pa.Table) -> None:
        """The detections that are added next belong to these."""
        self._recordings = recordings
        self._start_s = local_start_s(recordings, self._zone)
        self._rows = pc.index_in(recordings["deployment"], self._names).fill_null(-1).to_numpy() + 1
        everyone = np.arange(len(recordings))
        self._add_listening(self._listening_h, everyone, np.zeros_like(everyone))
        deaf = _holds(recordings["models"], self._model_ids) @ self._searches == 0
        deaf[:, 1:] |= _holds(recordings["unheard_labels"], self._labels[Table.PHRASES])
        self._add_listening(self._deaf_h, *np.nonzero(deaf))

    def add_segments(self, segments: pa.Table) -> None:
        minutes = (segments["end_s"].to_numpy() - segments["start_s"].to_numpy()) / 60
        self._add_detections(segments, np.full(len(segments), _SEGMENTS), minutes)

    def add_hits(self, table: Table, hits: pa.Table) -> None:
        series = pc.index_in(hits["label"], self._labels[table]).fill_null(-1).to_numpy() + 1
        self._add_detections(hits, series, (series > 0).astype(np.float64))

    def charts(self, row: int) -> dict[str, Any]:
        """For one deployment: the hours of listening, and each series' rates, which are None without any."""
        bars = _HOURS + self._date_bars[row]
        heard_h = (self._listening_h[row] - self._deaf_h[row])[:, :bars]
        rates = self._amounts[row, :, :bars] / np.where(heard_h > 1e-9, heard_h, np.nan)
        # A segment counts wholly for the bar that it starts in.
        rates[_SEGMENTS] = np.minimum(rates[_SEGMENTS], 60)
        return {
            "firstDate": (date(1970, 1, 1) + timedelta(days=int(self._first_day[row]))).isoformat(),
            "daysPerBar": int(self._days_per_bar[row]),
            "hours": _rounded(self._listening_h[row, 0, :bars]),
            "rates": [_rounded(series) for series in rates],
        }

    def _add_listening(self, sums: NDArray[np.float64], owners: NDArray[Any], series: NDArray[Any]) -> None:
        """Share out the recordings' time among the hours that each one touches."""
        if not len(owners):
            return
        start_s = self._start_s[owners]
        end_s = start_s + listening_s(self._recordings)[owners]
        counts = np.nan_to_num(np.ceil(end_s / HOUR_S) - np.floor(start_s / HOUR_S)).astype(np.int64)
        which = np.repeat(np.arange(len(owners)), counts)
        hour_s = (start_s[which] // HOUR_S + np.arange(len(which)) - (counts.cumsum() - counts)[which]) * HOUR_S
        hours = (np.minimum(end_s[which], hour_s + HOUR_S) - np.maximum(start_s[which], hour_s)) / HOUR_S
        self._add(sums, owners[which], series[which], hour_s, hours)

    def _add_detections(self, detections: pa.Table, series: NDArray[Any], amounts: NDArray[np.float64]) -> None:
        owners = pc.index_in(detections["recording_id"], self._recordings["recording_id"]).fill_null(-1).to_numpy()
        offsets_s, gaps = detections["start_s"].to_numpy().copy(), self._recordings["gaps"]
        for owner in np.flatnonzero(gaps.is_valid()):
            own = owners == owner
            offsets_s[own] = elapsed_s(offsets_s[own], [Gap(**gap) for gap in gaps[owner].as_py()])
        times_s = np.append(self._start_s, np.nan)[owners] + offsets_s
        timed = np.isfinite(times_s)
        self._add(self._amounts, owners[timed], series[timed], times_s[timed], amounts[timed])

    def _add(
        self,
        sums: NDArray[Any],
        owners: NDArray[Any],
        series: NDArray[Any],
        times_s: NDArray[Any],
        values: NDArray[Any],
    ) -> None:
        hours = (times_s / HOUR_S).astype(np.int64)
        own_rows = self._rows[owners]
        for rows, weights in ((np.zeros_like(own_rows), values), (own_rows, values * (own_rows > 0))):
            dates = (hours // _HOURS - self._first_day[rows]) // self._days_per_bar[rows]
            first_bars = (rows * sums.shape[1] + series) * sums.shape[2]
            for bars in (hours % _HOURS, _HOURS + dates.clip(0, _MAX_DATE_BARS - 1)):
                np.add.at(sums.reshape(-1), first_bars + bars, weights)


def _holds(lists: pa.ChunkedArray, values: pa.Array) -> NDArray[np.bool_]:
    """Shaped (list, value)."""
    lists = lists.combine_chunks()
    held = np.zeros((len(lists), len(values) + 1), bool)
    held[pc.list_parent_indices(lists).to_numpy(), pc.index_in(lists.flatten(), values).fill_null(-1).to_numpy()] = True
    return held[:, :-1]


def _first_and_last_day(deployment: Deployment) -> tuple[int, int]:
    if not deployment.zones:
        return 0, 0
    first = int(deployment.first_s // DAY_S)
    return first, max(first, math.ceil(deployment.last_s / DAY_S) - 1)


def _rounded(values: NDArray[np.float64]) -> list[float | None]:
    return [None if math.isnan(value) else float(f"{value:.3g}") or 0 for value in values.tolist()]
