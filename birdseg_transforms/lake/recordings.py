"""Looking recordings up, with what tells their audio from any other."""

from collections.abc import Collection, Iterator
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from birdseg_transforms.lake.catalog import Lake
from birdseg_transforms.lake.outline import is_member
from birdseg_transforms.lake.parts import read_ledger
from birdseg_transforms.lake.rows import Row

_RECORDING_COLUMNS = ["recording_id", "uri", "deployment", "fingerprint", "member_fingerprint", "duration_s"]


def recordings_with(lake: Lake, **wanted: Collection[str]) -> Iterator[Row]:
    """The readable recordings that have any of these values in these columns.

    A member of a container has its own `fingerprint` here, or none if the lake does not know it.
    """
    sets = {name: pa.array(list(values), pa.string()) for name, values in wanted.items()}
    for part in lake.parts():
        rows = read_ledger(lake, part).recordings.select(_RECORDING_COLUMNS).filter(pc.field("duration_s").is_valid())
        own = pc.if_else(is_member(rows), rows["member_fingerprint"], rows["fingerprint"])
        rows = rows.drop_columns(["fingerprint", "member_fingerprint"]).append_column("fingerprint", own)
        yield from rows.filter(reduce(pc.or_, (pc.is_in(rows[name], sets[name]) for name in sets))).to_pylist()


def fingerprints_by_uri(lake: Lake, uris: Collection[str]) -> dict[str, str | None]:
    return {row["uri"]: row["fingerprint"] for row in recordings_with(lake, uri=uris)}
