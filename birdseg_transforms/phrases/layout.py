"""How a template bank is stored. Every key is spelled out here, so that no change elsewhere can alter the format.

An array is stored under its path, such as `classes/0/templates/1/region`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.analyser import TEMPLATE_BANK
from birdseg_transforms.audio.spectrogram import Grid
from birdseg_transforms.method import Method
from birdseg_transforms.model_file import ModelFile
from birdseg_transforms.phrases.features import Context
from birdseg_transforms.phrases.matcher import Matcher
from birdseg_transforms.phrases.model import PhraseClass, PhraseModel
from birdseg_transforms.phrases.snippets import Snippets
from birdseg_transforms.phrases.spectra import View
from birdseg_transforms.phrases.template import Template
from birdseg_transforms.phrases.vectors import VectorVerifier
from birdseg_transforms.phrases.verifier import Verifier
from birdseg_transforms.segmentation.network import Network

Tree = Mapping[str, Any]

_GRID = ("window_s", "hop_s", "low_hz", "high_hz", "bands", "bend_hz", "taper")
_TEMPLATE = ("reference", "region", "weights", "softness", "stiffness", "gate", "separation")
_CONTEXT = ("cells", "bands", "zones", "stereotypy")
_VERIFIER = ("supports", "weights", "bias", "gamma")
_SNIPPETS = ("pool", "low", "strokes", "weight", "neutral", "least")
_VECTOR_VERIFIER = ("zones", "direction", "bird", "weight", "similarity_weight", "bird_weight", "bias", "most_gain")


def write_layout(model: PhraseModel) -> ModelFile:
    tree = {
        "method": model.method,
        "floor_margin_s": model.floor_margin_s,
        "measures_bands": model.measures_bands,
        "own_overlap": model.own_overlap,
        "rivals": model.rivals,
        "network": model.network and model.network.arrays,
        "classes": [_class_tree(one) for one in model.classes],
    }
    arrays: dict[str, NDArray[Any]] = {}
    return ModelFile(TEMPLATE_BANK, _without_arrays(tree, "", arrays), arrays)


def read_layout(file: ModelFile) -> PhraseModel:
    tree = _with_arrays(file.fields, file.arrays)
    if file.version == 1:
        tree = _from_format_1(tree)
    return PhraseModel(
        Method(tree["method"]),
        tuple(_read_class(one) for one in tree["classes"]),
        tree["rivals"],
        tree["network"] and Network.from_arrays(tree["network"]),
        tree["floor_margin_s"],
        tree["measures_bands"],
        tree["own_overlap"],
    )


def _class_tree(one: PhraseClass) -> Tree:
    def stored(part: object, keys: tuple[str, ...]) -> Tree | None:
        return {key: getattr(part, key) for key in keys} if part else None

    return {
        "label": one.label,
        "matcher": {
            "view": {"grid": stored(one.matcher.view.grid, _GRID), "pool": one.matcher.view.pool},
            "templates": [stored(template, _TEMPLATE) for template in one.matcher.templates],
            "context": stored(one.matcher.context, _CONTEXT),
            "low_hz": one.matcher.low_hz,
            "high_hz": one.matcher.high_hz,
        },
        "verifier": stored(one.verifier, _VERIFIER),
        "vector_verifier": stored(one.vector_verifier, _VECTOR_VERIFIER),
        "snippets": stored(one.snippets, _SNIPPETS),
        "bout_weight": one.bout_weight,
    }


def _read_class(tree: Tree) -> PhraseClass:
    def read(kind: type, part: Tree | None, keys: tuple[str, ...]) -> Any:
        return part and kind(**{key: part[key] for key in keys})

    matcher = tree["matcher"]
    return PhraseClass(
        tree["label"],
        Matcher(
            View(read(Grid, matcher["view"]["grid"], _GRID), matcher["view"]["pool"]),
            tuple(read(Template, template, _TEMPLATE) for template in matcher["templates"]),
            read(Context, matcher["context"], _CONTEXT),
            matcher["low_hz"],
            matcher["high_hz"],
        ),
        read(Verifier, tree["verifier"], _VERIFIER),
        read(VectorVerifier, tree["vector_verifier"], _VECTOR_VERIFIER),
        read(Snippets, tree["snippets"], _SNIPPETS),
        tree["bout_weight"],
    )


def _from_format_1(tree: Tree) -> Tree:
    """It wraps each part in its type's name. Its classes are all rivals, and its phrases have their template's band."""

    def unwrapped(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(unwrapped, value))
        return {key: unwrapped(item) for key, item in value["fields"].items()} if isinstance(value, dict) else value

    recipe, classes = unwrapped(tree["recipe"]), unwrapped(tree["classes"])
    return {
        "method": Method.ADAPTIVE if recipe["contrast"] else Method.PAPER,
        "floor_margin_s": 8,
        "measures_bands": False,
        "own_overlap": 0.5,
        "rivals": np.full((len(classes), len(classes)), recipe["rivalry"], np.bool_),
        "network": None,
        "classes": [{**one, "vector_verifier": None, "snippets": None} for one in classes],
    }


def _without_arrays(value: Any, path: str, arrays: dict[str, NDArray[Any]]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[path] = value
        return {"array": path}
    if isinstance(value, dict):
        return {key: _without_arrays(item, f"{path}/{key}".lstrip("/"), arrays) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_arrays(item, f"{path}/{index}", arrays) for index, item in enumerate(value)]
    return value


def _with_arrays(value: Any, arrays: Mapping[str, NDArray[Any]]) -> Any:
    if isinstance(value, list | tuple):
        return tuple(_with_arrays(item, arrays) for item in value)
    if isinstance(value, dict):
        return arrays[value["array"]] if "array" in value else {k: _with_arrays(v, arrays) for k, v in value.items()}
    return value
