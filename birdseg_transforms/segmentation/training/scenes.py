"""Training scenes: birds and other sounds at many pitches, distances and paces, over many backgrounds.

Birds and other sounds are treated alike in every way, so that only the sound itself tells them apart. Shown the
recordings as they are, a network learns their recorders, and that anything loud or regular is no bird.
Scenes are mixed as spectrograms, which is ten times as fast as mixing samples.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from birdseg_transforms.audio.activity import Flags
from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.audio.spectrogram import STANDARD_GRID, pooled
from birdseg_transforms.segmentation.contrast import FRAMES_PER_STEP, WINDOW_STEPS
from birdseg_transforms.segmentation.network import ZONES
from birdseg_transforms.segmentation.segments import true_runs
from birdseg_transforms.segmentation.training.augment import Augmenter
from birdseg_transforms.segmentation.training.sources import SoundSource, Sources
from birdseg_transforms.segmentation.training.tracks import NO_CLASS, Track
from birdseg_transforms.synthetic.chance import log_uniform

FRAMES = WINDOW_STEPS * FRAMES_PER_STEP

_UNMIXED_SHARE, _COMPRESSED_SHARE = 0.19, 0.06
_BIRD_COUNTS, _OTHER_COUNTS = (0.34, 0.54, 0.12), (0.42, 0.48, 0.1)
# One clean note over and over is seldom anything but a bird.
_REPEATED_SHARES = {True: 0.27, False: 0.08}
_NEAR_VISIBLE_STEPS = 7
_HELD_STEPS = 5
_MAX_NOTE_STEPS = 40


@dataclass(frozen=True)
class Scene:
    """`power` is (bands, FRAMES). `bird` and `known` are (FRAMES,), and their zones' twins (ZONES, steps).

    Each of `notes` is a box, (ZONES, steps), and the class of the sound in it.
    `others` are the sources of the sounds that are no bird.
    """

    power: Floats
    bird: Flags
    known: Flags
    bird_zones: Flags
    known_zones: Flags
    notes: list[tuple[Flags, int]]
    others: list[SoundSource]


class _Pool:
    def __init__(self, share: float, sources: Sequence[SoundSource]) -> None:
        self.share, self.sources = share * bool(sources), sources
        self.reweigh()

    def reweigh(self) -> None:
        self.bounds = np.cumsum([source.weight * source.difficulty for source in self.sources])


class SceneMaker:
    def __init__(self, sources: Sources, seed: int = 0) -> None:
        self._rng = np.random.default_rng(seed)
        self.classes = sources.classes
        self._augment = Augmenter(self._rng, FRAMES)
        self._birds = [
            _Pool(0.24, sources.marked),
            _Pool(0.29, sources.clips),
            _Pool(0.2, sources.clear),
            _Pool(0.27, sources.invented_birds),
        ]
        self._others = [_Pool(0.62, sources.others), _Pool(0.38, sources.invented_others)]
        self._unmixed = [_Pool(0.6, sources.marked), _Pool(0.15, sources.clips), _Pool(0.25, sources.others)]
        self._compressed, self._steady = (
            [_Pool(1, sources.compressed)],
            [_Pool(0.6, sources.steady), _Pool(0.4, sources.restless)],
        )

    def reweigh(self) -> None:
        """Take up the sources' new difficulties."""
        for pool in [*self._others, *self._unmixed, *self._compressed]:
            pool.reweigh()

    def make(self) -> Scene:
        rng, augment = self._rng, self._augment
        if (draw := rng.random()) < _UNMIXED_SHARE + _COMPRESSED_SHARE:
            source = self._draw(self._unmixed if draw < _UNMIXED_SHARE else self._compressed)
            track = augment.looped(self._played(source, spread=0.12))
            return self._scene([track.scaled(augment.colour(0.5))], None, [] if track.is_bird else [source])
        steady = augment.looped(self._played(self._draw(self._steady), spread=0.25))
        background = augment.background(steady)
        birds = rng.choice(len(_BIRD_COUNTS), p=_BIRD_COUNTS)
        others = [
            self._draw(self._others)
            for _ in range(rng.choice(len(_OTHER_COUNTS), p=_OTHER_COUNTS) if birds else 1 + (rng.random() < 0.2))
        ]
        sources = [*(self._draw(self._birds) for _ in range(birds)), *others]
        return self._scene([self._placed(source, background) for source in sources], background, others)

    def _draw(self, pools: Sequence[_Pool]) -> SoundSource:
        shares = np.cumsum([pool.share for pool in pools])
        pool = pools[int(shares.searchsorted(self._rng.random() * shares[-1], "right"))]
        return pool.sources[int(pool.bounds.searchsorted(self._rng.random() * pool.bounds[-1]))]

    def _played(self, source: SoundSource, spread: float) -> Track:
        wanted = self._rng.lognormal(0, spread)
        return source.track(min(source.speeds, key=lambda speed: abs(np.log(speed / wanted))))

    def _placed(self, source: SoundSource, background: Track) -> Track:
        rng, augment = self._rng, self._augment
        track = self._played(source, spread=0.22)
        if rng.random() < _REPEATED_SHARES[track.is_bird] and track.active.any():
            track = augment.repeated(track)
        else:
            track = augment.scattered(track) if len(track) < FRAMES * 0.6 else augment.looped(track)
        if rng.random() < 0.6:
            track = augment.transposed(track)
        if rng.random() < 0.3:
            track = augment.denoised(track)
        if rng.random() < 0.35:
            track = augment.echoed(track)
        track = track.scaled(augment.colour(0.8))
        peaks = (pooled(track.power, FRAMES_PER_STEP) / background.floor).max(axis=0)
        peak = peaks[track.active[::FRAMES_PER_STEP]].max(initial=0) or peaks.max() or 1
        snr_db = 6 + 64 * rng.random() ** 1.8
        return track.scaled(np.float32(10 ** (snr_db / 10) / peak))

    def _scene(self, tracks: list[Track], background: Track | None, others: list[SoundSource]) -> Scene:
        power = self._augment.mixed([track.power for track in [*tracks, *filter(None, [background])]])
        heard_bands, power = self._augment.recorded(power)
        steps = pooled(power, FRAMES_PER_STEP)
        noise = sum((track.floor for track in tracks), background.floor if background else 0)
        noise = np.maximum(noise, 3e-6 * steps.max())
        bird, known = np.zeros(FRAMES, bool), np.ones(FRAMES, bool)
        bird_zones, known_zones = np.zeros((ZONES, WINDOW_STEPS), bool), np.ones((ZONES, WINDOW_STEPS), bool)
        notes = []
        for track in tracks:
            alone = pooled(track.power, FRAMES_PER_STEP)
            # A long note shows at a level where a short one would not.
            held = ndimage.uniform_filter1d(alone, _HELD_STEPS, axis=1) > 2 * noise
            visible = _in_zones((alone > steps / 2) & (held | (steps > 4 * noise)))
            active_steps = _in_steps(track.active)
            notes += self._notes(track, visible & active_steps)
            if not track.is_bird:
                continue
            # A bird that other sounds have buried would teach the network to see birds in those sounds.
            seen = np.repeat(
                ndimage.maximum_filter1d((visible & active_steps).any(axis=0), 2 * _NEAR_VISIBLE_STEPS + 1),
                FRAMES_PER_STEP,
            )
            as_labelled = background is None and heard_bands == STANDARD_GRID.bands
            heard = track.active & (seen | as_labelled)
            audible = _in_zones((alone > steps / 4) & (steps > 2.5 * noise))
            unsure = ~track.known & (np.repeat(audible.any(axis=0), FRAMES_PER_STEP) | as_labelled)
            buried = track.active & ~heard & np.repeat(audible.any(axis=0), FRAMES_PER_STEP)
            bird |= heard
            known &= ~(unsure | buried)
            bird_zones |= visible & active_steps
            known_zones &= ~(audible & _in_steps(track.active | ~track.known))
        return Scene(power, bird, known | bird, bird_zones, known_zones | bird_zones, notes, others)

    def _notes(self, track: Track, visible: Flags) -> list[tuple[Flags, int]]:
        """One box around a note of the track, or around a few in a row."""
        rng, classes = self._rng, track.classes[FRAMES_PER_STEP // 2 :: FRAMES_PER_STEP]
        runs = true_runs(visible.any(axis=0) & (classes != NO_CLASS))
        if not len(runs):
            return []
        first, end = runs[np.cumsum(np.diff(runs)).searchsorted(rng.random() * np.diff(runs).sum())]
        first = rng.integers(first, max(first + 1, end - _MAX_NOTE_STEPS))
        end = min(first + _MAX_NOTE_STEPS, end if rng.random() < 0.6 else end + int(log_uniform(rng, 2, 30)))
        zones = np.flatnonzero(visible[:, first:end].any(axis=1))
        box = np.zeros_like(visible)
        box[max(0, zones[0] - rng.integers(2)) : zones[-1] + 1 + rng.integers(2), first:end] = True
        return [(box, int(classes[first]))]


def _in_zones(cells: Flags) -> Flags:
    return np.asarray(cells.reshape(ZONES, -1, cells.shape[1]).any(axis=1))


def _in_steps(frames: Flags) -> Flags:
    return np.asarray(frames.reshape(-1, FRAMES_PER_STEP).any(axis=1))
