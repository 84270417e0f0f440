"""`birdseg export`"""

from typing import Annotated

import typer

from birdseg_transforms.cli.options import (
    Deployments,
    Labels,
    MaxScore,
    MinScore,
    Per,
    Since,
    Timezone,
    Until,
    not_empty,
)
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.review.export_options import DetectionTable, ExportFormat, Grouping


def export(
    lake: Annotated[str, typer.Argument(help="The lake to read.")],
    export_format: Annotated[ExportFormat, typer.Option("--format", case_sensitive=False, help="What to write.")],
    output: Annotated[str, typer.Option(callback=not_empty, help="The folder to write into.")],
    table: Annotated[
        DetectionTable | None,
        typer.Option(help="Which detections.", show_default="phrases, else species, else segments"),
    ] = None,
    label: Labels = None,
    deployment: Deployments = None,
    min_score: MinScore = None,
    max_score: MaxScore = None,
    since: Since = None,
    until: Until = None,
    timezone: Timezone = None,
    top: Annotated[int | None, typer.Option(min=1, help="Only this many best of each class or deployment.")] = None,
    per: Per = Grouping.LABEL,
    pad: Annotated[float, typer.Option(min=0, max=600, help="Seconds to add at each end of a clip.")] = 0.5,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Write over the files of an earlier export.")] = False,
) -> None:
    """Write detections as Raven tables, Audacity labels, CSV or audio clips."""
    from birdseg_transforms.labels.marks import quoted, shown
    from birdseg_transforms.lake import Lake, Table
    from birdseg_transforms.review import export as exporting
    from birdseg_transforms.review.selection import Selection, resolve_deployments, resolve_labels, time_bounds

    source = Lake.open(lake)
    if label and table is DetectionTable.SEGMENTS:
        raise BirdsegError("segments have no class: --label goes with --table phrases or species")
    labels = resolve_labels(source, label or ())
    tables = [one for one in (Table.PHRASES, Table.SPECIES) if (one in labels if labels else source.labels(one))]
    chosen = Table(table or [*tables, Table.SEGMENTS][0])
    if chosen is not Table.SEGMENTS and not source.labels(chosen):
        option = "--templates" if chosen is Table.PHRASES else "--classifier"
        raise BirdsegError(f"the lake has no {chosen}: it was indexed without {option}")
    if strays := [name for name in label or () if chosen not in resolve_labels(source, [name])]:
        raise BirdsegError(f"{quoted(strays[0])} is no class of the {chosen}: export one --table at a time")
    selection = Selection(
        chosen,
        labels.get(chosen, []),
        resolve_deployments(source, deployment or ()),
        min_score,
        max_score,
        *time_bounds(source, since, until, timezone),
    )
    done = exporting.export(source, selection, export_format, output, top=top, per=per, pad_s=pad, overwrite=overwrite)
    title = "Species hits" if chosen is Table.SPECIES else chosen.title()
    print(f"{title}: {done.rows:,}   Files: {done.files:,}   In: {shown(output)}", *done.notes, sep="\n")
    if not table and len(tables) > 1:
        print("The lake has species too: --table species exports those.")
