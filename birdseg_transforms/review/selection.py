"""Choosing detections from a lake, in bounded memory."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from birdseg_transforms.lake import SCHEMAS, Lake, Table
from birdseg_transforms.lake.arrow import indices_in
from birdseg_transforms.lake.layout import Part
from birdseg_transforms.method import SEGMENT_LABEL

# A table of one row takes as much memory as this many rows of a large one.
_ROWS_PER_TABLE = 200
_MIN_SORTED_ROWS = 1 << 14
# A classifier hears a window whole. Label files need a band, and this is the one that BirdNET writes.
_SPECIES_BAND = {"low_hz": 0.0, "high_hz": 15_000.0}


@dataclass(frozen=True)
class Selection:
    """Which rows of one table count. `until` is the first moment that does not."""

    table: Table
    labels: Sequence[str] = ()
    deployments: Sequence[str] = ()
    min_score: float | None = None
    max_score: float | None = None
    since: datetime | None = None
    until: datetime | None = None
    uris: Sequence[str] = ()

    def scan(self, lake: Lake, columns: Sequence[str], parts: Sequence[Part] | None = None) -> Iterator[pa.Table]:
        """Stream the rows. Phrases come with the candidates that reach `min_score`, each part's after its phrases."""
        for part in lake.parts() if parts is None else parts:
            yield from chain(*self.streams(lake, columns, part))

    def streams(self, lake: Lake, columns: Sequence[str], part: Part) -> list[Iterator[pa.Table]]:
        """One for each table that holds such rows. Segments get `SEGMENT_LABEL` as `label`, and species a band."""
        with_candidates = self.table is Table.PHRASES and (self.min_score or 0) < lake.settings.phrase_threshold
        stored = [name for name in columns if name in SCHEMAS[self.table].names]
        added: Any = {Table.SEGMENTS: {"label": SEGMENT_LABEL}, Table.SPECIES: _SPECIES_BAND}.get(self.table, {})

        def completed(rows: pa.RecordBatch) -> pa.Table:
            cells = [pa.repeat(added[name], len(rows)) if name in added else rows[name] for name in columns]
            return pa.table(cells, names=columns)

        tables = [self.table, *([Table.CANDIDATES] if with_candidates else [])]
        return [map(completed, filter(len, lake.scan(one, stored, self.where, parts=[part]))) for one in tables]

    @property
    def where(self) -> pc.Expression | None:
        bounds = [
            (operator.ge, "score", self.min_score),
            (operator.le, "score", self.max_score),
            (operator.ge, "start_time", self.since and self.since.astimezone(UTC)),
            (operator.lt, "start_time", self.until and self.until.astimezone(UTC)),
        ]
        tests = [compare(pc.field(name), bound) for compare, name, bound in bounds if bound is not None]
        for name, values in (("label", self.labels), ("deployment", self.deployments), ("uri", self.uris)):
            tests += [pc.field(name).isin(list(values))] if values else []
        return reduce(operator.and_, tests) if tests else None


def by_recording(lake: Lake, part: Part, streams: Sequence[Iterator[pa.Table]]) -> Iterator[pa.Table]:
    """Merges a part's streams, so that a recording's rows follow one another in order of time."""
    if len(streams) == 1:
        yield from streams[0]
        return
    ids = lake.read(Table.RECORDINGS, ["recording_id"], parts=[part])["recording_id"].combine_chunks()
    reached, held = [-1] * len(streams), list[pa.Table]()
    while min(reached) < len(ids):
        behind = reached.index(min(reached))
        if (rows := next(streams[behind], None)) is not None:
            held.append(rows.append_column("place", pa.array(indices_in(rows["recording_id"], ids))))
        reached[behind] = len(ids) if rows is None else held[-1]["place"][-1].as_py()
        cuts = [(one, int(one["place"].to_numpy().searchsorted(min(reached)))) for one in held]
        held = [one.slice(cut) for one, cut in cuts if cut < len(one)]
        if ready := [one.slice(0, cut) for one, cut in cuts if cut]:
            rows = pa.concat_tables(ready).combine_chunks()
            yield rows.take(np.lexsort((rows["start_s"].to_numpy(), rows["place"].to_numpy()))).drop_columns("place")


class Leaders:
    """Keeps the `count` rows with the highest merit in each group, in bounded memory. Ties go by URI and time."""

    def __init__(self, count: int, group: str, merit: Callable[[pa.Table], pa.Array] = operator.itemgetter("score")):
        self._count, self._group, self._merit = count, group, merit
        self._tables: list[pa.Table] = []
        self._sort_at_rows = _MIN_SORTED_ROWS
        self._floors: pa.Table | None = None
        # A row with less merit than this can no longer lead its group.
        self.floors: dict[str, float] = {}

    def add(self, rows: pa.Table) -> None:
        rows = rows.append_column("merit", self._merit(rows))
        if self._floors:
            floors = self._floors["merit"].take(pc.index_in(rows[self._group], self._floors[self._group]))
            rows = rows.filter(pc.greater_equal(rows["merit"], floors).fill_null(True))
        if len(rows):
            self._tables.append(rows.combine_chunks())
            self._sort_at_rows -= max(len(rows), _ROWS_PER_TABLE)
        if self._sort_at_rows <= 0:
            self._drop_losers()

    def rows(self) -> pa.Table | None:
        """By group, best first. None if nothing was added."""
        return self._drop_losers().drop_columns("merit") if self._tables else None

    def _drop_losers(self) -> pa.Table:
        ties = [(name, "ascending") for name in ("uri", "start_s", "label")]
        rows = pa.concat_tables(self._tables).sort_by([(self._group, "ascending"), ("merit", "descending"), *ties])
        groups = rows[self._group].combine_chunks().dictionary_encode().indices.to_numpy()
        ranks = np.arange(len(rows)) - np.searchsorted(groups, groups)
        self._floors = rows.select([self._group, "merit"]).filter(ranks == self._count - 1)
        self.floors = dict(zip(*self._floors.to_pydict().values(), strict=True))
        self._tables = [rows.filter(ranks < self._count)]
        self._sort_at_rows = max(_MIN_SORTED_ROWS, len(self._tables[0]))
        return self._tables[0]
