"""A whole new adaptive dictionary: atoms by EM, the network that reads them, and the projection of its cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.segmentation.adaptive import AdaptiveScorer
from birdseg_transforms.segmentation.network import Network
from birdseg_transforms.segmentation.training.atoms import learn_atoms
from birdseg_transforms.segmentation.training.clips import TrainingClip
from birdseg_transforms.segmentation.training.fit import fit_network
from birdseg_transforms.segmentation.training.projection import learn_projection
from birdseg_transforms.segmentation.training.scenes import SceneMaker
from birdseg_transforms.segmentation.training.sources import Sources

ATOMS = 16


@dataclass(frozen=True)
class Schedule:
    steps: int = 2_500
    invented_birds: int = 1_500
    atom_scenes: int = 600
    projection_scenes: int = 6_000


def train_from_scratch(
    birds: Sequence[TrainingClip], others: Sequence[TrainingClip], schedule: Schedule, progress: Callable[[float], None]
) -> AdaptiveScorer:
    maker = SceneMaker(Sources(birds, others, schedule.invented_birds))
    atoms = learn_atoms((maker.make() for _ in range(schedule.atom_scenes)), ATOMS)
    return train_on_atoms(maker, atoms, schedule, progress)


def train_on_atoms(
    maker: SceneMaker, atoms: Floats, schedule: Schedule, progress: Callable[[float], None]
) -> AdaptiveScorer:
    network = Network(fit_network(maker, atoms, schedule.steps, progress), np.zeros(0, np.float32))
    projection = learn_projection(network, (maker.make() for _ in range(schedule.projection_scenes)))
    return AdaptiveScorer(atoms, replace(network, projection=projection))
