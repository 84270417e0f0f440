"""The options that `search` and `discover` share."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from birdseg_transforms.review.export_options import Grouping

DEFAULT_TOP, MAX_TOP = 100, 1_000_000
# A search leaves out hits below this score, unless it is asked for them. They have nothing in common with the examples.
LEAST_SCORE = 0.03


@dataclass(frozen=True)
class Filters:
    """As the user gave them. `Index.open` applies those on recordings, and `Cut.of` those on hits."""

    top: int = DEFAULT_TOP
    per: Grouping | str = Grouping.LABEL
    labels: str | Iterable[str] = ()
    deployments: str | Iterable[str] = ()
    min_score: float | None = None
    max_score: float | None = None
    since: datetime | str | None = None
    until: datetime | str | None = None
    timezone: str | None = None
