"""One model as a transform of its own, whose rows go on in the user's pipeline and not into a lake."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import apache_beam as beam
from apache_beam.pvalue import AsSingleton, PCollection, TaggedOutput

from birdseg_transforms.analyser import DICTIONARY, TEMPLATE_BANK, Analyser
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.indexing.inputs import InputGroup, files_of, input_urls
from birdseg_transforms.indexing.models import Packed, describe, load_cached
from birdseg_transforms.indexing.settings import Settings
from birdseg_transforms.lake.models import Model
from birdseg_transforms.lake.placement import Placement, Timing, offset_varies
from birdseg_transforms.lake.rows import RecordingRows, detection_rows, ledger_rows
from birdseg_transforms.lake.totals import Totals
from birdseg_transforms.method import DEFAULT_THRESHOLD, Method
from birdseg_transforms.storage import StoredFile
from birdseg_transforms.transforms.broadcast import ModelSource, model_source
from birdseg_transforms.transforms.counters import Counters
from birdseg_transforms.transforms.elements import (
    ROW_TYPES,
    FailedRecording,
    PhraseRow,
    SegmentRow,
    as_elements,
    url_of,
)

_FAILURES = "failures"


class Detect(beam.PTransform[Any, Any]):
    """What the transforms that read audio for one model have in common."""

    def __init__(
        self,
        model: Any,
        kind: str,
        threshold: float,
        *,
        channel: int | None = None,
        timezone: str | None = None,
        force_timezone: bool = False,
        deployment_pattern: str | None = None,
    ) -> None:
        super().__init__()
        if not 0 <= threshold <= 1:
            raise BirdsegError(f"threshold must lie between 0 and 1, not {threshold}")
        if offset_varies(timezone):
            raise BirdsegError(
                f"give the offset that the recorders were set to, such as UTC+01:00, and not {timezone}: "
                "only IndexArchive sees when a deployment began"
            )
        if force_timezone and not timezone:
            raise BirdsegError("force_timezone needs a timezone")
        self.settings = Settings(
            channel=channel, timezone=timezone, force_timezone=force_timezone, deployment_pattern=deployment_pattern
        )
        self._model, self._kind, self._threshold = model, kind, threshold
        self._with_failures = False

    def with_failures(self) -> Self:
        """Yield a pair: the rows, and a `FailedRecording` for each that is unreadable. Otherwise those are logged."""
        self._with_failures = True
        return self

    def step(self, *, log_failures: bool) -> Any:
        """The DoFn, and the type of what it yields."""
        return DetectFn(self.settings, log_failures=log_failures), SegmentRow if self._kind == DICTIONARY else PhraseRow

    def broadcast(self, pipeline: beam.Pipeline) -> AsSingleton:
        source = model_source(pipeline, self._model, self._kind)
        return AsSingleton(source | f"Read {self._kind}" >> beam.Map(_read, self._kind, self._threshold))

    def expand(self, recordings: PCollection[Any]) -> Any:
        model = self.broadcast(recordings.pipeline)
        detect, output_type = self.step(log_failures=not self._with_failures)
        step = beam.ParDo(detect, model).with_output_types(output_type)
        if not self._with_failures:
            return recordings | "Detect" >> step
        outputs = recordings | "Detect" >> step.with_outputs(_FAILURES, main="rows")
        return outputs.rows, outputs[_FAILURES] | "Failures" >> beam.Map(_as_failure)


class SegmentVocalizations(Detect):
    """From `Recording`s or URLs of files to a `SegmentRow` for each vocalization. The options are `Detect`'s.

    >>> segments = recordings | SegmentVocalizations()
    >>> segments, failures = recordings | SegmentVocalizations("gs://models/own.dictionary").with_failures()
    """

    def __init__(
        self, dictionary: ModelSource | None = None, *, threshold: float = DEFAULT_THRESHOLD, **options: Any
    ) -> None:
        model = Packed.built_in(Method.ADAPTIVE) if dictionary is None else dictionary
        super().__init__(model, DICTIONARY, threshold, **options)


class DetectPhrases(Detect):
    """From `Recording`s or URLs of files to a `PhraseRow` for each known phrase. The options are `Detect`'s.

    >>> phrases = recordings | DetectPhrases("gs://models/vireo.templates")
    """

    def __init__(self, templates: ModelSource, *, threshold: float = DEFAULT_THRESHOLD, **options: Any) -> None:
        super().__init__(templates, TEMPLATE_BANK, threshold, **options)


class DetectFn(beam.DoFn):
    """The DoFn that receives the model also reads the audio, so a whole recording is never an element."""

    def __init__(self, settings: Settings, *, log_failures: bool) -> None:
        self._settings, self._log_failures = settings, log_failures
        self._counters = Counters()

    def process(self, recording: Any, given: tuple[Model, Packed]) -> Iterator[Any]:
        results = list(self.results(recording, given))
        yield from self.rows(results, given[0])
        yield from self.failures(results)

    def rows(self, results: Sequence[RecordingRows], model: Model) -> Iterator[Any]:
        for rows in detection_rows(results, [model], model.table):
            yield from as_elements(rows, ROW_TYPES[model.table])

    def results(
        self, recording: Any, given: tuple[Model, Packed], *others: tuple[Model, Analyser]
    ) -> Iterator[RecordingRows]:
        from birdseg_transforms.indexing.analysis import analyse  # Importing the transforms should not load numba.

        settings, files = self._settings, list(_stored_files(recording))
        analysers = [(given[0], load_cached(given[1])), *others]
        placement = Placement(settings.deployment_pattern, Timing(settings.timezone, bool(settings.force_timezone)))
        for found in analyse(files, [analysers] * len(files), settings.channel):
            results = [result.with_row(placement.place(result.row)) for result in found]
            self._counters.count(Totals.of(ledger_rows(results, [model for model, _ in analysers])))
            yield from results

    def failures(self, results: Iterable[RecordingRows]) -> Iterator[Any]:
        for row in (result.row for result in results if not result.readable):
            if self._log_failures:
                logging.getLogger(__name__).warning("%s: %s", row["uri"], row["problem"])
            else:
                yield TaggedOutput(_FAILURES, FailedRecording(*(str(row[name]) for name in FailedRecording._fields)))


def _read(source: Any, kind: str, threshold: float) -> Any:
    packed = Packed.of(source, kind)
    return replace(describe(packed), threshold=threshold), packed


def _stored_files(recording: Any) -> Iterable[StoredFile]:
    if all(hasattr(recording, name) for name in StoredFile._fields):
        return [StoredFile(*(getattr(recording, name) for name in StoredFile._fields))]
    return files_of(InputGroup(input_urls(url_of(recording)), from_manifest=True))


def _as_failure(failure: Any) -> FailedRecording:
    """A tagged output takes the type of the main one, so this step states its own."""
    return FailedRecording(*failure)
