"""The choices of `export`, `search` and `discover`, apart from the code that needs heavy imports."""

from enum import StrEnum

DEFAULT_TOP, MAX_TOP = 100, 1_000_000
# Unless a search asks for lower ones. Hits below it have nothing in common with the examples.
LEAST_SCORE = 0.03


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
