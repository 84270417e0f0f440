"""Telling Beam's options from the inputs on a command line."""

import argparse
import difflib
import re
from collections.abc import Collection, Sequence

from apache_beam.options.pipeline_options import PipelineOptions

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.transforms.flink import JAVA_OPTIONS

_OPTION_NAME = re.compile(r"--\w[\w-]*")
# Some of Beam's options fail in their own way on a value that is not a JSON object.
_TRIAL_VALUE = "{}"


def split_arguments(words: Sequence[str], own_options: Collection[str] = ()) -> tuple[list[str], list[str]]:
    """The inputs, and Beam's options. A mistyped option is refused here, as Beam itself would pass over it."""
    if not any(word.startswith("-") for word in words):
        return list(words), []
    parser = _beam_parser()
    inputs, flags, remaining = [], [], iter(words)
    for word in remaining:
        name, has_value, _ = word.partition("=")
        if not word.startswith("-"):
            inputs.append(word)
        elif (takes_value := _takes_value(parser, name)) is None:
            mentioned = set(_OPTION_NAME.findall(parser.format_help()))
            known = [one for one in mentioned if _takes_value(parser, one) is not None]
            close = difflib.get_close_matches(name, [*own_options, *known], 1)
            raise BirdsegError(f"there is no option {name}" + "".join(f": did you mean {one}?" for one in close))
        elif name == "--dry_run" and not has_value:
            raise BirdsegError("did you mean --dry-run? Dataflow's own check of a job is --dry_run=True")
        elif has_value or not takes_value:
            flags.append(word)
        elif (value := next(remaining, "--")).startswith("--"):
            raise BirdsegError(f"{name} needs a value")
        else:
            flags.append(f"{name}={value}")
    try:
        parser.parse_known_args(flags)
    except argparse.ArgumentError as error:
        raise BirdsegError(str(error).removeprefix("argument ")) from None
    return inputs, flags


def _beam_parser() -> argparse.ArgumentParser:
    """Beam hands the parser of all its options to a function that wants to add more."""
    parsers: list[argparse.ArgumentParser] = []
    PipelineOptions([]).get_all_options(add_extra_args_fn=parsers.append)
    (parser,) = parsers
    parser.exit_on_error = False
    for name in JAVA_OPTIONS:
        if _takes_value(parser, name) is None:
            parser.add_argument(name)
    return parser


def _takes_value(parser: argparse.ArgumentParser, name: str) -> bool | None:
    """None if there is no such option. argparse cannot be asked, so the option is tried with a value."""
    if not _OPTION_NAME.fullmatch(name) or name == "--help":
        return None
    try:
        _, left_over = parser.parse_known_args([name, _TRIAL_VALUE])
    except argparse.ArgumentError:  # It takes a value, and this one does not suit it.
        return True
    return None if name in left_over else not left_over
