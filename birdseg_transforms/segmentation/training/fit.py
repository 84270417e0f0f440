"""Training the network from scratch, with PyTorch."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.segmentation.contrast import contrast_of
from birdseg_transforms.segmentation.network import VECTOR_LENGTH, ZONES
from birdseg_transforms.segmentation.training.network import CHANNELS, TorchNetwork
from birdseg_transforms.segmentation.training.scenes import Scene, SceneMaker

_BATCH_SCENES = 16
_LEARNING_RATE, _WEIGHT_DECAY = 4e-3, 0.12
_WARM_UP_STEPS = 100
# F1 is best at a cut below even odds, and a missed bird is worse than a marked frog.
_BIRD_WEIGHT = 1.7
_ZONE_WEIGHT, _VECTOR_WEIGHT = 1.0, 0.1
_LOGITS_PER_COSINE = 16
_REWEIGH_STEPS = 50
_MAX_DIFFICULTY = 3.5


class Learner(nn.Module):
    """The network, and what only training needs: a projection of its cells, and a direction for each class of sound."""

    def __init__(self, atoms: Floats, classes: int) -> None:
        super().__init__()
        self.network = TorchNetwork(atoms)
        self.projection = nn.Linear(CHANNELS * ZONES, VECTOR_LENGTH, bias=False)
        self.directions = nn.Parameter(0.02 * torch.randn(classes, VECTOR_LENGTH))

    def forward(self, scenes: Sequence[Scene]) -> tuple[Tensor, Tensor]:
        """The loss, and each frame's log-odds."""
        contrasts = [contrast_of(scene.power) for scene in scenes]
        log_odds, zone_odds, cells = self.network(
            _stacked([one.frames[np.newaxis] for one in contrasts]).contiguous(memory_format=torch.channels_last),
            _stacked([one.levels for one in contrasts]).contiguous(memory_format=torch.channels_last),
        )
        loss = _cross_entropy(log_odds, [one.bird for one in scenes], [one.known for one in scenes])
        zones = _cross_entropy(zone_odds, [one.bird_zones for one in scenes], [one.known_zones for one in scenes])
        return loss + _ZONE_WEIGHT * zones + _VECTOR_WEIGHT * self._vector_loss(cells, scenes), log_odds.detach()

    def _vector_loss(self, cells: Tensor, scenes: Sequence[Scene]) -> Tensor:
        """Pulls the notes of one class together, whatever their distance, echo and company."""
        notes = [(number, *note) for number, scene in enumerate(scenes) for note in scene.notes]
        if not notes:
            return torch.zeros(())
        numbers, boxes, classes = zip(*notes, strict=True)
        sums = (cells[list(numbers)] * _stacked(boxes).unsqueeze(1)).sum(dim=3).transpose(1, 2)
        vectors = functional.normalize(self.projection(sums.flatten(1)))
        cosines = vectors @ functional.normalize(self.directions).T
        return functional.cross_entropy(_LOGITS_PER_COSINE * cosines, torch.tensor(classes))


def fit_network(maker: SceneMaker, atoms: Floats, steps: int, progress: Callable[[float], None]) -> bytes:
    """The network as an ONNX model. Every step sees new scenes, and the atoms stay as they are."""
    torch.set_num_threads(1)  # So that the result does not depend on the number of cores.
    torch.manual_seed(0)
    learner = Learner(atoms, maker.classes)
    optimizers = _optimizers(learner)
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(
            one, lambda step: min((1 + step) / _WARM_UP_STEPS, 1, 1.5 * (1 - step / steps))
        )
        for one in optimizers
    ]
    for step in range(1, steps + 1):
        scenes = [maker.make() for _ in range(_BATCH_SCENES)]
        loss, log_odds = learner(scenes)
        if not loss.isfinite():
            raise BirdsegError(f"training broke down at step {step:,}: the loss is not a number")
        learner.zero_grad()
        loss.backward()
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            schedule.step()
        _mine_negatives(scenes, log_odds.numpy())
        if step % _REWEIGH_STEPS == 0:
            maker.reweigh()
        progress(step / steps)
    return learner.network.to_onnx()


def _optimizers(learner: Learner) -> list[torch.optim.Optimizer]:
    """Muon learns the hidden layers in about half the steps that AdamW takes."""
    hidden = [one for one in learner.network.parameters() if one.ndim == 2]
    rest = [one for one in learner.parameters() if not any(one is other for other in hidden)]
    return [
        torch.optim.Muon(hidden, _LEARNING_RATE, _WEIGHT_DECAY, ns_steps=3, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, _LEARNING_RATE, weight_decay=0.01, fused=True),
    ]


def _mine_negatives(scenes: Sequence[Scene], log_odds: Floats) -> None:
    """A sound that was taken for a bird is drawn more often."""
    for scene, odds in zip(scenes, log_odds, strict=True):
        if not scene.bird.any() and scene.known.all():
            difficulty = min(_MAX_DIFFICULTY, 0.4 + 30 * float(np.mean(odds > -0.5)))
            for source in scene.others:
                source.difficulty += 0.2 * (difficulty - source.difficulty)


def _cross_entropy(log_odds: Tensor, bird: Sequence[np.ndarray], known: Sequence[np.ndarray]) -> Tensor:
    target = _stacked(bird)
    weight = _stacked(known) * (1 + (_BIRD_WEIGHT - 1) * target)
    return functional.binary_cross_entropy_with_logits(log_odds, 0.002 + 0.99 * target, weight)


def _stacked(arrays: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(arrays, dtype=np.float32))
