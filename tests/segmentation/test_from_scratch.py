import numpy as np
import pytest

from birdseg_transforms import Dictionary
from birdseg_transforms.segmentation.training.clips import bird_clips
from tests.segmentation.songs import RATE, f1, labelled, recording

pytestmark = pytest.mark.training


def trained(steps):
    from birdseg_transforms.segmentation.training.from_scratch import Schedule, train_from_scratch

    birds = bird_clips([labelled([1, 3, 5], 7, gain=20)], complete_labels=True)
    schedule = Schedule(steps, invented_birds=20, atom_scenes=30, projection_scenes=60)
    return Dictionary.from_bytes(Dictionary.of(train_from_scratch(birds, [], schedule, lambda _: None)).to_bytes())


def test_the_same_recordings_give_the_same_dictionary():
    assert trained(3).id == trained(3).id


def test_a_short_training_finds_its_bird():
    samples, labels = recording(np.arange(1, 20, 2.3), 21, gain=15, seed=1)
    assert f1(trained(120).segment(samples, RATE), labels, 21) > 0.8
