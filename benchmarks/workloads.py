"""Synthetic archives and labels to time birdseg on."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import soxr

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.synthetic import backgrounds
from birdseg_transforms.synthetic.birds import Whistle, mix, sing
from birdseg_transforms.synthetic.chance import log_uniform
from birdseg_transforms.synthetic.improvisation import improvise

RATE = 48_000
LOOP_S = 300
EXAMPLES_PER_CLASS = 4
_SCENE_S = 10
_DISTINCT_FILES = 60


@dataclass(frozen=True)
class Archive:
    """Files of equal length. `singers` is the number of birds at any time; with None there is digital silence."""

    files: int
    seconds: int
    rate: int = RATE
    channels: int = 1
    suffix: str = "wav"
    singers: int | None = 1

    @property
    def audio_s(self) -> int:
        return self.files * self.seconds

    def write(self, folder: Path, prefix: str = "") -> Path:
        """Files repeat as hard links once the loop of audio is used up."""
        folder.mkdir(exist_ok=True)
        loop = soxr.resample(soundscape(self.singers), RATE, self.rate)
        loop = np.column_stack([np.roll(loop, 7 * channel) for channel in range(self.channels)])
        paths = [folder / f"{prefix}{number:05}.{self.suffix}" for number in range(self.files)]
        distinct = max(1, min(_DISTINCT_FILES, LOOP_S // self.seconds))
        for number, path in enumerate(paths):
            if number >= distinct:
                os.link(paths[number % distinct], path)
                continue
            with soundfile.SoundFile(path, "w", self.rate, self.channels) as file:
                for start_s in range(number * self.seconds, (number + 1) * self.seconds):
                    file.write(loop[start_s % LOOP_S * self.rate :][: self.rate])
        return folder


@cache
def soundscape(singers: int | None) -> Floats:
    """`LOOP_S` of changing weather and invented birds. The first 30 classes are among them."""
    if singers is None:
        return np.zeros(LOOP_S * RATE, np.float32)
    rng, scenes = np.random.default_rng(1), []
    weathers = (backgrounds.hiss, backgrounds.wind, backgrounds.hiss, backgrounds.rain, backgrounds.insects)
    for number in range(LOOP_S // _SCENE_S):
        notes = [note for _ in range(singers) for note in improvise(rng, _SCENE_S, RATE)]
        notes.append((rng.uniform(0, _SCENE_S - 1), phrase(number)))
        weather = weathers[number % len(weathers)](rng, _SCENE_S, RATE)
        scenes.append(mix(weather, [(start_s, 6 * note) for start_s, note in notes], RATE))
    return np.asarray(np.clip(0.005 * np.concatenate(scenes), -1, 1), np.float32)


def phrase(number: int, tempo: float = 1) -> Floats:
    """The song of one class: one to three notes, 0.1 to 0.8 s in all."""
    rng = np.random.default_rng([2, number])
    count, length_s, pitch_hz = rng.integers(1, 4), log_uniform(rng, 0.1, 0.8), log_uniform(rng, 2_000, 7_000)
    contours_hz = pitch_hz * np.exp(rng.normal(0, 0.15, (count, 3)))
    return sing([Whistle(length_s / count, tuple(contour_hz)) for contour_hz in contours_hz], RATE, tempo=tempo)


def write_examples(folder: Path, classes: int) -> Path:
    """One recording of examples for each class. Returns their label file."""
    folder.mkdir()
    labels = folder / "labels.csv"
    labels.write_text("".join(["file,start_s,end_s,label\n", *_example_rows(folder, classes)]))
    return labels


def _example_rows(folder: Path, classes: int) -> Iterator[str]:
    rng = np.random.default_rng(3)
    for number in range(classes):
        songs = [(0.3 + 1.2 * turn, 6 * phrase(number, rng.uniform(0.92, 1.08))) for turn in range(EXAMPLES_PER_CLASS)]
        soundfile.write(folder / f"{number}.wav", 0.005 * mix(backgrounds.hiss(rng, 5.2, RATE), songs, RATE), RATE)
        yield from (f"{number}.wav,{start_s},{start_s + len(song) / RATE},class {number}\n" for start_s, song in songs)
