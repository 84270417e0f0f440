"""The verifier's training data: every match of a class's templates, each with a target taken from the labels."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.method import RSEC
from birdseg_transforms.phrases.matcher import Candidates, Matcher, Times, boundary_errors
from birdseg_transforms.phrases.overlaps import NESTED
from birdseg_transforms.phrases.training.dataset import Annotation, Dataset, ExampleOrigin
from birdseg_transforms.phrases.warping import Indices

# A candidate that misses the RSEC narrowly looks like the phrase, and would only confuse the verifier.
_NEAR_MISS = 0.7


class Target(IntEnum):
    """What the verifier should learn of a candidate."""

    POSITIVE = 0
    NEGATIVE = 1
    # A negative that a reviewer judged wrong. It weighs more than the others.
    REJECTED = 2
    # No label covers it, and the labels are not complete, so it may be either.
    UNMARKED = 3
    # A near miss of an example, which is left out of training.
    AMBIGUOUS = 4


@dataclass(frozen=True)
class LabelledCandidates:
    """The arrays have one row for each candidate.

    For a positive, `examples` holds the index of its example in `origins`. For the others it holds -1.

    The first `len(times_s)` candidates are the `real` ones, from the user's recordings. The rest come from augmented
    copies and synthetic sounds, and have no `times_s` or `similarities`.
    """

    features: Floats
    targets: Indices
    examples: Indices
    times_s: Times
    similarities: Floats
    origins: list[ExampleOrigin]
    stereotypy: float

    @property
    def real(self) -> NDArray[np.bool_]:
        return np.arange(len(self.targets)) < len(self.times_s)


def label_candidates(
    name: str, matcher: Matcher, datasets: Sequence[Dataset], rivals: Collection[str]
) -> LabelledCandidates:
    """Match one class's templates against the datasets, of which the first holds the user's recordings.

    A sound that is labelled as one of the classes `rivals` is a negative.
    """
    origins = [annotation.origin for annotation in datasets[0].examples(name) if annotation.origin]
    numbers = {origin: number for number, origin in enumerate(origins)}
    found = [matcher.candidates(dataset.spectra.fresh()) for dataset in datasets]
    per_dataset = [
        _targets_of(name, one, dataset, rivals, numbers) for one, dataset in zip(found, datasets, strict=True)
    ]
    targets, examples = map(np.concatenate, zip(*per_dataset, strict=True))
    features = np.concatenate([one.features for one in found])
    return LabelledCandidates(
        features, targets, examples, found[0].times_s, found[0].similarities, origins, matcher.stereotypy
    )


def _targets_of(
    name: str, found: Candidates, dataset: Dataset, rivals: Collection[str], numbers: dict[ExampleOrigin, int]
) -> tuple[Indices, Indices]:
    """Each candidate's target, and the index of the example that it matches, or -1."""
    middles_s, lengths_s = found.times_s.mean(axis=1), np.diff(found.times_s)[:, 0]
    targets = np.where(dataset.is_complete_at(middles_s), Target.NEGATIVE, Target.UNMARKED)
    examples = np.full(len(targets), -1)
    order = middles_s.argsort()
    sorted_s = middles_s[order]

    def centred_in(annotations: list[Annotation], slack: float = 0.0) -> list[tuple[Annotation, Indices]]:
        bounds_s = np.array([(annotation.start_s, annotation.end_s) for annotation in annotations]).reshape(-1, 2)
        ranges = sorted_s.searchsorted(bounds_s + np.diff(bounds_s) * [-slack, slack]).tolist()
        return [
            (annotation, order[first:end])
            for annotation, (first, end) in zip(annotations, ranges, strict=True)
            if end > first
        ]

    if (targets == Target.UNMARKED).any():
        for annotation, near in centred_in(
            [annotation for annotation in dataset.annotations if annotation.name in rivals and not annotation.wrong]
        ):
            ratios = lengths_s[near] / (annotation.end_s - annotation.start_s)
            targets[near[(ratios < 2) & (ratios > 1 / NESTED)]] = Target.NEGATIVE
    own = [annotation for annotation in dataset.annotations if annotation.name == name]
    for _, near in centred_in([annotation for annotation in own if annotation.wrong]):
        targets[near] = Target.REJECTED
    for annotation, near in centred_in(
        [annotation for annotation in own if not annotation.wrong], slack=_NEAR_MISS - RSEC
    ):
        errors = boundary_errors(found.times_s[near], annotation.start_s, annotation.end_s)
        inside = (middles_s[near] > annotation.start_s) & (middles_s[near] < annotation.end_s)
        targets[near[inside & (targets[near] == Target.UNMARKED)]] = Target.NEGATIVE
        targets[near[(errors <= _NEAR_MISS) & (targets[near] != Target.POSITIVE)]] = Target.AMBIGUOUS
        if annotation.origin and errors.min() <= RSEC:
            best = near[np.where(errors <= RSEC, found.similarities[near] - errors / 2, -np.inf).argmax()]
            targets[best], examples[best] = Target.POSITIVE, numbers[annotation.origin]
    return targets, examples
