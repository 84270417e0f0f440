"""Running a TFLite or an ONNX model on one window of samples, on one thread."""

import threading
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.onnx_runtime import onnx_session

_TFLITE_MAGIC = slice(4, 8), b"TFL3"
# Of a model's several outputs, the one with one of these in its name holds the classes.
_CLASS_OUTPUTS = ("logit", "label", "score", "predict")


class Runtime(Protocol):
    """`samples` is the length of the model's input, or None if it takes any.

    `sizes` are those of its outputs, if they are known before it has run.
    """

    samples: int | None
    sizes: list[int] | None

    def outputs(self, window: Floats) -> dict[str, Floats]:
        """By name, each with one dimension."""


def load_runtime(model: bytes, source: str) -> Runtime:
    try:
        return _Lite(model) if model[_TFLITE_MAGIC[0]] == _TFLITE_MAGIC[1] else _Onnx(model)
    except ImportError as error:
        raise BirdsegError(
            f"{source} is a TFLite model, which needs the extra classifiers: pip install '.[classifiers]' ({error})"
        ) from None
    except _NoWaveform as error:
        raise BirdsegError(f"{source} does not take one waveform of floats: its input is {error}") from None
    except Exception as error:  # Neither runtime has a base for its errors.
        raise BirdsegError(f"{source} is no TFLite or ONNX model, or is damaged") from error


def class_output(outputs: dict[str, Floats], classes: int) -> str | None:
    """The name of the output that has one value for each class. None if that could be several."""
    fitting = [name for name, values in outputs.items() if len(values) == classes]
    named = ([name for name in fitting if word in name.lower()] for word in _CLASS_OUTPUTS)
    return next((names[0] for names in (fitting, *named) if len(names) == 1), None)


class _NoWaveform(Exception):
    pass


class _Lite:
    def __init__(self, model: bytes) -> None:
        from ai_edge_litert.interpreter import Interpreter

        self._interpreter, self._lock = Interpreter(model_content=model, num_threads=1), threading.Lock()
        inputs = self._interpreter.get_input_details()
        self._axis, self.samples = _time_axis(
            [(one["shape_signature"].tolist(), one["dtype"] == np.float32) for one in inputs]
        )
        self._input, self._length = inputs[0], 0
        stated = [int(one["shape"].prod()) for one in self._interpreter.get_output_details()]
        self.sizes = stated if self.samples else None

    def outputs(self, window: Floats) -> dict[str, Floats]:
        interpreter, shaped = self._interpreter, _shaped(window, self._axis, len(self._input["shape"]))
        with self._lock:  # An interpreter holds its tensors, and a cluster's worker has several threads.
            if self._length != len(window):
                interpreter.resize_tensor_input(self._input["index"], shaped.shape)
                interpreter.allocate_tensors()
                self._length, self._outputs = len(window), interpreter.get_output_details()
            interpreter.set_tensor(self._input["index"], shaped)
            interpreter.invoke()
            return {
                one["name"]: _dequantized(interpreter.get_tensor(one["index"]), *one["quantization"])
                for one in self._outputs
            }


class _Onnx:
    sizes: list[int] | None = None

    def __init__(self, model: bytes) -> None:
        self._session = onnx_session(model)
        inputs = self._session.get_inputs()
        self._axis, self.samples = _time_axis([(one.shape, one.type == "tensor(float)") for one in inputs])
        self._input, self._names = inputs[0], [one.name for one in self._session.get_outputs()]

    def outputs(self, window: Floats) -> dict[str, Floats]:
        found = self._session.run(None, {self._input.name: _shaped(window, self._axis, len(self._input.shape))})
        return {name: np.ravel(values) for name, values in zip(self._names, found, strict=True)}


def _time_axis(inputs: Sequence[tuple[Sequence[Any], bool]]) -> tuple[int, int | None]:
    """Its number and its length, from each input's shape and whether it holds floats. Other axes must allow a 1."""
    sizes = [size if isinstance(size, int) and size > 0 else None for size in inputs[0][0]] if inputs else []
    long = [axis for axis, size in enumerate(sizes) if size and size > 1]
    axes = long or [axis for axis, size in enumerate(sizes) if size is None][-1:]
    if len(inputs) != 1 or not inputs[0][1] or len(axes) != 1:
        raise _NoWaveform(" and ".join(f"{shape}{' of another type' * (not floats)}" for shape, floats in inputs))
    return axes[0], sizes[axes[0]]


def _shaped(window: Floats, axis: int, dimensions: int) -> Floats:
    return window.reshape([-1 if one == axis else 1 for one in range(dimensions)])


def _dequantized(values: np.ndarray, scale: float, zero: int) -> Floats:
    return np.asarray((values.ravel().astype(np.float32) - zero) * (scale or 1))
