"""Time BirdNET beside its peers or, with a corpus, score it: python -m benchmarks.species --birdnet FOLDER"""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from benchmarks.birdnet_peers import plain_loop
from benchmarks.hits import hits_by_file
from benchmarks.output import print_table
from benchmarks.timing import BIRDSEG, Cost, process_cost
from benchmarks.workloads import RATE, phrase
from benchmarks.world import NOT_BIRDS, stretches
from birdseg_transforms.labels import read_background, read_labelled
from birdseg_transforms.lake import Lake
from birdseg_transforms.method import DEFAULT_THRESHOLD
from birdseg_transforms.synthetic import backgrounds
from birdseg_transforms.synthetic.birds import mix

_FILE_S, _FILES, _LONG_FILES = 300, 6, 24
_ON_SEGMENTS = "--classifier-on-segments"


def index(birdnet: tuple[Path, Path], lake: Path, *words: object, cores: int = 1) -> Cost:
    shutil.rmtree(lake, ignore_errors=True)
    model = ["--classifier", birdnet[0], "--classifier-labels", birdnet[1]]
    return process_cost([BIRDSEG, "index", *words, "--output", lake, *model], cores)


def speeds(birdnet: tuple[Path, Path], work: Path) -> Iterator[list[object]]:
    """Every fifth window holds a song. Start-up is the time for one window, and is left out of the speed."""
    songs = [(1 + 15 * number, 8 * phrase(number)) for number in range(_FILE_S // 15)]
    samples = 0.005 * mix(backgrounds.hiss(np.random.default_rng(0), _FILE_S, RATE), songs, RATE)
    for folder, length_s in (("tiny", 3), ("archive", _FILE_S), ("long", _FILE_S * _LONG_FILES)):
        (work / folder).mkdir()
        soundfile.write(work / folder / "0.wav", np.resize(samples, length_s * RATE), RATE)
    for number in range(1, _FILES):
        os.link(work / "archive/0.wav", work / f"archive/{number}.wav")

    def peer(name: str, folder: Path) -> Cost:
        return process_cost([sys.executable, "-m", "benchmarks.birdnet_peers", name, *birdnet, folder])

    own = partial(index, birdnet, work / "lake")
    runs: dict[str, Any] = {
        "the `birdnet` package": partial(peer, "package"),
        "a plain loop": partial(peer, "loop"),
        "birdseg, with segments and notes": own,
        f"birdseg, `{_ON_SEGMENTS}`": partial(own, _ON_SEGMENTS),
    }
    for name, run in runs.items():
        start_up, cost = (min(run(work / folder) for _ in range(2)) for folder in ("tiny", "archive"))
        yield [
            name,
            round(_FILES * _FILE_S / (cost.seconds - start_up.seconds)),
            f"{start_up.seconds:.1f}",
            round(cost.peak_mb),
        ]
    yield ["the same, on one file of 2 hours", "", "", round(own(_ON_SEGMENTS, work / "long").peak_mb)]


def scores(birdnet: tuple[Path, Path], corpus: Path, work: Path) -> Iterator[list[object]]:
    folders = [corpus / "calls/species/test", *(corpus / "world" / kind for kind in NOT_BIRDS)]
    truth = read_labelled([folders[0] / "labels.csv"], include_unlabelled=True)
    examples = read_labelled([corpus / "calls/species/train/four-examples.csv"])
    classes = {label.name for one in examples for label in one.labels}
    paths = [Path(one.name) for one in truth]
    truth += [one for folder in folders[1:] for one in read_background(folder)]
    reference = dict(zip(map(str, paths), plain_loop(birdnet[0], paths), strict=True))
    names = [line.partition("_")[0] for line in birdnet[1].read_text("utf-8").splitlines()]
    for title, words in (("every window", []), (f"`{_ON_SEGMENTS}`", [_ON_SEGMENTS])):
        index(birdnet, work / "lake", *folders, *words, cores=2)
        hits = hits_by_file(Lake.open(work / "lake").read("species"), "scientific_name")
        f1 = []
        for name in classes:
            wanted, best = np.hstack(
                [stretches(one, [x for x in hits[one.name] if x.label == name], name) for one in truth]
            )
            f1.append(2 * wanted @ (best >= DEFAULT_THRESHOLD) / (wanted.sum() + (best >= DEFAULT_THRESHOLD).sum()))
        errors = [
            abs(hit.score - own[round(hit.start_s / 3), names.index(hit.label)])
            for path, own in reference.items()
            for hit in hits[path]
        ]
        expected = sum(int((own >= 0.25).sum()) for own in reference.values())
        yield [title, float(np.mean(f1)), f"{len(errors)} of {expected}", f"{max(errors):.4f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--birdnet", type=Path, required=True, help="a folder that holds the model and its labels")
    parser.add_argument("--corpus", type=Path)
    arguments = parser.parse_args()
    model, labels = (next(arguments.birdnet.rglob(f"*V2.4_{name}")) for name in ("Model_FP32.tflite", "Labels.txt"))
    with tempfile.TemporaryDirectory() as name:
        if arguments.corpus:
            columns = ["", "F1", "Rows of the plain loop's", "Largest difference in score"]
            print_table("species", columns, scores((model, labels), arguments.corpus.resolve(), Path(name)))
        else:
            print_table(
                "classifiers", ["", "Times real time", "Start-up, s", "Peak MB"], speeds((model, labels), Path(name))
            )


if __name__ == "__main__":
    main()
