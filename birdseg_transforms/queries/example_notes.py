"""The notes of one example: from the index where it lies in the lake, and else from its audio."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import scipy.fft
from scipy import ndimage

from birdseg_transforms import storage
from birdseg_transforms.audio.activity import FILLED_SHARE, floor_under_call
from birdseg_transforms.audio.labelled import Label, LabelledRecording
from birdseg_transforms.audio.sound import Floats, Sound
from birdseg_transforms.audio.spectrogram import STANDARD_GRID, band_power
from birdseg_transforms.method import MAX_PHRASE_S
from birdseg_transforms.notes.boxes import END, FIRST, HIGH, LOW, find_boxes
from birdseg_transforms.notes.embedder import Embedder
from birdseg_transforms.queries.index import Index
from birdseg_transforms.queries.notes import Notes
from birdseg_transforms.segmentation.contrast import hiss_power
from birdseg_transforms.segmentation.network import Reading

_SURROUNDINGS_S = 4
_STANDS_OUT_DB = 6.5
# The share of its power that a sound outside the band leaves inside. Wind alone can be much stronger than a bird.
_LEAK_FROM_BELOW, _LEAK_FROM_ABOVE = 1e-4, 1e-3
_BAND = f"{STANDARD_GRID.low_hz:,.0f} to {STANDARD_GRID.high_hz:,.0f} Hz"
_OUTSIDE = f"lies outside {_BAND}, the band that notes cover: `train templates` can find it in the audio"


class Unusable(Exception):
    """An example cannot be searched for. The message completes a sentence that begins with the example."""


def check_marked(label: Label) -> None:
    if label.end_s - label.start_s > MAX_PHRASE_S:
        raise Unusable(f"is over {MAX_PHRASE_S:g} s long: mark a single note or song")
    if (label.high_hz or np.inf) <= STANDARD_GRID.low_hz or (label.low_hz or 0) >= STANDARD_GRID.high_hz:
        raise Unusable(_OUTSIDE)


def stored_notes(index: Index, marked: Sequence[tuple[str, Label]]) -> dict[tuple[str, Label], Notes]:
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


def heard_notes(embedder: Embedder, threshold: float, recording: LabelledRecording, label: Label) -> Notes:
    """Find an example's notes in its audio, as indexing would. If there are none, take any sound above the noise."""
    start_s = max(0, round(label.start_s - _SURROUNDINGS_S, 2))
    try:
        sound = recording.read(start_s, min(recording.duration_s, label.end_s + _SURROUNDINGS_S))
    except storage.Unavailable as error:
        raise Unusable(f"has no note in the index, and no audio: {error.reason}") from None
    power, marked = band_power(sound, STANDARD_GRID), sound.excerpt(label.start_s - start_s, label.end_s - start_s)
    if not power.any() or not marked.samples.any():
        raise Unusable("is silent")
    if not label.high_hz and _lies_outside_the_band(marked):
        raise Unusable(_OUTSIDE)
    if sound.duration_s < _SURROUNDINGS_S or label.end_s - label.start_s > FILLED_SHARE * sound.duration_s:
        power, start_s = _in_surroundings(power), start_s - _SURROUNDINGS_S
    reading = embedder.network.read(power, start_s)
    for least in (threshold, 0):
        boxes = find_boxes(reading, least)
        boxes = boxes[np.array([least > 0 or _stands_out(reading, box) for box in boxes], np.bool_)]
        if len(boxes) and (notes := _inside(Notes.of(embedder.describe(reading, boxes)), label)).size:
            return notes
    raise Unusable(f"is silent: nothing stands out from its noise from {_BAND}")


def _in_surroundings(power: Floats) -> Floats:
    """With steady noise on both sides. In a clip that was cut close, the noise floor would lie inside the call."""
    floor = floor_under_call(power) * power.any(axis=1, keepdims=True)
    noise = floor * np.repeat(hiss_power()[:, : STANDARD_GRID.frames_in(_SURROUNDINGS_S)], 2, axis=1)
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
