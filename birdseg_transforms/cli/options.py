"""What the commands' options have in common."""

from contextlib import suppress
from dataclasses import fields
from typing import Annotated, Any

import typer

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.queries.filters import Filters
from birdseg_transforms.review.export_options import Grouping
from birdseg_transforms.storage import Missing, canonical_uri, read_bytes, stat

EXAMPLES_HELP = "Label files (Raven, Audacity, TextGrid or CSV), audio clips, or folders of either."

# The filters of `export`, `search` and `discover`.
Labels = Annotated[list[str] | None, typer.Option(help="Only this class. May be repeated.")]
Deployments = Annotated[list[str] | None, typer.Option(help="Only this deployment. May be repeated.")]
MinScore = Annotated[float | None, typer.Option(min=0, max=1, help="Only scores from this up.")]
MaxScore = Annotated[float | None, typer.Option(min=0, max=1, help="Only scores up to this.")]
Since = Annotated[str | None, typer.Option(help="Only from this date or time: 2026-05-01T06:30.")]
Until = Annotated[str | None, typer.Option(help="Only before this time, or to the end of this date.")]
Timezone = Annotated[
    str | None, typer.Option(help="The zone of --since and --until.", show_default="the lake's, or UTC")
]
Per = Annotated[Grouping, typer.Option(help="What --top counts within.")]


def filters_of(ctx: typer.Context) -> dict[str, Any]:
    """The keywords of `Filters`, from a command that has declared an option for each."""
    given = {**ctx.params, "labels": ctx.params["label"] or (), "deployments": ctx.params["deployment"] or ()}
    return {one.name: given[one.name] for one in fields(Filters)}


def require_no_other_file(output: str, kind: str) -> None:
    """A model may be written over an earlier one of its kind, and over nothing else."""
    from birdseg_transforms.model_file import MAX_UNPACKED_BYTES, ModelFile

    with suppress(Missing):
        size = stat(output).size_bytes
        try:
            if size:
                ModelFile.from_bytes(read_bytes(output) if size < MAX_UNPACKED_BYTES else b"", kind, output)
        except BirdsegError:
            raise BirdsegError(f"{canonical_uri(output)} exists, and is no {kind}: choose another --output") from None


def not_empty[Urls: str | list[str] | None](option: typer.CallbackParam, url: Urls) -> Urls:
    """Refuse an empty path, which would otherwise mean the current folder."""
    if "" in (url if isinstance(url, list) else [url]):
        raise BirdsegError(f"{option.opts[0]} is empty: is a variable unset?")
    return url
