"""A few invented birds at known times."""

import io

import numpy as np
import soundfile

from birdseg_transforms.synthetic.birds import Whistle, mix, sing

RATE = 24_000
_UP, _DOWN = Whistle(0.12, (3_000, 4_500), 0.05), Whistle(0.12, (6_000, 4_800), 0.05)
_FLAT = Whistle(0.12, (3_600, 3_650), 0.05)
# The first two have the same notes, in another order.
SOUNDS = {
    "upward": [_UP, _UP, _FLAT, _DOWN, _DOWN],
    "downward": [_DOWN, _UP, _DOWN, _FLAT, _UP],
    "peep": [Whistle(0.2, (7_000, 8_500, 7_200))],
    "hoot": [Whistle(0.35, (1_300, 1_700, 1_400), overtone=0.2)],
}


def scene(seed, sounds, seconds=6, rate=RATE):
    rng = np.random.RandomState(seed)
    noise = rng.normal(0, 0.003, round(seconds * rate)).astype(np.float32)
    sung = [(at_s, rng.uniform(0.05, 0.2) * sing(notes, rate, pitch=rng.normal(1, 0.005))) for at_s, notes in sounds]
    return mix(noise, sung, rate)


def wav(samples, rate=RATE):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format="WAV")
    return file.getvalue()


def survey():
    """Six recordings from two sites, and the start of each sound in them. Only the north has hoots."""
    files, truth = {}, []
    for seed in range(6):
        site = "north" if seed < 3 else "south"
        name, labels = f"{site}/2026050{seed + 1}_060000.wav", [*SOUNDS][: 4 if site == "north" else 3] * 2
        timed = [(0.5 + 2 * turn, label) for turn, label in enumerate(np.random.RandomState(seed).permutation(labels))]
        files[name] = wav(scene(seed, [(at_s, SOUNDS[label]) for at_s, label in timed], seconds=17))
        truth += [(name, at_s, str(label)) for at_s, label in timed]
    return files, truth


def true_labels(hits, truth):
    """What each hit really is, or None."""
    return [
        next(
            (label for name, at_s, label in truth if hit["uri"].endswith(name) and abs(hit["start_s"] - at_s) < 0.1),
            None,
        )
        for hit in hits.to_pylist()
    ]
