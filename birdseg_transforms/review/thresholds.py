"""The two thresholds of a lake's table: what is stored, and what counts."""

from birdseg_transforms.lake import Lake, Table
from birdseg_transforms.method import DEFAULT_THRESHOLD


def indexed_threshold(lake: Lake, table: Table) -> float:
    """The score from which the lake holds every hit of a table, with the candidates."""
    return max((model.lowest_score for model in lake.models_of(table)), default=0)


def working_threshold(lake: Lake, table: Table, wanted: float | None) -> float:
    """The score from which a hit counts as a detection."""
    if wanted is None:
        return max([DEFAULT_THRESHOLD, *(model.threshold for model in lake.models_of(table))])
    return max(wanted, indexed_threshold(lake, table))
