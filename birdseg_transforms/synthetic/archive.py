"""A small archive with known answers: two sites, three known songs, a stranger, rain, insects and a broken file."""

import io
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np
import soundfile

from birdseg_transforms.audio.labelled import Label
from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.synthetic import backgrounds
from birdseg_transforms.synthetic.birds import Whistle, mix, sing
from birdseg_transforms.synthetic.chance import log_uniform

RATE = 32_000
SONGS = {
    "two-note": [Whistle(0.22, (4_300, 4_200), 0.06), Whistle(0.28, (3_400, 3_350))],
    "trill": [Whistle(0.06, (6_800, 4_600), 0.04)] * 5 + [Whistle(0.06, (6_800, 4_600))],
    "warble": [Whistle(0.14, (2_200, 3_400), 0.03, 0.1), Whistle(0.3, (3_900, 2_600, 3_700, 2_300), overtone=0.1)],
}
_STRANGER = {"stranger": [Whistle(0.1, (5_000, 7_000), 0.05), Whistle(0.25, (7_200, 5_600, 6_400))]}
_RECORDING_S = 20
_SONGS_BY_HOUR = {0: 0, 4: 3, 6: 9, 8: 6, 12: 2, 16: 2, 18: 5, 22: 0}
_NOISE_LEVEL = 0.004


def demo_files() -> Iterator[tuple[str, bytes]]:
    """Each file's relative path and content: `archive/`, its `truth.csv`, and `examples/` to train on."""
    rng = np.random.default_rng(0)
    examples = _songs(rng, SONGS, [*SONGS] * 5, seconds=30, snr_db=(15, 25))
    yield "examples/examples.wav", _wav(backgrounds.hiss(rng, 30, RATE), examples)
    yield "examples/labels.csv", _csv({"examples.wav": examples})

    truth, repertoire = {}, SONGS | _STRANGER
    for site, day, (hour, count) in product(("marsh", "woodland"), (1, 2), _SONGS_BY_HOUR.items()):
        weather = backgrounds.rain if (day, hour) == (2, 12) else backgrounds.wind if count else backgrounds.insects
        name = f"{site}/202605{day:02}_{hour:02}0000.WAV"
        truth[name] = _songs(rng, repertoire, rng.choice([*repertoire], count).tolist(), _RECORDING_S, snr_db=(3, 25))
        yield f"archive/{name}", _wav(weather(rng, _RECORDING_S, RATE), truth[name])
    yield "archive/marsh/20260503_000000.WAV", bytes(4_096)
    yield "truth.csv", _csv(truth)


def _songs(
    rng: np.random.Generator,
    repertoire: Mapping[str, Sequence[Whistle]],
    names: Sequence[str],
    seconds: float,
    snr_db: tuple[float, float],
) -> list[tuple[Label, Floats]]:
    """The named songs in turn, each at a pace, pitch and distance of its own."""
    songs = []
    for turn, name in enumerate(names):
        song = sing(repertoire[name], RATE, tempo=log_uniform(rng, 0.9, 1.1), pitch=rng.normal(1, 0.01))
        start_s = (turn + rng.uniform(0.1, 0.5)) * seconds / len(names)
        songs.append((Label(start_s, start_s + len(song) / RATE, name), song * 10 ** (rng.uniform(*snr_db) / 20)))
    return songs


def _wav(background: Floats, songs: Sequence[tuple[Label, Floats]]) -> bytes:
    samples = _NOISE_LEVEL * mix(background, [(label.start_s, song) for label, song in songs], RATE)
    file = io.BytesIO()
    soundfile.write(file, samples, RATE, "PCM_16", format="WAV")
    return file.getvalue()


def _csv(songs: Mapping[str, Sequence[tuple[Label, Floats]]]) -> bytes:
    rows = (
        f"{file},{label.start_s:.3f},{label.end_s:.3f},{label.name}\n" for file in songs for label, _ in songs[file]
    )
    return "".join(["file,start_s,end_s,label\n", *rows]).encode()
