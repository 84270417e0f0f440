"""A user's own class as an analyser."""

import dataclasses
import json
import math
import numbers
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, get_type_hints

from birdseg_transforms.analyser import CUSTOM, Analyser, AnalyserError
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.model_file import ModelFile

if TYPE_CHECKING:
    from birdseg_transforms.audio.shards import Shard
    from birdseg_transforms.audio.sound import Floats

_PLAIN = (bool, int, float, str, tuple, list, dict)
_ROUNDING_S = 1


class CustomAnalyser(Analyser):
    """Subclass it, set `table` and `row_type`, and write `analyse`. See docs/analysers.md.

    Its id comes from its name, its columns and its public attributes, such as `version`, and not from its code.
    """

    version: ClassVar[int | str] = 1
    sample_rate: ClassVar[int] = 48_000

    def setup(self) -> None:
        """Called once in each process, before any audio. Load what cannot be pickled here."""

    def analyse(self, samples: "Floats", start_s: float) -> Iterable[Any]:
        """The rows of about a minute of mono audio, which begins `start_s` into its recording."""
        raise NotImplementedError

    @property
    def sample_rates(self) -> tuple[int, ...]:
        return (self.sample_rate,)

    def identity(self) -> ModelFile:
        """The file that stands for this analyser in a lake: its name, columns and attributes, but not its code."""
        kind, name = type(self), type(self).__name__
        if kind.analyse is CustomAnalyser.analyse and kind.detect_shard is CustomAnalyser.detect_shard:
            raise BirdsegError(f"{name} has no method analyse")
        if not hasattr(self, "table") or not dataclasses.is_dataclass(getattr(self, "row_type", None)):
            raise BirdsegError(f"{name} needs a table, which is a name, and a row_type, which is a dataclass")
        shared = {key: value for key in dir(kind) if isinstance(value := getattr(kind, key), _PLAIN)}
        settings = {key: value for key, value in (shared | vars(self)).items() if not key.startswith("_")}
        try:
            settings = json.loads(json.dumps(settings, sort_keys=True))
        except (TypeError, ValueError) as error:
            raise BirdsegError(
                f"{name}'s attributes make its id: begin a name with _ unless its value is plain ({error})"
            ) from None
        columns = [one.name for one in dataclasses.fields(self.row_type)]
        return ModelFile(CUSTOM, {"class": name, "columns": columns, "settings": settings}, {})

    def detect_shard(self, shard: "Shard", threshold: float) -> list[Any]:
        try:
            rows = self.analyse(shard.own_samples(self.sample_rate).copy(), shard.start_s)
            return [_checked(row, self.row_type, shard.end_s) for row in rows or ()]
        except Exception as error:
            raise AnalyserError(
                f"the analyser {type(self).__name__} failed: {type(error).__name__}: {error}"
            ) from error


def _checked(row: Any, row_type: type, end_s: float) -> Any:
    """A copy, as the analyser may change its row again."""
    if type(row) is not row_type:
        raise TypeError(f"it gave a {type(row).__name__}, and not a {row_type.__name__}")
    values: Any = row
    if (
        not -_ROUNDING_S <= _number(values.start_s) <= _number(values.end_s) < math.inf
        or values.start_s > end_s + _ROUNDING_S
    ):
        raise ValueError(f"a row from {values.start_s} to {values.end_s} s does not lie in the audio")
    for name in _integer_fields(values.__class__):
        if not isinstance(value := getattr(row, name), numbers.Integral | None):
            raise TypeError(f"{name} is {value!r:.40}, and not an int")
    return dataclasses.replace(values)


def _number(value: Any) -> float:
    return math.nan if value is None else float(value)


@cache
def _integer_fields(row_type: type) -> list[str]:
    return [name for name, kind in get_type_hints(row_type).items() if kind in (int, int | None)]
