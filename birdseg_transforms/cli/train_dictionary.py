"""`birdseg train dictionary`"""

from typing import Annotated

import typer

from birdseg_transforms.analyser import DICTIONARY
from birdseg_transforms.cli.options import EXAMPLES_HELP, not_empty, require_no_other_file
from birdseg_transforms.cli.training_bar import training_bar
from birdseg_transforms.method import SEGMENT_LABEL, Method
from birdseg_transforms.storage.uris import without_secrets
from birdseg_transforms.wording import counted


def train_dictionary(
    labels: Annotated[list[str], typer.Argument(help=f"{EXAMPLES_HELP} A lake gives its verdicts, also on segments.")],
    output: Annotated[str, typer.Option(callback=not_empty, help="The dictionary file to write.")],
    audio: Annotated[str | None, typer.Option(help="Where the recordings are, if not beside the labels.")] = None,
    background: Annotated[str | None, typer.Option(help="A folder of recordings that hold no bird.")] = None,
    complete_labels: Annotated[
        bool,
        typer.Option("--complete-labels", help="Every bird in the audio folder is marked; the rest is background."),
    ] = False,
    from_scratch: Annotated[
        bool, typer.Option("--from-scratch", help="Train a new network. Needs varied data and the extra `train`.")
    ] = False,
    method: Annotated[Method, typer.Option(help="The default method, or the paper's as published.")] = Method.ADAPTIVE,
) -> None:
    """Teach the segmenter your birds and the other sounds of your site, for `index --dictionary`."""

    from birdseg_transforms.labels import read_background, read_labelled
    from birdseg_transforms.segmentation.dictionary import Dictionary
    from birdseg_transforms.segmentation.training import train
    from birdseg_transforms.segmentation.training.adapt import teaches_dictionary

    if method == Method.PAPER and background:
        raise typer.BadParameter("the paper's method does not learn from background", param_hint="--background")
    require_no_other_file(output, DICTIONARY)
    recordings = read_labelled(labels, audio, include_unlabelled=complete_labels, segments=True)
    noises = read_background(background) if background else []
    with training_bar() as progress:
        dictionary = train.train_dictionary(
            recordings,
            noises,
            method=method,
            complete_labels=complete_labels,
            from_scratch=from_scratch,
            progress=progress,
        )
    dictionary.save(output)
    given = [label for recording in recordings for label in recording.labels]
    corrects = method == Method.ADAPTIVE and not from_scratch
    used = [label for label in given if (teaches_dictionary(label) if corrects else not label.wrong)]
    if left_out := len(given) - len(used):
        why = (
            f"only those labelled '{SEGMENT_LABEL}' say that no bird is there"
            if corrects
            else "this method has no use for them"
        )
        typer.echo(f"Left out {counted(left_out, 'wrong verdict')}: {why}.")
    if dictionary.id == Dictionary.default().id:
        typer.echo("The built-in dictionary already agrees with every label, so this one is the same.")
    typer.echo(f"Wrote {without_secrets(output)}: from {counted(len(used), 'label')} ({method}, {dictionary.id})")
