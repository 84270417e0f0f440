"""The options of a classifier, under the names that the command and the transforms give them."""

from dataclasses import dataclass, fields
from enum import StrEnum

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.storage import Url
from birdseg_transforms.units import HOUR_S
from birdseg_transforms.wording import flag_of

# BirdNET's own default.
DEFAULT_SPECIES_THRESHOLD = 0.25
# A window has to fit into a shard's margin.
MAX_WINDOW_S = 18
DICTIONARY_PREFIX = "dictionary."
_LIMITS = {
    "classifier_rate": (1_000, 500_000),
    "classifier_window": (0.01, MAX_WINDOW_S),
    "classifier_hop": (0.01, HOUR_S),
    "species_threshold": (0, 1),
}


class Activation(StrEnum):
    """What turns a model's outputs into scores. With `none`, they already are."""

    SIGMOID = "sigmoid"
    SOFTMAX = "softmax"
    NONE = "none"


@dataclass(frozen=True)
class ClassifierOptions:
    """None means "as BirdNET 2.4 has it", or what follows from the model's input."""

    classifier: Url | None = None
    classifier_labels: Url | None = None
    classifier_rate: int | None = None
    classifier_window: float | None = None
    classifier_hop: float | None = None
    classifier_activation: Activation | str | None = None
    classifier_on_segments: bool | None = None
    species_list: Url | None = None
    species_threshold: float | None = None

    def __post_init__(self) -> None:
        given = [flag_of(one.name) for one in fields(self) if getattr(self, one.name) is not None]
        if given and not self.classifier:
            raise BirdsegError(
                f"{given[0]} goes with --classifier. To change a stored one, give it again with --replace"
            )
        if self.classifier and not self.classifier_labels:
            raise BirdsegError("--classifier needs --classifier-labels: a text file with one line for each class")
        if self.classifier_activation not in (None, *Activation):
            raise BirdsegError(f"--classifier-activation must be one of {', '.join(Activation)}")
        for name, (least, most) in _LIMITS.items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise BirdsegError(f"{flag_of(name)} must lie between {least:,} and {most:,}, not {value}")

    @property
    def urls(self) -> list[Url]:
        return [url for url in (self.classifier, self.classifier_labels, self.species_list) if url]

    @property
    def threshold(self) -> float:
        return DEFAULT_SPECIES_THRESHOLD if self.species_threshold is None else self.species_threshold
