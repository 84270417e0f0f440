"""Models travel as the bytes of their files, and are unpacked once in each process."""

import os
import threading
from dataclasses import dataclass, field, fields
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from birdseg_transforms.analyser import BUILT_IN, DICTIONARY, EMBEDDER, EMBEDDING_VERSION, Analyser, load_analyser
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.lake.models import Model
from birdseg_transforms.method import Method
from birdseg_transforms.model_file import ModelFile
from birdseg_transforms.storage import canonical_uri, file_name, read_bytes

_ARROW_TYPES: dict[Any, str] = {float: "float64", int: "int64", str: "string", bool: "bool", bytes: "binary"}
_EMBEDDER_NAME = "notes"
_unpacking = threading.Lock()


@dataclass(frozen=True)
class Packed:
    """A model's file. `source` says where it is from, and is empty if it was given as an object."""

    kind: str
    source: str = field(compare=False)
    data: bytes = field(repr=False)

    @classmethod
    def of(cls, model: Any, kind: str) -> "Packed":
        """From a URL or an analyser."""
        if isinstance(model, Packed):
            return model
        if isinstance(model, str | os.PathLike):
            return cls(kind, canonical_uri(model), read_bytes(model))
        if getattr(getattr(model, "file", None), "kind", None) != kind:
            raise BirdsegError(f"expected a {kind} or its URL, not a {type(model).__name__}")
        return cls(kind, "", model.file.to_bytes())

    @classmethod
    def built_in(cls, method: str) -> "Packed":
        folder = files("birdseg_transforms") / "segmentation" / "builtin"
        return cls(DICTIONARY, BUILT_IN, (folder / f"{method}.dictionary").read_bytes())

    @classmethod
    @cache
    def built_in_embedder(cls) -> "Packed":
        """It holds the network of the built-in dictionary."""
        arrays = ModelFile.from_bytes(cls.built_in(Method.ADAPTIVE).data, DICTIONARY, BUILT_IN).arrays
        network = {name: arrays[name] for name in ("graph", "projection")}
        return cls(
            EMBEDDER, _EMBEDDER_NAME, ModelFile(EMBEDDER, {"embedding_version": EMBEDDING_VERSION}, network).to_bytes()
        )


def unpack(packed: Packed) -> Analyser:
    with _unpacking:
        return _unpacked(packed)


@lru_cache(maxsize=64)
def _unpacked(packed: Packed) -> Analyser:
    return load_analyser(packed.kind, packed.data, packed.source or "the model")


def describe(packed: Packed) -> Model:
    """Raises unless the file is whole and of its kind."""
    analyser = unpack(packed)
    model_id = analyser.file.id
    return Model(
        id=model_id,
        kind=packed.kind,
        name=file_name(packed.source) or model_id,
        format_version=analyser.file.version,
        method=str(analyser.method),
        table=analyser.table,
        columns={one.name: _ARROW_TYPES[one.type] for one in fields(analyser.row_type)},
        labels=list(analyser.labels),
        cost=analyser.cost,
    )
