"""Choosing a few items out of many, without randomness."""

from collections.abc import Sequence


def evenly_spaced[Item](items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` of the items, in order: the middle one of each of `count` equal shares."""
    count = min(count, len(items))
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]
