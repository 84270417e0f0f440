"""Running `IndexArchive` as a job of its own, as `birdseg index` does."""

import json
import logging
import re
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions, TestOptions

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.indexing.models import Packed
from birdseg_transforms.indexing.opening import plan_run
from birdseg_transforms.lake.layout import read_if_there
from birdseg_transforms.storage import Missing, Unavailable, delete, join, write_bytes
from birdseg_transforms.transforms.archive import IndexArchive
from birdseg_transforms.transforms.chain import OpenLake
from birdseg_transforms.transforms.runners import launcher_waits, runs_locally

# How an error reads in the traceback that a runner hands back: one of ours, and any of Python's or Java's.
_OWN_ERROR = re.compile(r"birdseg_transforms\.[\w.]+\.[A-Z]\w+: (.*?)(?: \[while running|$)", re.MULTILINE)
_ANY_ERROR = re.compile(r"^(?:Caused by: )?([\w.]+(?:Error|Exception): .+)", re.MULTILINE)


def launch(inputs: Sequence[str], output: str, options: PipelineOptions, **keywords: Any) -> dict[str, Any]:
    """Returns the run's summary. If the job was not waited for, that is only `run_id` and `submitted`."""
    pipeline, index = _new_pipeline(options), IndexArchive(inputs, output, **keywords)
    if not runs_locally(options):
        index.opening.check(options)
        _rehearse(index.opening)
    summaries, job = pipeline | "IndexArchive" >> index, index.opening.job
    if runs_locally(options):
        with tempfile.TemporaryDirectory() as folder:
            return _awaited(summaries, join(folder, "summary.json"), _run_here)
    submitted = not options.view_as(TestOptions).dry_run
    if submitted and launcher_waits(options):
        return _awaited(summaries, join(job.lake_uri, f"_birdseg/{job.run_id}.json"), _run_elsewhere)
    _run_elsewhere(pipeline, waits=False)
    return {"run_id": job.run_id, "submitted": submitted}


def _awaited(summaries: Any, url: str, run: Callable[[beam.Pipeline], None]) -> dict[str, Any]:
    """A pipeline returns nothing, so its summary comes by way of a file."""
    summaries | "HandBack" >> beam.Map(lambda summary: write_bytes(url, json.dumps(summary).encode()))
    run(summaries.pipeline)
    if not (data := read_if_there(url)):
        raise BirdsegError("the job ended without finishing: run the same command again")
    delete(url)
    return dict(json.loads(data))


def _new_pipeline(options: PipelineOptions) -> beam.Pipeline:
    if options.view_as(GoogleCloudOptions).template_location:
        raise BirdsegError("a classic template would repeat one run for ever: use the Flex Template")
    try:
        return beam.Pipeline(options=options)
    except (ImportError, ValueError) as error:
        raise BirdsegError(" ".join(str(error).split())) from None


def _run_here(pipeline: beam.Pipeline) -> None:
    try:
        pipeline.run().wait_until_finish()
    except Exception as error:
        raise _own_error(error) or error from None


def _rehearse(opening: OpenLake) -> None:
    """Meet the refusals of the job's first step now, and not once a cluster has started."""
    try:
        plan_run(opening.job, [Packed.of(model, kind) for model, kind in opening.models])
    except Unavailable as error:
        if isinstance(error, Missing):  # Otherwise the workers may be allowed what the launcher is not.
            raise


def _run_elsewhere(pipeline: beam.Pipeline, waits: bool = True) -> None:
    for handler in logging.getLogger().handlers:
        handler.addFilter(_is_not_own_error)
    try:
        result = pipeline.run()
        if waits:
            result.wait_until_finish()
    except Exception as error:
        causes = _ANY_ERROR.findall(str(error)) or [" ".join(str(error).split())]
        raise _own_error(error) or BirdsegError(f"the runner reports {causes[-1]}") from None


def _is_not_own_error(record: logging.LogRecord) -> bool:
    """Beam logs the workers' tracebacks. One of ours is reported at the end, as one line."""
    return not _OWN_ERROR.search(record.getMessage())


def _own_error(error: BaseException) -> BirdsegError | None:
    if isinstance(error, BirdsegError):
        return BirdsegError(re.sub(r" \[while running '.*?'\]", "", str(error)))
    return BirdsegError(found[1]) if (found := _OWN_ERROR.search(str(error))) else None
