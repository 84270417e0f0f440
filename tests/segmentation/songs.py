"""Synthetic recordings with known answers."""

import numpy as np

from birdseg_transforms.audio.labelled import Label, LabelledRecording
from birdseg_transforms.audio.sound import Sound
from birdseg_transforms.review.metrics import frame_curve
from birdseg_transforms.synthetic.backgrounds import hiss
from birdseg_transforms.synthetic.birds import Whistle, mix, sing

RATE = 32_000
WARBLE = [Whistle(0.4, (3_000, 4_600, 3_400, 4_200))]


def recording(starts_s, seconds, *, notes=WARBLE, gain=4, background=hiss, seed=0):
    """The samples and their labels."""
    song = gain * sing(notes, RATE)
    samples = mix(background(np.random.default_rng(seed), seconds, RATE), [(start, song) for start in starts_s], RATE)
    return 0.01 * samples, [Label(start_s, start_s + len(song) / RATE, "bird") for start_s in starts_s]


def labelled(starts_s, seconds, marked=None, **options):
    samples, labels = recording(starts_s, seconds, **options)
    return LabelledRecording.in_memory(Sound.of(samples, RATE), labels[:marked])


def f1(segments, truth, seconds):
    labels = [Label(event.start_s, event.end_s) for event in truth]
    return frame_curve([(seconds, labels, segments)]).at(0).f1


def share_marked(segments, seconds):
    return sum(segment.end_s - segment.start_s for segment in segments) / seconds


def share_heard(segments, labels):
    """Of the labels, those that segments cover a tenth of."""

    def covered_s(label):
        return sum(max(0, min(one.end_s, label.end_s) - max(one.start_s, label.start_s)) for one in segments)

    return np.mean([covered_s(label) >= 0.1 * (label.end_s - label.start_s) for label in labels])
