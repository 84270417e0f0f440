"""The table of verdicts. A verdict follows the audio that was judged, whatever becomes of its recording's row."""

from collections import defaultdict
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from birdseg_transforms.lake import parquet
from birdseg_transforms.lake.catalog import Lake
from birdseg_transforms.lake.identity import Sighting, content_of, may_be_same, twins
from birdseg_transforms.lake.journal import Step
from birdseg_transforms.lake.layout import part_name, part_path, read_if_there
from birdseg_transforms.lake.recordings import recordings_with
from birdseg_transforms.lake.rows import Row
from birdseg_transforms.lake.schemas import SCHEMAS, Table
from birdseg_transforms.storage import join

_PATH = part_path(Table.VERDICTS, part_name(0))
_ORIGIN = ["recording_id", "uri", "deployment", "fingerprint"]


def read_verdicts(lake: Lake) -> pa.Table:
    """Oldest first, each under the id, URI and deployment that its audio has now."""
    verdicts = lake.read(Table.VERDICTS)
    if not len(verdicts):
        return verdicts
    keys = list(zip(*(verdicts[name].to_pylist() for name in _ORIGIN), strict=True))
    judged = {key: dict(zip(_ORIGIN, key, strict=True)) for key in keys}
    origins = _origins(lake, judged)
    for name in _ORIGIN:
        column = pa.array([origins[key][name] for key in keys], pa.string())
        verdicts = verdicts.set_column(verdicts.column_names.index(name), verdicts.field(name), column)
    return verdicts


def with_copies(lake: Lake, verdicts: pa.Table) -> pa.Table:
    """The verdicts, each also under every other recording of the same audio."""
    if not (fingerprints := set(verdicts["fingerprint"].drop_null().to_pylist())):
        return verdicts
    copies = defaultdict(list)
    for row in recordings_with(lake, fingerprint=fingerprints):
        if Sighting.of(row["uri"], row["fingerprint"], row["duration_s"]).distinctive:
            copies[row["fingerprint"]].append({name: row[name] for name in _ORIGIN})
    copied = pa.array([fingerprint for fingerprint, own in copies.items() if len(own) > 1], pa.string())
    repeated = [
        verdict | copy
        for verdict in verdicts.filter(pc.field("fingerprint").isin(copied)).to_pylist()
        for copy in copies[verdict["fingerprint"]]
        if copy["recording_id"] != verdict["recording_id"]
    ]
    return pa.concat_tables([verdicts, pa.Table.from_pylist(repeated, verdicts.schema)])


def steps_to_store(lake: Lake, verdicts: pa.Table) -> list[Step]:
    data = parquet.encode(SCHEMAS[Table.VERDICTS], [verdicts.combine_chunks()])
    return [] if data == read_if_there(join(lake.uri, _PATH)) else [(_PATH, data)]


def _origins(lake: Lake, judged: dict[Any, Row]) -> dict[Any, Row]:
    """The present recording of each judged one. It is sought by id or URI, if the audio matches, and else by audio."""
    wanted = {name: {row[name] for row in judged.values()} - {None} for name in ("recording_id", "uri", "fingerprint")}
    present = {row["uri"]: row for row in recordings_with(lake, **wanted)}
    by_id = {row["recording_id"]: row for row in present.values()}
    origins: dict[Any, Any] = {}
    for key, old in judged.items():
        near = filter(None, (by_id.get(old["recording_id"]), present.get(old["uri"])))
        origins[key] = next((row for row in near if may_be_same(old["fingerprint"], row["fingerprint"])), None)
    unplaced = (old for key, old in judged.items() if not origins[key])
    lost = {Sighting.of(old["uri"], old["fingerprint"]) for old in unplaced if old["fingerprint"]}
    there = [Sighting.of(uri, row["fingerprint"]) for uri, row in present.items() if row["fingerprint"]]
    moved = {(old, content_of(present[new]["fingerprint"])): present[new] for new, old in twins(there, lost)}
    for key, old in judged.items():
        found = origins[key] or moved.get((old["uri"], content_of(old["fingerprint"]))) or {**old, "recording_id": None}
        origins[key] = {**found, "fingerprint": found["fingerprint"] or old["fingerprint"]}
    return origins
