"""`birdseg evaluate`"""

from typing import Annotated

import typer

from birdseg_transforms.cli.options import not_empty
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.method import RSEC, WANTED_PRECISION

_IMAGE_FORMATS = ("png", "svg", "pdf")


def evaluate(
    lake: Annotated[str, typer.Argument(help="The lake to score.")],
    labels: Annotated[
        list[str] | None,
        typer.Argument(callback=not_empty, help="Label files, or folders of them.", show_default="the lake's verdicts"),
    ] = None,
    verdicts: Annotated[bool, typer.Option("--verdicts", help="Use the lake's verdicts beside the labels.")] = False,
    precision: Annotated[
        float, typer.Option(min=0, max=1, help="From verdicts, find the threshold that gives this precision.")
    ] = WANTED_PRECISION,
    audio: Annotated[str | None, typer.Option(help="Seek the recordings only in this folder of the archive.")] = None,
    complete_labels: Annotated[
        bool, typer.Option("--complete-labels", help="Also score the folder's recordings that no label mentions.")
    ] = False,
    threshold: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="The score to cut at.", show_default="0.5, or the lake's if higher"),
    ] = None,
    rsec: Annotated[
        float, typer.Option(min=0, max=10, help="How far a phrase's ends may be off, as a share of its length.")
    ] = RSEC,
    plot: Annotated[str | None, typer.Option(help="Draw the sweeps into this .png, .svg or .pdf file.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")] = False,
) -> None:
    """Score a lake against labels or verdicts, and recommend thresholds."""
    import json

    from rich.console import Console, Group

    from birdseg_transforms import storage
    from birdseg_transforms.review import evaluation, evaluation_output

    image_format = (plot or "").rpartition(".")[2].lower()
    if plot and image_format not in _IMAGE_FORMATS:
        raise BirdsegError("--plot takes a file that ends in .png, .svg or .pdf")
    scored = evaluation.evaluate(
        lake,
        labels or (),
        verdicts=verdicts,
        precision=precision,
        audio_url=audio,
        complete_labels=complete_labels,
        threshold=threshold,
        rsec=rsec,
    )
    if plot:
        # Importing matplotlib takes longer than most evaluations.
        from birdseg_transforms.review.evaluation_figure import as_figure

        storage.write_bytes(plot, as_figure(scored, image_format))
    if as_json:
        print(json.dumps(evaluation_output.as_json(scored), indent=2))
    else:
        Console().print(Group(*evaluation_output.as_tables(scored)))
