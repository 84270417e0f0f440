"""Keeping a recording's samples on disk while it is analysed, to cut excerpts from afterwards."""

from dataclasses import dataclass
from typing import BinaryIO, ClassVar

import numpy as np

from birdseg_transforms.analyser import CUSTOM, Analyser
from birdseg_transforms.audio.shards import Shard
from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.lake.models import Model
from birdseg_transforms.lake.rows import RecordingRows

_SAMPLE_BYTES = 4


@dataclass(frozen=True)
class _Stretch:
    """Counted in samples of the spool."""

    first: int
    end: int


class SampleSpool(Analyser):
    """Writes the samples of each shard to a temporary file.

    It poses as an analyser so that the recording is still read only once. Its rows say where in the file each recording
    lies.
    """

    table: ClassVar[str] = "spool"
    row_type: ClassVar[type] = _Stretch
    model = Model("spool", CUSTOM, "spool", 0, "", table, {"first": "int64", "end": "int64"}, [], 0)

    def __init__(self, file: BinaryIO, sample_rate: int) -> None:
        self._file, self._sample_rate, self._length = file, sample_rate, 0

    @property
    def sample_rates(self) -> tuple[int, ...]:
        return (self._sample_rate,)

    def detect_shard(self, shard: Shard, threshold: float) -> list[_Stretch]:
        first, samples = self._length, shard.own_samples(self._sample_rate)
        self._file.seek(first * _SAMPLE_BYTES)
        self._file.write(samples.data)
        self._length += len(samples)
        return [_Stretch(first, self._length)]

    def excerpt(self, recording: RecordingRows, start_s: float, length_s: float) -> Floats:
        stretches = recording.found[self.model.id]
        first = stretches["first"][0].as_py() + round(start_s * self._sample_rate)
        samples = np.zeros(round(length_s * self._sample_rate), np.float32)
        since, until = (
            max(first, stretches["first"][0].as_py()),
            min(first + len(samples), stretches["end"][-1].as_py()),
        )
        self._file.seek(since * _SAMPLE_BYTES)
        heard = np.frombuffer(self._file.read(max(0, until - since) * _SAMPLE_BYTES), np.float32)
        samples[since - first :][: len(heard)] = heard
        return samples
