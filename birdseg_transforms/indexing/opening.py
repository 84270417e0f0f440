"""The first step of a run: agree on models and settings with the lake, and record them."""

import json
import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from birdseg_transforms.analyser import BUILT_IN, CLASSIFIER, CUSTOM, DICTIONARY, EMBEDDER, TEMPLATE_BANK
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.indexing.inputs import require_recordings
from birdseg_transforms.indexing.models import Packed, describe
from birdseg_transforms.indexing.settings import Settings
from birdseg_transforms.lake import Lake, LakeSettings, Table
from birdseg_transforms.lake.journal import Step, digest
from birdseg_transforms.lake.layout import MODEL_FILES, read_if_there, time_in_name
from birdseg_transforms.lake.models import Model, admit
from birdseg_transforms.lake.placement import TimingRequest
from birdseg_transforms.lake.writing import require_own_files, steps_to_record, steps_to_start, writing
from birdseg_transforms.method import CANDIDATE_THRESHOLD, NOTE_THRESHOLD, Method
from birdseg_transforms.model_file import ModelFile
from birdseg_transforms.storage import canonical_uri
from birdseg_transforms.wording import flag_of

_REMEMBERED_ROOTS = 100
# Rows made with different values of these cannot share a table.
_FIXED = ("segment_threshold", "phrase_threshold", "channel")


def new_run_id() -> str:
    return f"{time_in_name(datetime.now(UTC))}-{secrets.token_hex(4)}"


@dataclass(frozen=True)
class Job:
    """What a run was asked to do. `inputs` are empty if only the pipeline knows them. `output` may hold a login."""

    run_id: str
    inputs: Sequence[str]
    output: str
    settings: Settings
    deployments: Sequence[Mapping[str, Any]] | None = None

    @property
    def lake_uri(self) -> str:
        return canonical_uri(self.output)

    @property
    def timing(self) -> TimingRequest:
        return TimingRequest.of(self.settings.timezone, self.settings.force_timezone, self.settings.time_pattern)


@dataclass(frozen=True)
class Run:
    """A job, the lake's record as it will be after the job, and the files of the models to run, by id.

    A run that `overwrites` leaves the stored lake alone until all its rows are staged.
    """

    job: Job
    lake: Lake
    files: Mapping[str, Packed]
    overwrites: bool = False

    def steps_to_store_models(self) -> list[Step]:
        carried = {one: file.data for one, file in self.files.items() if not file.stored}
        return [
            (f"{MODEL_FILES}/{one}", data)
            for one, data in carried.items()
            if data != read_if_there(self.lake.model_file(one))
        ]

    def without_large_files(self) -> Run:
        """The run with large models replaced by their URIs in the lake, where they must have been stored."""
        files = {
            one: file.stored_at(self.lake.model_file(one)) if file.is_large else file
            for one, file in self.files.items()
        }
        return replace(self, files=files)


def open_run(job: Job, given: Sequence[Packed], describer: Callable[[Packed], Model] = describe) -> Run:
    """Plan the run, and store its models and settings in the lake. Every check comes before the first write."""
    describer = cache(describer)
    run = plan_run(job, given := [one.with_data() for one in given], describer)
    if job.settings.dry_run or (run.overwrites and not any(file.is_large for file in run.files.values())):
        return run.without_large_files()
    with writing(job.lake_uri) as journal:
        run = plan_run(job, given, describer)  # Another run may have changed the lake since.
        for step in run.steps_to_store_models():
            journal.commit([step])
        if not run.overwrites:
            journal.commit(steps_to_record(run.lake) if Lake.find(job.lake_uri) else steps_to_start(run.lake))
    return run.without_large_files()


def plan_run(job: Job, given: Sequence[Packed], describer: Callable[[Packed], Model] = describe) -> Run:
    """Work out the run from the job and the stored lake, and refuse what does not fit. Nothing is written."""
    stored, asked = Lake.find(job.output), job.settings
    now = max(datetime.now(UTC), stored.indexed_at + timedelta(microseconds=1)) if stored else datetime.now(UTC)
    blank = Lake(job.lake_uri, LakeSettings(), now, now)
    require_own_files(stored or blank, is_new=not stored)
    holds_rows = bool(stored or blank.parts())
    if holds_rows and not stored and not asked.overwrite and not Lake.find(job.lake_uri):
        raise BirdsegError(f"{job.lake_uri} has tables but has lost _birdseg/lake.json: restore it, or use --overwrite")
    if stored and not asked.overwrite:
        run = _applied(job, stored, given, describer)
    else:
        run = _applied(job, blank, given, describer)
        settings = [getattr(run.lake.settings, name) for name in _FIXED]
        request = digest(json.dumps([sorted(job.inputs), sorted(run.files), settings, job.timing]).encode())
        if stored and stored.overwriting == request:
            run = _applied(job, stored, given, describer)
        else:
            generation = digest(f"{stored and stored.generation} {request}".encode())[:8]
            lake = replace(run.lake, generation=generation, overwriting=request if asked.overwrite else None)
            run = replace(run, lake=lake, overwrites=holds_rows and asked.overwrite)
    if job.inputs:
        require_recordings(job.inputs)
    roots = tuple(dict.fromkeys([*run.lake.roots, *map(canonical_uri, job.inputs)]))[-_REMEMBERED_ROOTS:]
    return replace(run, lake=replace(run.lake, indexed_at=now, finished=False, roots=roots))


def _applied(job: Job, lake: Lake, given: Sequence[Packed], describer: Callable[[Packed], Model]) -> Run:
    """The job's settings, deployments and models, on top of the lake's."""
    asked, files = job.settings, {}
    lake = replace(lake, deployments=lake.deployments if job.deployments is None else job.deployments)
    lake = replace(lake, settings=_settings(job, lake))
    thresholds = {DICTIONARY: lake.settings.segment_threshold, TEMPLATE_BANK: lake.settings.phrase_threshold}

    def joining(packed: Packed) -> Model:
        model = describer(packed)
        if asked.method and model.kind in thresholds and model.method != asked.method:
            raise BirdsegError(
                f"{model} was trained with --method {model.method}, which contradicts --method {asked.method}"
            )
        files[model.id] = packed
        if model.kind == TEMPLATE_BANK:
            model = replace(model, candidate_threshold=CANDIDATE_THRESHOLD)
        return replace(model, threshold={**thresholds, EMBEDDER: NOTE_THRESHOLD}.get(model.kind, model.threshold))

    named = [joining(packed) for packed in given]
    models = admit(lake.models, named, may_replace=asked.replace)
    if not any(model.kind == DICTIONARY for model in named):
        old = lake.model(lake.settings.dictionary_id) if lake.models else None
        method = asked.method or next(
            (one.method for one in (old, *named) if one and one.method in (*Method,)), Method.ADAPTIVE
        )
        upgrades = asked.upgrade and old is not None and (old.name == BUILT_IN or asked.replace)
        if not old or old.method != method or upgrades:
            models = admit(models, [joining(Packed.built_in(method))], may_replace=asked.replace or upgrades)
    if _takes_notes(asked, lake):
        models = admit(models, [joining(Packed.built_in_embedder())], may_replace=True)
    for model in models:
        # The code of a user's own analyser is not in the lake, so it runs only when it is given.
        if model.current and model.id not in files and model.kind != CUSTOM:
            files[model.id] = _stored_file(lake, model)
            if model.kind == CLASSIFIER:
                describer(files[model.id])  # Its runtime may be missing here.
    return Run(job, lake.with_models(models), files)


def _takes_notes(asked: Settings, lake: Lake) -> bool:
    """Whether to add this release's embedder. That reads the whole archive, so an existing lake gets it on request."""
    if asked.notes is False and lake.embedder:
        raise BirdsegError(f"{lake.uri} has notes: leave --no-notes out, or first run `birdseg remove --model notes`")
    if asked.notes is None:
        return asked.upgrade or not lake.models
    return asked.notes and (asked.upgrade or not lake.embedder)


def _stored_file(lake: Lake, model: Model) -> Packed:
    uri = lake.model_file(model.id)
    data = read_if_there(uri) or b""
    with suppress(BirdsegError):
        if ModelFile.from_bytes(data, model.kind, uri).id == model.id:
            return Packed(model.kind, uri, data)
    cure = "add --upgrade" if model.name == BUILT_IN or model.kind == EMBEDDER else "give its file again"
    raise BirdsegError(f"the lake's copy of the {model.kind} {model} is damaged or missing: {cure}, or restore {uri}")


def _settings(job: Job, lake: Lake) -> LakeSettings:
    asked, stored = job.settings, lake.settings
    values = {name: value for name in _FIXED if (value := getattr(asked, name)) is not None}
    differences = [
        f"{flag_of(name)} {'none' if getattr(stored, name) is None else getattr(stored, name)}, not {value}"
        for name, value in values.items()
        if value != getattr(stored, name)
        and (lake.models_of(Table.PHRASES) if name == "phrase_threshold" else lake.models)
    ]
    if differences:
        raise BirdsegError(
            f"{lake.uri} was made with {'; '.join(differences)}. Leave that out to go on as before, "
            "choose another --output, or add --overwrite to discard its rows and start again"
        )
    zone, forced, time_pattern = job.timing
    if forced and not ((stored.timezone if zone is None else zone) or any(one["timezone"] for one in lake.deployments)):
        raise BirdsegError("--force-timezone needs a --timezone")
    if not lake.models:
        values |= {
            "timezone": zone or None,
            "force_timezone": bool(zone and forced),
            "time_pattern": time_pattern or None,
        }
    if asked.deployment_pattern is not None:
        values["deployment_pattern"] = asked.deployment_pattern or None
    return replace(stored, **values)
