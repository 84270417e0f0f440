"""Data augmentation: copies of the examples as they might sound elsewhere. Power is in multiples of the noise floor."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.audio.spectrogram import Grid
from birdseg_transforms.phrases.training.dataset import Dataset, LabelledSpectrogram
from birdseg_transforms.phrases.training.negatives import (
    background_noises,
    random_colour,
    random_stretch,
    steady_noise,
    synthetic_birds,
)
from birdseg_transforms.sampling import evenly_spaced

_NOISE_DRAWS = 12
_COPIES_OF_A_REJECTION = 12
_MARGIN_S = 0.45
_SURROUNDINGS_S = 1.2
_OVERLAID_SHARE, _MAX_OVERLAY_GAIN = 0.2, 100
# Noise seldom exceeds this multiple of the noise floor.
_NOISE_TOP = 4
_BURST = 10
_BARELY_VISIBLE = 12
# More would raise the example's own noise into a signal.
_MAX_GAIN = 2
_NARROW_RECORDER_HZ = 8_000


def in_surroundings(clip: LabelledSpectrogram, grid: Grid) -> LabelledSpectrogram:
    """Pad a clip with steady noise on both sides. One that was cut close to its call has none of its own."""
    noise = steady_noise(grid).power[:, : grid.frames_in(2 * _SURROUNDINGS_S)] * clip.power.any(axis=1, keepdims=True)
    before, after = np.array_split(noise, 2, axis=1)
    annotations = [annotation.moved(before.shape[1] * grid.hop_s) for annotation in clip.annotations]
    return replace(clip, power=np.hstack([before, clip.power, after]), annotations=annotations)


def augment_examples(
    dataset: Dataset,
    name: str,
    count: int,
    rng: np.random.Generator,
    margin_s: float = _MARGIN_S,
    overlays: Sequence[LabelledSpectrogram] = (),
) -> list[LabelledSpectrogram]:
    """`count` varied copies of a class's examples. Some have one of `overlays` mixed in."""
    clips = [dataset.around(example, margin_s) for example in evenly_spaced(dataset.examples(name), count)]
    return [_augment(clips[i % len(clips)], dataset.grid, rng, overlays) for i in range(count)]


def augment_rejections(dataset: Dataset, name: str, limit: int, rng: np.random.Generator) -> list[LabelledSpectrogram]:
    """Copies of the hits that a reviewer called wrong. The few originals would be outvoted by the examples' copies."""
    clips = [dataset.around(annotation, _MARGIN_S) for annotation in dataset.examples(name, wrong=True)]
    return [_augment(clip, dataset.grid, rng) for clip in evenly_spaced(clips * _COPIES_OF_A_REJECTION, limit)]


def pitch_shifted_negatives(
    dataset: Dataset, name: str, count: int, rng: np.random.Generator
) -> list[LabelledSpectrogram]:
    """Copies of a class's examples at a clearly wrong pitch, to be learnt as negatives."""
    shifts = rng.choice([-1, 1], count) * rng.integers(6, 20, count)
    copies = augment_examples(dataset, name, count, rng, margin_s=0.1)
    return [
        replace(copy, power=np.roll(copy.power, shift, axis=0), annotations=[], complete=True)
        for copy, shift in zip(copies, shifts, strict=True)
    ]


def _augment(
    clip: LabelledSpectrogram, grid: Grid, rng: np.random.Generator, overlays: Sequence[LabelledSpectrogram] = ()
) -> LabelledSpectrogram:
    """The clip at another tempo, pitch and distance, in new noise. Sometimes another bird is mixed in."""
    stretch = rng.lognormal(0, 0.09)
    annotations = [annotation.moved(0, stretch) for annotation in clip.annotations]
    first, end = grid.frames_in(annotations[0].start_s), grid.frames_in(annotations[0].end_s) + 1
    power = clip.power.take((np.arange(int(clip.power.shape[1] * stretch)) / stretch).astype(int), axis=1)
    signal = grid.transposition(rng.lognormal(0, 0.03)) @ _without_noise(power)
    if rng.random() < 0.3:
        signal[:, : max(0, first - 3)] = signal[:, end + 3 :] = 0
    if rng.random() < 0.3:
        echo = signal * np.float32(rng.uniform(0.01, 0.12))
        for order, delay in enumerate(np.sort(rng.integers(1, 2 + grid.frames_in(rng.uniform(0.02, 0.15)), 6))):
            signal[:, delay:] += echo[:, :-delay] * np.float32(0.7**order)
    signal *= _gains(signal[:, first:end], clip.floor, grid, rng)

    # An example that the noise buries would teach that noise is the phrase.
    for _ in range(_NOISE_DRAWS):
        noise = random_stretch(
            background_noises(grid)[rng.integers(len(background_noises(grid)))], signal.shape[1], rng
        )
        if np.maximum(0, noise[:, first:end] - _BURST).sum() <= signal[:, first:end].sum() / 2:
            break
    if rng.random() < _OVERLAID_SHARE:
        singers = overlays if overlays and rng.random() < 0.5 else synthetic_birds(grid)
        other_bird = _without_noise(random_stretch(singers[int(rng.integers(len(singers)))], signal.shape[1], rng))
        as_loud = signal[:, first:end].sum() / (other_bird[:, first:end].sum() + 1)
        noise = noise + other_bird * np.float32(min(_MAX_OVERLAY_GAIN, as_loud * 10 ** rng.uniform(-0.7, 1)))
    interference = np.sqrt(signal * noise) * (3 * rng.random(signal.shape, np.float32) - 1.5)
    mixed = signal + noise + interference
    if rng.random() < 0.1:
        mixed[grid.centres_hz > _NARROW_RECORDER_HZ] = 0
    return replace(clip, power=mixed, annotations=annotations)


def _without_noise(power: Floats) -> Floats:
    return np.asarray(power * np.clip((power - _NOISE_TOP) / 10, 0, 1), np.float32)


def _gains(example: Floats, floor: Floats, grid: Grid, rng: np.random.Generator) -> Floats:
    """A gain for each band, (bands, 1), that leaves the example anywhere from barely visible to as loud as it was.

    Contrast depends on the colour of the noise, so half the time the recording's own colour is swapped for another.
    """
    colour = random_colour(grid, rng, turns=4, depth=1.2)
    if rng.random() < 0.5:
        swap = floor * grid.centres_hz[:, np.newaxis] ** rng.uniform(0, 2.5)
        colour *= np.clip(swap / np.sort(swap, axis=0)[grid.bands // 2], 1e-2, 1e2)
    peaks = np.sort((example * colour).max(axis=0, initial=1e-9))
    peak = peaks[int(0.7 * len(peaks))] if len(peaks) else 1.0
    faintest, loudest = min(_BARELY_VISIBLE, peak), np.clip(peak, 100, 1e4)
    target = faintest * (loudest / faintest) ** (rng.random() ** 2)
    return np.asarray(np.minimum(_MAX_GAIN, colour * target / peak), np.float32)
