"""What the commands' options have in common."""

import typer

from birdseg_transforms.errors import BirdsegError

EXAMPLES_HELP = "Label files (Raven, Audacity, TextGrid or CSV), audio clips, or folders of either."


def not_empty(option: typer.CallbackParam, url: str | None) -> str | None:
    """An empty path would mean the current folder."""
    if url == "":
        raise BirdsegError(f"{option.opts[0]} is empty: is a variable unset?")
    return url
