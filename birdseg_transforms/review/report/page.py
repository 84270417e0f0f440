"""The report on a lake."""

from collections.abc import Iterable
from dataclasses import dataclass

from birdseg_transforms import storage
from birdseg_transforms.lake import Lake, Table
from birdseg_transforms.phrases.bank import TemplateBank
from birdseg_transforms.review.file_names import common_folder
from birdseg_transforms.review.report.rendering import (
    MAX_HITS,
    Card,
    Reported,
    cards_of,
    render,
    require_html,
    write_page,
    zone_of,
)
from birdseg_transforms.review.report.survey import ClassSample, commonest_species, survey
from birdseg_transforms.review.selection import (
    indexed_threshold,
    resolve_deployments,
    resolve_labels,
    working_threshold,
)
from birdseg_transforms.storage import Url

MAX_CLASSES = {Table.PHRASES: 300, Table.SPECIES: 60}
_VERDICT_COLUMNS = ("file", "start_s", "end_s", "label", "low_hz", "high_hz")


@dataclass(frozen=True)
class Section:
    table: Table
    sample: ClassSample
    threshold: float
    indexed_threshold: float
    best: list[Card]
    doubtful: list[Card]


def write_report(
    lake_url: Url,
    output_url: Url,
    *,
    labels: Iterable[str] = (),
    deployments: Iterable[str] = (),
    threshold: float | None = None,
    hits: int = 10,
    timezone: str | None = None,
    sample: bool = True,
) -> Reported:
    """Write the report of a lake, or of some of its classes and deployments.

    Each class shows its `hits` best and as many doubtful ones, or fewer to keep to `MAX_HITS` in all.
    `threshold` cuts phrases and species, or the segments of a lake without classes. With `sample`, only part of
    a very large lake is read, and the page says so.
    """
    lake = Lake.open(lake_url)
    require_html(output_url)
    zone = zone_of(lake, timezone)
    chosen, thresholds = resolve_deployments(lake, deployments), _thresholds(lake, threshold)
    wanted = {Table.PHRASES: list[str](), Table.SPECIES: []} | (
        resolve_labels(lake, labels)
        or {Table.PHRASES: lake.labels(), Table.SPECIES: commonest_species(lake, chosen, thresholds[Table.SPECIES])}
    )
    classes = {table: own[: MAX_CLASSES[table]] for table, own in wanted.items()}
    class_count = sum(map(len, classes.values()))
    hits = max(1, min(hits, MAX_HITS // (2 * (class_count + 1))))
    found = survey(lake, classes, chosen, thresholds, hits, zone, sample=sample)

    samples = [(table, sample) for table, own in found.classes.items() for sample in own] + [
        (Table.SEGMENTS, found.segments)
    ]
    cards = cards_of([hit for _, sample in samples for hit in (*sample.best, *sample.doubtful)], lake.settings.channel)
    unplaced = iter(cards)
    sections = [
        Section(
            table,
            sample,
            thresholds[table],
            indexed_threshold(lake, table),
            [next(unplaced) for _ in sample.best],
            [next(unplaced) for _ in sample.doubtful],
        )
        for table, sample in samples
    ]
    page = render(
        "report.html",
        ("hits.js", "charts.js", "verdicts.js"),
        zone,
        title=storage.file_name(lake.uri),
        lake=lake,
        has_zone=zone is not None,
        survey=found,
        root=common_folder(found.coverage.deployments),
        sections=sections,
        omitted_classes=sum(map(len, wanted.values())) - class_count,
        scientific_names=lake.scientific_names(),
        templates={each.label: each for bank in _banks(lake) for each in bank.pictures()},
        data={
            "storageKey": f"birdseg {lake.uri} {lake.created_at.isoformat()}",
            "header": ",".join([*_VERDICT_COLUMNS, "verdict"]),
            "rows": [card.row(_VERDICT_COLUMNS) for card in cards],
            "charts": [found.activity.charts(row) for row in range(len(found.deployments))],
        },
    )
    return write_page(output_url, page, cards)


def _thresholds(lake: Lake, wanted: float | None) -> dict[Table, float]:
    has_classes = any(model.labels for model in lake.models)
    return {
        table: working_threshold(lake, table, None if has_classes and table is Table.SEGMENTS else wanted)
        for table in (Table.SEGMENTS, Table.PHRASES, Table.SPECIES)
    }


def _banks(lake: Lake) -> list[TemplateBank]:
    """A bank comes after those that it replaces."""
    return [bank for model in lake.models_of(Table.PHRASES) if (bank := lake.templates(model.id))]
