"""Which parts of the method a bank is trained with. Each switch is one departure from the paper."""

from dataclasses import astuple, dataclass, fields
from typing import Self

from birdseg_transforms.method import Method


@dataclass(frozen=True)
class Recipe:
    """`context` needs `contrast`, and all the other switches need both."""

    contrast: bool
    """Match levels over the noise floor, on a grid that suits the class, in place of raw magnitudes."""
    context: bool
    """Verify the whole normalized patch and its surroundings, in place of the prominent region."""
    radial: bool
    """Verify with a radial kernel, in place of a linear one."""
    cautious: bool
    """Do not take an unmarked sound for a negative unless the labels are complete."""
    copies: bool
    """Train on noisy copies of the examples, and on synthetic sounds that are none of them."""
    variants: bool
    """Give a variable class several templates."""
    texture: bool
    """Add to the context how much of the sound is level, rising, falling or clicking."""
    vectors: bool
    """Verify also with the vectors of the segmenter's network."""
    snippets: bool
    """Verify a long phrase also by its fine structure."""
    rivalry: bool
    """Let classes that sound alike compete for a sound."""
    bouts: bool
    """Count a likely phrase of the same class nearby as evidence."""
    calibrated: bool
    """Place each class's cut by how its held-out examples score."""

    def __post_init__(self) -> None:
        switches = astuple(self)
        if self.context > self.contrast or any(switches[2:]) > self.context:
            raise ValueError("context needs contrast, and the other departures need both")

    @classmethod
    def of(cls, method: Method) -> Self:
        return cls(*[method == Method.ADAPTIVE] * len(fields(cls)))

    @property
    def method(self) -> Method:
        return Method.ADAPTIVE if self.contrast else Method.PAPER
