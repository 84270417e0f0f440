"""One pass over a lake's detections, which keeps only what the page shows."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from birdseg_transforms.lake import Lake, Table
from birdseg_transforms.lake.status import problems_of
from birdseg_transforms.method import SEGMENT_LABEL
from birdseg_transforms.review.report.activity import Activity
from birdseg_transforms.review.report.coverage import Coverage, Deployment
from birdseg_transforms.review.selection import Leaders, Selection

HISTOGRAM_BINS = 20
MAX_DEPLOYMENTS = 24
MAX_SCANNED_ROWS = 100_000_000
_RECORDING_COLUMNS = (
    "recording_id",
    "deployment",
    "duration_s",
    "start_time",
    "clock_time",
    "gaps",
    "unheard_labels",
    "models",
)
_DETECTION_COLUMNS = ("recording_id", "uri", "label", "start_s", "end_s", "start_time", "low_hz", "high_hz", "score")

Hit = dict[str, Any]


@dataclass(frozen=True)
class ClassSample:
    """`found` counts the hits that reach the threshold. `doubtful` holds none of `best`."""

    label: str
    found: int
    histogram: list[int]
    best: list[Hit]
    doubtful: list[Hit]


class ClassSampler:
    def __init__(self, labels: Sequence[str], threshold: float, hits: int) -> None:
        self._labels, self._threshold, self._hits = pa.array(labels, pa.string()), threshold, hits
        self._histograms = np.zeros((len(labels), HISTOGRAM_BINS), np.int64)
        self._found = np.zeros(len(labels), np.int64)
        self._best = Leaders(hits, "label")
        self._nearest = Leaders(
            2 * hits, "label", lambda rows: pc.negate(pc.abs(pc.subtract(rows["score"], threshold)))
        )

    def add(self, rows: pa.Table) -> pa.Table:
        """Returns the rows that reach the threshold."""
        classes, scores = pc.index_in(rows["label"], self._labels).to_numpy(), rows["score"].to_numpy()
        bins = np.minimum(scores * HISTOGRAM_BINS, HISTOGRAM_BINS - 1).astype(np.int64)
        np.add.at(self._histograms.reshape(-1), classes * HISTOGRAM_BINS + bins, 1)
        reached = scores >= self._threshold
        self._found += np.bincount(classes[reached], minlength=len(self._found))
        self._nearest.add(rows)
        found = rows.filter(reached)
        self._best.add(found)
        return found

    def samples(self) -> list[ClassSample]:
        best, nearest = (_by_label(leaders) for leaders in (self._best, self._nearest))
        samples = []
        for label, found, histogram in zip(self._labels.to_pylist(), self._found, self._histograms, strict=True):
            own_best = best.get(label, [])
            doubtful = [hit for hit in nearest.get(label, []) if hit not in own_best][: self._hits]
            doubtful.sort(key=lambda hit: -hit["score"])
            samples.append(ClassSample(label, int(found), histogram.tolist(), own_best, doubtful))
        return samples


@dataclass(frozen=True)
class Survey:
    """`deployments` are all of them together, and then those with the most audio.

    The coverage and the problems are always complete. The rest comes from `sampled_recordings`, if that is set.
    """

    coverage: Coverage
    problems: list[dict[str, Any]]
    deployments: list[Deployment]
    activity: Activity
    segments: ClassSample
    classes: dict[Table, list[ClassSample]]
    sampled_recordings: int | None


def survey(
    lake: Lake,
    labels: Mapping[Table, Sequence[str]],
    deployments: Sequence[str],
    thresholds: dict[Table, float],
    hits: int,
    zone: tzinfo | None,
    *,
    sample: bool,
) -> Survey:
    recordings = Selection(Table.RECORDINGS, deployments=deployments)
    coverage = Coverage(lake.scan(Table.RECORDINGS, where=recordings.where), zone)
    shown = _shown_deployments(list(coverage.deployments.values()))
    activity = Activity(shown, labels, lake.models, zone)
    segments = ClassSampler([SEGMENT_LABEL], thresholds[Table.SEGMENTS], hits)
    samplers = {table: ClassSampler(own, thresholds[table], hits) for table, own in labels.items()}
    row_count = coverage.totals.segments + coverage.totals.phrases + coverage.totals.species
    stride = max(1, math.ceil(row_count / MAX_SCANNED_ROWS)) if sample else 1
    parts = ((part, list(recordings.scan(lake, _RECORDING_COLUMNS, [part]))) for part in lake.parts())
    scanned = 0
    for part, own in islice(((part, own) for part, own in parts if own), 0, None, stride):
        activity.add_recordings(pa.concat_tables(own))
        scanned += sum(map(len, own))
        for rows in Selection(Table.SEGMENTS, deployments=deployments).scan(lake, _DETECTION_COLUMNS, [part]):
            activity.add_segments(segments.add(rows))
        for table in (table for table in labels if labels[table]):
            for rows in Selection(table, labels[table], deployments).scan(lake, _DETECTION_COLUMNS, [part]):
                activity.add_hits(table, samplers[table].add(rows))
    problems = problems_of(lake, recordings.where) if coverage.totals.ok < coverage.totals.recordings else []
    sampled = scanned if scanned < coverage.totals.recordings and stride > 1 else None
    classes = {table: sampler.samples() for table, sampler in samplers.items()}
    return Survey(coverage, problems, shown, activity, segments.samples()[0], classes, sampled)


def commonest_species(lake: Lake, deployments: Sequence[str], threshold: float) -> list[str]:
    """Those that were found at all, of the thousands that a classifier knows."""
    counts: Counter[str] = Counter()
    found = Selection(Table.SPECIES, deployments=deployments, min_score=threshold)
    for rows in found.scan(lake, ["label"]) if lake.models_of(Table.SPECIES) else ():
        counts.update({one["values"]: one["counts"] for one in pc.value_counts(rows["label"]).to_pylist()})
    return sorted(counts, key=lambda label: (-counts[label], label))


def _shown_deployments(deployments: list[Deployment]) -> list[Deployment]:
    together = Deployment("")
    for deployment in deployments:
        together.include(deployment)
    largest = sorted(deployments, key=lambda each: (not each.zones, -each.audio_s, each.name))[:MAX_DEPLOYMENTS]
    return [together, *sorted(largest, key=lambda each: each.name)]


def _by_label(leaders: Leaders) -> dict[str, list[Hit]]:
    hits: dict[str, list[Hit]] = {}
    for hit in rows.to_pylist() if (rows := leaders.rows()) else []:
        hits.setdefault(hit["label"], []).append(hit)
    return hits
