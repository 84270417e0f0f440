"""Detections with their samples, for models that run as steps of a pipeline."""

import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from birdseg_transforms.analyser import DICTIONARY, EMBEDDER, TEMPLATE_BANK
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.indexing.models import Packed
from birdseg_transforms.lake import Table
from birdseg_transforms.lake.models import Model
from birdseg_transforms.lake.rows import detection_rows
from birdseg_transforms.method import DEFAULT_THRESHOLD, NOTE_THRESHOLD, Method
from birdseg_transforms.transforms.broadcast import ModelSource
from birdseg_transforms.transforms.detectors import Detect, DetectFn
from birdseg_transforms.transforms.elements import ROW_TYPES, as_elements

_KINDS = {Table.SEGMENTS: DICTIONARY, Table.NOTES: EMBEDDER, Table.PHRASES: TEMPLATE_BANK}


class ExtractExcerpts(Detect):
    """From `Recording`s or URLs to pairs of a row and its mono samples, as `RunInference` takes with a keyed handler.

    `table` is segments, notes or phrases, and `model` a dictionary or, for phrases, a bank. `pad_s` is added at each
    end. With `length_s`, every excerpt has that length, around the row's middle. Silence fills what a recording lacks.

    >>> recordings | ExtractExcerpts("notes", sample_rate=32_000, length_s=1) | RunInference(KeyedModelHandler(handler))
    """

    def __init__(
        self,
        table: str = Table.SEGMENTS,
        model: ModelSource | Packed | None = None,
        *,
        sample_rate: int = 48_000,
        pad_s: float = 0,
        length_s: float | None = None,
        threshold: float | None = None,
        **options: Any,
    ) -> None:
        if table not in _KINDS or (table == Table.PHRASES and model is None):
            raise BirdsegError("excerpts are of segments, of notes, or of phrases with a template bank as their model")
        if not isinstance(sample_rate, int) or not 1_000 <= sample_rate <= 500_000:
            raise BirdsegError(f"sample_rate must be a whole number from 1,000 to 500,000, not {sample_rate}")
        if not 0 <= pad_s <= 600 or (length_s is not None and (pad_s or not 0.001 <= length_s <= 600)):
            raise BirdsegError("give either pad_s, from 0 to 600, or length_s, from 0.001 to 600")
        is_notes = table == Table.NOTES
        if model is None:
            model = Packed.built_in_embedder() if is_notes else Packed.built_in(Method.ADAPTIVE)
        default = NOTE_THRESHOLD if is_notes else DEFAULT_THRESHOLD
        super().__init__(model, _KINDS[Table(table)], default if threshold is None else threshold, **options)
        self._cut, self._output_type = (sample_rate, pad_s, length_s), tuple[ROW_TYPES[table], np.ndarray]  # type: ignore[valid-type]

    def step(self, *, log_failures: bool) -> Any:
        return _ExtractFn(self.settings, *self._cut, log_failures=log_failures), self._output_type


class _ExtractFn(DetectFn):
    """A row is final only at its recording's end. Until then the samples wait on disk, so that memory stays flat."""

    def __init__(
        self, settings: Any, sample_rate: int, pad_s: float, length_s: float | None, *, log_failures: bool
    ) -> None:
        super().__init__(settings, log_failures=log_failures)
        self._sample_rate, self._pad_s, self._length_s = sample_rate, pad_s, length_s

    def process(self, recording: Any, given: tuple[Model, Packed]) -> Iterator[Any]:
        from birdseg_transforms.indexing.spool import SampleSpool

        model = given[0]
        with tempfile.TemporaryFile() as file:
            spool = SampleSpool(file, self._sample_rate)
            for result in self.results(recording, given, (spool.model, spool)):
                yield from self.failures([result])
                for rows in detection_rows([result], [model], model.table):
                    for row in as_elements(rows, ROW_TYPES[model.table]):
                        length_s = self._length_s or row.end_s - row.start_s + 2 * self._pad_s
                        yield row, spool.excerpt(result, (row.start_s + row.end_s - length_s) / 2, length_s)
