"""`birdseg status`"""

import json
from typing import Annotated

import typer


def status(
    lake: Annotated[str, typer.Argument(help="The folder that `birdseg index` wrote.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print everything, as JSON.")] = False,
) -> None:
    """Show what a lake covers, what failed and why, and the models that it was made with."""
    from birdseg_transforms.cli.status_summary import status_lines
    from birdseg_transforms.lake import Lake
    from birdseg_transforms.lake.status import status_of

    found = status_of(Lake.open(lake))
    print(json.dumps(found, indent=2) if as_json else "\n".join(status_lines(found)))
