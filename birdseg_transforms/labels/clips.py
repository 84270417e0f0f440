"""Audio clips as examples. A clip needs no label file: its name gives the class, and its sound the times."""

import glob
import os
import posixpath
from dataclasses import replace

import numpy as np

from birdseg_transforms import storage
from birdseg_transforms.audio.activity import SHORT_FRAMES, activity_of, clip_floor, contrast_db, floor_under_call
from birdseg_transforms.audio.formats import is_recording
from birdseg_transforms.audio.labelled import Label, LabelledRecording
from birdseg_transforms.audio.spectrogram import STANDARD_GRID, band_power, pooled
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.text import one_line

# Twice the longest phrase, to leave room for quiet ends.
MAX_CLIP_S = 60
_FRAME_S = 2 * STANDARD_GRID.hop_s
# A fainter clip is left whole: what stands out most in it may be chance.
_STANDS_OUT_DB = 15


def class_of_file(url: storage.Url) -> str:
    """Of a clip that is given alone: its own name."""
    return one_line(posixpath.splitext(storage.file_name(_unresolved(url)))[0])


def clips_below(folder: storage.Url) -> dict[str, str]:
    """Each clip's URI, and its class: the name of the folder that it lies in. For a link, that is the link's folder."""
    root = _unresolved(folder)
    if storage.is_local(root):
        names = glob.glob("**", root_dir=storage.path_of(root), recursive=True)
        uris = [storage.join(root, name) for name in sorted(names)]
    else:
        uris = sorted(file.uri for file in storage.list_files(root))
    clips = [uri for uri in uris if is_recording(uri.removeprefix(root))]
    return {storage.canonical_uri(uri): one_line(storage.file_name(uri.rpartition("/")[0])) for uri in clips[::-1]}


def as_example(clip: LabelledRecording, name: str) -> LabelledRecording:
    """The clip with one label, which leaves out its quiet ends."""
    if clip.duration_s > MAX_CLIP_S:
        raise BirdsegError(
            f"{one_line(clip.name)} is {clip.duration_s:,.0f} s long, and a clip may be {MAX_CLIP_S} s: "
            "for whole recordings, give a label file that marks the examples"
        )
    power = pooled(band_power(clip.read(0, clip.duration_s), STANDARD_GRID), 2)
    if not power.any():
        raise BirdsegError(f"{one_line(clip.name)} {'holds no sound' if power.size else 'is too short for a call'}")
    floor = floor_under_call(power) if power.shape[1] < SHORT_FRAMES else clip_floor(power)
    active = np.flatnonzero(activity_of(power, floor).active)
    start_s, end_s = 0.0, clip.duration_s
    if len(active) and contrast_db(power, floor).max() > _STANDS_OUT_DB:
        start_s, end_s = float(active[0] * _FRAME_S), float((active[-1] + 1) * _FRAME_S)
    return replace(clip, labels=(Label(start_s, end_s, name),), is_clip=True)


def _unresolved(url: storage.Url) -> str:
    """Its URI, with links left as the user named them."""
    text = os.fspath(url)
    return storage.canonical_uri(text) if "://" in text else f"file://{os.path.abspath(os.path.expanduser(text))}"
