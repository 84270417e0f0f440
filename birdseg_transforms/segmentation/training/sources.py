"""The real and synthetic sounds that scenes are mixed from, by their part in a scene."""

import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import soundfile
import soxr

from birdseg_transforms.audio.activity import clip_floor
from birdseg_transforms.audio.sound import Floats, Sound
from birdseg_transforms.audio.spectrogram import STANDARD_GRID, band_power
from birdseg_transforms.segmentation.contrast import frame_power
from birdseg_transforms.segmentation.segments import FRAME_S
from birdseg_transforms.segmentation.training.clips import TrainingClip
from birdseg_transforms.segmentation.training.tracks import NO_CLASS, Track
from birdseg_transforms.synthetic import calls, species
from birdseg_transforms.synthetic.birds import mix

# A sound played clearly faster or slower is another kind of sound: pitch tells species apart.
PITCH_CLASSES = 3
# Much slower, a gull is a cow. Much faster, a cat is a gull. Songbirds stay birds at any speed.
_SONGBIRD_SPEEDS = (0.55, 0.68, 0.8, 0.9, 1.0, 1.1, 1.25)
_BIRD_SPEEDS = (0.8, 0.9, 1.0, 1.1, 1.25, 1.45)
_OTHER_SPEEDS = (0.68, 0.8, 0.9, 1.0, 1.1, 1.25)
_SAME_PITCH = (0.85, 1.15)
_RATE, _SECONDS = 24_000, 6
# Only some invented species are named, so that each name is met often enough to be learned.
_NAMED_SPECIES = 300
_STEADY_DB, _RESTLESS_DB = 12, 20
_COMPRESSED_SHARE = 0.4
_MP3_DELAY = 1_105


@dataclass(eq=False)
class SoundSource:
    """A sound that can be played at any of `speeds`. It is drawn in proportion to `weight` times `difficulty`."""

    play: Callable[[float], Track]
    speeds: Sequence[float] = (1.0,)
    weight: float = 1.0
    difficulty: float = 1.0
    _tracks: dict[float, Track] = field(default_factory=dict)

    def track(self, speed: float = 1.0) -> Track:
        if speed not in self._tracks:
            self._tracks[speed] = self.play(speed)
        return self._tracks[speed]


class Sources:
    """`marked` birds have times from a label file, and `clips` only the times that their energy suggests."""

    def __init__(self, birds: Sequence[TrainingClip], others: Sequence[TrainingClip], invented: int) -> None:
        self._rng = np.random.default_rng(0)
        self._classes: dict[str, int] = {}
        self.marked = [self._real(clip) for clip in birds if not clip.untimed]
        self.clips = [self._real(clip) for clip in birds if clip.untimed]
        for source in self.clips:
            # In a faint clip, what stands out most is often not the bird.
            source.weight *= np.interp(source.track().clearness_db, (13, 22), (0.1, 1))
        self.others = [self._real(clip) for clip in others]
        self.clear = [source for source in self.marked + self.clips if source.track().clearness_db > 22]
        self.invented_birds = [self._bird(sing, i) for i, sing in enumerate(self._kinds(species.BIRDS, invented))]
        self.invented_others = [
            self._other(make, i) for i, make in enumerate(self._kinds(species.OTHERS, invented // 2))
        ]
        steady = [clip for clip, one in zip(others, self.others, strict=True) if _is_steady(one.track())]
        steady += [
            TrainingClip(make(self._rng, _SECONDS, _RATE), _RATE)
            for make in self._kinds(species.STEADY, 1 + invented // 30)
        ]
        self.restless = [source for source in self.others if _is_restless(source.track())]
        self.steady = [self._real(clip) for clip in steady]
        compressible = [*steady, *(clip for clip in [*birds, *others] if self._rng.random() < _COMPRESSED_SHARE)]
        self.compressed = [replace(self._real(self._as_mp3(clip)), speeds=(1.0,)) for clip in compressible]

    @property
    def classes(self) -> int:
        return PITCH_CLASSES * len(self._classes)

    def _kinds[Kind](self, shares: dict[Kind, float], count: int) -> Iterable[Kind]:
        kinds = list(shares)
        return [kinds[i] for i in self._rng.choice(len(kinds), count, p=list(shares.values()))]

    def _class(self, name: str) -> int:
        return PITCH_CLASSES * self._classes.setdefault(name, len(self._classes)) if name else NO_CLASS

    def _real(self, clip: TrainingClip) -> SoundSource:
        classes = np.full(len(clip.bird), self._class(clip.name) if clip.untimed or not clip.labels else NO_CLASS)
        for label in () if clip.untimed else clip.labels:
            classes[clip.frames_of(label)] = self._class(label.name)

        def play(speed: float) -> Track:
            power = _power(clip.samples, round(clip.sample_rate * speed))
            frames = np.minimum(((np.arange(power.shape[1]) + 0.5) * speed).astype(int), len(clip.bird) - 1)
            pitched = np.where(classes < 0, NO_CLASS, classes + np.searchsorted(_SAME_PITCH, speed))[frames]
            if clip.untimed or not clip.labels:
                return Track.by_energy(power, pitched[0], is_bird=clip.untimed)
            return Track(power, clip_floor(power), clip.bird[frames], clip.known[frames], pitched, is_bird=True)

        speeds = _BIRD_SPEEDS if clip.untimed else _SONGBIRD_SPEEDS if clip.labels else _OTHER_SPEEDS
        return SoundSource(play, speeds, weight=min(20, len(clip.bird) * FRAME_S) ** 0.5)

    def _bird(self, sing: Callable[[np.random.Generator, float, int], calls.NoteList], number: int) -> SoundSource:
        notes = list(sing(self._rng, _SECONDS, _RATE))
        power = _power(mix(np.zeros(_SECONDS * _RATE, np.float32), notes, _RATE), _RATE)
        centres_s, bird = (np.arange(power.shape[1]) + 0.5) * FRAME_S, np.zeros(power.shape[1], bool)
        for start_s, note in notes:
            bird |= (
                np.abs(centres_s - start_s - len(note) / _RATE / 2)
                < max(0.46, 0.5 - 400 / len(note)) * len(note) / _RATE
            )
        classes = np.full(len(bird), self._class(f"bird {number}") if number < _NAMED_SPECIES else NO_CLASS)
        floor = np.full((len(power), 1), 1e-8 * power.max() + 1e-24, np.float32)
        track = Track(power, floor, bird, np.ones_like(bird), classes, is_bird=True)
        return SoundSource(lambda _: track)

    def _other(self, make: Callable[[np.random.Generator, float, int], Floats], number: int) -> SoundSource:
        sound_class = self._class(f"other {number}") if number < _NAMED_SPECIES // 3 else NO_CLASS
        track = Track.by_energy(_power(make(self._rng, _SECONDS, _RATE), _RATE), sound_class, is_bird=False)
        return SoundSource(lambda _: track)

    def _as_mp3(self, clip: TrainingClip) -> TrainingClip:
        """At a low bit rate, whose holes and flickering bands look like notes."""
        file, rate = io.BytesIO(), int(self._rng.choice([16_000, 22_050, 32_000, 44_100, 48_000]))
        samples = soxr.resample(clip.samples / np.abs(clip.samples).max(), clip.sample_rate, rate)
        level = self._rng.uniform(0.7, 0.99)
        gain = np.float32(10 ** self._rng.uniform(-2, -0.2))
        soundfile.write(file, gain * samples, rate, format="MP3", compression_level=level, bitrate_mode="CONSTANT")
        file.seek(0)
        decoded = soundfile.read(file, dtype="float32")[0]
        # Where the file has no room for a header, nothing says that the codec's delay is to be skipped.
        delay = _MP3_DELAY if len(decoded) > len(samples) else 0
        return replace(clip, samples=decoded[delay:][: len(samples)], sample_rate=rate)


def _power(samples: Floats, sample_rate: int) -> Floats:
    return frame_power(band_power(Sound.of(samples, sample_rate), STANDARD_GRID))


def _is_steady(track: Track) -> bool:
    return _is_background(track) and track.clearness_db < _STEADY_DB


def _is_restless(track: Track) -> bool:
    """Like rain, waves, a stream or a crowd."""
    return _is_background(track) and _STEADY_DB <= track.clearness_db < _RESTLESS_DB


def _is_background(track: Track) -> bool:
    return len(track) > 300 and bool(track.floor[40, 0] > 1e-6 * track.floor.max())
