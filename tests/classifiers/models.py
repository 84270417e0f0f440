"""Tiny classifiers. Each class's output is its weight times the window's mean power, plus its bias."""

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as lite
from onnx import TensorProto, helper, numpy_helper

LINES = ["Troglodytes troglodytes_Eurasian Wren", "Turdus merula_Eurasian Blackbird", "Noise_Noise"]
# On `birdsong`, the first is heard in any window with a song, the second never, and the third only in the others.
WEIGHTS, BIASES = np.float32([4_000, 0, -4_000]), np.float32([-2, -6, 2])


def reference_scores(window):
    return 1 / (1 + np.exp(-(WEIGHTS * np.mean(np.square(window)) + BIASES)))


def onnx_model(samples=144_000, *, sigmoid=False, ballast_mb=0):
    """`samples` may be a name, for a model that takes any length."""
    constants = {"weights": WEIGHTS[np.newaxis], "biases": BIASES}
    nodes = [
        helper.make_node("Mul", ["audio", "audio"], ["squares"]),
        helper.make_node("ReduceMean", ["squares"], ["power"], axes=[1]),
        helper.make_node("Gemm", ["power", "weights", "biases"], ["sums"]),
        helper.make_node("Sigmoid" if sigmoid else "Identity", ["sums"], ["classes"]),
    ]
    if ballast_mb:
        constants["ballast"] = np.random.default_rng(0).random(ballast_mb * 250_000, np.float32)
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("audio", TensorProto.FLOAT, ["batch", samples])],
        [helper.make_tensor_value_info("classes", TensorProto.FLOAT, ["batch", len(LINES)])],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    onnx.checker.check_model(model)
    return model.SerializeToString()


def tflite_model(samples=144_000):
    shapes = {"audio": [1, samples], "squares": [1, samples], "means": [1, samples], "power": [1, 1]}
    shapes |= {"weights": [3, 1], "biases": [3], "classes": [1, 3]}
    constants = {"means": np.full(samples, 1 / samples, np.float32), "weights": WEIGHTS, "biases": BIASES}
    codes = [lite.BuiltinOperator.SQUARE, lite.BuiltinOperator.FULLY_CONNECTED]

    def made(kind, **values):
        vars(one := kind()).update(values)
        return one

    def dense(inputs, output):
        options = {
            "builtinOptionsType": lite.BuiltinOptions.FullyConnectedOptions,
            "builtinOptions": lite.FullyConnectedOptionsT(),
        }
        return made(lite.OperatorT, opcodeIndex=1, inputs=inputs, outputs=[output], **options)

    tensors = [
        made(lite.TensorT, name=name, shape=shape, buffer=[*constants].index(name) + 1 if name in constants else 0)
        for name, shape in shapes.items()
    ]
    operators = [made(lite.OperatorT, inputs=[0], outputs=[1]), dense([1, 2, -1], 3), dense([3, 4, 5], 6)]
    model = made(
        lite.ModelT,
        version=3,
        operatorCodes=[made(lite.OperatorCodeT, builtinCode=code, deprecatedBuiltinCode=code) for code in codes],
        subgraphs=[made(lite.SubGraphT, tensors=tensors, inputs=[0], outputs=[6], operators=operators)],
        buffers=[lite.BufferT(), *(made(lite.BufferT, data=array.view(np.uint8)) for array in constants.values())],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def saved(folder, model=None, lines=LINES, name="tiny.onnx"):
    """The keywords of `index`."""
    (folder / name).write_bytes(model or onnx_model())
    (folder / f"{name}.txt").write_text("\n".join(lines), "utf-8")
    return {"classifier": folder / name, "classifier_labels": folder / f"{name}.txt"}


def flags(keywords):
    return [word for name, value in keywords.items() for word in (f"--{name.replace('_', '-')}", str(value))]
