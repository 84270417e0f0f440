"""The options of a run. The command line, the transforms and YAML all take their fields from here."""

import re
from dataclasses import dataclass

from birdseg_transforms.audio.names import compile_time_pattern
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.method import Method


@dataclass(frozen=True)
class Settings:
    """None means "as the lake has it", and in a new lake the default. An empty text clears a stored one."""

    method: Method | None = None
    segment_threshold: float | None = None
    phrase_threshold: float | None = None
    channel: int | None = None
    timezone: str | None = None
    force_timezone: bool | None = None
    deployment_pattern: str | None = None
    time_pattern: str | None = None
    notes: bool | None = None
    replace: bool = False
    upgrade: bool = False
    retry_failed: bool = False
    moved: bool = False
    verify: bool = False
    overwrite: bool = False
    dry_run: bool = False
    # About a day of 48 kHz WAV: from seconds to a few minutes of work, and a few MB of Parquet.
    batch_mb: float = 8000

    def __post_init__(self) -> None:
        if self.method not in (None, *Method):
            raise BirdsegError(f"--method must be {' or '.join(Method)}, not {self.method!r}")
        for name, threshold in (("segment", self.segment_threshold), ("phrase", self.phrase_threshold)):
            if threshold is not None and not 0 <= threshold <= 1:
                raise BirdsegError(f"--{name}-threshold must lie between 0 and 1, not {threshold}")
        if self.channel is not None and self.channel < 1:
            raise BirdsegError(f"--channel counts from 1, so it cannot be {self.channel}")
        if not self.batch_mb > 0:
            raise BirdsegError(f"--batch-mb must be above 0, not {self.batch_mb}")
        if self.time_pattern:
            compile_time_pattern(self.time_pattern)
        try:
            re.compile(self.deployment_pattern or "")
        except re.error as error:
            raise BirdsegError(f"--deployment-pattern is not a regular expression: {error}") from None
