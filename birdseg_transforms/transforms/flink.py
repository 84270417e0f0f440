"""Checking the options of a job for Flink, and filling in those whose defaults would waste the cluster."""

import json
import os
import shutil
import urllib.request
from http.client import HTTPException
from typing import Any, NamedTuple

from apache_beam.options.pipeline_options import (
    DebugOptions,
    FlinkRunnerOptions,
    JobServerOptions,
    PipelineOptions,
    PortableOptions,
    StandardOptions,
)

from birdseg_transforms.errors import BirdsegError

# Only the job server declares these, so Beam's Python half does not know them beforehand.
JAVA_OPTIONS = ("--execution_mode_for_batch", "--flink_conf_dir", "--max_bundle_size")
_EMBEDDED_MASTERS = ("[auto]", "[local]")
_PATIENCE_S = 30


class _Cluster(NamedTuple):
    version: str
    slots: int
    task_managers: int


def prepare_for_flink(options: PipelineOptions, given: set[str]) -> None:
    """`given` names the options that the user set."""
    flink, portable = options.view_as(FlinkRunnerOptions), options.view_as(PortableOptions)
    if not portable.job_endpoint:
        _require_job_server(options)
    if not _is_embedded(options):
        _require_workers(portable)
        # Beam would stage a list of this machine's packages in a folder that the cluster cannot see.
        options.view_as(DebugOptions).add_experiment("disable_logging_submission_environment")
    # Only Flink's own client has the certificates of a cluster that uses TLS.
    if flink.flink_master not in _EMBEDDED_MASTERS and not flink.flink_master.startswith("https:"):
        cluster = _ask_cluster(flink.flink_master)
        _match_version(flink, cluster, given)
        if "--parallelism" not in given and cluster.slots:
            flink.parallelism = cluster.slots
        if "--sdk_worker_parallelism" not in given and cluster.slots:
            portable.sdk_worker_parallelism = cluster.slots // cluster.task_managers
    if not _is_embedded(options) and flink.parallelism < 1:
        raise BirdsegError("the cluster's number of slots is unknown: start its TaskManagers, or add --parallelism")


def works_in_launcher(options: PipelineOptions) -> bool:
    """Beam's default for a Flink that it starts itself."""
    return _is_embedded(options) and not options.view_as(PortableOptions).environment_type


def _is_embedded(options: PipelineOptions) -> bool:
    master = options.view_as(FlinkRunnerOptions).flink_master
    return master in _EMBEDDED_MASTERS and not options.view_as(PortableOptions).job_endpoint


def _require_job_server(options: PipelineOptions) -> None:
    flink, java = options.view_as(FlinkRunnerOptions), options.view_as(JobServerOptions).job_server_java_launcher
    if (jar := flink.flink_job_server_jar) and "://" not in jar and not os.path.isfile(jar):
        raise BirdsegError(f"--flink_job_server_jar {jar}: no such file")
    if flink.flink_submit_uber_jar and not _is_embedded(options):
        return
    if not shutil.which(java):
        raise BirdsegError(f"Flink's job server needs Java, and `{java}` is not on the PATH: install Java 25")
    if options.view_as(StandardOptions).no_wait_until_finish:
        raise BirdsegError(
            "--no_wait_until_finish would stop the job server before it has submitted the job: "
            "leave it out, or give the --job_endpoint of a job server that stays up"
        )


def _require_workers(portable: Any) -> None:
    """Beam's default is its own image, in Docker, which has no birdseg."""
    kind = (portable.environment_type or "DOCKER").upper()
    if kind in ("DOCKER", "EXTERNAL") and not (portable.environment_config or portable.environment_options):
        raise BirdsegError(
            "say where the workers are: with a pool beside each TaskManager, "
            "add --environment_type=EXTERNAL --environment_config=localhost:50000"
        )


def _ask_cluster(master: str) -> _Cluster:
    # Flink's own client ignores the proxy variables too.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    url = f"http://{master.strip().removeprefix('http://').rstrip('/')}/overview"
    try:
        with opener.open(url, timeout=_PATIENCE_S) as reply:
            overview = json.load(reply)
        version = ".".join(overview["flink-version"].split(".")[:2])
        return _Cluster(version, overview["slots-total"], overview["taskmanagers"])
    except (OSError, HTTPException, ValueError, LookupError, TypeError) as error:
        raise BirdsegError(
            f"no Flink answers at {master} ({getattr(error, 'reason', error)}): "
            "--flink_master is the HOST:PORT of the JobManager's web page"
        ) from None


def _match_version(flink: Any, cluster: _Cluster, given: set[str]) -> None:
    if "--flink_version" in given and flink.flink_version != cluster.version:
        raise BirdsegError(f"the cluster runs Flink {cluster.version}, not {flink.flink_version}: omit --flink_version")
    if cluster.version not in (supported := FlinkRunnerOptions.PUBLISHED_FLINK_VERSIONS):
        raise BirdsegError(f"the cluster runs Flink {cluster.version}, but this Beam needs {' or '.join(supported)}")
    flink.flink_version = cluster.version
