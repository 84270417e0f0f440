"""The last step of a run: publish what is staged, and sum up."""

import json
import os
import time
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.indexing.executing import STARTED_SUFFIX
from birdseg_transforms.indexing.inputs import InputGroup, files_of
from birdseg_transforms.indexing.opening import Run
from birdseg_transforms.indexing.tally import Tally
from birdseg_transforms.lake import SCHEMAS, Lake
from birdseg_transforms.lake.journal import Journal
from birdseg_transforms.lake.layout import LAST_RUN, STAGED, files_in
from birdseg_transforms.lake.publisher import Changes, Publisher
from birdseg_transforms.lake.publishing import publish
from birdseg_transforms.lake.removal import remove_recordings
from birdseg_transforms.lake.reuniting import reunite
from birdseg_transforms.lake.staging import others_staged, read_staged, staged_uris
from birdseg_transforms.lake.status import model_statuses
from birdseg_transforms.lake.writing import steps_to_start, writing
from birdseg_transforms.storage import delete, is_folder, is_local, join, list_files
from birdseg_transforms.storage.store import UNFINISHED_SUFFIX
from birdseg_transforms.storage.uris import local_path
from birdseg_transforms.units import HOUR_S

_WORK_PER_AUDIO_S = 96_000
# Core-seconds for a second of audio that any model needs: decoding, the spectrogram and the network.
_SHARED_COST = 5e-4
# A younger temporary file may be another run's.
_ABANDONED_AFTER_S = 600


def publish_early(lake_uri: str) -> Changes:
    """Make what is staged visible, although its run has not ended."""
    if not (lake := Lake.find(lake_uri)) or not staged_uris(lake):
        return Changes()
    with writing(lake_uri) as journal:
        publisher = Publisher(Lake.open(lake_uri), journal)
        publish(publisher)
        reunite(publisher)
        publisher.record()
        return publisher.changes


def finish_run(run: Run, tally: Tally) -> dict[str, Any]:
    """Returns the run's summary."""
    if run.job.settings.dry_run:
        return _estimate(run, tally)
    with writing(run.lake.uri) as journal:
        lake = Lake.find(run.lake.uri)
        if not lake or lake.generation != run.lake.generation:
            lake = _overwrite(run, lake, journal)
        publisher = Publisher(lake, journal)
        publisher.suspects |= {*tally.suspects}
        publish(publisher, dict.fromkeys(tally.deployments, run.job.timing), settle=True)
        if tally.files.absent:
            reunite(publisher)
        remove_recordings(publisher, _opened_folders(publisher))
        _remove_leftovers(lake)
        summary = _summary(run, tally, publisher)
        journal.commit([(LAST_RUN, json.dumps(summary, indent=2).encode())])
        finished = lake.finished or lake.indexed_at == run.lake.indexed_at
        publisher.record(finished=finished, overwriting=None, checked=sorted(tally.checked))
    return summary


def _overwrite(run: Run, old: Lake | None, journal: Journal) -> Lake:
    """Put the run's lake, still empty, in place of the stored one."""
    if not run.overwrites:
        raise BirdsegError(f"{run.lake.uri} was overwritten or deleted during this run: run it again")
    uris, problem = staged_uris(run.lake), "there is none"
    for result in (one for uri in uris if (staged := read_staged(run.lake, uri)) for one in staged.results):
        if result.readable:
            break
        problem = f"{result.row['uri']}: {result.row['problem']}"
    else:
        for uri in uris:
            delete(uri)
        raise BirdsegError(f"no recording could be read, so the lake was left as it was ({problem})")
    for step in run.steps_to_store_models():
        journal.commit([step])
    journal.commit(steps_to_start(run.lake, (old or run.lake).parts()))
    for uri in others_staged(run.lake):
        delete(uri)
    return run.lake


def _opened_folders(publisher: Publisher) -> set[str]:
    """The folders that have a failed row because they could not be listed, and whose files are now all in the lake."""
    opened = set()
    for folder in (uri for outline in publisher.outlines.values() for uri in outline.folders):
        with suppress(BirdsegError):
            inside = {file.uri for file in files_of(InputGroup([folder]))} if is_folder(folder) else {folder}
            if folder not in inside and len(publisher.parts_holding(inside)) == len(inside):
                opened.add(folder)
    return opened


def _remove_leftovers(lake: Lake) -> None:
    """Delete what killed workers left behind: their marker files and, on a local disk, their temporary files."""
    for name, file in files_in(lake.uri, STAGED).items():
        if name.endswith(STARTED_SUFFIX):
            delete(file.uri)
    for folder in {*SCHEMAS, *lake.tables, "_birdseg"} if is_local(lake.uri) else ():
        for uri in [file.uri for file in list_files(join(lake.uri, folder)) if file.uri.endswith(UNFINISHED_SUFFIX)]:
            with suppress(FileNotFoundError):
                if time.time() - os.path.getmtime(local_path(uri)) > _ABANDONED_AFTER_S:
                    delete(uri)


def _summary(run: Run, tally: Tally, publisher: Publisher) -> dict[str, Any]:
    changes, totals, deployments = tally.changes + publisher.changes, publisher.totals, publisher.deployments
    found_again = min(changes.merged, tally.files.absent)
    files = replace(tally.files, moved=tally.files.moved + found_again, absent=tally.files.absent - found_again)
    listed = publisher.placement.listed
    return {
        "run_id": run.job.run_id,
        "started_at": run.lake.indexed_at.isoformat(),
        "finished_at": datetime.now(UTC).isoformat(),
        "files": asdict(files),
        "passed_over": dict(tally.passed_over.most_common()),
        "indexed": asdict(tally.indexed),
        "lake": asdict(totals),
        "models": model_statuses(publisher.lake, publisher.coverage, totals),
        "updated": changes.updated,
        "unmatched_by_pattern": sum(outline.unmatched for outline in publisher.outlines.values()),
        "unlisted_deployments": sum(not listed.entry_of(name) for name in deployments)
        if publisher.lake.deployments
        else 0,
        "unknown_deployments": [entry["deployment"] for entry in listed.unused(deployments)],
        "unread_name": next((uri for outline in publisher.outlines.values() for uri in outline.unread_names), None),
        "kept": changes.kept,
        "kept_cause": next(iter(changes.kept_causes), None),
        "damaged": list(changes.damaged),
        "set_aside": list(changes.set_aside),
    }


def _estimate(run: Run, tally: Tally) -> dict[str, Any]:
    def core_hours(work: int, cost: float) -> float:
        return work / _WORK_PER_AUDIO_S * cost / HOUR_S

    models = [model for model in run.lake.models if tally.files_of[model.id]]
    own = {model.id: core_hours(tally.work_of[model.id], model.cost) for model in models}
    return {
        "dry_run": True,
        "files": asdict(tally.files),
        "passed_over": dict(tally.passed_over.most_common()),
        "core_hours": core_hours(tally.work, _SHARED_COST) + sum(own.values()),
        "models": [
            {
                "id": one.id,
                "name": one.name,
                "kind": one.kind,
                "files": tally.files_of[one.id],
                "core_hours": own[one.id],
            }
            for one in models
        ],
    }
