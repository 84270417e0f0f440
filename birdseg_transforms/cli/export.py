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
        DetectionTable | None, typer.Option(help="Which detections.", show_default="phrases, if the lake has templates")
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
    from birdseg_transforms.labels.marks import shown
    from birdseg_transforms.lake import Lake, Table
    from birdseg_transforms.review import export as exporting
    from birdseg_transforms.review.selection import Selection, resolve_deployments, resolve_labels, time_bounds

    source = Lake.open(lake)
    chosen = Table(table or (Table.PHRASES if source.labels() else Table.SEGMENTS))
    if chosen is Table.PHRASES and not source.labels():
        raise BirdsegError("the lake has no phrases: it was indexed without --templates")
    if label and table is DetectionTable.SEGMENTS:
        raise BirdsegError("segments have no class: --label goes with --table phrases")
    selection = Selection(
        chosen,
        resolve_labels(source, label or ()),
        resolve_deployments(source, deployment or ()),
        min_score,
        max_score,
        *time_bounds(source, since, until, timezone),
    )
    done = exporting.export(source, selection, export_format, output, top=top, per=per, pad_s=pad, overwrite=overwrite)
    print(f"{chosen.title()}: {done.rows:,}   Files: {done.files:,}   In: {shown(output)}", *done.notes, sep="\n")
