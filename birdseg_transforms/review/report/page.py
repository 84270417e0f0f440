"""Putting the report together."""

import base64
import hashlib
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from importlib.resources import files
from typing import Any

import jinja2
import pyarrow as pa

from birdseg_transforms import storage
from birdseg_transforms.audio.timing import parse_zone
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels.marks import shown
from birdseg_transforms.labels.writing import write_csv
from birdseg_transforms.lake import Lake, Table
from birdseg_transforms.phrases.bank import TemplateBank
from birdseg_transforms.review.excerpts import Lost, map_excerpts
from birdseg_transforms.review.file_names import common_folder
from birdseg_transforms.review.report.media import Clip, clip_of, span_of, template_picture
from birdseg_transforms.review.report.survey import ClassSample, Hit, survey
from birdseg_transforms.review.selection import (
    indexed_threshold,
    resolve_deployments,
    resolve_labels,
    working_threshold,
)
from birdseg_transforms.storage import Url

MAX_HITS = 600
MAX_CLASSES = 300
_VERDICT_COLUMNS = ("file", "start_s", "end_s", "label", "low_hz", "high_hz")


@dataclass(frozen=True)
class Card:
    """A hit on the page. `row` is its line in the verdict file, up to the verdict."""

    hit: Hit
    clip: Clip | None
    problem: str | None
    row: str


@dataclass(frozen=True)
class Section:
    sample: ClassSample
    threshold: float
    indexed_threshold: float
    best: list[Card]
    doubtful: list[Card]


@dataclass(frozen=True)
class Reported:
    hits: int
    hits_without_audio: int
    size_bytes: int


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
    `threshold` cuts the phrases, or the segments of a lake without templates. With `sample`, only part of
    a very large lake is read, and the page says so.
    """
    lake = Lake.open(lake_url)
    if not storage.file_name(storage.canonical_uri(output_url)).lower().endswith((".html", ".htm")):
        raise BirdsegError("the report is one file: give --output a name that ends in .html")
    zone_name = timezone or lake.settings.timezone
    zone = parse_zone(zone_name) if zone_name else None
    wanted = list(dict.fromkeys(resolve_labels(lake, labels))) or lake.labels()
    classes = wanted[:MAX_CLASSES]
    thresholds = {
        Table.SEGMENTS: working_threshold(lake, Table.SEGMENTS, None if classes else threshold),
        Table.PHRASES: working_threshold(lake, Table.PHRASES, threshold),
    }
    hits = max(1, min(hits, MAX_HITS // (2 * (len(classes) + 1))))
    found = survey(lake, classes, resolve_deployments(lake, deployments), thresholds, hits, zone, sample=sample)

    samples = [*((Table.PHRASES, sample) for sample in found.phrases), (Table.SEGMENTS, found.segments)]
    cards = _cards([hit for _, sample in samples for hit in (*sample.best, *sample.doubtful)], lake.settings.channel)
    unplaced = iter(cards)
    sections = [
        Section(
            sample,
            thresholds[table],
            indexed_threshold(lake, table),
            [next(unplaced) for _ in sample.best],
            [next(unplaced) for _ in sample.doubtful],
        )
        for table, sample in samples
    ]
    page = _render(
        zone,
        lake=lake,
        has_zone=zone is not None,
        survey=found,
        root=common_folder(found.coverage.deployments),
        sections=sections,
        omitted_classes=len(wanted) - len(classes),
        templates={each.label: each for bank in _banks(lake) for each in bank.pictures()},
        data={
            "storageKey": f"birdseg {lake.uri} {lake.created_at.isoformat()}",
            "header": ",".join([*_VERDICT_COLUMNS, "verdict"]),
            "rows": [card.row for card in cards],
            "charts": [found.activity.charts(row) for row in range(len(found.deployments))],
        },
    )
    storage.write_bytes(output_url, page)
    return Reported(len(cards), sum(card.clip is None for card in cards), len(page))


def _banks(lake: Lake) -> list[TemplateBank]:
    """A bank comes after those that it replaces."""
    return [bank for model in lake.models_of(Table.PHRASES) if (bank := lake.templates(model.id))]


def _cards(hits: Sequence[Hit], channel: int | None) -> list[Card]:
    clips = map_excerpts([span_of(hit) for hit in hits], lambda index, sound: clip_of(hits[index], sound), channel)
    return [
        Card(hit, None, clip.reason, _verdict_row(hit))
        if isinstance(clip, Lost)
        else Card(hit, clip, None, _verdict_row(hit))
        for hit, clip in zip(hits, clips, strict=True)
    ]


def _verdict_row(hit: Hit) -> str:
    text = io.BytesIO()
    write_csv(text, _VERDICT_COLUMNS, [pa.Table.from_pylist([{**hit, "file": hit["uri"]}])])
    return text.getvalue().decode().partition("\n")[2].removesuffix("\n")


def _render(zone: tzinfo | None, **context: Any) -> bytes:
    def asset(name: str) -> str:
        return files(__package__).joinpath(name).read_text(encoding="utf-8")

    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(
        count="{:,}".format,
        plural=lambda count, noun: f"{count:,} {noun}{'s' * (count != 1)}",
        share="{:.2%}".format,
        duration=_duration,
        day=lambda local_s: f"{datetime.fromtimestamp(local_s, UTC):%Y-%m-%d}",
        moment=lambda time: f"{time.astimezone(zone or UTC):%Y-%m-%d %H:%M:%S %Z}",
        file_name=storage.file_name,
        shown=shown,
        template_picture=template_picture,
    )
    script = asset("charts.js") + asset("verdicts.js")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = environment.from_string(asset("report.html"))
    return page.render(style=asset("report.css"), script=script, script_hash=script_hash, **context).encode()


def _duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 3600 else f"{seconds / 3600:,.{int(seconds < 360_000)}f} h"
