"""The one interface behind which a run sees every model, and the kinds of model that a file can hold."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from importlib import import_module
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from birdseg_transforms.audio.shards import Shard
    from birdseg_transforms.audio.spectrogram import Grid
    from birdseg_transforms.model_file import ModelFile

DICTIONARY, TEMPLATE_BANK, EMBEDDER = "dictionary", "template bank", "embedder"
CLASSIFIER, CUSTOM = "classifier", "analyser"
# It is part of an embedder's id, so notes that cannot be compared never share one.
EMBEDDING_VERSION = 1
# The name of a model that ships with birdseg.
BUILT_IN = "built-in"
# By the kind that a model's file states. They are named and not imported, because a launcher needs none of them.
KINDS = {
    DICTIONARY: ("birdseg_transforms.segmentation.dictionary", "Dictionary"),
    TEMPLATE_BANK: ("birdseg_transforms.phrases.bank", "TemplateBank"),
    EMBEDDER: ("birdseg_transforms.notes.embedder", "Embedder"),
    CLASSIFIER: ("birdseg_transforms.classifiers.classifier", "Classifier"),
}


class AnalyserError(Exception):
    """A user's analyser has failed on one recording."""


class Analyser:
    """Turns a recording's shards into rows of `table`. `row_type` is a dataclass with `start_s` and `end_s`."""

    table: ClassVar[str]
    row_type: ClassVar[type]
    # What is stored. Its hash is the model's id.
    file: "ModelFile"

    @property
    def method(self) -> str:
        return ""

    @property
    def labels(self) -> Sequence[str]:
        """Its classes. Two models can share a table only if both have classes, and none in common."""
        return ()

    @property
    def grids(self) -> Collection["Grid"]:
        """The spectrograms that it needs."""
        return ()

    @property
    def sample_rates(self) -> Collection[int]:
        """The rates at which it needs the waveform."""
        return ()

    @property
    def cost(self) -> float:
        """Roughly the seconds of one core that it adds for each second of audio."""
        return 0

    @property
    def details(self) -> Mapping[str, Any]:
        """Facts that a lake stores with the model, so that they can be shown without loading it."""
        return {}

    def detect_shard(self, shard: "Shard", threshold: float) -> list[Any]:
        raise NotImplementedError

    def join(self, parts: Iterable[list[Any]]) -> list[Any]:
        """Merge the rows of a recording's shards into the recording's rows."""
        return list(chain.from_iterable(parts))

    def unheard(self, sample_rate: int) -> list[str]:
        """The classes that it cannot find at this sample rate."""
        return []


def load_analyser(kind: str, data: bytes, source: str) -> Analyser:
    module, name = KINDS[kind]
    analyser: Analyser = getattr(import_module(module), name).from_bytes(data, source)
    return analyser
