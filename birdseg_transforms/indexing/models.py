"""Models travel to workers as the bytes of their files, and are loaded once in each process."""

import os
import pickle
import re
import threading
from dataclasses import dataclass, field, fields, replace
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, get_type_hints

import cloudpickle

from birdseg_transforms.analyser import (
    BUILT_IN,
    CLASSIFIER,
    CUSTOM,
    DICTIONARY,
    EMBEDDER,
    EMBEDDING_VERSION,
    Analyser,
    load_analyser,
)
from birdseg_transforms.classifiers.options import ClassifierOptions
from birdseg_transforms.classifiers.packing import classifier_file
from birdseg_transforms.custom import CustomAnalyser
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.lake.models import Model
from birdseg_transforms.lake.schemas import ADDED_COLUMNS, Table
from birdseg_transforms.method import Method
from birdseg_transforms.model_file import ModelFile
from birdseg_transforms.storage import canonical_uri, file_name, read_bytes

# A larger model is not carried by the job. Dataflow refuses a graph of over 10 MB, and Flink such a message.
MAX_CARRIED_BYTES = 4_000_000
_ARROW_TYPES: dict[Any, str] = {float: "float64", int: "int64", str: "string", bool: "bool", bytes: "binary"}
_ARROW_TYPES |= {kind | None: name for kind, name in _ARROW_TYPES.items()}
_TABLE_NAME = re.compile("[a-z][a-z0-9_]{0,62}")
_EMBEDDER_NAME = "notes"
_loading = threading.Lock()


@dataclass(frozen=True)
class Packed:
    """A model in the form that is sent to workers: the bytes of its file.

    `source` says where it came from, and is empty if it was given as an object. A large model is first put at a URI
    that never changes: then `stored` holds that URI, and `data` is empty.

    `code` is a user's own analyser, pickled. It goes with the job, and never into a lake.
    """

    kind: str
    source: str = field(compare=False)
    data: bytes = field(repr=False)
    stored: str = ""
    code: bytes = field(default=b"", repr=False)

    @classmethod
    def of(cls, model: Any, kind: str) -> Packed:
        """From a URL, an analyser, or a classifier's options."""
        if isinstance(model, Packed):
            return model
        if isinstance(model, ClassifierOptions):
            file = classifier_file(model, cls.built_in(Method.ADAPTIVE).data)
            return cls(CLASSIFIER, canonical_uri(model.classifier or ""), file.to_bytes())
        if kind == CUSTOM:
            if not isinstance(model, CustomAnalyser):
                raise BirdsegError(f"an analyser is an instance of a subclass of CustomAnalyser, and not {model!r:.80}")
            try:
                return cls(kind, type(model).__name__, model.identity().to_bytes(), code=cloudpickle.dumps(model))
            except (pickle.PicklingError, TypeError) as error:
                raise BirdsegError(
                    f"{type(model).__name__} cannot be sent to workers: make such things in its setup ({error})"
                ) from None
            except NameError as error:
                raise BirdsegError(
                    f"{type(model).__name__} cannot be sent to workers: import {error.name}, or put it in quotes"
                ) from None
        if isinstance(model, str | os.PathLike):
            return cls(kind, canonical_uri(model), read_bytes(model))
        if getattr(getattr(model, "file", None), "kind", None) != kind:
            raise BirdsegError(f"expected a {kind} or its URL, not a {type(model).__name__}")
        return cls(kind, "", model.file.to_bytes())

    @classmethod
    def built_in(cls, method: str) -> Packed:
        folder = files("birdseg_transforms") / "segmentation" / "builtin"
        return cls(DICTIONARY, BUILT_IN, (folder / f"{method}.dictionary").read_bytes())

    @classmethod
    @cache
    def built_in_embedder(cls) -> Packed:
        """It holds the network of the built-in dictionary."""
        arrays = ModelFile.from_bytes(cls.built_in(Method.ADAPTIVE).data, DICTIONARY, BUILT_IN).arrays
        network = {name: arrays[name] for name in ("graph", "projection")}
        file = ModelFile(EMBEDDER, {"embedding_version": EMBEDDING_VERSION}, network)
        return cls(EMBEDDER, _EMBEDDER_NAME, file.to_bytes())

    @property
    def is_large(self) -> bool:
        return len(self.data) > MAX_CARRIED_BYTES

    def stored_at(self, uri: str) -> Packed:
        return replace(self, data=b"", stored=uri)

    def with_data(self) -> Packed:
        return replace(self, data=read_bytes(self.stored), stored="") if self.stored else self


def load_cached(packed: Packed) -> Analyser:
    with _loading:
        return _cached(packed)


@lru_cache(maxsize=64)
def _cached(packed: Packed) -> Analyser:
    return _load(packed)


def _load(packed: Packed) -> Analyser:
    if packed.kind != CUSTOM:
        return load_analyser(packed.kind, packed.with_data().data, packed.source or "the model")
    try:
        analyser: CustomAnalyser = pickle.loads(packed.code)
        analyser.setup()
    except Exception as error:
        raise BirdsegError(f"{packed.source} cannot be set up on a worker: {type(error).__name__}: {error}") from error
    return analyser


def describe(packed: Packed) -> Model:
    """Load a model, and return what a lake records of it. Raises if the file is damaged or of another kind."""
    analyser = _load(packed) if packed.is_large else load_cached(packed)
    file = ModelFile.from_bytes(packed.data, CUSTOM, packed.source) if packed.kind == CUSTOM else analyser.file
    model_id, details = file.id, dict(analyser.details)
    model = Model(
        id=model_id,
        kind=packed.kind,
        name=file_name(packed.source) or model_id,
        format_version=file.version,
        method=str(analyser.method),
        table=analyser.table,
        columns=_columns(analyser.row_type),
        labels=list(analyser.labels),
        cost=analyser.cost,
        threshold=details.pop("threshold", 0),
        scientific_names=details.pop("scientific_names", ()),
        details=details,
    )
    if model.kind == CUSTOM:
        _check_own_table(model)
    return model


def _columns(row_type: type) -> dict[str, str]:
    hints = get_type_hints(row_type)
    if odd := [one.name for one in fields(row_type) if hints[one.name] not in _ARROW_TYPES]:
        raise BirdsegError(
            f"{row_type.__name__}.{odd[0]} has to be a float, int, str, bool or bytes, or one of them or None"
        )
    return {one.name: _ARROW_TYPES[hints[one.name]] for one in fields(row_type)}


def _check_own_table(model: Model) -> None:
    if not _TABLE_NAME.fullmatch(str(model.table)) or model.table in (*Table, "segment", "note", "phrase"):
        raise BirdsegError(
            f"{model.name} needs a table of its own, in lower-case letters, digits and _, and not {model.table!r}"
        )
    if (model.columns.get("start_s"), model.columns.get("end_s")) != ("float64",) * 2:
        raise BirdsegError(f"the rows of {model.name} need the fields start_s and end_s, as floats")
    if taken := sorted(model.columns.keys() & ADDED_COLUMNS):
        raise BirdsegError(f"the rows of {model.name} cannot have the field {taken[0]}: birdseg adds that column")
