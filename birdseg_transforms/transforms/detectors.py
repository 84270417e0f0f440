"""One model as a transform of its own, whose rows go on in the user's pipeline and not into a lake."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import apache_beam as beam
from apache_beam.pvalue import AsSingleton, PCollection, TaggedOutput

from birdseg_transforms.analyser import DICTIONARY, TEMPLATE_BANK
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.indexing.inputs import Source, files_of, input_urls
from birdseg_transforms.indexing.models import Packed, describe, unpack
from birdseg_transforms.indexing.settings import Settings
from birdseg_transforms.lake import Table
from birdseg_transforms.lake.models import Model
from birdseg_transforms.lake.placement import Placement, Timing, offset_varies
from birdseg_transforms.lake.rows import detection_rows, ledger_rows
from birdseg_transforms.lake.totals import Totals
from birdseg_transforms.method import DEFAULT_THRESHOLD, Method
from birdseg_transforms.storage import StoredFile
from birdseg_transforms.transforms.broadcast import ModelSource, model_source
from birdseg_transforms.transforms.counters import Counters
from birdseg_transforms.transforms.elements import ROW_TYPES, FailedRecording, as_elements

_FAILURES = "failures"


class _Detect(beam.PTransform[Any, Any]):
    kind: ClassVar[str]
    table: ClassVar[Table]

    def __init__(self, model: Any, threshold: float, settings: Settings) -> None:
        super().__init__()
        if offset_varies(settings.timezone):
            raise BirdsegError(
                f"give the offset that the recorders were set to, such as UTC+01:00, and not {settings.timezone}: "
                "only IndexArchive sees when a deployment began"
            )
        if settings.force_timezone and not settings.timezone:
            raise BirdsegError("force_timezone needs a timezone")
        self._model, self._threshold, self._settings = model, threshold, settings
        self._with_failures = False

    def with_failures(self) -> Self:
        """Yield a pair: the rows, and a `FailedRecording` for each that is unreadable. Otherwise those are logged."""
        self._with_failures = True
        return self

    def expand(self, recordings: PCollection[Any]) -> Any:
        source = model_source(recordings.pipeline, self._model, self.kind)
        model = AsSingleton(source | "ReadModel" >> beam.Map(_read, self.kind, self._threshold))
        detect = _DetectFn(self._settings, log_failures=not self._with_failures)
        step = beam.ParDo(detect, model).with_output_types(ROW_TYPES[self.table])
        if not self._with_failures:
            return recordings | "Detect" >> step
        outputs = recordings | "Detect" >> step.with_outputs(_FAILURES, main="rows")
        return outputs.rows, outputs[_FAILURES] | "Failures" >> beam.Map(_as_failure)


class SegmentVocalizations(_Detect):
    """From `Recording`s or URLs of files to a `SegmentRow` for each vocalization.

    >>> segments = recordings | SegmentVocalizations()
    >>> segments, failures = recordings | SegmentVocalizations("gs://models/own.dictionary").with_failures()
    """

    kind, table = DICTIONARY, Table.SEGMENTS

    def __init__(
        self,
        dictionary: ModelSource | None = None,
        *,
        threshold: float = DEFAULT_THRESHOLD,
        channel: int | None = None,
        timezone: str | None = None,
        force_timezone: bool = False,
        deployment_pattern: str | None = None,
    ) -> None:
        settings = Settings(
            segment_threshold=threshold,
            channel=channel,
            timezone=timezone,
            force_timezone=force_timezone,
            deployment_pattern=deployment_pattern,
        )
        super().__init__(Packed.built_in(Method.ADAPTIVE) if dictionary is None else dictionary, threshold, settings)


class DetectPhrases(_Detect):
    """From `Recording`s or URLs of files to a `PhraseRow` for each known phrase.

    >>> phrases = recordings | DetectPhrases("gs://models/vireo.templates")
    """

    kind, table = TEMPLATE_BANK, Table.PHRASES

    def __init__(
        self,
        templates: ModelSource,
        *,
        threshold: float = DEFAULT_THRESHOLD,
        channel: int | None = None,
        timezone: str | None = None,
        force_timezone: bool = False,
        deployment_pattern: str | None = None,
    ) -> None:
        settings = Settings(
            phrase_threshold=threshold,
            channel=channel,
            timezone=timezone,
            force_timezone=force_timezone,
            deployment_pattern=deployment_pattern,
        )
        super().__init__(templates, threshold, settings)


class _DetectFn(beam.DoFn):
    """The DoFn that receives the model also reads the audio, so audio is never an element."""

    def __init__(self, settings: Settings, *, log_failures: bool) -> None:
        self._settings, self._log_failures = settings, log_failures
        self._counters = Counters()

    def process(self, recording: Any, given: tuple[Model, Packed]) -> Iterator[Any]:
        from birdseg_transforms.indexing.analysis import analyse  # Importing the transforms should not load numba.

        (model, packed), settings, files = given, self._settings, list(_stored_files(recording))
        placement = Placement(settings.deployment_pattern, Timing(settings.timezone, bool(settings.force_timezone)))
        for found in analyse(files, [[(model, unpack(packed))]] * len(files), settings.channel):
            results = [result.with_row(placement.place(result.row)) for result in found]
            self._counters.count(Totals.of(ledger_rows(results, [model])))
            for rows in detection_rows(results, [model]):
                yield from as_elements(rows, ROW_TYPES[model.table])
            for row in (result.row for result in results if not result.readable):
                if self._log_failures:
                    logging.getLogger(__name__).warning("%s: %s", row["uri"], row["problem"])
                else:
                    yield TaggedOutput(
                        _FAILURES, FailedRecording(*(str(row[name]) for name in FailedRecording._fields))
                    )


def _read(source: Any, kind: str, threshold: float) -> Any:
    packed = Packed.of(source, kind)
    return replace(describe(packed), threshold=threshold), packed


def _stored_files(recording: Any) -> Iterable[StoredFile]:
    if isinstance(recording, str | os.PathLike):
        return files_of(Source(input_urls(recording), from_manifest=True))
    return [StoredFile(*(getattr(recording, name) for name in StoredFile._fields))]


def _as_failure(failure: Any) -> FailedRecording:
    """A tagged output takes the type of the main one, so this step states its own."""
    return FailedRecording(*failure)
