"""Synthetic recordings with known phrases."""

from functools import cache

import numpy as np

from birdseg_transforms.audio.labelled import Label, LabelledRecording
from birdseg_transforms.audio.sound import Sound
from birdseg_transforms.method import Method
from birdseg_transforms.phrases.training import train_templates
from birdseg_transforms.review.metrics import mean_scores, phrase_curves
from birdseg_transforms.synthetic.birds import Whistle, mix, sing

RATE = 32_000
SONGS = {
    "low": [Whistle(0.12, (1_800, 2_600), 0.04), Whistle(0.16, (2_500, 1_700, 2_200))],
    "high": [Whistle(0.07, (8_200, 6_400), 0.03), Whistle(0.07, (8_200, 6_400), 0.03), Whistle(0.1, (6_500, 7_900))],
}


def scene(timed, seconds, *, songs=SONGS, seed=0, level=0.05, rate=RATE):
    """Hiss with a song at each (start_s, name), and the labels."""
    rng = np.random.default_rng(seed)
    sounds = [
        level * sing(songs[name], rate, tempo=rng.uniform(0.95, 1.05), pitch=rng.normal(1, 0.004)) for _, name in timed
    ]
    labels = [Label(at, at + len(sound) / rate, name) for (at, name), sound in zip(timed, sounds, strict=True)]
    hiss = 0.005 * rng.standard_normal(round(seconds * rate), np.float32)
    return mix(hiss, [(label.start_s, sound) for label, sound in zip(labels, sounds, strict=True)], rate), labels


def in_turn(names, every_s=1.5):
    return [(1 + turn * every_s, name) for turn, name in enumerate(names)]


def recording(samples, labels, rate=RATE):
    return LabelledRecording.in_memory(Sound.of(samples, rate), labels)


@cache
def trained(method=Method.ADAPTIVE):
    return train_templates([recording(*scene(in_turn([*SONGS] * 4), 14))], method=method)


def f1(phrases, labels):
    return mean_scores(phrase_curves([(labels, phrases)]).values()).f1
