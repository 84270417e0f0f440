"""Invented species, which fill the gaps between the real ones that a dictionary learns from."""

from collections.abc import Iterator

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.synthetic.birds import Whistle, sing
from birdseg_transforms.synthetic.chance import log_uniform, wander

_HIGHEST_HZ = 10_500


def improvise(rng: np.random.Generator, seconds: float, sample_rate: int) -> Iterator[tuple[float, Floats]]:
    """The notes of one invented bird, each with its start in seconds."""
    voice = rng.choice(["whistles", "hoots", "stacks"], p=[0.45, 0.2, 0.35])
    pitch_hz = log_uniform(rng, *((350, 1_400) if voice == "hoots" else (1_300, 8_000)))
    repertoire = []
    for _ in range(rng.integers(1, 9)):
        if voice == "stacks" and rng.random() < 0.8:
            note = _stack(rng, min(pitch_hz, 6_000), sample_rate)
        else:
            note = sing([_hoot(rng, pitch_hz) if voice == "hoots" else _whistle(rng, pitch_hz)], sample_rate)
        repertoire.append(note * log_uniform(rng, 0.1, 1))
    rest_s = log_uniform(rng, 0.02, 0.2)
    start_s = rng.uniform(0, min(2, seconds / 2))
    while start_s < seconds:
        for index in rng.integers(len(repertoire), size=1 + int(log_uniform(rng, 0.5, 1 / rest_s))):
            for _ in range(rng.choice([1, 2, 4], p=[0.7, 0.2, 0.1])):
                yield start_s, repertoire[index] * log_uniform(rng, 0.6, 1)
                start_s += len(repertoire[index]) / sample_rate + rest_s * log_uniform(rng, 0.6, 2.5)
        start_s += log_uniform(rng, 0.3, 3)


def _hoot(rng: np.random.Generator, pitch_hz: float) -> Whistle:
    return Whistle(
        log_uniform(rng, 0.12, 0.9), tuple(_contour(rng, pitch_hz, rng.uniform(0.01, 0.1))), 0, _overtone(rng)
    )


def _whistle(rng: np.random.Generator, pitch_hz: float) -> Whistle:
    duration_s, contour_hz = log_uniform(rng, 0.04, 0.9), _contour(rng, pitch_hz, rng.uniform(0.04, 0.4))
    if rng.random() < 0.25:
        turns = max(4, int(duration_s * log_uniform(rng, 40, 240)))
        contour_hz = _stretched(contour_hz, turns) * (1 + rng.uniform(0.02, 0.15) * (-1) ** np.arange(turns))
    return Whistle(duration_s, tuple(np.minimum(contour_hz, _HIGHEST_HZ)), 0, _overtone(rng))


def _stack(rng: np.random.Generator, formant_hz: float, sample_rate: int) -> Floats:
    """Harmonics under one resonance, from clear to harsh: a finch's syllable, or a jay's call."""
    duration_s = log_uniform(rng, 0.035, 0.25)
    contour_hz = _stretched(_contour(rng, log_uniform(rng, 600, 2_200), rng.uniform(0.03, 0.25)), 120)
    contour_hz *= 1 + log_uniform(rng, 0.002, 0.08) * wander(rng, len(contour_hz), duration_s * 500)
    source = sing([Whistle(duration_s, tuple(contour_hz), overtone=0.9)], sample_rate)
    octaves = np.log2((scipy.fft.rfftfreq(len(source), 1 / sample_rate) + 1) / (formant_hz * rng.uniform(0.8, 1.5)))
    shaped = scipy.fft.irfft(scipy.fft.rfft(source) / (1 + (octaves / rng.uniform(0.2, 0.7)) ** 2), len(source))
    return np.asarray(shaped / np.abs(shaped).max(), np.float32)


def _contour(rng: np.random.Generator, pitch_hz: float, glide: float) -> NDArray[np.float64]:
    return np.asarray(pitch_hz * np.exp(rng.normal(0, 0.2) + glide * rng.standard_normal(rng.integers(2, 6))))


def _stretched(contour_hz: NDArray[np.float64], points: int) -> NDArray[np.float64]:
    return np.interp(np.linspace(0, len(contour_hz) - 1, points), np.arange(len(contour_hz)), contour_hz)


def _overtone(rng: np.random.Generator) -> float:
    return log_uniform(rng, 0.01, 0.4) if rng.random() < 0.5 else 0
