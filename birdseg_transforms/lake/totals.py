"""Sums over `recordings` rows."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from birdseg_transforms.lake.schemas import Status


@dataclass(frozen=True)
class Summable:
    """A record that adds field by field. With no arguments it is zero."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))

    @classmethod
    def sum(cls, parts: Iterable[Self]) -> Self:
        return sum(parts, cls())


@dataclass(frozen=True)
class Totals(Summable):
    """`zone_unknown` counts recordings with a local time that only --timezone can turn into UTC."""

    recordings: int = 0
    ok: int = 0
    partial: int = 0
    failed: int = 0
    size_bytes: int = 0
    audio_s: float = 0
    segments: int = 0
    phrases: int = 0
    notes: int = 0
    species: int = 0
    timed: int = 0
    zone_unknown: int = 0
    with_unheard_labels: int = 0

    @classmethod
    def of(cls, recordings: pa.Table | pa.RecordBatch) -> Self:
        def total(values: pa.Array) -> int:
            return pc.sum(values).as_py() or 0

        timed = total(recordings["start_time"].is_valid())
        return cls(
            recordings=len(recordings),
            **{status.value: total(pc.equal(recordings["status"], status.value)) for status in Status},
            size_bytes=total(recordings["size_bytes"]),
            audio_s=total(recordings["duration_s"]),
            segments=total(recordings["segment_count"]),
            phrases=total(recordings["phrase_count"]),
            notes=total(recordings["note_count"]),
            species=total(recordings["species_count"]),
            timed=timed,
            zone_unknown=total(recordings["clock_time"].is_valid()) - timed,
            with_unheard_labels=total(recordings["unheard_labels"].is_valid()),
        )
