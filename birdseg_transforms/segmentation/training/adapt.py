"""Correcting the built-in dictionary from a user's labels and verdicts, without touching its network.

Fine-tuning on a few labels forgets the rest of the world. Here new atoms are placed on the sounds that were judged,
and only frames that resemble them change.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from enum import IntEnum
from itertools import chain, cycle
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_dilation
from scipy.optimize import minimize

from birdseg_transforms.audio.activity import FILLED_SHARE, floor_under_call
from birdseg_transforms.audio.labelled import Label, LabelledRecording
from birdseg_transforms.audio.sound import Floats, Sound
from birdseg_transforms.audio.spectrogram import STANDARD_GRID, band_power
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.method import SEGMENT_LABEL
from birdseg_transforms.segmentation.adaptation import Adaptation, bounded, closeness, frame_directions
from birdseg_transforms.segmentation.adaptive import AdaptiveScorer
from birdseg_transforms.segmentation.contrast import FRAMES_PER_STEP
from birdseg_transforms.segmentation.mixture import fit_mixture
from birdseg_transforms.segmentation.training.clips import NO_BIRD_MARKED, TrainingClip, read_stretches, stretches_of
from birdseg_transforms.synthetic.backgrounds import hiss
from birdseg_transforms.synthetic.birds import mix
from birdseg_transforms.synthetic.species import BIRDS, OTHERS

_FRAMES_PER_ROLE = 15_000
_FRAMES_PER_ATOM, _MAX_ATOMS = 10, 24
# In natural log of power, about 8 dB. A loose box holds silence too, which is not to be learnt as the bird.
_AUDIBLE_CONTRAST = 1.9
_EDGE_FRAMES = 5
_SURROUNDINGS_S = 1.5
# An unjudged frame this close to a judged one may well be the same animal, and is left free to follow it.
_SAME_SOUND = 0.05
_RIDGE = 4e-4
_RATE, _INVENTED_S, _INVENTED_CLIPS = 24_000, 4, 48


class _Role(IntEnum):
    BIRD = 0
    NOT_BIRD = 1
    UNJUDGED = 2
    QUIET = 3
    """Unjudged, with nothing to hear, or just outside a label."""
    INVENTED = 4


# For each role: how far on its side of even odds a frame should lie, and what the role counts for in all.
_MARGINS = np.array([1.5, 2.0, 0.7, 0.7, 0.7])
_WEIGHTS = np.array([1.5, 1.0, 1.0, 12.0, 2.0])


class _Frames(NamedTuple):
    directions: Floats
    log_odds: Floats
    roles: NDArray[np.int64]

    def where(self, chosen: NDArray[np.bool_] | NDArray[np.intp]) -> _Frames:
        return _Frames(self.directions[chosen], self.log_odds[chosen], self.roles[chosen])


def teaches_dictionary(label: Label) -> bool:
    """A wrong verdict on a phrase says only that the sound is not of that class. It may well be another bird."""
    return not label.wrong or label.name.casefold() in ("", SEGMENT_LABEL)


def learn_adaptation(
    base: AdaptiveScorer,
    recordings: Sequence[LabelledRecording],
    background: Sequence[LabelledRecording],
    complete_labels: bool,
    progress: Callable[[float], None],
) -> Adaptation | None:
    """None where there is nothing to correct."""
    recordings = [replace(one, labels=tuple(filter(teaches_dictionary, one.labels))) for one in recordings]
    judged = stretches_of(recordings, lambda _: True)
    bird_free = stretches_of([*background, *(recordings if complete_labels else ())], lambda _: True, holding=False)
    clips = chain(read_stretches(judged, complete_labels), read_stretches(bird_free, complete_labels=True))
    count, parts = len(judged) + len(bird_free), []
    for clip in clips:
        parts.append(_thinned(_frames_of(base, _in_surroundings(clip)), 1 + _FRAMES_PER_ROLE // count))
        progress(len(parts) / (count + 1))
    if not judged or not any((part.roles <= _Role.NOT_BIRD).any() for part in parts):
        raise BirdsegError(f"{NO_BIRD_MARKED}, or give a wrong verdict the label '{SEGMENT_LABEL}'")
    frames = _Frames(*map(np.concatenate, zip(*parts, *_invented_frames(base), strict=True)))
    return _fit(frames)


def _in_surroundings(clip: TrainingClip) -> TrainingClip:
    """A clip that was cut close would be its own noise floor. It is set in noise like that under its call."""
    if not clip.untimed or clip.bird.mean() < FILLED_SHARE:
        return clip
    rate = clip.sample_rate
    white = np.random.default_rng(0).standard_normal(len(clip.samples) + round(2 * _SURROUNDINGS_S * rate))
    floor = floor_under_call(band_power(Sound.of(clip.samples, rate), STANDARD_GRID))[:, 0]
    gains = np.sqrt(np.interp(np.fft.rfftfreq(len(white), 1 / rate), STANDARD_GRID.centres_hz, floor) * rate / 2)
    noise = np.fft.irfft(np.fft.rfft(white) * gains, len(white)).astype(np.float32)
    labels = (replace(x, start_s=x.start_s + _SURROUNDINGS_S, end_s=x.end_s + _SURROUNDINGS_S) for x in clip.labels)
    return replace(clip, samples=mix(noise, [(_SURROUNDINGS_S, clip.samples)], rate), labels=tuple(labels))


def _frames_of(base: AdaptiveScorer, clip: TrainingClip) -> _Frames:
    reading = base.network.read(band_power(Sound.of(clip.samples, clip.sample_rate), STANDARD_GRID))
    length = min(len(clip.bird), reading.power.shape[1])
    log_odds, bird = base.log_odds(reading)[:length], clip.bird[:length]
    audible = np.repeat(reading.contrast.levels[0].max(axis=0), FRAMES_PER_STEP)[:length] > _AUDIBLE_CONTRAST
    audible &= reading.contrast.frames.max(axis=0)[:length] > _AUDIBLE_CONTRAST + 0.5
    near_bird = binary_dilation(bird, iterations=_EDGE_FRAMES)
    roles = np.where((audible | (log_odds > 0)) & ~near_bird, _Role.UNJUDGED, _Role.QUIET)
    if clip.complete and not clip.untimed:
        roles[roles == _Role.UNJUDGED] = _Role.NOT_BIRD
    for label in clip.labels:
        if label.wrong:
            roles[clip.frames_of(label)] = _Role.NOT_BIRD
    roles[bird] = np.where(audible | (log_odds > 0), _Role.BIRD, _Role.QUIET)[bird]
    return _Frames(frame_directions(base.network, reading)[:length], bounded(log_odds), roles)


def _thinned(frames: _Frames, per_role: int) -> _Frames:
    rng = np.random.default_rng(0)
    return frames.where(np.concatenate([rng.permutation(np.flatnonzero(frames.roles == r))[:per_role] for r in _Role]))


def _invented_frames(base: AdaptiveScorer) -> Iterator[_Frames]:
    """The rest of the world, whose answers are to stay as they are."""
    rng = np.random.default_rng(0)

    def sounds() -> Iterable[Floats]:
        for _, sing in zip(range(_INVENTED_CLIPS), cycle(BIRDS), strict=False):
            yield mix(np.zeros(_INVENTED_S * _RATE, np.float32), sing(rng, _INVENTED_S, _RATE), _RATE)
        for _, make in zip(range(_INVENTED_CLIPS // 2), cycle(OTHERS), strict=False):
            yield make(rng, _INVENTED_S, _RATE)

    for sound in sounds():
        noise = np.float32(np.abs(sound).max() * 10 ** rng.uniform(-3, -0.7)) * hiss(rng, _INVENTED_S, _RATE)
        samples = mix(noise, [(0, sound)], _RATE)
        frames = _frames_of(base, TrainingClip(samples, _RATE, complete=False))
        frames = _thinned(frames.where(frames.roles == _Role.UNJUDGED), 100)
        yield frames._replace(roles=np.full_like(frames.roles, _Role.INVENTED))


def _fit(frames: _Frames) -> Adaptation | None:
    is_judged = frames.roles <= _Role.NOT_BIRD
    signs = np.where(np.where(is_judged, frames.roles == _Role.BIRD, frames.log_odds > 0), 1, -1)
    # An unjudged frame may keep a narrow margin, but not lose it.
    wanted = np.where(is_judged, _MARGINS[frames.roles], np.minimum(_MARGINS[frames.roles], signs * frames.log_odds))
    shortfalls = wanted - signs * frames.log_odds
    lacking = [frames.directions[(frames.roles == role) & (shortfalls > 0)] for role in (_Role.BIRD, _Role.NOT_BIRD)]
    if not any(map(len, lacking)):
        return None
    atoms = np.concatenate([_atoms(directions) for directions in lacking if len(directions)])
    nearest = closeness(frames.directions, atoms).max(axis=1)
    free = np.isin(frames.roles, [_Role.UNJUDGED, _Role.INVENTED]) & (nearest > _SAME_SOUND)
    # Atoms on the frames that must stay let the corrections stop short of them.
    if (at_risk := ~free & (shortfalls <= 0) & (nearest > _SAME_SOUND)).any():
        atoms = np.concatenate([atoms, _atoms(frames.directions[at_risk])])
    costs = ~free * (_WEIGHTS / np.maximum(1, np.bincount(frames.roles, minlength=len(_Role))))[frames.roles]
    design = closeness(frames.directions, atoms) * signs[:, np.newaxis]

    def squared_hinge(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        errors = np.maximum(shortfalls - design @ weights, 0)
        return costs @ errors**2 + _RIDGE * weights @ weights, 2 * (_RIDGE * weights - (costs * errors) @ design)

    return Adaptation(atoms, minimize(squared_hinge, np.zeros(len(atoms)), jac=True).x.astype(np.float32))


def _atoms(directions: Floats) -> Floats:
    directions = np.unique(directions[:: 1 + len(directions) // 4_000], axis=0)
    return fit_mixture(directions, min(_MAX_ATOMS, 1 + len(directions) // _FRAMES_PER_ATOM)).directions
