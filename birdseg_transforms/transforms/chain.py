"""The steps of `IndexArchive`. A runner may repeat any of them, or run one twice at once."""

import math
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import fields
from functools import partial
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.pvalue import AsIter, AsList, AsSingleton, PCollection
from apache_beam.transforms.window import GlobalWindows

from birdseg_transforms.analyser import CLASSIFIER, CUSTOM, DICTIONARY, TEMPLATE_BANK
from birdseg_transforms.classifiers.options import ClassifierOptions
from birdseg_transforms.custom import CustomAnalyser
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.indexing import pending, progress
from birdseg_transforms.indexing.batches import Batch, analyse_batch, make_batches, pile_count, pile_of
from birdseg_transforms.indexing.executing import Executors, analyse_guarded, describe_on, execute
from birdseg_transforms.indexing.finishing import finish_run, publish_early
from birdseg_transforms.indexing.inputs import as_texts, input_urls
from birdseg_transforms.indexing.inventory import Holding, entries_in, holdings
from birdseg_transforms.indexing.models import Packed, describe
from birdseg_transforms.indexing.opening import Job, Run, new_run_id, open_run
from birdseg_transforms.indexing.partitions import Partition, Pending, Task
from birdseg_transforms.indexing.pool import usable_cores
from birdseg_transforms.indexing.settings import Settings
from birdseg_transforms.indexing.tally import Files, Tally
from birdseg_transforms.storage import StoredFile, Url, canonical_uri
from birdseg_transforms.storage.uris import access_url
from birdseg_transforms.transforms.broadcast import ModelSource, model_source
from birdseg_transforms.transforms.counters import Counters
from birdseg_transforms.transforms.runners import (
    parallelism,
    require_no_credentials,
    require_visible,
    runs_locally,
    works_on_this_machine,
)
from birdseg_transforms.transforms.spread import Spread

PUBLISH_EVERY_S = 300
_LISTED_AT_ONCE = 50_000


class OpenLake(beam.PTransform[Any, Any]):
    """Agree on models and settings with a lake, or make it. Yields one element, the run, which the other steps take.

    `inputs`, if they are known beforehand, are checked before anything is written. The keywords are `IndexArchive`'s.
    """

    def __init__(
        self,
        output: Url,
        *,
        inputs: Url | Iterable[Url] = (),
        dictionary: ModelSource | None = None,
        templates: ModelSource | Iterable[ModelSource] | None = None,
        analysers: Iterable[CustomAnalyser] = (),
        deployments: Url | None = None,
        executor: Executors | None = None,
        run_id: str | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        banks = templates if isinstance(templates, list | tuple) else [templates]
        given: list[tuple[Any, str]] = [(dictionary, DICTIONARY), *((bank, TEMPLATE_BANK) for bank in banks)]
        classifier = ClassifierOptions(
            **{one.name: settings.pop(one.name) for one in fields(ClassifierOptions) if one.name in settings}
        )
        given += [(classifier if classifier.classifier else None, CLASSIFIER), *((one, CUSTOM) for one in analysers)]
        self.models = [(model, kind) for model, kind in given if model is not None]
        self._urls, self._executor = [os.fspath(output), *as_texts(inputs)], executor
        if not self._urls[0]:
            raise BirdsegError("the output is empty text: is a variable unset?")
        listed = None
        if deployments is not None:
            from birdseg_transforms.indexing.deployment_file import read_deployments  # The label readers load numba.

            listed = read_deployments(deployments)
        self.job = Job(
            run_id or new_run_id(),
            input_urls(self._urls[1:]),
            access_url(output) or canonical_uri(output),
            Settings(**settings),
            listed,
        )

    def check(self, options: PipelineOptions) -> None:
        require_no_credentials(self._urls, options)
        require_visible(self._urls, options)

    def expand(self, start: Any) -> Any:
        pipeline = start.pipeline
        self.check(pipeline.options)
        sources = [
            model_source(pipeline, model, kind, number, self.job.lake_uri)
            for number, (model, kind) in enumerate(self.models)
        ]
        kinds = [kind for _, kind in self.models]
        return (
            pipeline
            | beam.Impulse()
            | "Open" >> beam.Map(_open, self.job, kinds, self._executor, *map(AsSingleton, sources))
        )


class FindPending(beam.PTransform[Any, Any]):
    """From `Recording`s to the files that the lake lacks, each with the models that it lacks. Nothing is written."""

    def __init__(self, run: PCollection[Any]) -> None:
        super().__init__()
        self._run = run

    def expand(self, recordings: PCollection[Any]) -> Any:
        run = AsSingleton(self._run)
        if not recordings.windowing.is_default():
            recordings |= beam.WindowInto(GlobalWindows())
        listed = recordings | beam.BatchElements(_LISTED_AT_ONCE, _LISTED_AT_ONCE) | "Listed" >> beam.FlatMap(_listed)
        held = self._run | "ListLake" >> beam.FlatMap(_holdings) | Spread() | "Held" >> beam.FlatMap(_held, run)
        left = (listed, held) | beam.Flatten() | "ByUri" >> beam.GroupByKey() | "Compare" >> beam.Map(_compared, run)
        sizes = AsIter(left | "Sizes" >> beam.MapTuple(lambda _, partition: pending.unlisted_sizes(partition)))
        return (
            left
            | "Fingerprint" >> beam.ParDo(_Fingerprint(), sizes)
            | "ByContent" >> beam.GroupByKey()
            | "FindMoves" >> beam.Map(lambda keyed: pending.find_moves(keyed[1]))
        )


class AnalyseRecordings(beam.PTransform[Any, Any]):
    """Read each pending file once, run its models, and stage the rows. Yields counts, for `Publish`.

    With an `executor`, one thread of the runner hands the batches to `workers` processes: by default, one a core.
    """

    def __init__(self, run: PCollection[Any], *, executor: Executors | None = None, workers: int | None = None) -> None:
        super().__init__()
        self._run, self._executor, self._workers = run, executor, workers or usable_cores()

    def expand(self, found: PCollection[Any]) -> Any:
        run, options = AsSingleton(self._run), found.pipeline.options
        tallies = found | "Tallies" >> beam.Map(lambda one: one.tally)
        pending_files = AsList(found | "Files" >> beam.Map(lambda one: one.tally.files))
        lanes = self._workers if self._executor else parallelism(options)
        batches = (
            found
            | "Pile" >> beam.FlatMap(_piled, pending_files)
            | "ByPile" >> beam.GroupByKey()
            | "Pack" >> beam.Map(_packed, pending_files, lanes, small=bool(self._executor))
        )
        if not self._executor:
            batches = batches | "Split" >> beam.FlatMap(lambda pile: [(one.sort_key, [one]) for one in pile]) | Spread()
        if not runs_locally(options):  # Flink deals keys by their hash, which leaves some slots twice the work.
            batches |= "Even" >> beam.Reshuffle()
        analyse = _Analyse(self._executor, self._workers, runs_locally(options), not works_on_this_machine(options))
        return (tallies, batches | "Analyse" >> beam.ParDo(analyse, run)) | beam.Flatten()


class Publish(beam.PTransform[Any, Any]):
    """Once all is staged, wait for the lake, put the rows into its tables, and yield the run's summary."""

    def __init__(self, run: PCollection[Any]) -> None:
        super().__init__()
        self._run = run

    def expand(self, tallies: PCollection[Any]) -> Any:
        return self._run | "Finish" >> beam.Map(lambda run, counts: finish_run(run, Tally.sum(counts)), AsIter(tallies))


class _Fingerprint(beam.DoFn):
    def __init__(self) -> None:
        self._sizes: set[int] | None = None

    def process(self, left: tuple[int, Partition], sizes: Iterable[set[int]]) -> Iterator[tuple[int, Partition]]:
        if self._sizes is None:
            self._sizes = set().union(*sizes)
        yield from pending.content_partitions(*left, self._sizes)


class _Analyse(beam.DoFn):
    """The only step that reads audio. Its rows go straight to storage: a shuffle would lose them all in a crash."""

    def __init__(self, executor: Executors | None, workers: int, publishes_early: bool, guarded: bool) -> None:
        self._executor, self._workers = executor, workers
        self._publishes_early, self._analyse = publishes_early, analyse_guarded if guarded else analyse_batch

    def setup(self) -> None:
        self._counters, self._publish_due = Counters(), time.monotonic() + PUBLISH_EVERY_S

    def process(self, batches: Iterable[Batch], run: Run) -> Iterator[Tally]:
        if self._executor:
            done = execute(run, batches, self._executor, self._workers)
        else:
            done = ((batch, self._analyse(run, batch)) for batch in batches)
        for batch, totals in done:
            self._counters.count(totals)
            progress.advanced([task.file for task in batch.tasks if task.models])
            yield Tally(indexed=totals)
            if self._publishes_early and not run.overwrites and (began := time.monotonic()) > self._publish_due:
                yield Tally(changes=publish_early(run.lake.uri))
                # The workers soon run dry during a publish, so it may take only a small share of the time.
                self._publish_due = time.monotonic() + max(PUBLISH_EVERY_S, 30 * (time.monotonic() - began))


def _open(_: bytes, job: Job, kinds: list[str], executor: Any, *models: Any) -> Any:
    packed = list(map(Packed.of, models, kinds, strict=True))
    return open_run(job, packed, partial(describe_on, executor) if executor else describe)


def _listed(recordings: list[Any]) -> Any:
    files = (
        StoredFile(one.uri, one.size_bytes, one.version, one.access_url)
        for one in recordings
        if not isinstance(one, Counter)
    )
    return pending.listed_partitions(files, sum((one for one in recordings if isinstance(one, Counter)), Counter()))


def _holdings(run: Run) -> Any:
    return enumerate(holdings(run))


def _held(holding: Holding, run: Run) -> Any:
    return pending.entry_partitions(*entries_in(holding, run))


def _compared(keyed: tuple[int, Iterable[Partition]], run: Run) -> tuple[int, Partition]:
    return keyed[0], pending.compare(keyed[1], run)


def _piled(found: Pending, files: list[Files]) -> Any:
    piles: dict[int, list[Task]] = {}
    count = _piles(files)
    for task in found.tasks:
        piles.setdefault(pile_of(task, count), []).append(task)
    return [((pile, found.batch_mb * 1e6), tasks) for pile, tasks in piles.items()]


def _packed(pile: Any, files: list[Files], lanes: int, *, small: bool) -> Any:
    progress.planned(sum(one.pending for one in files), sum(one.pending_bytes for one in files))
    (number, max_work), tasks = pile[0], (task for some in pile[1] for task in some)
    return make_batches(number, tasks, math.ceil(lanes / _piles(files)), max_work, small=small)


def _piles(files: list[Files]) -> int:
    return pile_count(sum(one.pending + one.moved for one in files))
