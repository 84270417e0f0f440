"""`birdseg remove`"""

from typing import Annotated

import typer

from birdseg_transforms.cli.options import not_empty
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.wording import counted, printable


def remove(
    lake: Annotated[str, typer.Argument(help="The folder that `birdseg index` wrote.")],
    deployment: Annotated[
        str | None, typer.Option(metavar="NAME", callback=not_empty, help="All recordings of this deployment.")
    ] = None,
    absent: Annotated[bool, typer.Option("--absent", help="The recordings whose audio is gone.")] = False,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", callback=not_empty, help="A model and its rows, by file name or id.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would go, and change nothing.")] = False,
) -> None:
    """Take rows out of a lake for good. The audio is left alone."""
    from birdseg_transforms.lake import Lake, removal

    if [deployment is not None, absent, model is not None].count(True) != 1:
        raise BirdsegError("say what to remove, with one of --deployment, --absent and --model")
    source = Lake.open(lake)
    if model:
        removed, count = removal.remove_model(source, model, dry_run=dry_run)
        what = f"the {removed.kind} {removed}, with its rows for {counted(count, 'recording')}"
    elif deployment:
        name, count = removal.remove_deployment(source, deployment, dry_run=dry_run)
        what = f"the {counted(count, 'recording')} of {printable(name)}"
    else:
        what = f"{counted(removal.remove_absent(source, dry_run=dry_run), 'recording')} whose audio is gone"
    print(f"{'Would remove' if dry_run else 'Removed'} {what}")
