"""Training material: excerpts of spectrogram spliced end to end, with their labels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.audio.labelled import Label
from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.audio.spectrogram import Grid
from birdseg_transforms.phrases.spectra import Spectra

_GAP_S = 0.2


@dataclass(frozen=True, slots=True)
class Source:
    """Where an example was marked."""

    recording: str
    label: Label


@dataclass(frozen=True, slots=True)
class Mark:
    """A label at its time in a clip or reel. Only a mark with a `source` is learnt as an example."""

    start_s: float
    end_s: float
    name: str
    wrong: bool = False
    source: Source | None = None

    def moved(self, by_s: float, scale: float = 1.0) -> "Mark":
        return Mark((self.start_s + by_s) * scale, (self.end_s + by_s) * scale, self.name, self.wrong, self.source)


@dataclass(frozen=True)
class Clip:
    """`power` is (bands, frames), in multiples of `floor`, (bands, 1). In a `complete` clip every phrase is marked."""

    power: Floats
    marks: list[Mark]
    complete: bool
    floor: Floats


class Reel:
    """One sweep of a template covers all its clips."""

    def __init__(self, clips: Iterable[Clip], grid: Grid, *, contrast: bool) -> None:
        gap = np.zeros((grid.bands, grid.frames_in(_GAP_S)), np.float32)
        powers, edges, complete = [gap], [gap.shape[1]], []
        self.grid = grid
        self.marks: list[Mark] = []
        self._floors: list[Floats] = []
        for clip in clips:
            powers += [clip.power, gap]
            self.marks += [mark.moved(edges[-1] * grid.hop_s) for mark in clip.marks]
            self._floors.append(clip.floor)
            complete.append(clip.complete)
            edges.append(edges[-1] + clip.power.shape[1] + gap.shape[1])
        self.spectra = Spectra(np.concatenate(powers, axis=1), contrast=contrast)
        self._complete = np.array(complete, np.bool_)
        self._starts = np.array(edges)
        self._gap = gap.shape[1]
        self._edges_s = np.array(edges[1:-1]) * grid.hop_s - _GAP_S / 2

    @cached_property
    def heard_bands(self) -> int:
        """The number of bands below the highest Nyquist frequency."""
        return int(self.spectra.power.any(axis=1).cumsum().argmax()) + 1

    def powers(self) -> Iterator[Floats]:
        """Each clip's spectrogram as it was recorded."""
        for (first, end), floor in zip(pairwise(self._starts), self._floors, strict=True):
            yield self.spectra.power[:, first : end - self._gap] * floor

    def locate(self, times_s: NDArray[np.float64]) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """For each time, the number of its clip and the time at which that clip starts."""
        clips = self._edges_s.searchsorted(times_s)
        return clips, self._starts[clips] * self.grid.hop_s

    def is_complete_at(self, times_s: NDArray[np.float64]) -> NDArray[np.bool_]:
        return np.asarray(self._complete[self._edges_s.searchsorted(times_s)], np.bool_)

    def examples(self, name: str, *, wrong: bool = False) -> list[Mark]:
        return [mark for mark in self.marks if mark.source and mark.wrong == wrong and mark.name == name]

    def around(self, example: Mark, margin_s: float) -> Clip:
        """An example with its surroundings. It is the clip's first mark, and the only one with a source."""
        first = max(0, self.grid.frames_in(example.start_s - margin_s))
        start_s, end_s = first * self.grid.hop_s, example.end_s + margin_s
        others = [
            Mark(mark.start_s, mark.end_s, mark.name, mark.wrong)
            for mark in self.marks
            if mark.end_s > start_s and mark.start_s < end_s and mark is not example
        ]
        clip = self._edges_s.searchsorted(example.start_s)
        marks = [mark.moved(-start_s) for mark in [example, *others]]
        power = self.spectra.power[:, first : self.grid.frames_in(end_s)]
        return Clip(power, marks, bool(self._complete[clip]), self._floors[clip])
