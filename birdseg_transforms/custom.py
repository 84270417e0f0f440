"""A user's own class as an analyser."""

import dataclasses
import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar

from birdseg_transforms.analyser import CUSTOM, Analyser
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.model_file import ModelFile

if TYPE_CHECKING:
    from birdseg_transforms.audio.shards import Shard
    from birdseg_transforms.audio.sound import Floats


class CustomAnalyser(Analyser):
    """Subclass it as a dataclass, set `table` and `row_type`, and write `analyse`. See docs/analysers.md.

    Its id comes from its name, its `version`, its fields and its columns, and not from its code.
    """

    version: ClassVar[int | str] = 1
    sample_rate: ClassVar[int] = 48_000

    def analyse(self, samples: "Floats", start_s: float) -> Iterable[Any]:
        """The rows of about a minute of mono audio, which begins `start_s` into its recording."""
        raise NotImplementedError

    @property
    def sample_rates(self) -> tuple[int, ...]:
        return (self.sample_rate,)

    def identity(self) -> ModelFile:
        """What the lake keeps of it."""
        kind = type(self)
        if kind.analyse is CustomAnalyser.analyse and kind.detect_shard is CustomAnalyser.detect_shard:
            raise BirdsegError(f"{kind.__name__} has no method analyse")
        if not isinstance(getattr(self, "table", None), str) or not dataclasses.is_dataclass(
            getattr(self, "row_type", None)
        ):
            raise BirdsegError(f"{kind.__name__} needs a table, which is a name, and a row_type, which is a dataclass")
        settings = (
            {one.name: getattr(self, one.name) for one in dataclasses.fields(self)}
            if dataclasses.is_dataclass(self)
            else vars(self)
        )
        try:
            settings = json.loads(json.dumps(settings, sort_keys=True))
        except (TypeError, ValueError) as error:
            raise BirdsegError(
                f"the fields of {kind.__name__} make its id, so they have to be plain values: {error}"
            ) from None
        columns = [one.name for one in dataclasses.fields(self.row_type)]
        identity = {"class": kind.__name__, "version": self.version, "sample_rate": self.sample_rate}
        return ModelFile(CUSTOM, {**identity, "table": self.table, "columns": columns, "settings": settings}, {})

    def detect_shard(self, shard: "Shard", threshold: float) -> list[Any]:
        return list(self.analyse(shard.own_samples(self.sample_rate).copy(), shard.start_s))
