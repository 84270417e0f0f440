"""Synthetic sounds that are surely no example: noises and invented birds. Power is in multiples of the noise floor."""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.audio.noise_floor import noise_floor
from birdseg_transforms.audio.sound import Floats, Sound
from birdseg_transforms.audio.spectrogram import Grid, band_power
from birdseg_transforms.phrases.spectra import Spectra
from birdseg_transforms.phrases.training.dataset import LabelledSpectrogram
from birdseg_transforms.synthetic import backgrounds
from birdseg_transforms.synthetic.birds import Whistle, mix, sing
from birdseg_transforms.synthetic.chance import wander
from birdseg_transforms.synthetic.improvisation import improvise

_CLIP_S = 3
_IMPROVISING_RATE = 24_000


@cache
def steady_noise(grid: Grid) -> Spectra:
    """Twenty seconds of hiss."""
    hiss = backgrounds.hiss(np.random.default_rng(0), 20, _sample_rate(grid))
    return Spectra(_spectrogram_of(hiss, grid).power, contrast=True)


@cache
def background_noises(grid: Grid) -> list[LabelledSpectrogram]:
    """Hiss, wind, rain and insects."""
    rng = np.random.default_rng(0)
    kinds = [backgrounds.hiss, backgrounds.wind, backgrounds.rain, backgrounds.insects] * 6
    return [_spectrogram_of(kind(rng, _CLIP_S, _sample_rate(grid)), grid) for kind in kinds]


@cache
def loud_noises(grid: Grid) -> list[LabelledSpectrogram]:
    """Noises that stand out from the floor, each with a random spectrum and level."""
    rng, clips = np.random.default_rng(2), []
    for kind in [backgrounds.wind, backgrounds.rain, backgrounds.insects, backgrounds.knocks, backgrounds.voices] * 10:
        clip = _spectrogram_of(kind(rng, _CLIP_S / 2, _sample_rate(grid)), grid)
        noise = (
            np.minimum(clip.power, 1e5)
            * random_colour(grid, rng, turns=12, depth=2 * rng.random())
            * 10 ** rng.uniform(-1, 1)
        )
        noise[:, : rng.integers(noise.shape[1] // 2)] = 0
        clips.append(
            replace(
                clip, power=(noise + random_stretch(background_noises(grid)[0], noise.shape[1], rng)).astype(np.float32)
            )
        )
    return clips


@cache
def synthetic_birds(grid: Grid) -> list[LabelledSpectrogram]:
    """Random whistles at all pitches, and invented species. They stand in for the birds that the labels do not show."""
    rng, sample_rate, clips = np.random.default_rng(1), _sample_rate(grid), []
    for _ in range(40):
        notes: list[Whistle] = []
        while sum(note.duration_s + note.rest_s for note in notes) < _CLIP_S:
            pitch_hz = rng.uniform(grid.edges_hz[2], grid.edges_hz[-8])
            contour_hz = pitch_hz * rng.lognormal(0, rng.uniform(0.02, 0.3), rng.integers(2, 6))
            duration_s = 0.02 * 20 ** rng.random()
            rest_s, overtone = duration_s * rng.uniform(0.1, 1.5), float(rng.choice([0, 0, 0.3, 0.8]))
            note = Whistle(duration_s, tuple(contour_hz), rest_s, overtone)
            notes += [note] * rng.choice([1, 1, 2, 4])
        song = sing(notes, sample_rate)
        hiss = rng.standard_normal(len(song), np.float32) * np.float32(10 ** rng.uniform(-1.5, 0.3))
        clips.append(_spectrogram_of(song + hiss, grid))
    for _ in range(24):
        hiss = rng.standard_normal(_CLIP_S * _IMPROVISING_RATE, np.float32) * np.float32(10 ** rng.uniform(-2.5, -0.3))
        song = mix(hiss, improvise(rng, _CLIP_S, _IMPROVISING_RATE), _IMPROVISING_RATE)
        clips.append(_spectrogram_of(song, grid, _IMPROVISING_RATE))
    return clips


def random_stretch(clip: LabelledSpectrogram, frames: int, rng: np.random.Generator) -> Floats:
    """That many frames of a clip's power, from a random start. It wraps around at the end."""
    return clip.power.take(rng.integers(clip.power.shape[1]) + np.arange(frames), axis=1, mode="wrap")


def random_colour(grid: Grid, rng: np.random.Generator, turns: int, depth: float) -> NDArray[np.float64]:
    """A random smooth gain for each band: (bands, 1)."""
    return np.exp(depth * wander(rng, grid.bands, turns - 1))[:, np.newaxis]


def _spectrogram_of(samples: Floats, grid: Grid, sample_rate: int | None = None) -> LabelledSpectrogram:
    power = band_power(Sound.of(samples, sample_rate or _sample_rate(grid)), grid)
    floor = noise_floor(power)
    return LabelledSpectrogram(power / floor, [], True, floor)


def _sample_rate(grid: Grid) -> int:
    return int(round(2.2 * grid.high_hz, -3))
