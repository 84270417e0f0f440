"""`birdseg export`"""

from typing import TYPE_CHECKING, Annotated

import typer

from birdseg_transforms.cli.options import (
    Deployments,
    Labels,
    MaxScore,
    Per,
    Since,
    Until,
    not_empty,
)
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.review.export_options import ExportFormat, ExportTable, Grouping, Keep, Occasion
from birdseg_transforms.wording import flag_of, printable, quoted, shown

if TYPE_CHECKING:
    from birdseg_transforms.lake import Lake, Table


def export(
    lake: Annotated[str, typer.Argument(help="The lake to read.")],
    export_format: Annotated[ExportFormat, typer.Option("--format", case_sensitive=False, help="What to write.")],
    output: Annotated[str, typer.Option(callback=not_empty, help="The folder to write into.")],
    table: Annotated[
        ExportTable | None, typer.Option(help="Which rows.", show_default="phrases, else species, else segments")
    ] = None,
    label: Labels = None,
    deployment: Deployments = None,
    min_score: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Only scores from this up.", show_default="0.5, or the lake's if higher"),
    ] = None,
    max_score: MaxScore = None,
    keep: Annotated[
        Keep | None, typer.Option(help="Which hits count, by the lake's verdicts.", show_default="unrejected")
    ] = None,
    since: Since = None,
    until: Until = None,
    timezone: Annotated[
        str | None, typer.Option(help="The zone of --since, --until and a history's days.", show_default="the lake's")
    ] = None,
    top: Annotated[int | None, typer.Option(min=1, help="Only this many best of each class or deployment.")] = None,
    per: Per = Grouping.LABEL,
    pad: Annotated[float, typer.Option(min=0, max=600, help="Seconds to add at each end of a clip.")] = 0.5,
    occasion: Annotated[Occasion | None, typer.Option(help="A history's unit of time.", show_default="day")] = None,
    hours: Annotated[
        list[str] | None,
        typer.Option(help="Limit a history to hours such as sunrise-1..sunrise+3. May be repeated."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Write over the files of an earlier export.")] = False,
) -> None:
    """Write detections as Raven tables, Audacity labels, CSV, audio clips or a detection history."""
    from birdseg_transforms.lake import Lake, Table
    from birdseg_transforms.review import export as exporting
    from birdseg_transforms.review.detections import Detections
    from birdseg_transforms.review.history_files import export_history
    from birdseg_transforms.review.lookup import resolve_deployments
    from birdseg_transforms.review.occasions import Occasions
    from birdseg_transforms.review.selection import Selection
    from birdseg_transforms.review.sun import SunHours
    from birdseg_transforms.review.time_bounds import time_bounds, typed_bounds

    is_history = export_format is ExportFormat.HISTORY
    if table is ExportTable.RECORDINGS:
        _refuse("--table recordings", label=label, min_score=min_score, max_score=max_score, keep=keep, top=top)
        if export_format is not ExportFormat.CSV:
            raise BirdsegError("--table recordings goes with --format csv")
    if is_history:
        _refuse("--format history", top=top, max_score=max_score)
    else:
        _refuse(f"--format {export_format}", occasion=occasion, hours=hours)

    source = Lake.open(lake)
    chosen, labels = _table_and_labels(source, table, label or [])
    deployments, bounds = resolve_deployments(source, deployment or ()), time_bounds(source, since, until, timezone)
    selection = Selection(chosen, labels, deployments, min_score, max_score, *((None, None) if is_history else bounds))
    if chosen is Table.RECORDINGS:
        done = exporting.export_recordings(source, selection, output, overwrite=overwrite)
    elif is_history:
        windows = tuple(map(SunHours.parse, hours or ()))
        occasions = Occasions(occasion or Occasion.DAY, windows, *typed_bounds(since, until))
        detections = Detections(source, selection, keep or Keep.UNREJECTED)
        done = export_history(detections, occasions, output, timezone=timezone, overwrite=overwrite)
    else:
        detections = Detections(source, selection, keep or Keep.UNREJECTED)
        done = exporting.export(detections, export_format, output, top=top, per=per, pad_s=pad, overwrite=overwrite)
    title = "Rows" if is_history else "Species hits" if chosen is Table.SPECIES else chosen.title()
    print(
        f"{title}: {done.rows:,}   Files: {done.files:,}   In: {shown(output)}", *map(printable, done.notes), sep="\n"
    )
    if not (table or label) and chosen is Table.PHRASES and source.labels(Table.SPECIES):
        print("The lake has species too: --table species exports those.")


def _refuse(choice: str, **options: object) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise BirdsegError(f"{flag_of(given[0])} does not go with {choice}")


def _table_and_labels(lake: Lake, asked: ExportTable | None, names: list[str]) -> tuple[Table, list[str]]:
    from birdseg_transforms.lake import Table
    from birdseg_transforms.review.lookup import resolve_labels

    if names and asked is ExportTable.SEGMENTS:
        raise BirdsegError("segments have no class: --label goes with --table phrases or species")
    labels, options = resolve_labels(lake, names), {Table.PHRASES: "--templates", Table.SPECIES: "--classifier"}
    table = Table(asked or next((one for one in options if (one in labels if names else lake.labels(one))), "segments"))
    if table in options and not lake.labels(table):
        raise BirdsegError(f"the lake has no {table}: it was indexed without {options[table]}")
    if strays := [name for name in names if table not in resolve_labels(lake, [name])]:
        raise BirdsegError(f"{quoted(strays[0])} is no class of the {table}: export one --table at a time")
    return table, labels.get(table, [])
