"""From marked examples to a query. One that lies in the lake is taken from the index, and needs no audio."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import scipy.fft
from scipy import ndimage

from birdseg_transforms import storage
from birdseg_transforms.audio.activity import FILLED_SHARE, floor_under_call
from birdseg_transforms.audio.labelled import Label, LabelledRecording
from birdseg_transforms.audio.sound import Floats, Sound
from birdseg_transforms.audio.spectrogram import STANDARD_GRID, band_power
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels.marks import quoted
from birdseg_transforms.labels.recordings import read_labelled
from birdseg_transforms.lake.models import some_of
from birdseg_transforms.notes.boxes import END, FIRST, HIGH, LOW, find_boxes
from birdseg_transforms.notes.embedder import Embedder
from birdseg_transforms.phrases.excerpts import MAX_PHRASE_S, spread
from birdseg_transforms.queries.index import Index
from birdseg_transforms.queries.notes import Notes
from birdseg_transforms.queries.ranking import Example, Query
from birdseg_transforms.review.selection import named_recordings
from birdseg_transforms.segmentation.contrast import hiss
from birdseg_transforms.segmentation.network import Reading
from birdseg_transforms.storage import Url
from birdseg_transforms.text import one_line

MAX_CLASSES = 300
# The time of a search grows with the examples, and more than these add little.
_MAX_EXAMPLES = {False: 16, True: 48}
# Training templates takes memory for each example.
_MAX_TEMPLATE_EXAMPLES = {False: 4, True: 16}
_SURROUNDINGS_S = 4
_STANDS_OUT_DB = 6.5
# The share of its power that a sound outside the band leaves inside. Wind alone can be much stronger than a bird.
_LEAK_FROM_BELOW, _LEAK_FROM_ABOVE = 1e-4, 1e-3
_BAND = f"{STANDARD_GRID.low_hz:,.0f} to {STANDARD_GRID.high_hz:,.0f} Hz"
_OUTSIDE = f"lies outside {_BAND}, the band that notes cover: `train templates` can find it in the audio"
_NAMED = 5


class Examples(NamedTuple):
    """`recordings` hold some of the labels that `query` was made from. `rejected` holds every wrong verdict, by URI."""

    query: Query
    recordings: Sequence[LabelledRecording]
    rejected: Mapping[str, Sequence[Label]]
    remarks: Sequence[str]


class _Unusable(Exception):
    """Its text ends a sentence about the example."""


def read_examples(
    index: Index,
    given: Iterable[Url | LabelledRecording],
    audio_url: Url | None,
    labels: Sequence[str],
    *,
    index_only: bool,
) -> Examples:
    given, indexed_s = list(given), dict[str, float]()

    def indexed(keys: set[str]) -> Mapping[str, float]:
        indexed_s.update((uri, length) for uri, length in named_recordings(index.lake, keys).items() if length)
        return indexed_s

    recordings = read_labelled(
        [one for one in given if not isinstance(one, LabelledRecording)], audio_url, indexed=indexed
    )
    recordings += [one for one in given if isinstance(one, LabelledRecording)]
    recordings, strays = _with_matched_verdicts(recordings)
    chosen = _chosen(recordings, labels)
    uris = [storage.canonical_uri(one.name) for one in recordings]
    in_lake = {number for number, _ in chosen if uris[number] in indexed_s and not recordings[number].is_clip}
    stored = _stored_notes(index, [(uris[number], label) for number, label in chosen if number in in_lake])

    embedder, examples, problems = index.embedder(), list[Example](), list[str]()
    used: list[tuple[int, Label]] = []
    for number, label in chosen:
        recording = recordings[number]
        try:
            _check_marked(label)
            if (notes := stored.get((uris[number], label))) is None:
                if number in in_lake and index_only:
                    raise _Unusable("has no note in the index, and --index-only reads no recording of the lake")
                notes = _heard_notes(embedder, index.model.threshold, recording, label)
            example = Example.of(notes, label.name, label.wrong, label.end_s - label.start_s)
            if example.low_hz >= index.highest_hz:
                raise _Unusable(f"lies above {index.highest_hz:,.0f} Hz, the most that the lake's recordings hold")
            examples.append(example)
            used.append((number, label))
        except (_Unusable, storage.Unavailable) as cause:
            reason = (
                f"has no note in the index, and no audio: {cause.reason}"
                if isinstance(cause, storage.Unavailable)
                else cause
            )
            place = one_line(storage.file_name(uris[number])) + f" at {label.start_s:.2f} s" * (not recording.is_clip)
            problems += [] if label.wrong else [f"{place} {reason}"]
    query = Query(examples)
    if not query.labels:
        raise BirdsegError(
            f"the example in {problems[0]}" + f" ({len(problems) - 1:,} more are unusable too)" * (len(problems) > 1)
        )
    remarks = [f"Left out: the example in {problem}" for problem in problems[:_NAMED]]
    remarks += [f"Left out: {len(problems) - _NAMED:,} more examples"] * (len(problems) > _NAMED)
    remarks += strays
    remarks += _unlike_birds(query, index.model.threshold)
    rejected = {
        uri: wrong for uri, one in zip(uris, recordings, strict=True) if (wrong := [x for x in one.labels if x.wrong])
    }
    return Examples(query, _for_templates(recordings, used), rejected, remarks)


def _with_matched_verdicts(recordings: Sequence[LabelledRecording]) -> tuple[list[LabelledRecording], list[str]]:
    """A wrong verdict may spell its class in another case. One without a name counts against every class."""
    labels = [label for one in recordings for label in one.labels]
    classes = sorted({label.name for label in labels if not label.wrong})

    def matched(label: Label) -> list[Label]:
        if not label.wrong or label.name in classes:
            return [label]
        return [replace(label, name=name) for name in classes if label.name.casefold() in ("", name.casefold())]

    remarks = []
    if strays := sorted({label.name for label in labels if not matched(label)}):
        remarks.append(f"Left out: the wrong verdicts on {some_of(strays)}, as the examples are of {some_of(classes)}")
    if "" in classes and len(classes) > 1:
        remarks.append("Left out: the labels without a name")
    return [
        replace(one, labels=tuple(new for label in one.labels for new in matched(label))) for one in recordings
    ], remarks


def _chosen(recordings: Sequence[LabelledRecording], wanted: Sequence[str]) -> list[tuple[int, Label]]:
    """Evenly from each class, with the number of each one's recording. Labels without a name count only if all are."""
    groups: dict[tuple[str, bool], list[tuple[int, Label]]] = defaultdict(list)
    for number, recording in enumerate(recordings):
        for label in recording.labels:
            groups[label.name, label.wrong].append((number, label))
    names = {name for name, wrong in groups if not wrong}
    if not names:
        raise BirdsegError("there is no example to search for: give clips, or labels that are not judged wrong")
    asked = {one_line(name).casefold() for name in wanted}
    if missing := asked - {name.casefold() for name in names}:
        raise BirdsegError(f"no example is of the class {quoted(min(missing))}")
    names = {name for name in names if name.casefold() in asked} or names - {""} or names
    if len(names) > MAX_CLASSES:
        raise BirdsegError(
            f"the examples have {len(names):,} classes, and the limit is {MAX_CLASSES}: choose some with --label"
        )
    return [
        one
        for (name, wrong), own in sorted(groups.items())
        if name in names
        for one in spread(own, _MAX_EXAMPLES[wrong])
    ]


def _for_templates(
    recordings: Sequence[LabelledRecording], used: Sequence[tuple[int, Label]]
) -> list[LabelledRecording]:
    kept: dict[int, list[Label]] = defaultdict(list)
    for (_, wrong), own in groupby(used, lambda one: (one[1].name, one[1].wrong)):
        for number, label in spread(list(own), _MAX_TEMPLATE_EXAMPLES[wrong]):
            kept[number].append(label)
    return [
        replace(recordings[number], labels=tuple(sorted(own, key=attrgetter("start_s"))), partly_labelled=True)
        for number, own in sorted(kept.items())
    ]


def _check_marked(label: Label) -> None:
    if label.end_s - label.start_s > MAX_PHRASE_S:
        raise _Unusable(f"is over {MAX_PHRASE_S:g} s long: mark a single note or song")
    if (label.high_hz or np.inf) <= STANDARD_GRID.low_hz or (label.low_hz or 0) >= STANDARD_GRID.high_hz:
        raise _Unusable(_OUTSIDE)


def _stored_notes(index: Index, marked: Sequence[tuple[str, Label]]) -> dict[tuple[str, Label], Notes]:
    labels_of: dict[str, list[Label]] = defaultdict(list)
    for uri, label in marked:
        labels_of[uri].append(label)
    pieces: dict[tuple[str, Label], list[Notes]] = defaultdict(list)
    for uri, notes in index.notes_of(list(labels_of)) if marked else ():
        for label in labels_of[uri]:
            if (inside := _inside(notes, label)).size:
                pieces[uri, label].append(inside)
    return {key: Notes.joined(own) for key, own in pieces.items()}


def _inside(notes: Notes, label: Label) -> Notes:
    shared_s = np.minimum(notes.end_s, label.end_s) - np.maximum(notes.start_s, label.start_s)
    shorter_s = np.minimum(notes.end_s - notes.start_s, label.end_s - label.start_s)
    in_band = (notes.high_hz > (label.low_hz or 0)) & (notes.low_hz < (label.high_hz or np.inf))
    return notes.take(in_band & (shared_s >= shorter_s / 2))


def _heard_notes(embedder: Embedder, threshold: float, recording: LabelledRecording, label: Label) -> Notes:
    """As the index would hold them. Failing that, whatever stands out from the noise, bird or not."""
    start_s = max(0, round(label.start_s - _SURROUNDINGS_S, 2))
    sound = recording.read(start_s, min(recording.duration_s, label.end_s + _SURROUNDINGS_S))
    power = band_power(sound, STANDARD_GRID)
    if not power[
        :, STANDARD_GRID.frames_in(max(0, label.start_s - start_s)) : 1 + STANDARD_GRID.frames_in(label.end_s - start_s)
    ].any():
        raise _Unusable("is silent")
    if not label.high_hz and _lies_outside_the_band(sound.excerpt(label.start_s - start_s, label.end_s - start_s)):
        raise _Unusable(_OUTSIDE)
    if sound.duration_s < _SURROUNDINGS_S or label.end_s - label.start_s > FILLED_SHARE * sound.duration_s:
        power, start_s = _in_surroundings(power), start_s - _SURROUNDINGS_S
    reading = embedder.network.read(power, start_s)
    for least in (threshold, 0):
        boxes = find_boxes(reading, least)
        boxes = boxes[np.array([least > 0 or _stands_out(reading, box) for box in boxes], np.bool_)]
        if len(boxes) and (notes := _inside(Notes.of(embedder.describe(reading, boxes)), label)).size:
            return notes
    raise _Unusable(f"is silent: nothing stands out from its noise from {_BAND}")


def _in_surroundings(power: Floats) -> Floats:
    """With steady noise on both sides. In a clip that was cut close, the noise floor would lie inside the call."""
    floor = floor_under_call(power) * power.any(axis=1, keepdims=True)
    noise = floor * np.repeat(hiss()[:, : STANDARD_GRID.frames_in(_SURROUNDINGS_S)], 2, axis=1)
    before, after = np.array_split(noise, 2, axis=1)
    return np.hstack([before, power, after])


def _stands_out(reading: Reading, box: np.ndarray) -> bool:
    around = reading.contrast.frames[max(0, box[LOW] - 1) : box[HIGH] + 1, max(0, box[FIRST] - 2) : box[END] + 2]
    return bool(ndimage.uniform_filter(np.exp(around), (3, 5)).max() > 10 ** (_STANDS_OUT_DB / 10))


def _lies_outside_the_band(sound: Sound) -> bool:
    samples = sound.loudest_channel()
    power = np.abs(scipy.fft.rfft((samples - samples.mean()) * np.hanning(len(samples)))) ** 2
    edges = scipy.fft.rfftfreq(len(samples), 1 / sound.sample_rate).searchsorted(STANDARD_GRID.edges_hz[[0, -1]])
    below, inside, above = (float(part.sum()) for part in np.split(power, edges))
    return inside < max(_LEAK_FROM_BELOW * below, _LEAK_FROM_ABOVE * above)


def _unlike_birds(query: Query, threshold: float) -> Iterator[str]:
    for label in query.labels:
        if all(one.bird < threshold for one in query.examples if one.label == label and not one.wrong):
            yield f"{quoted(label)} sounds like no bird, and the index holds few such sounds: try `train templates`"
