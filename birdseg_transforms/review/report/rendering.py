"""What the pages have in common: hits to see and hear, in one file that needs no network."""

import base64
import hashlib
import io
from collections.abc import Sequence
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
from birdseg_transforms.lake import Lake
from birdseg_transforms.review.excerpts import Lost, map_excerpts
from birdseg_transforms.review.report.media import Clip, clip_of, span_of, template_picture
from birdseg_transforms.review.report.survey import Hit
from birdseg_transforms.storage import Url

MAX_HITS = 600


@dataclass(frozen=True)
class Card:
    """A hit on the page, which has it as its `number`th."""

    number: int
    hit: Hit
    clip: Clip | None
    problem: str | None

    def row(self, columns: Sequence[str]) -> str:
        """Its line in a label file."""
        text = io.BytesIO()
        write_csv(text, columns, [pa.Table.from_pylist([{**self.hit, "file": self.hit["uri"]}])])
        return text.getvalue().decode().partition("\n")[2].removesuffix("\n")


@dataclass(frozen=True)
class Reported:
    hits: int
    hits_without_audio: int
    size_bytes: int


def require_html(output_url: Url) -> None:
    if not storage.file_name(storage.canonical_uri(output_url)).lower().endswith((".html", ".htm")):
        raise BirdsegError("the report is one file: give --output a name that ends in .html")


def zone_of(lake: Lake, timezone: str | None) -> tzinfo | None:
    return parse_zone(name) if (name := timezone or lake.settings.timezone) else None


def cards_of(hits: Sequence[Hit], channel: int | None) -> list[Card]:
    clips = map_excerpts([span_of(hit) for hit in hits], lambda index, sound: clip_of(hits[index], sound), channel)
    return [
        Card(number, hit, None, clip.reason) if isinstance(clip, Lost) else Card(number, hit, clip, None)
        for number, (hit, clip) in enumerate(zip(hits, clips, strict=True))
    ]


def render(template: str, scripts: Sequence[str], zone: tzinfo | None, **context: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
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
    script = "\n".join(map(_asset, scripts))
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = environment.get_template(template)
    return page.render(style=_asset("report.css"), script=script, script_hash=script_hash, **context).encode()


def write_page(output_url: Url, page: bytes, cards: Sequence[Card]) -> Reported:
    storage.write_bytes(output_url, page)
    return Reported(len(cards), sum(card.clip is None for card in cards), len(page))


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 3600 else f"{seconds / 3600:,.{int(seconds < 360_000)}f} h"
