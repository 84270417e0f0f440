"""Birds that are not songbirds, or do not sound like them.

Each function invents one species, as notes with their starts in seconds.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.synthetic.birds import Whistle, mix, sing
from birdseg_transforms.synthetic.chance import log_uniform, wander

NoteList = Iterator[tuple[float, Floats]]


def harsh_calls(rng: np.random.Generator, seconds: float, sample_rate: int) -> NoteList:
    """Quacks, caws, yelps and screeches: rough harmonics, with little below the first resonance."""
    duration_s, pitch_hz = log_uniform(rng, 0.06, 0.38), log_uniform(rng, 180, 1_100)
    shape = rng.normal(0, 0.08, 4) + rng.uniform(0, 0.3) * np.array([0, 1, 0.9, rng.uniform(-0.5, 0.5)])
    jitter, breath = log_uniform(rng, 0.005, 0.1), log_uniform(rng, 0.02, 2)
    rasp_hz, rasp = log_uniform(rng, 25, 130), rng.random() * (rng.random() < 0.6)
    formants_hz = max(1.3 * pitch_hz, log_uniform(rng, 1_000, 3_500)) * np.cumprod([1, *rng.uniform(1.3, 2, 2)])
    widths_hz, gains = formants_hz * rng.uniform(0.08, 0.35, 3), rng.lognormal([0, -1, -2], 0.6)

    def call() -> Floats:
        length = round(duration_s * rng.lognormal(0, 0.12) * sample_rate)
        time_s = np.arange(length) / sample_rate
        contour = np.interp(time_s / time_s[-1], [0, 0.25, 0.6, 1], shape + rng.normal(0, 0.02, 4))
        source = voiced(rng, pitch_hz * np.exp(contour), jitter, breath, sample_rate)
        source *= (1 - rasp * np.sin(np.pi * rasp_hz * time_s) ** 2) * np.hanning(length) ** 0.4
        return resonated(source, formants_hz, widths_hz, gains, sample_rate)

    return _in_bouts(rng, [call() for _ in range(3)], log_uniform(rng, 0.05, 0.7), seconds, sample_rate)


def hoots(rng: np.random.Generator, seconds: float, sample_rate: int) -> NoteList:
    """Owls, doves and cuckoos: a few low, pure notes, and a long rest."""
    pitch_hz, overtone = log_uniform(rng, 300, 1_100), log_uniform(rng, 0.003, 0.2)
    notes = [
        Whistle(
            log_uniform(rng, 0.1, 0.6),
            tuple(pitch_hz * rng.lognormal(0, 0.08) * rng.lognormal([-0.06, 0, 0, -0.06], 0.04)),
            log_uniform(rng, 0.08, 0.4),
            overtone,
        )
        for _ in range(rng.integers(1, 5))
    ]
    start_s, rest_s = rng.uniform(0, 1.5), log_uniform(rng, 0.5, 3)
    while start_s < seconds:
        for note in notes:
            sound = sing([Whistle(note.duration_s, note.contour_hz, 0, overtone)], sample_rate)
            yield start_s, np.asarray(sound * np.hanning(len(sound)) ** 0.5 * rng.uniform(0.6, 1), np.float32)
            start_s += note.duration_s + note.rest_s
        start_s += rest_s * rng.lognormal(0, 0.15)


def trills(rng: np.random.Generator, seconds: float, sample_rate: int) -> NoteList:
    """Reels, rattles and churrs: one or two swept notes over and over, for a second or without end."""
    period_s, pitch_hz = 1 / log_uniform(rng, 5, 38), log_uniform(rng, 1_300, 7_000)
    overtone, count = float(rng.choice([0, 0.1, 0.5])), rng.choice([1, 1, 2])
    notes = []
    for _ in range(count):
        sweep = rng.choice([-1, -1, 1]) * rng.uniform(0.1, 0.35)
        contour_hz = (
            pitch_hz * rng.lognormal(0, 0.08) * rng.lognormal([-sweep, sweep * rng.uniform(-1, 1), sweep], 0.05)
        )
        duty = rng.uniform(0.35, 0.9)
        notes.append(Whistle(duty * period_s / count, tuple(contour_hz), (1 - duty) * period_s / count, overtone))
    endless = rng.random() < 0.5
    start_s = 0 if endless else rng.uniform(0, 2)
    while start_s < seconds:
        length_s = seconds if endless else log_uniform(rng, 0.6, 4)
        unit = sing(notes, sample_rate)
        trill = np.tile(unit, 1 + int(length_s / period_s))
        yield (
            start_s,
            np.asarray(trill * np.exp(rng.uniform(0, 0.3) * wander(rng, len(trill), 3 * length_s)), np.float32),
        )
        start_s += length_s + log_uniform(rng, 0.5, 3)


def drumming(rng: np.random.Generator, seconds: float, sample_rate: int) -> NoteList:
    """A woodpecker's rolls: even strokes on one trunk, which fade and may quicken."""
    centres_hz = log_uniform(rng, 550, 1_500) * np.cumprod([1, *rng.uniform(1.3, 2.2, 2)])
    widths_hz, gains = centres_hz * rng.uniform(0.08, 0.5, 3), rng.lognormal([0, -0.5, -1.5], 0.6)
    time_s = np.arange(round(0.15 * sample_rate)) / sample_rate
    ring = rng.standard_normal(len(time_s)) * (np.exp(-time_s / 0.004) + rng.uniform(0, 0.4) * np.exp(-time_s / 0.04))
    stroke = resonated(ring, centres_hz, widths_hz, gains, sample_rate)
    period_s, quickening, fading = 1 / rng.uniform(13, 28), rng.uniform(0, 0.4), rng.uniform(0.3, 2.5)
    strokes, start_s = int(log_uniform(rng, 8, 32)), rng.uniform(0, 2)
    while start_s < seconds:
        progress = np.linspace(0, 1, strokes + rng.integers(3))
        times_s = np.cumsum(period_s * (1 - quickening * progress)) - period_s
        levels = (np.exp(-fading * progress**1.5) * rng.lognormal(0, 0.1, len(progress))).astype(np.float32)
        silence = np.zeros(round((times_s[-1] + 0.06) * sample_rate), np.float32)
        yield start_s, mix(silence, zip(times_s, levels[:, np.newaxis] * stroke, strict=True), sample_rate)
        start_s += times_s[-1] + log_uniform(rng, 1.5, 5)


def single_notes(rng: np.random.Generator, seconds: float, sample_rate: int) -> NoteList:
    """One call, now and then: a chip of a few hundredths of a second, or a long plain whistle."""
    if rng.random() < 0.7:
        duration_s, pitch_hz, glide = log_uniform(rng, 0.015, 0.09), log_uniform(rng, 2_500, 9_000), 0.22
    else:
        duration_s, pitch_hz, glide = log_uniform(rng, 0.1, 1.6), log_uniform(rng, 1_200, 8_500), 0.05
    contour_hz = np.minimum(pitch_hz * rng.lognormal(0, glide, rng.integers(2, 5)), 0.45 * sample_rate)
    overtone = float(rng.choice([0, 0.05, 0.4]))
    notes = [
        sing([Whistle(duration_s, tuple(contour_hz), 0, overtone)], sample_rate, tempo=rng.lognormal(0, 0.1))
        for _ in range(3)
    ]
    return _in_bouts(rng, notes, log_uniform(rng, 0.08, 2), seconds, sample_rate)


def voiced(
    rng: np.random.Generator, pitch_hz: NDArray[np.float64], jitter: float, breath: float, sample_rate: int
) -> NDArray[np.float64]:
    """A buzz of many harmonics, with a pitch for each sample, and some noise."""
    unsteady_hz = pitch_hz * np.exp(jitter * wander(rng, len(pitch_hz), 400 * len(pitch_hz) / sample_rate))
    buzz = np.exp(-(((np.cumsum(unsteady_hz) / sample_rate % 1 - 0.5) / pitch_hz / 5e-5) ** 2))
    return np.asarray((buzz - buzz.mean()) / buzz.std() + breath * rng.standard_normal(len(buzz)))


def resonated(
    source: NDArray[np.float64],
    centres_hz: NDArray[np.float64],
    widths_hz: NDArray[np.float64],
    gains: NDArray[np.float64],
    sample_rate: int,
) -> Floats:
    """The source through resonances, with a peak of 1."""
    padded = scipy.fft.next_fast_len(len(source) + sample_rate // 100, real=True)
    offsets = (scipy.fft.rfftfreq(padded, 1 / sample_rate)[:, np.newaxis] - centres_hz) / widths_hz
    shaped = scipy.fft.irfft(scipy.fft.rfft(source, padded) * (1 / (1 + 1j * offsets) ** 2 @ gains), padded)
    return np.asarray(shaped / np.abs(shaped).max(), np.float32)


def _in_bouts(
    rng: np.random.Generator, calls: Sequence[Floats], rest_s: float, seconds: float, sample_rate: int
) -> NoteList:
    start_s = rng.uniform(0, 2)
    while start_s < seconds:
        for _ in range(int(log_uniform(rng, 1, 12))):
            call = calls[int(rng.integers(len(calls)))]
            yield start_s, call * np.float32(rng.uniform(0.5, 1))
            start_s += len(call) / sample_rate + rest_s * rng.lognormal(0, 0.15)
        start_s += log_uniform(rng, 0.4, 3)
