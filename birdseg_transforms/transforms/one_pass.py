"""Segments and phrases from one reading of the audio."""

from collections.abc import Iterator
from typing import Any, Self

import apache_beam as beam
from apache_beam.pvalue import PCollection, TaggedOutput

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.indexing.models import Packed, load_cached
from birdseg_transforms.lake.models import Model
from birdseg_transforms.method import DEFAULT_THRESHOLD
from birdseg_transforms.transforms.broadcast import ModelSource
from birdseg_transforms.transforms.detectors import DetectFn, DetectPhrases, SegmentVocalizations
from birdseg_transforms.transforms.elements import FailedRecording, PhraseRow, SegmentRow

_OUTPUTS = {"segments": SegmentRow, "phrases": PhraseRow, "failures": FailedRecording}


class SegmentAndDetect(beam.PTransform[Any, Any]):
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
        super().__init__()
        if "threshold" in options:
            raise BirdsegError("SegmentAndDetect has two thresholds: give segment_threshold or phrase_threshold")
        self._detectors = (
            SegmentVocalizations(dictionary, threshold=segment_threshold, **options),
            DetectPhrases(templates, threshold=phrase_threshold, **options),
        )
        self._with_failures = False

    def with_failures(self) -> Self:
        """Add a third output, with a `FailedRecording` for each that is unreadable. Otherwise those are logged."""
        self._with_failures = True
        return self

    def expand(self, recordings: PCollection[Any]) -> Any:
        models = (detector.broadcast(recordings.pipeline) for detector in self._detectors)
        step = beam.ParDo(_BothFn(self._detectors[0].settings, log_failures=not self._with_failures), *models)
        outputs = recordings | "Detect" >> step.with_outputs(*_OUTPUTS)
        typed = [
            outputs[name] | name.title() >> beam.Map(lambda row: row).with_output_types(row_type)
            for name, row_type in _OUTPUTS.items()
        ]
        return tuple(typed if self._with_failures else typed[:-1])


class _BothFn(DetectFn):
    def process(self, recording: Any, *given: tuple[Model, Packed]) -> Iterator[Any]:
        dictionary, (bank, packed_bank) = given
        results = list(self.results(recording, dictionary, (bank, load_cached(packed_bank))))
        for model, _ in given:
            yield from (TaggedOutput(model.table, row) for row in self.rows(results, model))
        yield from self.failures(results)
