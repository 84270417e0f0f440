"""Segments and phrases from one reading of the audio."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection, TaggedOutput

from birdseg_transforms.indexing.models import Packed, load_cached
from birdseg_transforms.lake.models import Model
from birdseg_transforms.method import DEFAULT_THRESHOLD
from birdseg_transforms.transforms.broadcast import ModelSource
from birdseg_transforms.transforms.detectors import DetectFn, DetectPhrases, SegmentVocalizations
from birdseg_transforms.transforms.elements import FailedRecording, PhraseRow, SegmentRow

_OUTPUTS = {"segments": SegmentRow, "phrases": PhraseRow, "failures": FailedRecording}


class SegmentAndDetect(DetectPhrases):
    """The rows of `SegmentVocalizations` and of `DetectPhrases`, which side by side would each read the audio.

    >>> segments, phrases = recordings | SegmentAndDetect("gs://models/vireo.templates")
    """

    def __init__(
        self,
        templates: ModelSource,
        dictionary: ModelSource | None = None,
        *,
        segment_threshold: float = DEFAULT_THRESHOLD,
        phrase_threshold: float = DEFAULT_THRESHOLD,
        **options: Any,
    ) -> None:
        super().__init__(templates, threshold=phrase_threshold, **options)
        self._segmenting = SegmentVocalizations(dictionary, threshold=segment_threshold)

    def expand(self, recordings: PCollection[Any]) -> Any:
        models = self._segmenting.broadcast(recordings.pipeline), self.broadcast(recordings.pipeline)
        step = beam.ParDo(_BothFn(self.settings, log_failures=not self._with_failures), *models)
        outputs = recordings | "Detect" >> step.with_outputs(*_OUTPUTS)
        typed = [
            outputs[name] | name.title() >> beam.Map(lambda row: row).with_output_types(row_type)
            for name, row_type in _OUTPUTS.items()
        ]
        return tuple(typed if self._with_failures else typed[:-1])


class _BothFn(DetectFn):
    def process(self, recording: Any, dictionary: tuple[Model, Packed], bank: Any = None) -> Iterator[Any]:
        results = list(self.results(recording, dictionary, (bank[0], load_cached(bank[1]))))
        for model, _ in (dictionary, bank):
            yield from (TaggedOutput(model.table, row) for row in self.rows(results, model))
        yield from self.failures(results)
