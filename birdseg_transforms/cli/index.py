"""`birdseg index`"""

import json
import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, fields
from typing import Annotated, Any

import typer

from birdseg_transforms.classifiers.options import Activation, ClassifierOptions
from birdseg_transforms.cli.options import not_empty
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.indexing.pool import process_pool, warm_up
from birdseg_transforms.indexing.settings import Settings
from birdseg_transforms.indexing.startup import importing
from birdseg_transforms.method import Method
from birdseg_transforms.storage import canonical_uri

_SPECIES = "Species, by a classifier such as BirdNET"
_MODELS, _TIMES, _RUN = "Models (a rerun takes omitted ones from the lake)", "Times and places", "This run"


def _option(panel: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **more)


def index(
    ctx: typer.Context,
    inputs: Annotated[
        list[str], typer.Argument(help="Folders, files, globs, tar or zip files, or manifests: paths or URLs.")
    ],
    output: Annotated[str, typer.Option(metavar="LAKE", callback=not_empty, help="The folder of the tables.")],
    dictionary: Annotated[
        str | None, _option(_MODELS, "In place of the built-in one.", metavar="FILE", callback=not_empty)
    ] = None,
    templates: Annotated[
        list[str] | None,
        _option(_MODELS, "Also find these phrases. May be repeated.", metavar="FILE", callback=not_empty),
    ] = None,
    replace: Annotated[
        bool, _option(_MODELS, "A given model may take the place of a stored one.", "--replace")
    ] = False,
    upgrade: Annotated[
        bool, _option(_MODELS, "Take this release's built-in models, and add what the lake lacks.", "--upgrade")
    ] = False,
    notes: Annotated[bool | None, _option(_MODELS, "Store notes, for search and discover. At first: yes.")] = None,
    method: Annotated[Method | None, _option(_MODELS, "At first: adaptive, or that of the models.")] = None,
    segment_threshold: Annotated[
        float | None, _option(_MODELS, "The score at which a segment begins and ends. At first: 0.5.")
    ] = None,
    phrase_threshold: Annotated[
        float | None, _option(_MODELS, "The lowest score of a phrase. Weaker hits are candidates. At first: 0.5.")
    ] = None,
    channel: Annotated[int | None, _option(_MODELS, "Use only this channel, counted from 1.")] = None,
    classifier: Annotated[
        str | None, _option(_SPECIES, "A TFLite or ONNX model.", metavar="FILE", callback=not_empty)
    ] = None,
    classifier_labels: Annotated[
        str | None, _option(_SPECIES, "Its classes, one on each line.", metavar="FILE", callback=not_empty)
    ] = None,
    species_list: Annotated[
        str | None, _option(_SPECIES, "Keep only these classes.", metavar="FILE", callback=not_empty)
    ] = None,
    species_threshold: Annotated[float | None, _option(_SPECIES, "The lowest score kept. Default: 0.25.")] = None,
    classifier_on_segments: Annotated[
        bool | None, _option(_SPECIES, "Score only windows that hold a segment.", "--classifier-on-segments")
    ] = None,
    classifier_rate: Annotated[
        int | None, _option(_SPECIES, "The model's sample rate, unless it is BirdNET.", metavar="HZ")
    ] = None,
    classifier_window: Annotated[
        float | None, _option(_SPECIES, "If the model takes any length.", metavar="SECONDS")
    ] = None,
    classifier_hop: Annotated[
        float | None, _option(_SPECIES, "From one window to the next. Default: a window.", metavar="SECONDS")
    ] = None,
    classifier_activation: Annotated[
        Activation | None, _option(_SPECIES, "What makes scores of its outputs. Default: sigmoid.")
    ] = None,
    timezone: Annotated[
        str | None,
        _option(
            _TIMES, "For these inputs' clocks, if they state no offset: UTC-05:00 or Europe/Madrid.", metavar="ZONE"
        ),
    ] = None,
    force_timezone: Annotated[bool | None, _option(_TIMES, "Let --timezone overrule the files' headers.")] = None,
    deployment_pattern: Annotated[
        str | None,
        _option(
            _TIMES, "Searched in the URL. Its group `deployment`, or else its first, gives the name.", metavar="REGEX"
        ),
    ] = None,
    time_pattern: Annotated[
        str | None, _option(_TIMES, "How these inputs' paths state the time, as in %y%m%d_%H%M%S.", metavar="PATTERN")
    ] = None,
    deployments: Annotated[
        str | None,
        _option(
            _TIMES, "A CSV file with each deployment's site, zone and position.", metavar="FILE", callback=not_empty
        ),
    ] = None,
    workers: Annotated[int | None, _option(_RUN, "Cores to use. Default: all.", min=1)] = None,
    dry_run: Annotated[bool, _option(_RUN, "Say what there is to do, and write nothing.", "--dry-run")] = False,
    retry_failed: Annotated[bool, _option(_RUN, "Read failed recordings again.", "--retry-failed")] = False,
    moved: Annotated[bool, _option(_RUN, "The archive has moved: point its rows here.", "--moved")] = False,
    verify: Annotated[bool, _option(_RUN, "Read every file of the lake, and repair it.", "--verify")] = False,
    overwrite: Annotated[bool, _option(_RUN, "Discard the lake's rows and settings.", "--overwrite")] = False,
    batch_mb: Annotated[float, _option(_RUN, "The most audio in one batch, as MB of WAV.")] = Settings.batch_mb,
    as_json: Annotated[bool, _option(_RUN, "Print the summary as JSON.", "--json")] = False,
) -> None:
    """Find vocalizations and phrases in new and changed recordings, and add them to a lake of Parquet tables.

    Beam's own options, such as --runner, are passed on.
    """
    began = time.monotonic()
    # The options that are named like a field of these two classes are read from the context, by that name.
    settings = Settings(**_values_for(Settings, ctx))
    own_options = [name for parameter in ctx.command.params for name in parameter.opts]
    given = {"dictionary": dictionary, "templates": templates, "deployments": deployments, "workers": workers}
    given |= _values_for(ClassifierOptions, ctx)
    summary = _run([*inputs, *ctx.args], output, own_options, {**given, **asdict(settings)})
    summary["elapsed_s"] = round(time.monotonic() - began, 3)

    from birdseg_transforms.cli.index_summary import run_lines

    print(json.dumps(summary, indent=2) if as_json else "\n".join(run_lines(summary)))
    if "lake" in summary and summary["lake"]["recordings"] == summary["lake"]["failed"]:
        raise BirdsegError("the lake has no readable recording: `birdseg status` lists the causes")


def _values_for(options: type, ctx: typer.Context) -> dict[str, Any]:
    return {one.name: ctx.params[one.name] for one in fields(options)}


def _run(words: Sequence[str], output: str, own_options: Sequence[str], keywords: dict[str, Any]) -> dict[str, Any]:
    """Run the job under a progress bar. `words` are the inputs, with Beam's options among them."""
    warm_up()
    with _stopping_on_signals(), importing():
        from birdseg_transforms.cli.progress import progress_bar
        from birdseg_transforms.indexing.finishing import publish_early
        from birdseg_transforms.transforms import runners
        from birdseg_transforms.transforms.arguments import split_arguments
        from birdseg_transforms.transforms.launch import launch

    inputs, flags = split_arguments(words, own_options)
    options = runners.pipeline_options([] if keywords["dry_run"] else flags)
    local = runners.runs_locally(options)
    if local:  # An error is reported once, as one line.
        for library in ("apache_beam", "gcsfs", "asyncio", "paramiko"):
            logging.getLogger(library).setLevel(logging.CRITICAL)
    publishes = local and not keywords["dry_run"] and not keywords["overwrite"]
    with (
        _stopping_on_signals(lambda: publishes and publish_early(canonical_uri(output))),
        progress_bar("Listing" if local else "Running the job"),
    ):
        return launch(inputs, output, options, executor=process_pool if local else None, **keywords)


@contextmanager
def _stopping_on_signals(last_step: Callable[[], object] = lambda: None) -> Iterator[None]:
    """On Ctrl-C or a scheduler's SIGTERM, run `last_step` and exit. A second signal cuts that step short."""
    received = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    previous = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except BaseException:  # Beam turns an interrupt inside a step into an error of another type.
        if not received:
            raise
        with suppress(BirdsegError, KeyboardInterrupt):
            last_step()
        print("Stopped. The same command carries on from here.", file=sys.stderr, flush=True)
        os._exit(128 + received[0])  # An orderly exit would wait for the batches in flight.
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
