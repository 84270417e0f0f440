"""`birdseg report`"""

from functools import partial
from typing import Annotated

import typer

from birdseg_transforms.cli.options import not_empty


def report(
    lake: Annotated[str, typer.Argument(help="The lake to show.")],
    output: Annotated[str, typer.Option(callback=not_empty, help="The HTML file to write.")],
    show: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE", callback=not_empty, help="Show these hits or types, to name them. May be repeated."
        ),
    ] = None,
    label: Annotated[list[str] | None, typer.Option(help="Only this class. May be repeated.")] = None,
    deployment: Annotated[list[str] | None, typer.Option(help="Only this deployment. May be repeated.")] = None,
    threshold: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, help="The score to cut at.", show_default="0.5, or the lake's if higher. With --show: 0"
        ),
    ] = None,
    hits: Annotated[int, typer.Option(min=1, help="How many best, and how many doubtful, hits of each class.")] = 10,
    timezone: Annotated[
        str | None, typer.Option(help="The zone of the charts.", show_default="the lake's, or each recorder's clock")
    ] = None,
    sample: Annotated[bool, typer.Option(help="Read only part of a lake of over 100 million detections.")] = True,
) -> None:
    """Write one HTML page for seeing, hearing and judging what was found."""
    from birdseg_transforms.labels.marks import shown
    from birdseg_transforms.review.report import write_naming_page, write_report

    write = partial(write_naming_page, label_urls=show) if show else partial(write_report, sample=sample)
    done = write(
        lake,
        output,
        labels=label or (),
        deployments=deployment or (),
        threshold=threshold,
        hits=hits,
        timezone=timezone,
    )
    print(f"Hits: {done.hits:,}   Size: {done.size_bytes / 1e6:.1f} MB   Open: {shown(output)}")
    if done.hits_without_audio:
        print(f"Hits whose audio could not be read: {done.hits_without_audio:,}. The page says why.")
