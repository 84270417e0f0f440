"""The phrase model that users train, save and broadcast."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from birdseg_transforms import storage
from birdseg_transforms.analyser import TEMPLATE_BANK, Analyser
from birdseg_transforms.audio.shards import Shard, sound_shards
from birdseg_transforms.audio.sound import Floats, Sound
from birdseg_transforms.audio.spectrogram import Grid
from birdseg_transforms.blas import one_blas_thread
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.method import DEFAULT_THRESHOLD, Method
from birdseg_transforms.model_file import ModelFile
from birdseg_transforms.phrases.layout import read_layout, write_layout
from birdseg_transforms.phrases.model import PhraseModel
from birdseg_transforms.phrases.overlaps import Phrase, without_overlaps

__all__ = ["Phrase", "TemplateBank", "TemplatePicture"]

_COST_OF_A_CLASS = 2.8e-5


@dataclass(frozen=True, eq=False)
class TemplatePicture:
    """A template as a reader should see it. `reference` and `region` are (bands, frames).

    `reference` is the `root`th root of power, and `band_hz` is where the class has its energy.
    """

    label: str
    reference: Floats
    region: NDArray[np.bool_]
    edges_hz: NDArray[np.float64]
    hop_s: float
    band_hz: tuple[float, float]
    root: int

    @property
    def levels_db(self) -> Floats:
        """Relative to its peak."""
        return np.asarray(10 * self.root * np.log10(np.maximum(self.reference / (self.reference.max() or 1), 1e-6)))


@dataclass(frozen=True, eq=False)
class TemplateBank(Analyser):
    """Finds known phrases.

    >>> TemplateBank.load("vireo.templates").detect(samples, 48_000)  # doctest: +SKIP
    """

    table: ClassVar[str] = "phrases"
    row_type: ClassVar[type] = Phrase

    model: PhraseModel
    file: ModelFile

    @classmethod
    def of(cls, model: PhraseModel) -> Self:
        return cls(model, write_layout(model))

    @property
    def method(self) -> Method:
        return self.model.method

    @property
    def labels(self) -> list[str]:
        return [one.label for one in self.model.classes]

    @property
    def cost(self) -> float:
        return len(self.labels) * _COST_OF_A_CLASS

    @property
    def grids(self) -> frozenset[Grid]:
        return self.model.grids

    @cached_property
    def id(self) -> str:
        return self.file.id

    def detect(self, samples: ArrayLike, sample_rate: int, *, threshold: float = DEFAULT_THRESHOLD) -> list[Phrase]:
        """The phrases in samples shaped (samples,) or (samples, channels), in order of time."""
        shards = sound_shards(Sound.of(samples, sample_rate), self.grids)
        with one_blas_thread():
            return self.join(self.detect_shard(shard, threshold) for shard in shards)

    def detect_classes(self, sound: Sound, labels: Collection[str], threshold: float) -> list[Phrase]:
        """What `detect` finds of some classes. It is faster, since of the others only likely phrases can matter."""
        thresholds = [threshold if label in labels else max(threshold, DEFAULT_THRESHOLD) for label in self.labels]
        with one_blas_thread():
            found = self.join(self.model.search(shard, thresholds) for shard in sound_shards(sound, self.grids))
        return [phrase for phrase in found if phrase.label in labels]

    def detect_shard(self, shard: Shard, threshold: float) -> list[Phrase]:
        """One shard's phrases, which may overlap each other and a neighbour's until they have been through `join`."""
        return self.model.search(shard, [threshold] * len(self.model.classes))

    def join(self, parts: Iterable[list[Phrase]]) -> list[Phrase]:
        """A recording's phrases from those of its shards."""
        return without_overlaps(
            list(chain.from_iterable(parts)), self.labels, self.model.rivals, self.model.own_overlap
        )

    def unheard(self, sample_rate: int) -> list[str]:
        """The classes whose band lies mostly above the Nyquist frequency. They are never reported."""
        return [one.label for one in self.model.classes if not one.is_heard(sample_rate)]

    def pictures(self) -> Iterator[TemplatePicture]:
        """The main template of each class."""
        root = 2 if self.method is Method.PAPER else 4
        for one in self.model.classes:
            template, view, band_hz = one.matcher.templates[0], one.matcher.view, one.matcher.band_hz
            reference, region = template.reference.T, template.region.T
            yield TemplatePicture(one.label, reference, region, view.grid.edges_hz, view.hop_s, band_hz, root)

    @classmethod
    def load(cls, url: storage.Url) -> Self:
        return cls.from_bytes(storage.read_bytes(url), source=storage.canonical_uri(url))

    def save(self, url: storage.Url) -> None:
        storage.write_bytes(url, self.to_bytes())

    def to_bytes(self) -> bytes:
        return self.file.to_bytes()

    @classmethod
    def from_bytes(cls, data: bytes, source: str = "the data") -> Self:
        file = ModelFile.from_bytes(data, TEMPLATE_BANK, source)
        try:
            return cls(read_layout(file), file)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise BirdsegError(f"{source} is a damaged {TEMPLATE_BANK}") from error
