"""Audio clips as examples. A clip needs no label file: its name gives the class, and its sound the times."""

import posixpath
from dataclasses import replace

import numpy as np

from birdseg_transforms import storage
from birdseg_transforms.audio.activity import activity_of, clip_floor, contrast_db
from birdseg_transforms.audio.labelled import Label, LabelledRecording
from birdseg_transforms.audio.spectrogram import STANDARD_GRID, band_power, pooled
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels.marks import one_line

# Twice the longest phrase, to leave room for quiet ends.
MAX_CLIP_S = 60
_FRAME_S = 2 * STANDARD_GRID.hop_s
_STANDS_OUT_DB = 9


def class_of_clip(uri: str, *, alone: bool) -> str:
    """Its own name where it was given alone, and otherwise its folder's."""
    name = posixpath.splitext(storage.file_name(uri))[0] if alone else storage.file_name(uri.rpartition("/")[0])
    return one_line(name)


def as_example(clip: LabelledRecording, name: str) -> LabelledRecording:
    """The clip with one label, which leaves out its quiet ends."""
    if clip.duration_s > MAX_CLIP_S:
        raise BirdsegError(
            f"{one_line(clip.name)} is {clip.duration_s:,.0f} s long, and a clip may be {MAX_CLIP_S} s: "
            "for whole recordings, give a label file that marks the examples"
        )
    power = pooled(band_power(clip.read(0, clip.duration_s), STANDARD_GRID), 2)
    if not power.any():
        raise BirdsegError(f"{one_line(clip.name)} holds no sound")
    floor = clip_floor(power)
    active = np.flatnonzero(activity_of(power, floor).active)
    start_s, end_s = 0.0, clip.duration_s
    if len(active) and contrast_db(power, floor).max() > _STANDS_OUT_DB:
        start_s, end_s = float(active[0] * _FRAME_S), float((active[-1] + 1) * _FRAME_S)
    return replace(clip, labels=(Label(start_s, end_s, name),), is_clip=True)
