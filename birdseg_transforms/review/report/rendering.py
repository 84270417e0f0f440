"""What the pages have in common: one file that needs no network."""

import base64
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

import jinja2

from birdseg_transforms import storage
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.review.report.cards import Card
from birdseg_transforms.storage import Url
from birdseg_transforms.wording import shown


@dataclass(frozen=True)
class Reported:
    """`notes` say what the page had no room for."""

    hits: int
    hits_without_audio: int
    size_bytes: int
    notes: Sequence[str]


def require_html(output_url: Url) -> None:
    if not storage.file_name(storage.canonical_uri(output_url)).lower().endswith((".html", ".htm")):
        raise BirdsegError("the report is one file: give --output a name that ends in .html")


def lowered_note(asked: int, hits: int) -> str:
    return f"The page is full, so --hits was lowered from {asked:,} to {hits:,}. Choose fewer classes with --label."


def render(template: str, scripts: Sequence[str], **context: Any) -> Iterator[str]:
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
        kilohertz=lambda hertz: f"{round(hertz / 1000, 1):g}",
        file_name=storage.file_name,
        shown=shown,
    )
    script = "\n".join(map(_asset, scripts))
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    context |= {"style": _asset("report.css"), "script": script, "script_hash": script_hash}
    return environment.get_template(template).generate(context)


def write_page(output_url: Url, page: Iterable[str], cards: Sequence[Card], notes: Sequence[str]) -> Reported:
    with storage.open_for_writing(output_url) as file:
        size_bytes = sum(file.write(piece.encode()) for piece in page)
    return Reported(len(cards), sum(card.clip is None for card in cards), size_bytes, notes)


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 3600 else f"{seconds / 3600:,.{int(seconds < 360_000)}f} h"
