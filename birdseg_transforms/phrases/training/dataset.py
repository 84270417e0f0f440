"""The spectrograms that training works on, with their labels."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.audio.labelled import Label
from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.audio.spectrogram import Grid
from birdseg_transforms.phrases.spectra import Spectra

_GAP_S = 0.2
_PORTION_S = 100


@dataclass(frozen=True, slots=True)
class ExampleOrigin:
    """The recording and the label that an example came from."""

    recording: str
    label: Label


@dataclass(frozen=True, slots=True)
class Annotation:
    """A label, timed from the start of a clip or a dataset. It is learnt as an example only if it has an `origin`."""

    start_s: float
    end_s: float
    name: str
    wrong: bool = False
    origin: ExampleOrigin | None = None

    def moved(self, by_s: float, scale: float = 1.0) -> Annotation:
        return Annotation(
            (self.start_s + by_s) * scale, (self.end_s + by_s) * scale, self.name, self.wrong, self.origin
        )


@dataclass(frozen=True)
class LabelledSpectrogram:
    """One clip of training audio, with the labels that fall into it.

    `power` is (bands, frames), in multiples of the noise `floor`, (bands, 1). If the clip is `complete`, every phrase
    in it has an annotation.
    """

    power: Floats
    annotations: list[Annotation]
    complete: bool
    floor: Floats


class Dataset:
    """Clips joined end to end with short silences between them, so that one sweep of a template covers them all."""

    def __init__(self, clips: Iterable[LabelledSpectrogram], grid: Grid, *, contrast: bool) -> None:
        gap = np.zeros((grid.bands, grid.frames_in(_GAP_S)), np.float32)
        powers, edges, complete = [gap], [gap.shape[1]], []
        self.grid = grid
        self.annotations: list[Annotation] = []
        self._floors: list[Floats] = []
        for clip in clips:
            powers += [clip.power, gap]
            self.annotations += [annotation.moved(edges[-1] * grid.hop_s) for annotation in clip.annotations]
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

    def examples(self, name: str, *, wrong: bool = False) -> list[Annotation]:
        return [
            annotation
            for annotation in self.annotations
            if annotation.origin and annotation.wrong == wrong and annotation.name == name
        ]

    def around(self, example: Annotation, margin_s: float) -> LabelledSpectrogram:
        """Cut out an example with its surroundings. It is the first annotation, and the only one with an origin."""
        first = max(0, self.grid.frames_in(example.start_s - margin_s))
        start_s, end_s = first * self.grid.hop_s, example.end_s + margin_s
        others = [
            Annotation(annotation.start_s, annotation.end_s, annotation.name, annotation.wrong)
            for annotation in self.annotations
            if annotation.end_s > start_s and annotation.start_s < end_s and annotation is not example
        ]
        clip = self._edges_s.searchsorted(example.start_s)
        annotations = [annotation.moved(-start_s) for annotation in [example, *others]]
        power = self.spectra.power[:, first : self.grid.frames_in(end_s)]
        return LabelledSpectrogram(power, annotations, bool(self._complete[clip]), self._floors[clip])


def portioned(clips: Sequence[LabelledSpectrogram], grid: Grid) -> list[Dataset]:
    """As several datasets, because matching one takes several times its own memory."""
    portions = np.cumsum([clip.power.shape[1] for clip in clips]) // grid.frames_in(_PORTION_S)
    return [
        Dataset((clip for clip, _ in own), grid, contrast=True)
        for _, own in groupby(zip(clips, portions, strict=True), lambda pair: pair[1])
    ]
