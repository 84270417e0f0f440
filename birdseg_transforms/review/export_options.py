"""The values that the options of `export` can take. They stand apart so that `--help` needs no heavy import."""

from enum import StrEnum


class ExportFormat(StrEnum):
    RAVEN = "raven"
    AUDACITY = "audacity"
    CSV = "csv"
    CLIPS = "clips"
    HISTORY = "history"


class ExportTable(StrEnum):
    SEGMENTS = "segments"
    PHRASES = "phrases"
    SPECIES = "species"
    RECORDINGS = "recordings"


class Keep(StrEnum):
    """What verdicts do to an export."""

    UNREJECTED = "unrejected"
    CONFIRMED = "confirmed"
    ALL = "all"


class Occasion(StrEnum):
    DAY = "day"
    WEEK = "week"


class Grouping(StrEnum):
    LABEL = "label"
    DEPLOYMENT = "deployment"
