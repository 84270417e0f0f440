"""Vocal activity by local hour, by the sun and by date, as a rate for each hour of listening."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from birdseg_transforms.lake import Table
from birdseg_transforms.lake.models import Model
from birdseg_transforms.review.copies import Repeats
from birdseg_transforms.review.report.coverage import Deployment
from birdseg_transforms.review.report.hits import Hits
from birdseg_transforms.review.sun import EVENTS
from birdseg_transforms.review.timeline import Owners, Seconds, Timeline
from birdseg_transforms.units import DAY_S, HOUR_S

# The charts of hours, of sunrise and of sunset each have this many bars.
_BARS = 24
_FIRST_DATE_BAR = (1 + len(EVENTS)) * _BARS
_SUN_BAR_S = 1800
_SUN_REACH_S = _BARS * _SUN_BAR_S / 2
# Beyond this many days, a bar stands for several.
_MAX_DATE_BARS = 92


class Activity:
    """Sums shaped (deployment, series, bar). The first of `deployments` stands for all recordings.

    `labels` are the series: first the minutes of segments, and then the hits of each class. The bars are the hours
    of the day, the half hours around sunrise, those around sunset, and the dates.
    """

    def __init__(
        self, deployments: Sequence[Deployment], labels: Mapping[Table, Sequence[str]], models: Sequence[Model]
    ) -> None:
        self._labels, self._models = labels, models
        self._names = pa.array([deployment.name for deployment in deployments[1:]], pa.string())
        *firsts, series = np.cumsum([0, *map(len, labels.values())])
        self._first_series = dict(zip(labels, firsts, strict=True))
        days = np.array([_first_and_last_day(deployment) for deployment in deployments])
        self._first_day, spans = days[:, 0], days[:, 1] - days[:, 0] + 1
        self._days_per_bar = -(-spans // _MAX_DATE_BARS)
        self._date_bars = -(-spans // self._days_per_bar)
        shape = len(deployments), series, _FIRST_DATE_BAR + _MAX_DATE_BARS
        self._amounts, self._searched_h = np.zeros(shape), np.zeros(shape)
        self.copies = 0

    def add_recordings(self, timeline: Timeline, repeats: Repeats) -> None:
        """The hits that are added next belong to these. Each chart counts the copies of a file once."""
        self._timeline = timeline
        self.copies += int(repeats.at_site.sum())
        rows = pc.index_in(timeline.recordings["deployment"], self._names).fill_null(-1).to_numpy() + 1
        # Each recording's row, and whether it counts there: among all recordings, and in its own deployment.
        self._scopes = (np.zeros_like(rows), ~repeats.at_site), (rows, (rows > 0) & ~repeats.in_deployment)
        searched = np.hstack([timeline.searched(self._models, table, own) for table, own in self._labels.items()])
        # Nearly all recordings were searched for the same classes.
        packed = np.ascontiguousarray(np.packbits(searched, axis=1))
        _, examples, kinds = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
        owners, start_s, end_s = timeline.pieces()
        hours = np.zeros((len(self._amounts), len(examples), self._amounts.shape[2]))
        lengths_s = end_s - start_s
        self._add(hours, owners, kinds[owners], start_s, lengths_s / HOUR_S, lengths_s)
        self._searched_h += searched[examples].T.astype(np.float64) @ hours

    def add_hits(self, table: Table, hits: Hits) -> None:
        owners, times_s = hits.times
        own = hits.counted & np.isfinite(times_s)
        amounts = np.ones(own.sum())
        if table is Table.SEGMENTS:
            amounts = (hits.rows["end_s"].to_numpy() - hits.rows["start_s"].to_numpy())[own] / 60
        self._add(self._amounts, owners[own], self._first_series[table] + hits.classes[own], times_s[own], amounts)

    def charts(self, row: int) -> dict[str, Any]:
        """For one deployment: the hours of listening, and each series' rates, which are None without any."""
        bars = _FIRST_DATE_BAR + self._date_bars[row]
        amounts, searched_h = self._amounts[row, :, :bars], self._searched_h[row, :, :bars]
        rates = amounts / np.where(searched_h > 1e-9, searched_h, np.nan)
        # A segment counts wholly for the bar that it starts in.
        rates[0] = np.minimum(rates[0], 60)
        return {
            "firstDate": (date(1970, 1, 1) + timedelta(days=int(self._first_day[row]))).isoformat(),
            "daysPerBar": int(self._days_per_bar[row]),
            "hours": _rounded(searched_h.max(axis=0)),
            "rates": [_rounded(series) for series in rates],
        }

    def _add(
        self,
        sums: NDArray[np.float64],
        owners: Owners,
        series: NDArray[Any],
        times_s: Seconds,
        amounts: NDArray[np.float64],
        lengths_s: Seconds | None = None,
    ) -> None:
        flat = sums.reshape(-1)
        days, hours = np.divmod((self._timeline.local_s(owners, times_s) / HOUR_S).astype(np.int64), _BARS)
        by_the_sun = list(self._sun_bars(owners, times_s, lengths_s))
        for rows, counts in self._scopes:
            firsts, own = (rows[owners] * sums.shape[1] + series) * sums.shape[2], amounts * counts[owners]
            np.add.at(flat, firsts + hours, own)
            np.add.at(flat, firsts + self._date_bar(rows[owners], days), own)
            for which, bars, shares in by_the_sun:
                np.add.at(flat, firsts[which] + bars, own[which] * shares)

    def _sun_bars(
        self, owners: Owners, times_s: Seconds, lengths_s: Seconds | None
    ) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float64]]]:
        """Which times fall in a chart of the sun, their bars, and their shares. What has a length may touch two."""
        for chart, since_s in enumerate(self._since_sun_s(owners, times_s), 1):
            near = np.flatnonzero(abs(since_s) < _SUN_REACH_S + _SUN_BAR_S)
            bars, into_s = np.divmod(since_s[near] + _SUN_REACH_S, _SUN_BAR_S)
            shares = [np.ones(len(near))]
            if lengths_s is not None:
                inside = np.minimum(1, (_SUN_BAR_S - into_s) / np.maximum(lengths_s[near], 1e-9))
                shares = [inside, 1 - inside]
            for step, share in enumerate(shares):
                shown = (bars + step >= 0) & (bars + step < _BARS)
                yield near[shown], chart * _BARS + bars[shown].astype(np.intp) + step, share[shown]

    def _date_bar(self, rows: Any, days: NDArray[np.int64]) -> Any:
        return _FIRST_DATE_BAR + ((days - self._first_day[rows]) // self._days_per_bar[rows]).clip(
            0, _MAX_DATE_BARS - 1
        )

    def _since_sun_s(self, owners: Owners, times_s: Seconds) -> Seconds:
        """The time since the nearest sunrise, and since the nearest sunset: (events, times). NaN without one."""
        since_s = np.full((len(EVENTS), len(owners)), np.nan)
        for position, own in self._timeline.by_position(owners):
            # The hours before a sunrise may belong to the day before, and those after a sunset to the next.
            for row, event, shift_s in zip(since_s, EVENTS, (_SUN_REACH_S, -_SUN_REACH_S), strict=True):
                row[own] = times_s[own] - position.sun_s(event, position.solar_day(times_s[own] + shift_s))
        return since_s


def _first_and_last_day(deployment: Deployment) -> tuple[int, int]:
    if not deployment.zones:
        return 0, 0
    first = int(deployment.first_s // DAY_S)
    return first, max(first, math.ceil(deployment.last_s / DAY_S) - 1)


def _rounded(values: NDArray[np.float64]) -> list[float | None]:
    return [None if math.isnan(value) else float(f"{value:.3g}") or 0 for value in values.tolist()]
