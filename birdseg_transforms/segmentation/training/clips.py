"""Short stretches of the training recordings, few enough to hold in memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import soxr
from scipy.ndimage import binary_dilation

from birdseg_transforms.audio.activity import Flags
from birdseg_transforms.audio.labelled import Label, LabelledRecording
from birdseg_transforms.audio.sound import Floats, Sound
from birdseg_transforms.audio.spectrogram import STANDARD_GRID, band_power
from birdseg_transforms.segmentation.contrast import FRAMES_PER_STEP, contrast_of, frame_power, in_whole_steps
from birdseg_transforms.segmentation.segments import FRAME_S

MAX_CLIPS = 600
NO_BIRD_MARKED = "no label covers any sound: mark at least one vocalization of 10 ms or more"
_CLIP_S = 7.0
_MIN_CLIP_S, _MIN_EXAMPLE_S = 0.1, 0.01
_MAX_SAMPLE_RATE = 48_000
# In natural log of power, about 9 dB: steady noise stays below it.
_AUDIBLE_CONTRAST = 2.0
# Whoever drew a label saw what lies just outside it, and left that out.
_EDGE_FRAMES = 8

Stretch = tuple[LabelledRecording, float, float]


@dataclass(frozen=True)
class TrainingClip:
    """Mono samples, and labels timed from their start. Where `complete`, every bird is labelled.

    The label of an `untimed` clip says only that its bird is in there.
    """

    samples: Floats
    sample_rate: int
    labels: tuple[Label, ...] = ()
    name: str = ""
    complete: bool = True
    untimed: bool = False

    @cached_property
    def bird(self) -> Flags:
        """For each 10 ms frame, whether a bird is labelled in it."""
        bird = np.zeros(int(len(self.samples) / self.sample_rate / FRAME_S), bool)
        for label in self.labels:
            bird[self.frames_of(label)] |= not label.wrong
        return bird

    @cached_property
    def known(self) -> Flags:
        """The frames that can be trusted. A sound without a label may be a bird that nobody marked."""
        if self.complete:
            return np.ones_like(self.bird)
        power = frame_power(band_power(Sound.of(self.samples, self.sample_rate), STANDARD_GRID))
        contrast = contrast_of(in_whole_steps(power))
        loudness = np.resize(np.repeat(contrast.levels[0].max(axis=0), FRAMES_PER_STEP), len(self.bird))
        return np.asarray(binary_dilation(self.bird, iterations=_EDGE_FRAMES) | (loudness < _AUDIBLE_CONTRAST))

    @staticmethod
    def frames_of(label: Label) -> slice:
        return slice(*(max(0, round(time_s / FRAME_S)) for time_s in (label.start_s, label.end_s)))


def bird_clips(
    recordings: Sequence[LabelledRecording], *, complete_labels: bool, limit: int = MAX_CLIPS
) -> list[TrainingClip]:
    clips = read_stretches(stretches_of(recordings, _is_bird, limit=limit), complete_labels)
    return [clip for clip in clips if clip.bird.any()]


def unlabelled_clips(recordings: Sequence[LabelledRecording], limit: int = MAX_CLIPS) -> list[TrainingClip]:
    clips = read_stretches(stretches_of(recordings, _is_bird, holding=False, limit=limit), complete_labels=True)
    return [replace(clip, labels=()) for clip in clips]


def stretches_of(
    recordings: Sequence[LabelledRecording],
    counts: Callable[[Label], bool],
    *,
    holding: bool = True,
    limit: int = MAX_CLIPS,
) -> list[Stretch]:
    """Up to `limit` stretches that hold a label that `counts`, or that hold none, spread evenly over all of them."""
    stretches = []
    for recording in recordings:
        if recording.duration_s < _shortest_s(recording) or (recording.partly_labelled and not holding):
            continue
        count = 1 if recording.is_clip else max(1, round(recording.duration_s / _CLIP_S))
        length_s = recording.duration_s / count
        marked = {
            index
            for label in recording.labels
            if counts(label)
            for index in range(int(label.start_s / length_s), math.ceil(label.end_s / length_s))
        }
        stretches += [(recording, i * length_s, (i + 1) * length_s) for i in range(count) if (i in marked) == holding]
    return [stretches[i] for i in np.linspace(0, len(stretches) - 1, min(limit, len(stretches)), dtype=int)]


def read_stretches(stretches: Sequence[Stretch], complete_labels: bool) -> Iterator[TrainingClip]:
    for recording, start_s, end_s in stretches:
        sound = recording.read(start_s, end_s)
        samples, sample_rate = sound.loudest_channel(), min(sound.sample_rate, _MAX_SAMPLE_RATE)
        if sound.duration_s < _shortest_s(recording) or not np.ptp(samples):
            continue
        labels = tuple(
            replace(label, start_s=label.start_s - start_s, end_s=label.end_s - start_s)
            for label in recording.labels
            if label.start_s < end_s and label.end_s > start_s
        )
        samples = soxr.resample(samples - samples.mean(), sound.sample_rate, sample_rate)
        complete = complete_labels and not recording.partly_labelled
        yield TrainingClip(samples, sample_rate, labels, recording.name, complete, recording.is_clip)


def _shortest_s(recording: LabelledRecording) -> float:
    return _MIN_EXAMPLE_S if recording.is_clip else _MIN_CLIP_S


def _is_bird(label: Label) -> bool:
    return not label.wrong
