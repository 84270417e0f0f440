"""onnxruntime as birdseg uses it: on one thread, in silence."""

import os
from typing import Any

_FATAL_ONLY = 4


def onnx_session(graph: bytes) -> Any:
    # Its official builds report to their maker unless this is set before the import.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # It would keep a plan for every length of recording that it meets.
    options.enable_mem_pattern = False
    options.log_severity_level = _FATAL_ONLY
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"], enable_fallback=False)
