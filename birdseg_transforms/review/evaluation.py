"""Scoring a lake against label files."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from birdseg_transforms import storage
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels.marks import LabelFile
from birdseg_transforms.labels.matching import FileMark, assign, checked_labels, wanted_keys
from birdseg_transforms.labels.reading import read_label_files
from birdseg_transforms.labels.recording_names import RecordingNames
from birdseg_transforms.lake import SCHEMAS, Lake, Table
from birdseg_transforms.lake.models import Model
from birdseg_transforms.lake.verdicts import read_verdicts
from birdseg_transforms.method import RSEC, WANTED_PRECISION
from birdseg_transforms.review.evaluation_notes import (
    class_notes,
    coverage_notes,
    species_notes,
    threshold_note,
    unsearched_notes,
)
from birdseg_transforms.review.judged_hits import JudgedHits, judged_hits
from birdseg_transforms.review.judging import merged
from birdseg_transforms.review.lookup import named_recordings, recordings_below
from birdseg_transforms.review.metrics import Curve, best_threshold, frame_curve, phrase_curves
from birdseg_transforms.review.selection import Selection, by_recording
from birdseg_transforms.review.species import species_curves, species_named
from birdseg_transforms.review.thresholds import indexed_threshold, working_threshold
from birdseg_transforms.review.verdict_files import verdicts_in
from birdseg_transforms.review.verdicts import Verdicts
from birdseg_transforms.storage import Url
from birdseg_transforms.wording import shown

_SWEEP_STEPS = 10


@dataclass(frozen=True)
class TableCurves:
    """One table's curves. The lake holds nothing below `indexed_threshold`, so they end there."""

    table: Table
    curves: Mapping[str, Curve]
    threshold: float
    indexed_threshold: float

    @property
    def recommended_threshold(self) -> float:
        return best_threshold(list(self.curves.values()), self.indexed_threshold)

    @property
    def sweep(self) -> list[float]:
        steps = {step / _SWEEP_STEPS for step in range(_SWEEP_STEPS)}
        thresholds = {*steps, self.threshold, self.indexed_threshold, self.recommended_threshold}
        return sorted(threshold for threshold in thresholds if threshold >= self.indexed_threshold)


@dataclass(frozen=True)
class Evaluation:
    """The three results come from labels, and `judged` from verdicts."""

    recordings: int = 0
    duration_s: float = 0
    labels: int = 0
    rsec: float = RSEC
    segments: TableCurves | None = None
    phrases: TableCurves | None = None
    species: TableCurves | None = None
    notes: Sequence[str] = ()
    judged: JudgedHits | None = None


class _Detection(NamedTuple):
    uri: str
    start_s: float
    end_s: float
    score: float
    label: str = ""


def evaluate(
    lake_url: Url,
    label_urls: Iterable[Url] = (),
    *,
    verdicts: bool = False,
    precision: float = WANTED_PRECISION,
    audio_url: Url | None = None,
    complete_labels: bool = False,
    threshold: float | None = None,
    rsec: float = RSEC,
) -> Evaluation:
    """Score the recordings that the labels mention, or with `complete_labels` all those of their folders.

    Verdicts are held against the hits that they cover. The lake's own count with `verdicts`, or if no file is given.
    No audio is read. `audio_url` narrows the search for the labels' recordings to one folder.
    """
    lake, urls = Lake.open(lake_url), list(label_urls)
    files = read_label_files(others := [url for url in urls if storage.canonical_uri(url) != lake.uri])
    stored = read_verdicts(lake).to_pylist() if verdicts or not files or len(others) < len(urls) else []
    judging = [file for file in files if any(mark.verdict for mark in file.marks)]
    given, notes = verdicts_in(lake, judging) if judging else ([], [])
    scored = Evaluation()
    if any(not file.marks or not all(mark.verdict for mark in file.marks) for file in files):
        scored = _against_labels(lake, files, audio_url, complete_labels, threshold, rsec)
    known = Verdicts(pa.Table.from_pylist(merged(stored, given).verdicts, SCHEMAS[Table.VERDICTS]))
    judged = judged_hits(lake, known, threshold, precision)
    if not scored.segments and not judged.classes:
        cause = "no verdict covers a hit" if known else "give label files, or store verdicts with `birdseg judge`"
        raise BirdsegError(f"there is nothing to score: {cause}")
    return replace(scored, judged=judged if judged.classes else None, notes=[*scored.notes, *notes, *judged.notes])


def _against_labels(
    lake: Lake,
    files: Sequence[LabelFile],
    audio_url: Url | None,
    complete_labels: bool,
    threshold: float | None,
    rsec: float,
) -> Evaluation:
    """A recording that only verdicts mention is not marked completely, so it is not scored."""
    root = f"{storage.path_of(storage.canonical_uri(audio_url))}/" if audio_url else ""
    named = named_recordings(lake, wanted_keys(files), root)
    placed = assign(files, RecordingNames(named).find, f"in the lake{' below ' + root if root else ''}")
    marked = {uri: own for uri, own in placed.items() if not own or not all(mark.verdict for _, mark in own)}
    neighbours = dict(recordings_below(lake, (root,) if root else _labelled_folders(marked)))
    chosen = (neighbours if complete_labels else {}) | {uri: named[uri] for uri in marked}
    durations_s = {uri: duration_s for uri, duration_s in chosen.items() if duration_s is not None}
    labels = checked_labels({uri: placed.get(uri, []) for uri in durations_s}, durations_s)
    right = [label for own in labels.values() for label in own if not label.wrong]
    if not right:
        raise BirdsegError(f"there is nothing to score: no label marks a recording that {shown(lake.uri)} has analysed")

    def result(table: Table, curves: Mapping[str, Curve]) -> TableCurves:
        return TableCurves(table, curves, working_threshold(lake, table, threshold), indexed_threshold(lake, table))

    frames = frame_curve(
        (durations_s[uri], labels[uri], found) for uri, found in _detections(lake, Table.SEGMENTS, labels)
    )
    known, models = set(lake.labels()), _models(lake, labels)
    unsearched = {
        uri: known.difference(*(one.labels for one in own if one.table == Table.PHRASES)) for uri, own in models.items()
    }
    searched = {uri: [label for label in own if label.name not in unsearched[uri]] for uri, own in labels.items()}
    curves = phrase_curves(((searched[uri], found) for uri, found in _detections(lake, Table.PHRASES, labels)), rsec)
    segments = result(Table.SEGMENTS, {"": frames})
    phrases = (
        result(Table.PHRASES, {name: curves[name] for name in curves if name in known}) if known & {*curves} else None
    )
    names = species_named(lake, {label.name for label in right})
    by_window = (
        species_curves(_detections(lake, Table.SPECIES, labels), labels, names, models, durations_s) if names else {}
    )
    species = result(Table.SPECIES, by_window) if by_window else None
    notes = [
        *coverage_notes(chosen, neighbours, labels, complete_labels),
        *class_notes(
            {label.name for own in labels.values() for label in own} & known | curves.keys() - (names.keys() - known),
            known,
        ),
        *species_notes({label.name for label in right} - names.keys() - known if lake.labels(Table.SPECIES) else set()),
        *unsearched_notes(sum(len(labels[uri]) - len(own) for uri, own in searched.items())),
        *(
            threshold_note(each.table, each.indexed_threshold)
            for each in (segments, phrases, species)
            if each and each.indexed_threshold > 0
        ),
    ]
    return Evaluation(len(labels), sum(durations_s.values()), len(right), rsec, segments, phrases, species, notes)


def _models(lake: Lake, uris: Collection[str]) -> dict[str, list[Model]]:
    """Those that have analysed each recording."""
    rows = lake.read(Table.RECORDINGS, ["uri", "models"], pc.field("uri").isin(list(uris))).to_pylist()
    return {row["uri"]: [model for model in lake.models if model.id in row["models"]] for row in rows}


def _labelled_folders(placed: Mapping[str, Sequence[FileMark]]) -> tuple[str, ...]:
    """A label file's folder, if its recordings lie below it, and otherwise their own."""
    folders = set()
    for uri, marks in placed.items():
        path = storage.path_of(uri)
        around = {_folder(storage.path_of(file.uri)) for file, mark in marks if not mark.verdict}
        folders |= {folder for folder in around if path.startswith(folder)} or {_folder(path)}
    return tuple(folders)


def _folder(path: str) -> str:
    return path[: path.rfind("/") + 1]


def _detections(lake: Lake, table: Table, uris: Collection[str]) -> Iterator[tuple[str, list[_Detection]]]:
    """Each of the recordings in turn, with its detections."""
    columns = [name for name in _Detection._fields if name != "label" or table is not Table.SEGMENTS]
    own = pc.field("uri").isin(list(uris))
    holding = (part for part in lake.parts() if any(lake.scan(Table.RECORDINGS, ["uri"], own, parts=[part])))
    streams = partial(Selection(table, uris=list(uris)).streams, lake, [*columns, "recording_id"])
    batches = (batch.select(columns) for part in holding for batch in by_recording(lake, part, streams(part)))
    rows = (_Detection(*row) for batch in batches for row in zip(*batch.to_pydict().values(), strict=True))
    remaining = set(uris)
    for uri, found in groupby(rows, attrgetter("uri")):
        if uri in remaining:
            remaining.remove(uri)
            yield uri, list(found)
    yield from ((uri, []) for uri in sorted(remaining))
