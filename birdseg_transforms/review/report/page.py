"""The report on a lake."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from birdseg_transforms import storage
from birdseg_transforms.audio.timing import parse_zone
from birdseg_transforms.lake import Lake, Table
from birdseg_transforms.lake.recordings import fingerprints_by_uri
from birdseg_transforms.phrases.bank import TemplatePicture
from birdseg_transforms.review.file_names import common_folder
from birdseg_transforms.review.lookup import resolve_deployments, resolve_labels
from birdseg_transforms.review.report.cards import MAX_HITS, Card, cards_of, most_that_fit, origins_of
from birdseg_transforms.review.report.choosing import Group
from birdseg_transforms.review.report.hits import Hit
from birdseg_transforms.review.report.media import Picture, template_picture
from birdseg_transforms.review.report.rendering import Reported, lowered_note, render, require_html, write_page
from birdseg_transforms.review.report.survey import Classes, Survey, commonest_species, survey
from birdseg_transforms.review.thresholds import indexed_threshold, working_threshold
from birdseg_transforms.review.verdicts import Verdicts
from birdseg_transforms.storage import Url
from birdseg_transforms.verdict import Review

MAX_CLASSES = {Table.PHRASES: 300, Table.SPECIES: 60}
DEFAULT_HITS = {Review.BEST: 10, Review.DAILY: MAX_HITS, Review.SAMPLE: 50}
_MAX_PROBLEMS = 20
_MAX_JUDGED_HITS = 150
# The survey keeps more than a page holds, since a class with few hits leaves its room to the others.
_MAX_KEPT_HITS = 5 * MAX_HITS
# About as many verdicts as a browser's storage holds.
_MAX_STORED_TIMES = 10_000
_VERDICT_COLUMNS = ("file", "start_s", "end_s", "label", "low_hz", "high_hz", "score", "fingerprint", "review")


@dataclass(frozen=True)
class ClassSection:
    """One class, or the segments. `groups` pair each group of hits with its cards."""

    table: Table
    label: str
    found: int
    right: int
    wrong: int
    histogram: list[int]
    threshold: float
    indexed_threshold: float
    template: Picture | None
    groups: list[tuple[Group, list[Card]]]


class _Offer:
    """The groups of hits of each class, by its table and its number there. `hits` is the size that fits the page."""

    def __init__(self, classes: Mapping[Table, Classes], review: Review, wanted: int, judged: int) -> None:
        # Beside classes the segments cannot be judged, so they take no room from a review.
        tables = [table for table in classes if table is not Table.SEGMENTS or review is Review.BEST] or [*classes]
        keys = [(table, number) for table in tables for number in range(len(classes[table].labels))]

        def unjudged(count: int) -> list[list[Group]]:
            return [classes[table].chooser.groups(number, count) for table, number in keys]

        def latest(count: int) -> list[list[Hit]]:
            return [classes[table].latest_judged.of(number)[:count] for table, number in keys]

        self.hits = most_that_fit(wanted, lambda count: (hit for own in unjudged(count) for hit in _hits_of(own)))
        judged = most_that_fit(judged, lambda count: (hit for own in latest(count) for hit in own), _MAX_JUDGED_HITS)
        self.groups = dict(zip(keys, unjudged(self.hits), strict=True))
        self.is_full = any(len(group.hits) == self.hits for own in self.groups.values() for group in own)
        self.more = sum(group.more for own in self.groups.values() for group in own)
        for own, hits in zip(self.groups.values(), latest(judged), strict=True):
            own.append(Group("Judged last", hits))


def write_report(
    lake_url: Url,
    output_url: Url,
    *,
    labels: Iterable[str] = (),
    deployments: Iterable[str] = (),
    threshold: float | None = None,
    review: Review = Review.BEST,
    hits: int | None = None,
    timezone: str | None = None,
    sample: bool = True,
) -> Reported:
    """Write the report of a lake, or of some of its classes and deployments.

    Each class shows `hits` unjudged hits of each kind that `review` has, or fewer to keep to `MAX_HITS` in all.
    `threshold` cuts phrases and species, or the segments of a lake without classes. With `sample`, only part of
    a very large lake is read for the best hits, and the page says so.
    """
    lake, review = Lake.open(lake_url), Review(review)
    require_html(output_url)
    zone = parse_zone(timezone or lake.settings.timezone or "UTC")
    chosen, thresholds = resolve_deployments(lake, deployments), _thresholds(lake, threshold)
    wanted = {Table.PHRASES: list[str](), Table.SPECIES: []} | (
        resolve_labels(lake, labels)
        or {Table.PHRASES: lake.labels(), Table.SPECIES: commonest_species(lake, chosen, thresholds[Table.SPECIES])}
    )
    classes = {table: own[: MAX_CLASSES[table]] for table, own in wanted.items()}
    class_count, asked = sum(map(len, classes.values())), hits or DEFAULT_HITS[review]
    kept = min(asked, MAX_HITS, _MAX_KEPT_HITS // max(1, class_count))
    found = survey(lake, classes, chosen, thresholds, kept, timezone, sample=sample, review=review)
    offer = _Offer(found.classes, review, kept, hits or DEFAULT_HITS[Review.BEST])
    notes = [lowered_note(asked, offer.hits)] * (offer.is_full and offer.hits < asked)
    if review is Review.DAILY:
        remaining = f"More days remain to review: {offer.more:,}. Store these verdicts, and write the page again."
        notes = notes * bool(hits) + [remaining] * bool(offer.more)

    sections = _sections(lake, found, offer, review, thresholds)
    cards = [card for section in sections for _, own in section.groups for card in own]
    problems = found.problems[:_MAX_PROBLEMS]
    origins = origins_of(lake, found.places, [(cause["uri"], 0.0) for cause in problems])
    page = render(
        "report.html",
        ("hits.js", "charts.js", "verdicts.js"),
        title=storage.file_name(lake.uri),
        lake=lake,
        indexed_at=lake.indexed_at.astimezone(zone),
        survey=found,
        review=review,
        notes=notes,
        root=common_folder(found.places),
        problems=list(zip(problems, origins, strict=True)),
        segments=next((section for section in sections if section.table is Table.SEGMENTS), None),
        classes=[section for section in sections if section.table is not Table.SEGMENTS],
        omitted_classes=sum(map(len, wanted.values())) - class_count,
        scientific_names=lake.scientific_names(),
        data={
            "storageKey": f"birdseg verdicts {lake.uri}",
            "header": ",".join([*_VERDICT_COLUMNS, "verdict", "judged_at"]),
            "rows": [card.row(_VERDICT_COLUMNS) for card in cards],
            "stretches": [[card.hit[name] for name in ("uri", "label", "start_s", "end_s")] for card in cards],
            "stored": [card.hit["stored"] for card in cards],
            "storedTimes": _milliseconds(found.verdicts.rows["judged_at"][-_MAX_STORED_TIMES:]),
            "charts": [found.activity.charts(row) for row in range(len(found.deployments))],
        },
    )
    return write_page(output_url, page, cards, notes)


def _sections(
    lake: Lake, found: Survey, offer: _Offer, review: Review, thresholds: Mapping[Table, float]
) -> list[ClassSection]:
    templates, hits = _templates(lake), []
    heads = [(table, number, found.classes[table].labels[number].as_py()) for table, number in offer.groups]
    for table, number, label in heads:
        band_hz = templates[label].band_hz if table is Table.PHRASES else None
        hits += [{**hit, "class_band_hz": band_hz} for hit in _hits_of(offer.groups[table, number])]
    fingerprints = fingerprints_by_uri(lake, {hit["uri"] for hit in hits})
    hits = [{**hit, "fingerprint": fingerprints.get(hit["uri"])} for hit in hits]
    unplaced = iter(cards_of(lake, found.places, _with_verdicts(hits, found.verdicts, review)))
    sections = []
    for table, number, label in heads:
        own = found.classes[table]
        groups = [(group, [next(unplaced) for _ in group.hits]) for group in offer.groups[table, number] if group.hits]
        beside = (card.clip.picture for _, cards in groups for card in cards if card.clip)
        template = template_picture(templates[label], list(beside)) if table is Table.PHRASES else None
        counts = int(own.found[number]), int(own.right[number]), int(own.wrong[number]), own.histograms[number].tolist()
        sections.append(
            ClassSection(table, label, *counts, thresholds[table], indexed_threshold(lake, table), template, groups)
        )
    return sections


def _with_verdicts(hits: Sequence[Hit], verdicts: Verdicts, review: Review) -> list[Hit]:
    """A judged hit keeps its `review`, so that correcting a verdict neither adds to a sample nor takes from it."""
    if not hits:
        return []
    rows = pa.Table.from_pylist(hits)
    latest, holding = verdicts.latest_on(rows), verdicts.numbers_on(rows)
    stored = zip(
        verdicts.column("verdict", latest).to_pylist(), _milliseconds(verdicts.column("judged_at", latest)), strict=True
    )
    reviews = verdicts.column("review", holding).fill_null(Review.BEST.value).to_pylist()
    return [
        {**hit, "review": review.value if number < 0 else own, "stored": verdict and {"verdict": verdict, "at": at}}
        for hit, number, own, (verdict, at) in zip(hits, holding, reviews, stored, strict=True)
    ]


def _hits_of(groups: Iterable[Group]) -> list[Hit]:
    return [hit for group in groups for hit in group.hits]


def _milliseconds(times: pa.ChunkedArray) -> Any:
    return pc.divide(times.cast(pa.int64()), 1000).to_pylist()


def _thresholds(lake: Lake, wanted: float | None) -> dict[Table, float]:
    has_classes = any(model.labels for model in lake.models)
    return {
        table: working_threshold(lake, table, None if has_classes and table is Table.SEGMENTS else wanted)
        for table in (Table.SEGMENTS, Table.PHRASES, Table.SPECIES)
    }


def _templates(lake: Lake) -> dict[str, TemplatePicture]:
    """A bank comes after those that it replaces."""
    banks = (lake.templates(model.id) for model in lake.models_of(Table.PHRASES))
    return {each.label: each for bank in banks if bank for each in bank.pictures()}
