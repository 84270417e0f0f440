"""What a lake covers. Detections are read only if weak hits lie among them."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from birdseg_transforms.lake.arrow import value_counts
from birdseg_transforms.lake.catalog import Lake
from birdseg_transforms.lake.layout import SET_ASIDE, files_in
from birdseg_transforms.lake.outline import model_counts
from birdseg_transforms.lake.schemas import Status, Table
from birdseg_transforms.lake.staging import count_files, others_staged, staged_uris
from birdseg_transforms.lake.totals import Totals
from birdseg_transforms.method import DEFAULT_THRESHOLD

_SUMMED = ("recordings", "failed", "audio_s", "segments", "phrases", "species")
# Problems that differ only in a length or an offset have one cause. Codes, as in "(403)" or "MPEG-4", are kept.
_QUANTITY = re.compile(r"(?<![\w(-])\d(?:[\d,.]*\d)?(?![\w)])")


def status_of(lake: Lake) -> dict[str, Any]:
    totals, coverage_of_models = Totals(), Counter[str]()
    deployments: dict[str, dict[str, Any]] = {}
    for recordings in lake.scan(Table.RECORDINGS):
        totals += Totals.of(recordings)
        coverage_of_models += model_counts(recordings)
        for coverage in _coverage(recordings):
            deployments[coverage["deployment"]] = _merged(deployments.get(coverage["deployment"]), coverage)
    weak = {table: _weak_hits(lake, table) for table in (Table.SEGMENTS, Table.PHRASES, Table.SPECIES)}
    for table, counts in weak.items():
        for name, count in counts.items():
            deployments[name][table] -= count
    verdicts = lake.read(Table.VERDICTS, ["recording_id", "verdict"]).to_pylist()
    return {
        "uri": lake.uri,
        "settings": asdict(lake.settings),
        "inputs": list(lake.roots),
        "last_run": lake.last_run(),
        "unfinished_run": None if lake.finished else lake.indexed_at.isoformat(),
        "staged_files": count_files(staged_uris(lake)),
        "staged_by_overwrite": count_files(others_staged(lake)),
        "set_aside": [file.uri for file in files_in(lake.uri, SET_ASIDE).values()],
        "models": model_statuses(lake, coverage_of_models, totals),
        "lake": asdict(totals) | {table: getattr(totals, table) - own.total() for table, own in weak.items()},
        "weak_hits": {table: own.total() for table, own in weak.items()},
        "verdicts": Counter(row["verdict"] if row["recording_id"] else "without_audio" for row in verdicts),
        "deployments": [
            {name: value.isoformat() if isinstance(value, datetime) else value for name, value in one.items()}
            for _, one in sorted(deployments.items())
        ],
        "problems": problems_of(lake),
    }


def model_statuses(lake: Lake, coverage: Mapping[str, int], totals: Totals) -> list[dict[str, Any]]:
    """Each model, with the numbers of readable recordings that it has analysed and has still to."""
    described = ("id", "kind", "table", "name", "format_version", "method", "labels", "threshold", "details")
    return [
        {
            **{name: getattr(model, name) for name in described},
            "replaced": not model.current,
            "recordings": coverage.get(model.id, 0),
            "behind": totals.ok + totals.partial - coverage.get(model.id, 0) if model.current else 0,
        }
        for model in lake.models
        if model.current or coverage.get(model.id)
    ]


def problems_of(lake: Lake, where: pc.Expression | None = None) -> list[dict[str, Any]]:
    """Failed and then partial recordings by cause, commonest first. Each cause has its count and one example."""
    troubled = pc.field("status") != Status.OK.value
    causes: Counter[tuple[str, str]] = Counter()
    examples: dict[tuple[str, str], dict[str, Any]] = {}
    for rows in lake.scan(
        Table.RECORDINGS, ["status", "problem", "uri"], troubled if where is None else troubled & where
    ):
        for row in rows.to_pylist():
            cause = row["status"], _QUANTITY.sub("N", row["problem"])
            causes[cause] += 1
            examples[cause] = min(row, examples.get(cause, row), key=lambda one: one["uri"])
    ranked = sorted(causes, key=lambda cause: (cause[0], -causes[cause], cause))
    return [{"recordings": causes[cause], **examples[cause]} for cause in ranked]


def _weak_hits(lake: Lake, table: Table) -> Counter[str]:
    """By deployment."""
    counts: Counter[str] = Counter()
    if any(model.threshold < DEFAULT_THRESHOLD for model in lake.models_of(table)):
        for rows in lake.scan(table, ["deployment"], pc.field("score") < DEFAULT_THRESHOLD):
            counts += value_counts(rows["deployment"])
    return counts


def _coverage(recordings: pa.RecordBatch) -> list[dict[str, Any]]:
    rows = pa.table(recordings).append_column("failed", pc.equal(recordings["status"], Status.FAILED.value))
    aggregates = {
        "recordings": ("uri", "count"),
        "failed": ("failed", "sum"),
        "audio_s": ("duration_s", "sum"),
        "segments": ("segment_count", "sum"),
        "phrases": ("phrase_count", "sum"),
        "species": ("species_count", "sum"),
        "first": ("start_time", "min"),
        "last": ("start_time", "max"),
    }
    groups = rows.group_by("deployment", use_threads=False).aggregate(list(aggregates.values()))
    return list(groups.rename_columns(["deployment", *aggregates]).to_pylist())


def _merged(known: dict[str, Any] | None, more: dict[str, Any]) -> dict[str, Any]:
    both = [known, more] if known else [more]
    return {
        "deployment": more["deployment"],
        **{name: sum(one[name] or 0 for one in both) for name in _SUMMED},
        "first": min((one["first"] for one in both if one["first"]), default=None),
        "last": max((one["last"] for one in both if one["last"]), default=None),
    }
