"""Examples as they might sound elsewhere, and sounds that are surely none of them. All in noise floors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.audio.noise_floor import noise_floor
from birdseg_transforms.audio.sound import Floats, Sound
from birdseg_transforms.audio.spectrogram import Grid, band_power
from birdseg_transforms.phrases.excerpts import spread
from birdseg_transforms.phrases.reel import Clip, Reel
from birdseg_transforms.phrases.spectra import Spectra
from birdseg_transforms.synthetic import backgrounds
from birdseg_transforms.synthetic.birds import Note, mix, sing
from birdseg_transforms.synthetic.chance import wander
from birdseg_transforms.synthetic.improvisation import improvise

_CLIP_S = 3
_IMPROVISING_RATE = 24_000
_NOISE_DRAWS = 12
_COPIES_OF_A_REJECTION = 12
_MARGIN_S = 0.45
_SURROUNDINGS_S = 1.2
_OVERLAID_SHARE, _MAX_STRANGER_GAIN = 0.2, 100
# Noise seldom exceeds this many floors.
_NOISE_TOP = 4
_BURST = 10
_BARELY_VISIBLE = 12
# More would raise the example's own noise into a signal.
_MAX_GAIN = 2
_NARROW_RECORDER_HZ = 8_000


@cache
def steady_noise(grid: Grid) -> Spectra:
    hiss = backgrounds.hiss(np.random.default_rng(0), 20, _sample_rate(grid))
    return Spectra(_clip_of(hiss, grid).power, contrast=True)


def in_surroundings(clip: Clip, grid: Grid) -> Clip:
    """With steady noise on both sides, which a clip that was cut close lacks."""
    noise = steady_noise(grid).power[:, : grid.frames_in(2 * _SURROUNDINGS_S)] * clip.power.any(axis=1, keepdims=True)
    before, after = np.array_split(noise, 2, axis=1)
    marks = [mark.moved(before.shape[1] * grid.hop_s) for mark in clip.marks]
    return replace(clip, power=np.hstack([before, clip.power, after]), marks=marks)


@cache
def weather(grid: Grid) -> list[Clip]:
    rng = np.random.default_rng(0)
    kinds = [backgrounds.hiss, backgrounds.wind, backgrounds.rain, backgrounds.insects] * 6
    return [_clip_of(kind(rng, _CLIP_S, _sample_rate(grid)), grid) for kind in kinds]


@cache
def commotion(grid: Grid) -> list[Clip]:
    """Noises that stand out from the floor, each in a colour and at a level of its own."""
    rng, clips = np.random.default_rng(2), []
    for kind in [backgrounds.wind, backgrounds.rain, backgrounds.insects, backgrounds.knocks, backgrounds.voices] * 10:
        clip = _clip_of(kind(rng, _CLIP_S / 2, _sample_rate(grid)), grid)
        noise = (
            np.minimum(clip.power, 1e5)
            * _colour(grid, rng, turns=12, depth=2 * rng.random())
            * 10 ** rng.uniform(-1, 1)
        )
        noise[:, : rng.integers(noise.shape[1] // 2)] = 0
        clips.append(
            replace(clip, power=(noise + _stretch_of(weather(grid)[0], noise.shape[1], rng)).astype(np.float32))
        )
    return clips


@cache
def strangers(grid: Grid) -> list[Clip]:
    """Random whistles all over the grid, and invented species: the birds that the labels do not show."""
    rng, sample_rate, clips = np.random.default_rng(1), _sample_rate(grid), []
    for _ in range(40):
        notes: list[Note] = []
        while sum(note.duration_s + note.rest_s for note in notes) < _CLIP_S:
            pitch_hz = rng.uniform(grid.edges_hz[2], grid.edges_hz[-8])
            contour_hz = pitch_hz * rng.lognormal(0, rng.uniform(0.02, 0.3), rng.integers(2, 6))
            duration_s = 0.02 * 20 ** rng.random()
            note = Note(duration_s, tuple(contour_hz), duration_s * rng.uniform(0.1, 1.5), rng.choice([0, 0, 0.3, 0.8]))
            notes += [note] * rng.choice([1, 1, 2, 4])
        song = sing(notes, sample_rate)
        hiss = rng.standard_normal(len(song), np.float32) * np.float32(10 ** rng.uniform(-1.5, 0.3))
        clips.append(_clip_of(song + hiss, grid))
    for _ in range(24):
        hiss = rng.standard_normal(_CLIP_S * _IMPROVISING_RATE, np.float32) * np.float32(10 ** rng.uniform(-2.5, -0.3))
        song = mix(hiss, improvise(rng, _CLIP_S, _IMPROVISING_RATE), _IMPROVISING_RATE)
        clips.append(_clip_of(song, grid, _IMPROVISING_RATE))
    return clips


def noisy_copies(
    reel: Reel, name: str, count: int, rng: np.random.Generator, margin_s: float = _MARGIN_S, over: Sequence[Clip] = ()
) -> list[Clip]:
    clips = [reel.around(example, margin_s) for example in spread(reel.examples(name), count)]
    return [_varied(clips[i % len(clips)], reel.grid, rng, over) for i in range(count)]


def rejected_copies(reel: Reel, name: str, limit: int, rng: np.random.Generator) -> list[Clip]:
    """Copies of the hits that a reviewer called wrong. The few originals would be outvoted by the examples' copies."""
    clips = [reel.around(mark, _MARGIN_S) for mark in reel.examples(name, wrong=True)]
    return [_varied(clip, reel.grid, rng) for clip in spread(clips * _COPIES_OF_A_REJECTION, limit)]


def decoys(reel: Reel, name: str, count: int, rng: np.random.Generator) -> list[Clip]:
    """Copies at a clearly wrong pitch."""
    shifts = rng.choice([-1, 1], count) * rng.integers(6, 20, count)
    copies = noisy_copies(reel, name, count, rng, margin_s=0.1)
    return [
        replace(copy, power=np.roll(copy.power, shift, axis=0), marks=[], complete=True)
        for copy, shift in zip(copies, shifts, strict=True)
    ]


def _varied(clip: Clip, grid: Grid, rng: np.random.Generator, over: Sequence[Clip] = ()) -> Clip:
    """The clip at another tempo, pitch and distance, and at times under a stranger or one of `over`."""
    stretch = rng.lognormal(0, 0.09)
    marks = [mark.moved(0, stretch) for mark in clip.marks]
    first, end = grid.frames_in(marks[0].start_s), grid.frames_in(marks[0].end_s) + 1
    power = clip.power.take((np.arange(int(clip.power.shape[1] * stretch)) / stretch).astype(int), axis=1)
    signal = grid.transposition(rng.lognormal(0, 0.03)) @ (power * np.clip((power - _NOISE_TOP) / 10, 0, 1))
    if rng.random() < 0.3:
        signal[:, : max(0, first - 3)] = signal[:, end + 3 :] = 0
    if rng.random() < 0.3:
        echo = signal * np.float32(rng.uniform(0.01, 0.12))
        for order, delay in enumerate(np.sort(rng.integers(1, 2 + grid.frames_in(rng.uniform(0.02, 0.15)), 6))):
            signal[:, delay:] += echo[:, :-delay] * np.float32(0.7**order)
    signal *= _gains(signal[:, first:end], clip.floor, grid, rng)

    # An example that the noise buries would teach that noise is the phrase.
    for _ in range(_NOISE_DRAWS):
        noise = _stretch_of(weather(grid)[rng.integers(len(weather(grid)))], signal.shape[1], rng)
        if np.maximum(0, noise[:, first:end] - _BURST).sum() <= signal[:, first:end].sum() / 2:
            break
    if rng.random() < _OVERLAID_SHARE:
        singers = over if over and rng.random() < 0.5 else strangers(grid)
        stranger = _stretch_of(singers[int(rng.integers(len(singers)))], signal.shape[1], rng)
        stranger = stranger * np.clip((stranger - _NOISE_TOP) / 10, 0, 1)
        as_loud = signal[:, first:end].sum() / (stranger[:, first:end].sum() + 1)
        noise = noise + stranger * np.float32(min(_MAX_STRANGER_GAIN, as_loud * 10 ** rng.uniform(-0.7, 1)))
    interference = np.sqrt(signal * noise) * (3 * rng.random(signal.shape, np.float32) - 1.5)
    mixed = signal + noise + interference
    if rng.random() < 0.1:
        mixed[grid.centres_hz > _NARROW_RECORDER_HZ] = 0
    return replace(clip, power=mixed, marks=marks)


def _stretch_of(clip: Clip, frames: int, rng: np.random.Generator) -> Floats:
    return clip.power.take(rng.integers(clip.power.shape[1]) + np.arange(frames), axis=1, mode="wrap")


def _gains(example: Floats, floor: Floats, grid: Grid, rng: np.random.Generator) -> Floats:
    """A gain for each band, (bands, 1), that leaves the example anywhere from barely visible to as loud as it was.

    Contrast depends on the colour of the noise, so half the time the recording's own colour is swapped for another.
    """
    colour = _colour(grid, rng, turns=4, depth=1.2)
    if rng.random() < 0.5:
        swap = floor * grid.centres_hz[:, np.newaxis] ** rng.uniform(0, 2.5)
        colour *= np.clip(swap / np.sort(swap, axis=0)[grid.bands // 2], 1e-2, 1e2)
    peaks = np.sort((example * colour).max(axis=0, initial=1e-9))
    peak = peaks[int(0.7 * len(peaks))] if len(peaks) else 1.0
    faintest, loudest = min(_BARELY_VISIBLE, peak), np.clip(peak, 100, 1e4)
    target = faintest * (loudest / faintest) ** (rng.random() ** 2)
    return np.asarray(np.minimum(_MAX_GAIN, colour * target / peak), np.float32)


def _colour(grid: Grid, rng: np.random.Generator, turns: int, depth: float) -> NDArray[np.float64]:
    """A random smooth gain for each band: (bands, 1)."""
    return np.exp(depth * wander(rng, grid.bands, turns - 1))[:, np.newaxis]


def _clip_of(samples: Floats, grid: Grid, sample_rate: int | None = None) -> Clip:
    power = band_power(Sound.of(samples, sample_rate or _sample_rate(grid)), grid)
    floor = noise_floor(power)
    return Clip(power / floor, [], True, floor)


def _sample_rate(grid: Grid) -> int:
    return int(round(2.2 * grid.high_hz, -3))
