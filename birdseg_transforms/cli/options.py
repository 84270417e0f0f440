"""What the commands' options have in common."""

from contextlib import suppress
from typing import TypeVar

import typer

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.storage import Missing, canonical_uri, read_bytes, stat

Urls = TypeVar("Urls", bound=str | list[str] | None)

EXAMPLES_HELP = "Label files (Raven, Audacity, TextGrid or CSV), audio clips, or folders of either."


def require_no_other_file(output: str, kind: str) -> None:
    """A model may be written over an earlier one of its kind, and over nothing else."""
    from birdseg_transforms.model_file import MAX_UNPACKED_BYTES, ModelFile

    with suppress(Missing):
        size = stat(output).size_bytes
        try:
            if size:
                ModelFile.from_bytes(read_bytes(output) if size < MAX_UNPACKED_BYTES else b"", kind, output)
        except BirdsegError:
            raise BirdsegError(f"{canonical_uri(output)} exists, and is no {kind}: choose another --output") from None


def not_empty(option: typer.CallbackParam, url: Urls) -> Urls:
    """An empty path would mean the current folder."""
    if "" in (url if isinstance(url, list) else [url]):
        raise BirdsegError(f"{option.opts[0]} is empty: is a variable unset?")
    return url
