"""Choosing a runner, and checking Beam's options before any work starts."""

import os
from collections.abc import Iterable, Sequence

from apache_beam.options.pipeline_options import (
    DirectOptions,
    FlinkRunnerOptions,
    PipelineOptions,
    PortableOptions,
    StandardOptions,
)

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.storage import Url, canonical_uri, is_local
from birdseg_transforms.storage.uris import LOCAL, access_url
from birdseg_transforms.transforms import flink
from birdseg_transforms.transforms.dataflow import check_for_dataflow, dataflow_cores
from birdseg_transforms.transforms.option_views import RememberedViews

# `DirectRunner` would first try to download Prism. This is the engine that it falls back on.
LOCAL_RUNNER = "FnApiRunner"
_LOCAL_NAMES = {"", "direct", "fnapi", "switchingdirect"}
# A local run would pass over these, and work through the whole archive on this machine.
_RUNNER_OF_OPTION = {
    "--flink_master": "FlinkRunner",
    "--job_endpoint": "PortableRunner",
    "--region": "DataflowRunner",
    "--sdk_container_image": "DataflowRunner",
}
# Keys are hashed to a remote runner's workers, and a few would land unevenly.
_BATCHES_PER_REMOTE_CORE = 8
_ASSUMED_CORES = 16


def pipeline_options(flags: Sequence[str]) -> PipelineOptions:
    """Beam's options, checked for their runner."""
    options, given = PipelineOptions(list(flags)), {flag.partition("=")[0] for flag in flags}
    if runs_locally(options):
        return _local_options(flags, given)
    match _runner_name(options):
        case "dataflow":
            check_for_dataflow(options)
        case "flink":
            flink.prepare_for_flink(options, given)
        case "portable" if "--job_endpoint" not in given:
            raise BirdsegError("PortableRunner needs --job_endpoint, the HOST:PORT of a job server")
        case "dask":
            raise BirdsegError("DaskRunner gives wrong results for this job: use FlinkRunner or DataflowRunner")
    return options


def runs_locally(options: PipelineOptions) -> bool:
    return _runner_name(options) in _LOCAL_NAMES


def launcher_waits(options: PipelineOptions) -> bool:
    return runs_locally(options) or not options.view_as(StandardOptions).no_wait_until_finish


def parallelism(options: PipelineOptions) -> int:
    """How many batches it takes to keep every worker busy."""
    if runs_locally(options):
        return int(options.view_as(DirectOptions).direct_num_workers or _ASSUMED_CORES)
    slots = int(options.view_as(FlinkRunnerOptions).parallelism)
    return (max(slots, dataflow_cores(options)) or _ASSUMED_CORES) * _BATCHES_PER_REMOTE_CORE


def require_no_credentials(urls: Iterable[str], options: PipelineOptions) -> None:
    """A remote runner stores the job graph, and shows it in its console."""
    if (url := next(filter(access_url, urls), None)) and not runs_locally(options):
        raise BirdsegError(
            f"{canonical_uri(url)} is given with credentials, which would be stored with the job: "
            "list it in a manifest, or configure them in fsspec"
        )


def require_visible(urls: Iterable[Url], options: PipelineOptions) -> None:
    """`urls` are as the user wrote them. Workers would each write a lake to their own disk, and then lose it."""
    if works_on_this_machine(options):
        return
    for path in (os.fspath(url) for url in urls if is_local(url)):
        if _runner_name(options) == "dataflow":
            raise BirdsegError(f"{path} is on this machine, where Dataflow's workers cannot see it: give a gs:// URL")
        if not path.startswith(LOCAL):
            raise BirdsegError(
                f"{path} is on this machine: give the URL of a bucket or, "
                f"if every worker has it mounted at the same place, write {canonical_uri(path)}"
            )


def _local_options(flags: Sequence[str], given: set[str]) -> PipelineOptions:
    if "--dry_run" in given:
        raise BirdsegError("--dry_run is Dataflow's option: did you mean --dry-run?")
    if stray := min(given & _RUNNER_OF_OPTION.keys(), default=None):
        raise BirdsegError(f"{stray} does nothing on the local runner: add --runner {_RUNNER_OF_OPTION[stray]}")
    options = RememberedViews(list(flags))
    options.view_as(StandardOptions).runner = LOCAL_RUNNER
    return options


def _runner_name(options: PipelineOptions) -> str:
    """Beam takes `Flink`, `flinkrunner`, a class's full path, or an instance."""
    runner = options.view_as(StandardOptions).runner or ""
    name = runner if isinstance(runner, str) else type(runner).__name__
    return name.rpartition(".")[2].lower().removesuffix("runner")


def works_on_this_machine(options: PipelineOptions) -> bool:
    name = _runner_name(options)
    if options.view_as(PortableOptions).environment_type == "LOOPBACK":
        return name != "dataflow"
    return flink.works_in_launcher(options) if name == "flink" else name not in ("dataflow", "portable", "spark")
