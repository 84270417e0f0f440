"""The whole job as one transform."""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam

from birdseg_transforms.indexing.executing import Executors
from birdseg_transforms.indexing.inputs import as_texts
from birdseg_transforms.storage import Url
from birdseg_transforms.transforms.chain import AnalyseRecordings, FindPending, OpenLake, Publish
from birdseg_transforms.transforms.matching import MatchRecordings


class IndexArchive(beam.PTransform[Any, Any]):
    """Bring a lake up to date with an archive. Yields one summary, as `birdseg index --json` prints it.

    `options` are named like the command's. On one machine, `executor` may be `ProcessPoolExecutor` or the like.

    >>> pipeline | IndexArchive(["gs://archive/2026/"], "gs://lake/birds", templates="gs://models/vireo.templates")
    >>> urls | IndexArchive(output="gs://lake/birds")
    """

    def __init__(
        self,
        inputs: Url | Iterable[Url] = (),
        output: Url = "",
        *,
        executor: Executors | None = None,
        workers: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self._inputs, self._executor, self._workers = as_texts(inputs), executor, workers
        self.opening = OpenLake(output, inputs=self._inputs, executor=executor, **options)

    def expand(self, start: Any) -> Any:
        run = start.pipeline | self.opening
        return (
            start
            | MatchRecordings(self._inputs, for_index=True)
            | FindPending(run)
            | AnalyseRecordings(run, executor=self._executor, workers=self._workers)
            | Publish(run)
        )
