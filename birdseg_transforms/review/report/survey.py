"""One pass over a lake's detections, which keeps only what the page shows."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from birdseg_transforms.lake import Lake, Table
from birdseg_transforms.lake.arrow import value_counts
from birdseg_transforms.lake.status import problems_of
from birdseg_transforms.method import SEGMENT_LABEL
from birdseg_transforms.review.copies import Copies
from birdseg_transforms.review.places import Place, places_of
from birdseg_transforms.review.report.activity import Activity
from birdseg_transforms.review.report.choosing import Best, Chooser, Daily, Sample, Top
from birdseg_transforms.review.report.coverage import Coverage, Deployment
from birdseg_transforms.review.report.hits import Hits
from birdseg_transforms.review.selection import Selection
from birdseg_transforms.review.thresholds import indexed_threshold
from birdseg_transforms.review.timeline import Timeline
from birdseg_transforms.review.verdicts import Verdicts
from birdseg_transforms.verdict import Review, Verdict

HISTOGRAM_BINS = 20
MAX_DEPLOYMENTS = 24
MAX_SCANNED_ROWS = 100_000_000


class Classes:
    """The classes of one table. `found` counts their detections, and `right` and `wrong` their judged hits."""

    def __init__(self, labels: Sequence[str], chooser: Chooser, hits: int) -> None:
        self.labels, self.chooser = pa.array(labels, pa.string()), chooser
        self.histograms = np.zeros((len(labels), HISTOGRAM_BINS), np.int64)
        self.found, self.right, self.wrong = np.zeros((3, len(labels)), np.int64)
        self.latest_judged = Top(len(labels), hits)

    def add(self, hits: Hits) -> None:
        bins = np.minimum(hits.scores * HISTOGRAM_BINS, HISTOGRAM_BINS - 1).astype(np.int64)
        np.add.at(self.histograms.reshape(-1), hits.classes * HISTOGRAM_BINS + bins, 1)
        wrong = ~hits.unjudged & ~hits.right
        for counts, own in ((self.found, hits.counted), (self.right, hits.right), (self.wrong, wrong)):
            counts += np.bincount(hits.classes[own], minlength=len(counts))
        self.chooser.add(hits)
        self.latest_judged.add(hits.rows, hits.classes, hits.judged_at, ~hits.unjudged)


@dataclass(frozen=True)
class Survey:
    """`deployments` are all of them together, and then those with the most audio.

    The coverage and the problems are always complete. The rest comes from `sampled_recordings`, if that is set.
    """

    places: dict[str, Place]
    verdicts: Verdicts
    coverage: Coverage
    problems: list[dict[str, Any]]
    deployments: list[Deployment]
    activity: Activity
    classes: dict[Table, Classes]
    sampled_recordings: int | None


def survey(
    lake: Lake,
    labels: Mapping[Table, Sequence[str]],
    deployments: Sequence[str],
    thresholds: Mapping[Table, float],
    hits: int,
    timezone: str | None,
    *,
    sample: bool,
    review: Review = Review.BEST,
) -> Survey:
    """Of the segments and of those classes."""
    labels = {Table.SEGMENTS: [SEGMENT_LABEL], **{Table(table): own for table, own in labels.items() if own}}
    places, verdicts = places_of(lake, timezone), Verdicts.of(lake)
    recordings = Selection(Table.RECORDINGS, deployments=deployments)
    coverage = Coverage(lake.scan(Table.RECORDINGS, where=recordings.where), places)
    shown = _shown_deployments(list(coverage.deployments.values()))
    activity = Activity(shown, labels, lake.models)

    def chooser(table: Table) -> Chooser:
        if review is Review.BEST or (table is Table.SEGMENTS and len(labels) > 1):
            return Best(len(labels[table]), hits)
        if review is Review.SAMPLE:
            return Sample(len(labels[table]), hits, indexed_threshold(lake, table))
        right = verdicts.rows.filter(pc.field("verdict") == Verdict.RIGHT.value)
        sites = (place.site for place in places.values())
        return Daily(labels[table], hits, sites, Counter(right["label"].to_pylist()))

    classes = {table: Classes(own, chooser(table), hits) for table, own in labels.items()}
    row_count = coverage.totals.segments + coverage.totals.phrases + coverage.totals.species
    # Part of the files would miss days, and would be no fair sample.
    stride = max(1, math.ceil(row_count / MAX_SCANNED_ROWS)) if sample and review is Review.BEST else 1
    parts = ((part, list(recordings.scan(lake, Copies.COLUMNS, [part]))) for part in lake.parts())
    scanned, copies = 0, Copies()
    for part, own in islice(((part, own) for part, own in parts if own), 0, None, stride):
        timeline = Timeline(pa.concat_tables(own), places)
        activity.add_recordings(timeline, copies.among(timeline))
        scanned += len(timeline.recordings)
        # Matching a batch takes time for each verdict.
        nearby = Verdicts(
            verdicts.rows.filter(pc.is_in(verdicts.rows["recording_id"], timeline.recordings["recording_id"]))
        )
        for table, tally in classes.items():
            selection = Selection(table, () if table is Table.SEGMENTS else labels[table], deployments)
            has_hit = np.zeros(len(nearby.rows), np.bool_)
            for rows in selection.scan(lake, Hits.COLUMNS, [part]):
                batch = Hits(rows, tally.labels, thresholds[table], timeline, nearby)
                tally.add(batch)
                activity.add_hits(table, batch)
                has_hit[batch.verdict_numbers[~batch.unjudged]] = True
            # A retrained model may miss what was confirmed.
            if missed := nearby.right_among(~has_hit, tally.labels):
                activity.add_hits(table, Hits(missed, tally.labels, thresholds[table], timeline, nearby))
    problems = problems_of(lake, recordings.where) if coverage.totals.ok < coverage.totals.recordings else []
    sampled = scanned if scanned < coverage.totals.recordings and stride > 1 else None
    return Survey(places, verdicts, coverage, problems, shown, activity, classes, sampled)


def commonest_species(lake: Lake, deployments: Sequence[str], threshold: float) -> list[str]:
    """Those that were found or judged at all, of the thousands that a classifier knows."""
    if not (known := set(lake.labels(Table.SPECIES))):
        return []
    counts = Counter(known.intersection(lake.read(Table.VERDICTS, ["label"])["label"].unique().to_pylist()))
    for rows in Selection(Table.SPECIES, deployments=deployments, min_score=threshold).scan(lake, ["label"]):
        counts += value_counts(rows["label"])
    return sorted(counts, key=lambda label: (-counts[label], label))


def _shown_deployments(deployments: list[Deployment]) -> list[Deployment]:
    together = Deployment("")
    for deployment in deployments:
        together.include(deployment)
    largest = sorted(deployments, key=lambda each: (not each.zones, -each.audio_s, each.name))[:MAX_DEPLOYMENTS]
    return [together, *sorted(largest, key=lambda each: each.name)]
