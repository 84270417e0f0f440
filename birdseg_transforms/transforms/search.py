"""Searching a lake that is too large for one machine."""

import logging
import os
import zlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.pvalue import AsSingleton

from birdseg_transforms.storage import Url
from birdseg_transforms.transforms.elements import HitRow, as_elements
from birdseg_transforms.transforms.runners import require_no_credentials, require_visible
from birdseg_transforms.transforms.spread import Spread

if TYPE_CHECKING:
    from birdseg_transforms.queries.searching import ExampleSource

# The hits of one recording are verified together, so that it is opened once.
_VERIFYING_GROUPS = 256

_log = logging.getLogger(__name__)


class SearchLake(beam.PTransform[Any, Any]):
    """Yields a `HitRow` for each hit of `search`, whose options it takes. Each part of the lake is ranked by itself.

    The examples are read where the pipeline is built, so the workers need not see them.

    >>> hits = pipeline | SearchLake("gs://lake/birds", "vireo.wav", top=500)
    """

    def __init__(self, lake: Url, examples: "ExampleSource | Iterable[ExampleSource]", **options: Any) -> None:
        from birdseg_transforms.queries.searching import Search  # It loads numba, which indexing's launcher is spared.

        super().__init__()
        self._lake_url, self._search = os.fspath(lake), Search.prepare(lake, examples, **options)
        for remark in self._search.remarks:
            _log.warning("%s", remark)

    def expand(self, start: Any) -> Any:
        pipeline = start.pipeline
        require_no_credentials([self._lake_url], pipeline.options)
        require_visible([self._lake_url], pipeline.options)
        prepared = pipeline | "Prepared" >> beam.Create([self._search], reshuffle=False).with_output_types(Any)
        search = AsSingleton(prepared)
        return (
            prepared
            | "Parts" >> beam.FlatMap(_parts)
            | "SpreadParts" >> Spread()
            | "Rank" >> beam.Map(_ranked, search)
            | "GatherCandidates" >> beam.GroupByKey()
            | "Candidates" >> beam.FlatMap(_candidates, search)
            | "SpreadCandidates" >> Spread()
            | "Verify" >> beam.Map(_verified, search)
            | "GatherHits" >> beam.GroupByKey()
            | "Hits" >> beam.FlatMap(_hits, search).with_output_types(HitRow)
        )


def _parts(search: Any) -> Any:
    return ((part.name, part) for part in search.index.parts)


def _ranked(part: Any, search: Any) -> tuple[int, Any]:
    return 0, search.candidates([part])


def _candidates(gathered: tuple[int, Iterable[Any]], search: Any) -> Iterator[tuple[int, Any]]:
    hits = search.candidate_cut.best(gathered[1])
    groups = pa.array(zlib.crc32(uri.encode()) % _VERIFYING_GROUPS for uri in hits["uri"].to_pylist())
    for group in sorted(set(groups.to_pylist())):
        yield group, hits.filter(pc.equal(groups, group))


def _verified(candidates: Any, search: Any) -> tuple[int, Any]:
    hits, losses = search.verified(candidates)
    for cause in set(losses):
        _log.warning("not verified: %s", cause)
    return 0, hits


def _hits(gathered: tuple[int, Iterable[Any]], search: Any) -> Any:
    return as_elements(search.cut.best(gathered[1]), HitRow)
