"""As a library, birdseg leaves the process that imports it as it was, and notebooks can describe it."""

import inspect
import subprocess
import sys

import birdseg_transforms

PROGRAM = """
import gc, logging, os, signal, sys

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

# onnxruntime has no other switch for its telemetry. OpenCV, threadpoolctl and scikit-learn set the others themselves.
SET_FOR_DEPENDENCIES = {"ORT_DISABLE_TELEMETRY", "LD_LIBRARY_PATH", "KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK"}
options = PipelineOptions([], runner="FnApiRunner")


def state():
    return {
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "logging": [
            (log.getEffectiveLevel(), log.isEnabledFor(logging.WARNING), log.propagate, list(log.handlers))
            for log in map(logging.getLogger, ["", "apache_beam", "birdseg_transforms"])
        ],
        **{name: value for name, value in os.environ.items() if name not in SET_FOR_DEPENDENCIES},
        "import hooks": [hook for hook in sys.meta_path if "birdseg_transforms." in repr(hook)],
    }


before = state()

from birdseg_transforms import IndexArchive, discover

with beam.Pipeline(options=options) as pipeline:
    pipeline | IndexArchive(*sys.argv[1:])
discover(sys.argv[2])
print([name for name, value in state().items() if value != before.get(name)])
"""


def test_indexing_and_a_query_change_nothing_process_wide(archive, tmp_path):
    command = [sys.executable, "-c", PROGRAM, archive, tmp_path / "lake"]
    # Other tests run the command in this process, and so leave its variables here.
    done = subprocess.run(command, capture_output=True, text=True, check=True, env={"PATH": "/usr/bin:/bin"})
    assert done.stdout.strip() == "[]"


def test_public_names_show_their_signatures():
    public = [getattr(birdseg_transforms, name) for name in birdseg_transforms.__all__ if name != "BirdsegError"]
    signatures = {one.__name__: inspect.signature(one) for one in public}
    assert "examples" in signatures["SearchLake"].parameters
    assert "samples" in inspect.signature(birdseg_transforms.CustomAnalyser.analyse).parameters
