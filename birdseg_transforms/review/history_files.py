"""A detection history as CSV files: one long table, and a wide one for each class that R's unmarked reads."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from birdseg_transforms import storage
from birdseg_transforms.labels.writing import write_csv
from birdseg_transforms.lake import Lake
from birdseg_transforms.lake.deployments import DeploymentList
from birdseg_transforms.review.detections import Detections
from birdseg_transforms.review.export import Exported, checked_output
from birdseg_transforms.review.export_options import ExportFormat
from birdseg_transforms.review.file_names import FileNames
from birdseg_transforms.review.history import ClassHistory, History, history_of
from birdseg_transforms.review.occasions import Occasions
from birdseg_transforms.review.places import Place, places_of
from birdseg_transforms.storage import Url

_LONG_COLUMNS = ("site", "occasion", "date", *ClassHistory._fields)
_NO_COVARIATES = ("deployment", "site", "timezone")
_CLOCKS = "each recorder's clock"


def export_history(
    detections: Detections, occasions: Occasions, output_url: Url, *, timezone: str | None, overwrite: bool = False
) -> Exported:
    lake, selection = detections.lake, detections.selection
    folder, ending = checked_output(lake, selection.table, ExportFormat.HISTORY, output_url, overwrite=overwrite)
    places = places_of(lake, timezone)
    places = {name: places[name] for name in selection.deployments or places}
    history = history_of(detections, occasions, places)
    covariates, names = _site_covariates(lake, places, history.sites), FileNames()

    def long_tables() -> Iterator[pa.Table]:
        for one in history.classes():
            wide = _wide(history, one, covariates)
            with storage.open_for_writing(
                f"{folder}{ending.removesuffix('.csv')}/{names.claim(one.label)}.csv"
            ) as file:
                write_csv(file, wide.column_names, [wide])
            yield _long(history, one)

    with storage.open_for_writing(folder + ending) as file:
        count = write_csv(file, _LONG_COLUMNS, long_tables())
    zones = ", ".join(sorted({str(place.zone or _CLOCKS) for place in places.values()}))
    shape = (
        f"Classes: {len(history.labels):,}   Sites: {len(history.sites):,}   "
        f"{occasions.length.title()}s: {len(history.dates):,}, from {history.dates[0]}, by {zones}"
    )
    return Exported(count, 1 + len(history.labels), [shape, *history.notes])


def _long(history: History, one: ClassHistory) -> pa.Table:
    sites, occasions = np.indices(one.detected.shape).reshape(2, -1)
    keys = pa.array(history.sites).take(sites), occasions + 1, pa.array(history.dates).take(occasions)
    counts = (_whole_numbers(grid.ravel()) for grid in (one.detections, one.confirmed, one.rejected, one.detected))
    return pa.table([*keys, pa.repeat(one.label, len(sites)), one.effort_h.ravel(), *counts], names=_LONG_COLUMNS)


def _wide(history: History, one: ClassHistory, covariates: Mapping[str, pa.Array]) -> pa.Table:
    """The form of `csvToUMF`: the site, the observations, the site's covariates, and those of the occasions."""
    days = [np.full(len(history.sites), date.timetuple().tm_yday) for date in history.dates]
    observed = {f"y.{n}": _whole_numbers(column) for n, column in enumerate(one.detected.T, 1)}
    effort = {f"effort.{n}": column for n, column in enumerate(one.effort_h.T, 1)}
    dated = {f"day.{n}": column for n, column in enumerate(days, 1)}
    return pa.table({"site": history.sites, **observed, **covariates, **effort, **dated})


def _whole_numbers(values: NDArray[np.float64]) -> pa.Array:
    return pa.array(np.nan_to_num(values).astype(np.int64), mask=np.isnan(values))


def _site_covariates(lake: Lake, places: Mapping[str, Place], sites: Sequence[str]) -> dict[str, pa.Array]:
    """Positions, and the user's own columns. Where a site's deployments differ, a position is their mean."""
    listed = DeploymentList(lake.deployments)
    values: dict[str, dict[str, set[Any]]] = defaultdict(lambda: defaultdict(set))
    for deployment, place in places.items():
        own = {**(listed.entry_of(deployment) or {}), **(place.position._asdict() if place.position else {})}
        for name, value in own.items():
            if name not in _NO_COVARIATES and value not in (None, ""):
                values[name][place.site].add(value)
    covariates: dict[str, pa.Array] = {}
    for name, by_site in values.items():
        # To unmarked, a name that ends in a dot and a number belongs to an occasion.
        heading = re.sub(r"\W+", "_", name).strip("_") or "covariate"
        while heading in covariates or heading in ("site", "y", "effort", "day"):
            heading += "_"
        covariates[heading] = _as_numbers_if_all_are(pa.array([_shared(by_site[site]) for site in sites]))
    return covariates


def _shared(values: set[Any]) -> Any:
    if len(values) > 1 and all(isinstance(value, float) for value in values):
        return float(np.mean(sorted(values)))
    return next(iter(values)) if len(values) == 1 else None


def _as_numbers_if_all_are(column: pa.Array) -> pa.Array:
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.float64())
    return column
