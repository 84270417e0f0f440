"""The network in PyTorch. Maps are (scenes, channels, bands or zones, time)."""

import io
import warnings

import numpy as np
import onnx
import torch
from onnx.reference import ReferenceEvaluator
from torch import Tensor, nn
from torch.nn import functional

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.audio.spectrogram import STANDARD_GRID
from birdseg_transforms.segmentation.contrast import FRAMES_PER_STEP, LEVELS
from birdseg_transforms.segmentation.network import INPUTS, OUTPUTS, ZONES

Pair = tuple[int, int]

CHANNELS = 32
_CONTEXT_CHANNELS = 80
_EDGE_CHANNELS = 16


class TorchNetwork(nn.Module):
    """Directional embeddings, read by layers that keep frequency, then over seconds, then at 10 ms for the edges."""

    atoms: Tensor

    def __init__(self, atoms: Floats) -> None:
        super().__init__()
        self.register_buffer("atoms", torch.from_numpy(np.array(atoms[:, np.newaxis])))
        self.shapes = _Convolution(len(atoms), CHANNELS, (3, 3), stride=(2, 2), padding=(1, 1))
        self.levels = _Convolution(LEVELS, CHANNELS, (6, 1), stride=(4, 1), padding=(1, 0))
        self.zones = _Convolution(CHANNELS, CHANNELS, (3, 3), stride=(2, 1), padding=(1, 1))
        self.notes = nn.Sequential(*(_Residual(CHANNELS, dilation) for dilation in (2, 4)))
        self.salience = _Readout(CHANNELS)
        self.context = nn.Sequential(
            _Convolution(CHANNELS, _CONTEXT_CHANNELS, (ZONES, 2), stride=(1, 2)),
            nn.ReLU(),
            nn.Dropout2d(0.05),
            *(_Residual(_CONTEXT_CHANNELS, dilation) for dilation in (1, 2, 4, 8, 16)),
            nn.Conv2d(_CONTEXT_CHANNELS, CHANNELS * ZONES, 1),
        )
        self.zone_odds = _Readout(CHANNELS)
        self.summary = nn.Conv2d(CHANNELS, _EDGE_CHANNELS, (ZONES, 1))
        self.strengths = _Convolution(2 * ZONES, _EDGE_CHANNELS, (1, 3), padding=(0, 1))
        self.edges = nn.Sequential(
            nn.ReLU(), *(_Residual(_EDGE_CHANNELS, dilation) for dilation in (1, 3)), _Readout(_EDGE_CHANNELS)
        )

    def forward(self, contrast: Tensor, levels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The fields of `Activations`, each with a first axis of scenes."""
        padding = [(size - 2) // 2 for size in self.atoms.shape[2:]]
        embedding = functional.conv2d(contrast, self.atoms, stride=2, padding=padding).relu()
        notes = self.notes(self.zones((self.shapes(embedding) + self.levels(levels)).relu()).relu())
        context = _repeated(self.context(notes).reshape(len(notes), CHANNELS, ZONES, -1), 2)
        informed = (notes + context).relu()
        zone_odds = self.zone_odds(informed)

        strengths = contrast.reshape(len(contrast), 1, ZONES, STANDARD_GRID.bands // ZONES, -1).amax(dim=3)
        strengths = torch.cat([strengths, strengths * _repeated(zone_odds.sigmoid(), FRAMES_PER_STEP)], dim=2)
        edges = self.strengths(strengths.transpose(1, 2)) + _repeated(self.summary(informed), FRAMES_PER_STEP)
        return self.edges(edges).flatten(1), zone_odds[:, 0], notes * self.salience(notes).sigmoid()

    def to_onnx(self) -> bytes:
        file, example = io.BytesIO(), tuple(map(torch.from_numpy, _example(16)))
        time_axes = dict(zip([*INPUTS, *OUTPUTS], [3, 3, 1, 2, 3], strict=True))
        # The newer exporter stores the paths of the source files in the model.
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                self.eval(),
                example,
                file,
                input_names=INPUTS,
                output_names=OUTPUTS,
                dynamic_axes={name: {axis: f"{name}_time"} for name, axis in time_axes.items()},
                opset_version=17,
                dynamo=False,
            )
        return _with_named_axes(file.getvalue())


def _with_named_axes(graph: bytes) -> bytes:
    """onnxruntime fuses a sum into a convolution only if it is told that both terms have one length."""
    model = onnx.load_from_string(graph)
    short, long = (_inner_shapes(model, steps) for steps in (2, 4))
    for name, shape in short.items():
        axes = [size if size == other else f"{size} per 2 steps" for size, other in zip(shape, long[name], strict=True)]
        model.graph.value_info.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, axes))
    return bytes(model.SerializeToString())


def _inner_shapes(model: onnx.ModelProto, steps: int) -> dict[str, tuple[int, ...]]:
    """Of the terms of every sum."""
    terms = [name for node in model.graph.node if node.op_type == "Add" for name in node.input]
    results = ReferenceEvaluator(model).run(None, dict(zip(INPUTS, _example(steps), strict=True)), intermediate=True)
    return {name: results[name].shape for name in terms if results[name].ndim == 4}


def _example(steps: int) -> tuple[Floats, Floats]:
    shapes = (1, 1, STANDARD_GRID.bands, steps * FRAMES_PER_STEP), (1, LEVELS, STANDARD_GRID.bands, steps)
    return np.zeros(shapes[0], np.float32), np.zeros(shapes[1], np.float32)


class _Residual(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.layer = _Convolution(channels, channels, (1, 3), padding=(0, dilation), dilation=dilation)

    def forward(self, state: Tensor) -> Tensor:
        return functional.relu(state + self.layer(state))


class _Readout(nn.Conv2d):
    """A weighted sum of the channels. As a convolution, onnxruntime would compute 16 such sums and keep one."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, 1, 1)

    def forward(self, state: Tensor) -> Tensor:
        scenes, channels, rows = map(int, state.shape[:3])
        sums = self.weight.flatten(1) @ state.reshape(scenes, channels, -1) + self.bias
        return sums.reshape(scenes, 1, rows, -1)


class _Convolution(nn.Module):
    """Followed by batch normalization. Its weight is kept as a matrix, which is what Muon takes."""

    def __init__(
        self, inputs: int, outputs: int, size: Pair, stride: Pair = (1, 1), padding: Pair = (0, 0), dilation: int = 1
    ) -> None:
        super().__init__()
        self._shape, self._layout = (outputs, *size, inputs), (stride, padding, (1, dilation))
        self.weight = nn.Parameter(nn.init.kaiming_uniform_(torch.empty(outputs, inputs * size[0] * size[1]), a=2))
        self.scale = nn.BatchNorm2d(outputs)

    def forward(self, state: Tensor) -> Tensor:
        weight = self.weight.view(self._shape).permute(0, 3, 1, 2)
        return self.scale(functional.conv2d(state, weight, None, *self._layout))


def _repeated(state: Tensor, times: int) -> Tensor:
    return functional.interpolate(state, scale_factor=(1.0, float(times)))
