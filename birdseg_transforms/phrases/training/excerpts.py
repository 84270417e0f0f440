"""Choosing and reading the parts of labelled recordings that training needs, however long they are."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from birdseg_transforms.audio.activity import FILLED_SHARE, floor_under_call
from birdseg_transforms.audio.labelled import Label, LabelledRecording
from birdseg_transforms.audio.noise_floor import noise_floor
from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.audio.spectrogram import Grid, band_power
from birdseg_transforms.method import MAX_PHRASE_S, MIN_PHRASE_S
from birdseg_transforms.phrases.training.dataset import Annotation, ExampleOrigin, LabelledSpectrogram
from birdseg_transforms.sampling import evenly_spaced

_MAX_EXAMPLES = 150
_ALWAYS_KEPT_EXAMPLES = 8
# Memory is bounded by these two: whole tiles of the recordings, and the examples that lie outside those.
TILES_BUDGET_S = 600
_EXAMPLES_BUDGET_S = 900
_TILE_S = 30
_CONTEXT_S = 1.2
_FLOOR_REACH_S = 5


@dataclass(frozen=True)
class Excerpt:
    recording: LabelledRecording
    start_s: float
    end_s: float
    examples: frozenset[Label]

    def read(self, grid: Grid, *, contrast: bool, complete: bool) -> LabelledSpectrogram:
        recording = self.recording
        lead = grid.frames_in(min(self.start_s, _FLOOR_REACH_S))
        sound = recording.read(self.start_s - lead * grid.hop_s, min(recording.duration_s, self.end_s + _FLOOR_REACH_S))
        power = band_power(sound, grid)
        floor = self._floor(power, grid) if contrast else np.ones((grid.bands, 1), np.float32)
        duration_s = self.end_s - self.start_s
        annotations = [
            Annotation(
                max(0, label.start_s - self.start_s),
                min(duration_s, label.end_s - self.start_s),
                label.name,
                label.wrong,
                ExampleOrigin(recording.name, label) if label in self.examples else None,
            )
            for label in dict.fromkeys(recording.labels)
            if label.end_s > self.start_s and label.start_s < self.end_s
        ]
        complete = complete and not recording.partly_labelled
        return LabelledSpectrogram(
            power[:, lead : lead + grid.frames_in(duration_s)] / floor, annotations, complete, floor
        )

    def _floor(self, power: Floats, grid: Grid) -> Floats:
        """Where examples fill most of what was read, as in a clip, the usual floor would lie inside them."""
        marked_s = sum(label.end_s - label.start_s for label in self.examples)
        if power.any() and marked_s > FILLED_SHARE * power.shape[1] * grid.hop_s:
            return floor_under_call(power)
        return noise_floor(power)


def is_usable(label: Label) -> bool:
    return MIN_PHRASE_S <= round(label.end_s - label.start_s, 6) <= MAX_PHRASE_S


def distinct_labels(recording: LabelledRecording) -> list[Label]:
    """The usable labels. Of two that mark one sound, such as an example and a verdict on it, the longer stays."""
    kept: list[Label] = []
    for label in sorted(filter(is_usable, recording.labels), key=lambda one: (one.name, one.wrong, one.start_s)):
        if kept and _same_sound(kept[-1], label):
            kept[-1] = max(kept[-1], label, key=lambda one: one.end_s - one.start_s)
        else:
            kept.append(label)
    return kept


def choose_excerpts(recordings: Sequence[LabelledRecording], tiles_s: float = TILES_BUDGET_S) -> list[Excerpt]:
    """Choose what to read: tiles of about 30 s from all over the recordings, and some labels of each class.

    The labels are examples and wrong verdicts. One that lies in no chosen tile gets a short excerpt of its own.
    """
    tiles = [
        (number, float(start_s), float(end_s))
        for number, recording in enumerate(recordings)
        for start_s, end_s in pairwise(np.linspace(0, recording.duration_s, 2 + int(recording.duration_s / _TILE_S)))
    ]
    share = tiles_s / max(tiles_s, sum(recording.duration_s for recording in recordings))
    tiles_of: dict[int, list[tuple[float, float]]] = defaultdict(list)
    for number, start_s, end_s in evenly_spaced(tiles, round(share * len(tiles))):
        tiles_of[number].append((start_s, end_s))
    labels_of: dict[int, set[Label]] = defaultdict(set)
    for number, label in _chosen_labels(recordings, rationed=share < 1):
        labels_of[number].add(label)

    excerpts = []
    for number, recording in enumerate(recordings):
        left = labels_of[number]
        for start_s, end_s in tiles_of[number]:
            inside = frozenset(label for label in left if start_s <= label.start_s and label.end_s <= end_s)
            excerpts.append(Excerpt(recording, start_s, end_s, inside))
            left -= inside
        audible = (label for label in left if label.start_s < recording.duration_s)
        for label in sorted(audible, key=lambda one: (one.start_s, one.name, one.wrong)):
            start_s, end_s = max(0, label.start_s - _CONTEXT_S), min(recording.duration_s, label.end_s + _CONTEXT_S)
            excerpts.append(Excerpt(recording, start_s, end_s, frozenset([label])))
    return excerpts


def _chosen_labels(recordings: Sequence[LabelledRecording], *, rationed: bool) -> Iterator[tuple[int, Label]]:
    groups: dict[tuple[str, bool], list[tuple[int, Label]]] = defaultdict(list)
    for number, recording in enumerate(recordings):
        for label in distinct_labels(recording):
            groups[label.name, label.wrong].append((number, label))
    seconds_left = float(_EXAMPLES_BUDGET_S) if rationed else np.inf
    # Small groups go first and leave what they do not need to the large ones.
    for done, group in enumerate(sorted(groups.values(), key=len)):
        each_s = 2 * _CONTEXT_S + float(np.mean([label.end_s - label.start_s for _, label in group]))
        affordable = seconds_left / (len(groups) - done) / each_s
        chosen = evenly_spaced(group, int(np.clip(affordable, _ALWAYS_KEPT_EXAMPLES, _MAX_EXAMPLES)))
        seconds_left -= each_s * len(chosen)
        yield from chosen


def _same_sound(earlier: Label, later: Label) -> bool:
    shared_s = min(earlier.end_s, later.end_s) - later.start_s
    shorter_s = min(earlier.end_s - earlier.start_s, later.end_s - later.start_s)
    return (earlier.name, earlier.wrong) == (later.name, later.wrong) and shared_s > shorter_s / 2
