"""`birdseg report`"""

import os
from functools import partial
from typing import Annotated

import typer

from birdseg_transforms.cli.options import not_empty
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.verdict import Review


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
    review: Annotated[
        Review,
        typer.Option(
            help="Which unjudged hits to offer: the best and the nearest the threshold, "
            "the best of each site and day, or a sample across scores."
        ),
    ] = Review.BEST,
    hits: Annotated[
        int | None,
        typer.Option(
            min=1, help="How many hits of each class and kind.", show_default="10; sample: 50; daily: all that fit"
        ),
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(help="The zone of all times.", show_default="each site's, or its recorder's clock")
    ] = None,
    sample: Annotated[bool, typer.Option(help="Read only part of a lake of over 100 million detections.")] = True,
) -> None:
    """Write one HTML page for seeing, hearing and judging what was found."""
    # Arrow's own allocator keeps what it frees from NumPy, which raises the peak on a large lake.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    from birdseg_transforms.review.report import write_naming_page, write_report
    from birdseg_transforms.wording import shown

    if show and review is not Review.BEST:
        raise BirdsegError("--review chooses among a lake's hits, and --show shows a file's: give only one of them")
    write = partial(write_naming_page, label_urls=show) if show else partial(write_report, review=review, sample=sample)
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
    for note in done.notes:
        print(note)
    if done.hits_without_audio:
        print(f"Hits whose audio could not be read: {done.hits_without_audio:,}. The page says why.")
