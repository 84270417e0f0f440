"""Checking the options of a job for Dataflow, where a mistake otherwise shows after minutes of paid start-up."""

import os
import re
from importlib import import_module

from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions, SetupOptions, WorkerOptions
from apache_beam.options.pipeline_options_validator import PipelineOptionsValidator

from birdseg_transforms.errors import BirdsegError


def check_for_dataflow(options: PipelineOptions) -> None:
    try:
        import_module("apache_beam.runners.dataflow.internal.apiclient")
    except ImportError:
        raise BirdsegError(
            "Dataflow needs the dataflow extra: in birdseg's folder, pip install '.[dataflow]'"
        ) from None
    cloud, setup = options.view_as(GoogleCloudOptions), options.view_as(SetupOptions)
    if missing := [f"--{name}" for name in ("project", "region", "temp_location") if not getattr(cloud, name)]:
        raise BirdsegError(f"Dataflow needs {' and '.join(missing)}")
    # Beam would go on, and create a bucket of its own choosing.
    if PipelineOptionsValidator(options, None).validate_gcs_path(cloud, "temp_location"):
        raise BirdsegError(f"--temp_location must be like gs://bucket/folder, not {cloud.temp_location}")
    image = options.view_as(WorkerOptions).sdk_container_image
    if not (image or setup.setup_file or setup.extra_packages or setup.requirements_file):
        raise BirdsegError("Dataflow's workers need birdseg: add --sdk_container_image IMAGE, or --setup_file setup.py")
    if setup.setup_file and not os.path.isfile(setup.setup_file):
        raise BirdsegError(f"--setup_file {setup.setup_file}: no such file")
    _fix_size(options.view_as(WorkerOptions))


def _fix_size(workers: WorkerOptions) -> None:
    """The autoscaler judges a stage by the size of its input, and here a few URLs stand for hours of work."""
    if not workers.autoscaling_algorithm and (size := workers.num_workers or workers.max_num_workers):
        workers.autoscaling_algorithm, workers.num_workers, workers.max_num_workers = "NONE", size, None


def dataflow_cores(options: PipelineOptions) -> int:
    """The most that the job may use, or 0 if it has no limit. A machine type's name holds its number of cores."""
    workers = options.view_as(WorkerOptions)
    cores = re.search(r"(?:^|-)[a-z]+-(\d+)", workers.machine_type or "")
    return int(workers.max_num_workers or workers.num_workers or 0) * (int(cores[1]) if cores else 1)
