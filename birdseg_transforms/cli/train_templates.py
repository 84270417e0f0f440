"""`birdseg train templates`"""

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated

import typer

from birdseg_transforms.analyser import TEMPLATE_BANK
from birdseg_transforms.cli.options import EXAMPLES_HELP, not_empty, require_no_other_file
from birdseg_transforms.cli.training_bar import training_bar
from birdseg_transforms.method import Method
from birdseg_transforms.storage.uris import without_secrets
from birdseg_transforms.wording import counted, listed, printable

if TYPE_CHECKING:
    from birdseg_transforms.phrases.training import ClassReport, Training
    from birdseg_transforms.phrases.training.dataset import ExampleOrigin

_ENOUGH_EXAMPLES = 4


def train_templates(
    labels: Annotated[list[str], typer.Argument(help=f"{EXAMPLES_HELP} A lake gives its verdicts.")],
    output: Annotated[str, typer.Option(callback=not_empty, help="The template file to write.")],
    audio: Annotated[str | None, typer.Option(help="Where the recordings are, if not beside the labels.")] = None,
    complete_labels: Annotated[
        bool,
        typer.Option("--complete-labels", help="Every occurrence is marked, in all the audio of the folder."),
    ] = False,
    method: Annotated[Method, typer.Option(help="The default method, or the paper's as published.")] = Method.ADAPTIVE,
) -> None:
    """Learn phrases from a few marked examples of each, for `index --templates`."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from birdseg_transforms.labels import read_labelled
    from birdseg_transforms.phrases.training import train_templates as train

    require_no_other_file(output, TEMPLATE_BANK)
    recordings = read_labelled(labels, audio, include_unlabelled=complete_labels)
    with training_bar() as progress:
        training = train(
            recordings,
            method=method,
            complete_labels=complete_labels,
            progress=progress,
        )
    training.bank.save(output)

    figures = ("examples", "band, Hz", "length, s", "precision", "recall", "unmarked")
    columns = (Column(name, justify="right", no_wrap=True) for name in figures)
    table = Table(Column("class", overflow="fold"), *columns, box=None, pad_edge=False)
    for report in training.reports:
        table.add_row(*map(Text, _cells(report)))
    Console(highlight=False).print(table)
    for line in _notes(training):
        typer.echo(line)
    classes = counted(len(training.reports), "class", "classes")
    typer.echo(f"Wrote {without_secrets(output)}: {classes} ({method}, {training.bank.id})")


def _cells(report: ClassReport) -> list[str]:
    examples = f"{report.examples:,}" + (f" of {report.marked:,}" if report.examples < report.marked else "")
    cells = [printable(report.label), examples, f"{report.low_hz:.0f}-{report.high_hz:.0f}", f"{report.length_s:.2f}"]
    if not (found := report.assessment):
        return [*cells, "-", "-", "-"]
    precision = "-" if found.precision is None else f"{found.precision:.2f}"
    return [*cells, precision, f"{found.recall:.2f}", f"{found.unmarked_hits:,}"]


def _notes(training: Training) -> Iterator[str]:
    yield "Precision and recall are cross-validated on these recordings. Expect less elsewhere."
    if any(report.assessment and report.assessment.unmarked_hits for report in training.reports):
        yield "Unmarked hits may be right or wrong, so precision leaves them out."
    for report in training.reports:
        name = printable(report.label)
        if report.examples < _ENOUGH_EXAMPLES:
            yield f"{name}: any estimate from {counted(report.examples, 'example')} is weak. Mark 4 or more."
        if report.assessment and (misfits := report.assessment.misfits):
            yield f"{name}: {len(misfits):,} of {report.examples:,} fit badly: {_where(misfits)}"
    if unusable := training.unusable:
        yield f"Left out {counted(len(unusable), 'label')} too short or too long for a phrase: {_where(unusable)}"
    if nameless := training.nameless:
        yield f"Left out {counted(len(nameless), 'label')} with no name: {_where(nameless)}"


def _where(origins: Sequence[ExampleOrigin]) -> str:
    return printable(listed([f"{PurePath(one.recording).name} at {one.label.start_s:.2f} s" for one in origins]))
