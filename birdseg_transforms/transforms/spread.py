"""Handing a few heavy elements to many workers."""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection


class Spread(beam.PTransform[Any, Any]):
    """From `(key, element)` to elements. Unlike `Reshuffle`, no runner may leave this out.

    The local runner deals keys to its workers in turn, in the order in which they came.
    """

    def expand(self, keyed: PCollection[Any]) -> Any:
        return keyed | "Group" >> beam.GroupByKey() | "Ungroup" >> beam.FlatMap(_elements)


def _elements[Element](group: tuple[Any, Iterable[Element]]) -> Iterable[Element]:
    return group[1]
