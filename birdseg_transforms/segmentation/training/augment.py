"""What the world and a recorder do to a sound, done to its spectrogram."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.signal

from birdseg_transforms.audio.sound import Floats, Sound
from birdseg_transforms.audio.spectrogram import STANDARD_GRID, band_power
from birdseg_transforms.segmentation.contrast import frame_power
from birdseg_transforms.segmentation.segments import FRAME_S, true_runs
from birdseg_transforms.segmentation.training.tracks import Track
from birdseg_transforms.synthetic.chance import log_uniform, wander

_BANDS = STANDARD_GRID.bands
_OCTAVES = np.log2(STANDARD_GRID.centres_hz / 2_000)
# In a forest the echo is the song as it is heard. It counts until it has fallen this far; a short one does not.
_ECHO_KEPT_DB = 32
_MAX_NOTE_FRAMES = 90


class Augmenter:
    """Every track that it gives has `frames` frames."""

    def __init__(self, rng: np.random.Generator, frames: int) -> None:
        self._rng, self._frames = rng, frames
        hiss = rng.standard_normal(60 * 24_000, np.float32)
        speckle = frame_power(band_power(Sound.of(hiss, 24_000), STANDARD_GRID))
        self._speckles = speckle / speckle.mean(axis=1, keepdims=True)

    def looped(self, track: Track) -> Track:
        """From a random start, at a slightly other tempo, around and around."""
        rng = self._rng
        offsets = (np.arange(self._frames) * self._tempo()).astype(np.intp)
        spare = len(track) - offsets[-1]
        first = rng.integers(spare if spare > 0 else len(track))
        if spare > 0 and track.active.any() and not track.active[first : first + offsets[-1]].any():
            first = np.clip(rng.choice(np.flatnonzero(track.active)) - rng.integers(offsets[-1]), 0, spare - 1)
        return track.take((first + offsets) % len(track))

    def scattered(self, track: Track) -> Track:
        """A short track, once or several times, with silence between."""
        return self._series(track, [(0, len(track))], log_uniform(self._rng, 0.1, 6), self._rng.uniform(0, 0.7))

    def repeated(self, track: Track) -> Track:
        """One or two of the track's notes over and over, as regularly as a clock or less so."""
        rng, runs = self._rng, true_runs(track.active)
        strengths = np.array([(track.power[:, first:end] / track.floor).max() for first, end in runs]) ** 0.5
        chosen = runs[rng.choice(len(runs), rng.choice([1, 1, 2]), p=strengths / strengths.sum(dtype=float))]
        notes = [(max(0, first - 2), min(len(track), end + 4, first + _MAX_NOTE_FRAMES)) for first, end in chosen]
        return self._series(track, notes, log_uniform(rng, 0.02, 3), rng.uniform(0, 0.5) * rng.random())

    def transposed(self, track: Track) -> Track:
        """At a slightly other pitch, and the same tempo."""
        matrix = STANDARD_GRID.transposition(self._rng.lognormal(0, 0.07))
        return replace(track, power=matrix @ track.power, floor=matrix @ track.floor)

    def denoised(self, track: Track) -> Track:
        """As noise reduction leaves it."""
        gate: Floats = np.clip((track.power / track.floor - 2) / log_uniform(self._rng, 2, 12), 1e-3, 1)
        return replace(track, power=track.power * gate, floor=track.floor * np.float32(0.03))

    def echoed(self, track: Track) -> Track:
        rng = self._rng
        fade_60_db_s, echo_db = log_uniform(rng, 0.2, 3), rng.uniform(-18, 10)
        decay, gain = 10 ** (-6 * FRAME_S / fade_60_db_s), 10 ** (echo_db / 10)
        taps = np.array([[0, gain * (1 - decay)], [1, -decay]], np.float32)
        echo = scipy.signal.lfilter(*taps, track.power + np.float32(1e-12) * track.floor) * self._speckle()
        kept = round(fade_60_db_s * min(1, fade_60_db_s) ** 2 * (_ECHO_KEPT_DB + min(0, echo_db)) / 60 / FRAME_S)
        active, known = track.active.copy(), track.known.copy()
        # Nobody marks the long echo of a click.
        for first, end in true_runs(track.active):
            active[end : end + min(kept, 2 * (end - first))] = True
        for _, end in true_runs(~track.known):
            known[end : end + kept] = False
        floor = track.floor * np.float32(1 + gain)
        return replace(track, power=track.power + echo, floor=floor, active=active, known=known | active)

    def colour(self, depth: float) -> Floats:
        """A smooth gain for each band, (bands, 1), as distance and a microphone give."""
        rng = self._rng
        log_gains = depth * (rng.normal(0, 0.8) * _OCTAVES + rng.random() * wander(rng, _BANDS, rng.uniform(2, 10)))
        return np.exp(log_gains, dtype=np.float32)[:, np.newaxis]

    def background(self, steady: Track) -> Track:
        """A steady sound in another colour, with some hiss in every band."""
        steady = steady.scaled(self.colour(1.0) / steady.floor.mean())
        hiss = np.float32(np.median(steady.floor) * log_uniform(self._rng, 1e-3, 1) + 1e-7 * steady.floor.max())
        return replace(steady, power=steady.power + hiss * self._speckle(), floor=steady.floor + hiss * np.float32(0.7))

    def mixed(self, powers: Sequence[Floats]) -> Floats:
        """Powers add only on average: two sounds in one cell strengthen or weaken each other."""
        total = powers[0]
        for power in powers[1:]:
            phases = np.clip(1.2 * np.log(self._speckle()) + 0.3, -1.7, 1.7)
            # The product of two faint powers would underflow, and could round the sum below zero.
            total = total + power + np.sqrt(total) * np.sqrt(power) * phases
        return total

    def recorded(self, power: Floats) -> tuple[int, Floats]:
        """As a low sample rate, a filter, a codec, a noise gate or an edit leaves it, and how many bands are left."""
        rng, top = self._rng, _BANDS
        if rng.random() < 0.22:
            top_hz = rng.choice([4_000, 5_500, 8_000, 8_000, rng.uniform(4_000, 11_000)])
            top = int(np.sum(STANDARD_GRID.edges_hz[1:] <= top_hz))
            power[top:] *= np.float32(log_uniform(rng, 1e-9, 1e-3))
        if rng.random() < 0.08:
            power *= (1 / (1 + (log_uniform(rng, 200, 1_500) / STANDARD_GRID.centres_hz) ** 6))[:, np.newaxis]
        if rng.random() < 0.1:
            bands, height, length = min(top, int(log_uniform(rng, 1, 40))), rng.integers(1, 4), rng.integers(2, 8)
            holes = rng.random((bands, self._frames // 2)) < rng.uniform(0.2, 0.95)
            holes = holes.repeat(height, axis=0)[:bands].repeat(length, axis=1)[:, : self._frames]
            upper = power[top - bands : top]
            upper[holes & (upper < 8 * np.median(upper, axis=1, keepdims=True))] *= log_uniform(rng, 1e-4, 0.2)
        if rng.random() < 0.08:
            loudness = np.convolve(power[4:].sum(axis=0), np.hanning(rng.integers(3, 16)), "same")
            power[:, loudness < min(loudness.max() / 30, 2 * np.quantile(loudness, rng.uniform(0.2, 0.6)))] *= (
                rng.choice([0, 1e-3])
            )
        if rng.random() < 0.05:
            first = rng.integers(-self._frames // 2, self._frames)
            power[:, max(0, first) : max(0, first + int(log_uniform(rng, 5, 400)))] = 0
        return top, power

    def _series(self, track: Track, spans: Sequence[tuple[int, int]], rest_s: float, unevenness: float) -> Track:
        rng, tempo = self._rng, self._tempo()
        frames, gains = np.full(3 * self._frames, -1), np.ones(3 * self._frames, np.float32)
        at = int(rng.integers(1 + int(min(rest_s / FRAME_S, 250)) if rng.random() < 0.7 else 300))
        stop = self._frames if rng.random() < 0.7 else at + rng.integers(50, 400)
        while at < min(stop, self._frames):
            first, end = spans[int(rng.integers(len(spans)))]
            note = np.arange(first, end, tempo).astype(np.intp)
            frames[at : at + len(note)], gains[at : at + len(note)] = note, rng.lognormal(0, 0.15 + 2 * unevenness)
            at += len(note) + round(rest_s * rng.lognormal(0, unevenness) / FRAME_S)
        series = track.take(np.minimum(frames[: self._frames], len(track) - 1))
        return replace(series, power=series.power * gains[: self._frames])

    def _tempo(self) -> float:
        return 1.0 if self._rng.random() < 0.5 else float(np.clip(self._rng.lognormal(0, 0.15), 0.7, 1.4))

    def _speckle(self) -> Floats:
        """The grain of noise: (bands, frames), with a mean of 1."""
        first = self._rng.integers(self._speckles.shape[1] - self._frames)
        return np.asarray(self._speckles[:, first : first + self._frames])
