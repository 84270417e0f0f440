"""Bird-like sounds: whistled notes and phrases of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from birdseg_transforms.audio.sound import Floats


@dataclass(frozen=True)
class Whistle:
    """A whistle that glides through `contour_hz`, then `rest_s` of silence. `overtone` is each harmonic's decay."""

    duration_s: float
    contour_hz: tuple[float, ...]
    rest_s: float = 0.0
    overtone: float = 0.0


def sing(notes: Sequence[Whistle], sample_rate: int, *, tempo: float = 1.0, pitch: float = 1.0) -> Floats:
    """(samples,) with a peak near 1."""
    parts = []
    for note in notes:
        progress = np.linspace(0, 1, round(note.duration_s / tempo * sample_rate))
        frequency_hz = pitch * np.interp(progress, np.linspace(0, 1, len(note.contour_hz)), note.contour_hz)
        phase = 2 * np.pi * np.cumsum(frequency_hz) / sample_rate
        harmonics = [n for n in range(1, 9 if note.overtone else 2) if n * frequency_hz.max() < sample_rate / 2]
        wave = sum((note.overtone ** (n - 1) * np.sin(n * phase) for n in harmonics), np.zeros(len(phase)))
        envelope = np.sin(np.pi / 2 * np.minimum(1, 6 * np.minimum(progress, 1 - progress))) ** 2
        parts += [wave * envelope * (1 - note.overtone / 2), np.zeros(round(note.rest_s / tempo * sample_rate))]
    return np.concatenate(parts).astype(np.float32)


def mix(background: Floats, sounds: Iterable[tuple[float, Floats]], sample_rate: int) -> Floats:
    """A copy of the background with each sound added from its start in seconds."""
    mixed = background.copy()
    for start_s, sound in sounds:
        stretch = mixed[round(start_s * sample_rate) :][: len(sound)]
        stretch += sound[: len(stretch)]
    return mixed
