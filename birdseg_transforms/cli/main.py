"""The entry point: it gathers the commands and turns expected errors into one line."""

import io
import re
import sys
from typing import Annotated

import typer

from birdseg_transforms.cli.demo import demo
from birdseg_transforms.cli.discover import discover
from birdseg_transforms.cli.evaluate import evaluate
from birdseg_transforms.cli.export import export
from birdseg_transforms.cli.index import index
from birdseg_transforms.cli.judge import judge
from birdseg_transforms.cli.remove import remove
from birdseg_transforms.cli.report import report
from birdseg_transforms.cli.search import search
from birdseg_transforms.cli.status import status
from birdseg_transforms.cli.train_dictionary import train_dictionary
from birdseg_transforms.cli.train_templates import train_templates
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.storage.uris import with_login, without_secrets
from birdseg_transforms.wording import printable

_URL_ARGUMENT = re.compile(r"(?:--[\w-]+=)?(\w+://.+)")

app = typer.Typer(
    help="Find bird vocalizations and known phrases in audio archives.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
# Options that are not birdseg's are checked against Beam's.
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(index)
for command in (discover, search, status, remove, report, judge, evaluate, export, demo):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"birdseg {version('birdseg-transforms')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


train = typer.Typer(help="Learn a model from labelled recordings.", no_args_is_help=True)
train.command("dictionary")(train_dictionary)
train.command("templates")(train_templates)
app.add_typer(train, name="train")


def main() -> None:
    # Exit hooks run in reverse. Imported first, fsspec stops its thread only after adlfs has closed its clients on it.
    import fsspec.asyn  # noqa: F401

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Labels and paths may not fit the terminal's encoding.
    for word in sys.argv[1:]:
        if url := _URL_ARGUMENT.fullmatch(word):
            with_login(url[1])  # Commands go on with the URL's stored form, which has none.
    try:
        app()
    except BirdsegError as error:
        sys.exit(f"birdseg: {printable(without_secrets(str(error)))}")
