"""The segmentation model that users train, save and broadcast."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import ClassVar, Self, cast

from numpy.typing import ArrayLike

from birdseg_transforms import storage
from birdseg_transforms.analyser import DICTIONARY, Analyser
from birdseg_transforms.audio.shards import Shard, sound_shards
from birdseg_transforms.audio.sound import Sound
from birdseg_transforms.audio.spectrogram import Grid
from birdseg_transforms.blas import one_blas_thread
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.method import DEFAULT_THRESHOLD, Method
from birdseg_transforms.model_file import ModelFile
from birdseg_transforms.segmentation.adaptive import AdaptiveScorer
from birdseg_transforms.segmentation.format1.scorer import Format1Scorer
from birdseg_transforms.segmentation.paper import PaperScorer
from birdseg_transforms.segmentation.segments import FRAME_S, Segment, find_segments, join_segments

Scorer = AdaptiveScorer | PaperScorer | Format1Scorer
_SCORERS: dict[tuple[int, str], type[Scorer]] = {
    (1, Method.ADAPTIVE): Format1Scorer,
    (1, Method.PAPER): PaperScorer,
    (2, Method.ADAPTIVE): AdaptiveScorer,
    (2, Method.PAPER): PaperScorer,
}
_COST = {Method.ADAPTIVE: 2.1e-4, Method.PAPER: 1e-3}


@dataclass(frozen=True, eq=False)
class Dictionary(Analyser):
    """The dominant directions of bird sound, and the means to find them in a recording.

    >>> samples, sample_rate = soundfile.read("dawn.wav")
    >>> for segment in Dictionary.default().segment(samples, sample_rate):
    ...     print(segment.start_s, segment.end_s, segment.peak_hz)
    """

    table: ClassVar[str] = "segments"
    row_type: ClassVar[type] = Segment

    scorer: Scorer
    file: ModelFile

    @classmethod
    def of(cls, scorer: AdaptiveScorer | PaperScorer) -> Self:
        return cls(scorer, ModelFile(DICTIONARY, {"method": scorer.method}, scorer.arrays))

    @classmethod
    @cache
    def default(cls, method: Method | str = Method.ADAPTIVE) -> Self:
        """The dictionary that ships with birdseg."""
        return cls.from_bytes((files(__package__) / "builtin" / f"{Method(method)}.dictionary").read_bytes())

    @classmethod
    def load(cls, url: storage.Url) -> Self:
        return cls.from_bytes(storage.read_bytes(url), storage.canonical_uri(url))

    @classmethod
    def from_bytes(cls, data: bytes, source: str = "the model") -> Self:
        return cls.from_file(ModelFile.from_bytes(data, DICTIONARY, source), source)

    @classmethod
    def from_file(cls, model: ModelFile, source: str) -> Self:
        try:
            return cls(_SCORERS[model.version, model.fields["method"]].from_arrays(model.arrays), model)
        except (KeyError, TypeError, ValueError) as error:
            raise BirdsegError(f"{source} is damaged: its arrays do not make a dictionary") from error

    def save(self, url: storage.Url) -> None:
        storage.write_bytes(url, self.to_bytes())

    def to_bytes(self) -> bytes:
        return self.file.to_bytes()

    @cached_property
    def id(self) -> str:
        return self.file.id

    @property
    def method(self) -> Method:
        return self.scorer.method

    @property
    def cost(self) -> float:
        return _COST[self.method]

    @property
    def grids(self) -> tuple[Grid, ...]:
        return (self.scorer.grid,)

    def segment(self, samples: ArrayLike, sample_rate: int, *, threshold: float = DEFAULT_THRESHOLD) -> list[Segment]:
        """The vocalizations in `samples`, of shape (samples,) or (samples, channels), in order of time."""
        shards = sound_shards(Sound.of(samples, sample_rate), self.grids)
        with one_blas_thread():
            return self.join(self.detect_shard(shard, threshold) for shard in shards)

    def detect_shard(self, shard: Shard, threshold: float) -> list[Segment]:
        """The segments between a shard's edges, for `join`."""
        if shard.powers[self.scorer.grid].shape[1] * self.scorer.grid.hop_s < FRAME_S:
            return []
        return find_segments(self.scorer.score(shard), self.scorer.grid, shard.start_s, threshold)

    def join(self, parts: Iterable[list[Segment]]) -> list[Segment]:
        return join_segments(parts)


def builtin_scorer() -> AdaptiveScorer:
    return cast(AdaptiveScorer, Dictionary.default().scorer)
