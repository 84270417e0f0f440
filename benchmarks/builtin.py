"""Train the built-in dictionaries: python -m benchmarks.builtin CORPUS/train"""

import argparse
from dataclasses import replace
from pathlib import Path

from benchmarks.corpus import read_folder
from birdseg_transforms.audio.labelled import Label
from birdseg_transforms.blas import one_blas_thread
from birdseg_transforms.cli.training_bar import training_bar
from birdseg_transforms.method import Method
from birdseg_transforms.segmentation.dictionary import Dictionary
from birdseg_transforms.segmentation.training.clips import TrainingClip, bird_clips, unlabelled_clips
from birdseg_transforms.segmentation.training.from_scratch import Schedule, train_from_scratch
from birdseg_transforms.segmentation.training.train import train_dictionary

_BUILTIN = Path(__file__).parent.parent / "birdseg_transforms/segmentation/builtin"
_SCHEDULE = Schedule(steps=7_000, invented_birds=3_500, projection_scenes=12_000)
_ALL_CLIPS = 10_000


def training_clips(train: Path) -> tuple[list[TrainingClip], list[TrainingClip]]:
    """The birds, and the other sounds."""
    marked = [
        replace(one, labels=tuple(replace(label, name=label.name.removeprefix("Unknown")) for label in one.labels))
        for one in read_folder(train / "nips4b") + read_folder(train / "finch")
    ]
    clips = [
        replace(one, labels=(Label(0, one.duration_s),), is_clip=True) for one in read_folder(train / "world-birds")
    ]
    others = read_folder(train / "nips4b") + read_folder(train / "world-not-birds") + read_folder(train / "noise")
    return bird_clips(marked + clips, complete_labels=True, limit=_ALL_CLIPS), unlabelled_clips(others, _ALL_CLIPS)


def adaptive(train: Path) -> Dictionary:
    with training_bar() as progress, one_blas_thread():
        return Dictionary.of(train_from_scratch(*training_clips(train), _SCHEDULE, progress))


def paper(train: Path) -> Dictionary:
    return train_dictionary(read_folder(train / "nips4b") + read_folder(train / "finch"), method=Method.PAPER)


def main() -> None:
    trainers = {Method.ADAPTIVE: adaptive, Method.PAPER: paper}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="the folder of training recordings")
    parser.add_argument("--only", choices=trainers)
    arguments = parser.parse_args()
    for method in [arguments.only] if arguments.only else trainers:
        dictionary = trainers[method](arguments.train)
        dictionary.save(_BUILTIN / f"{method}.dictionary")
        print(method, dictionary.id)


if __name__ == "__main__":
    main()
