"""What the commands' options have in common."""

from typing import TypeVar

import typer

from birdseg_transforms.errors import BirdsegError

Urls = TypeVar("Urls", bound=str | list[str] | None)

EXAMPLES_HELP = "Label files (Raven, Audacity, TextGrid or CSV), audio clips, or folders of either."


def not_empty(option: typer.CallbackParam, url: Urls) -> Urls:
    """An empty path would mean the current folder."""
    if "" in (url if isinstance(url, list) else [url]):
        raise BirdsegError(f"{option.opts[0]} is empty: is a variable unset?")
    return url
