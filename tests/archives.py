"""Small synthetic archives, and running `IndexArchive` over them."""

import io
import json
import tarfile
import zipfile
from functools import cache

import numpy as np
import pyarrow.parquet as pq
import soundfile

from birdseg_transforms import storage
from birdseg_transforms.audio.labelled import Label, LabelledRecording
from birdseg_transforms.audio.sound import Sound
from birdseg_transforms.lake import Lake, Table
from birdseg_transforms.phrases.training import train_templates
from birdseg_transforms.synthetic.birds import Whistle, mix, sing

RATE = 24_000
RECORDED = ("recordings", "segments", "phrases", "candidates", "notes", "species")
IDS = ("recording_id", "segment_id", "phrase_id", "phrase_id", "note_id", "species_id")
SONG = [Whistle(0.15, (2500, 4500), 0.04), Whistle(0.2, (5200, 3600, 4800))]


def song_starts_s(seed, seconds):
    return np.arange(0.5 + seed % 7 / 10, seconds - 1, 1.5)


def birdsong(seed, seconds=4):
    """int16 samples: faint noise, and a song every 1.5 s."""
    noise = np.random.default_rng(seed).normal(0, 0.003, round(seconds * RATE)).astype(np.float32)
    songs = [(start_s, 0.2 * sing(SONG, RATE)) for start_s in song_starts_s(seed, seconds)]
    return (mix(noise, songs, RATE) * 32_767).astype(np.int16)


@cache
def recording(seed, seconds=4, kind="WAV"):
    file = io.BytesIO()
    soundfile.write(file, birdsong(seed, seconds), RATE, format=kind)
    return file.getvalue()


@cache
def trained_bank(name="rise", seed=0):
    labels = [Label(start_s, start_s + 0.39, name) for start_s in song_starts_s(seed, 8)]
    return train_templates([LabelledRecording.in_memory(Sound.of(birdsong(seed, 8), RATE), labels)]).bank


def write_files(folder, files):
    for name, content in files.items():
        storage.write_bytes(storage.join(folder, name), content)
    return folder


def packed(kind, files, compressed=False):
    """The bytes of a tar or zip file."""
    file = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED if compressed else zipfile.ZIP_STORED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
    else:
        with tarfile.open(fileobj=file, mode="w:gz" if compressed else "w") as archive:
            for name, content in files.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()


def index(inputs, lake, *flags, **keywords):
    """Run the job as the command does, but by default in this process. Returns its summary."""
    from birdseg_transforms.transforms.launch import launch
    from birdseg_transforms.transforms.runners import pipeline_options

    inputs = [str(url) for url in (inputs if isinstance(inputs, list) else [inputs])]
    return launch(inputs, str(lake), pipeline_options(flags), **keywords)


def raw_rows(lake, table):
    """All that a reader of the table's folder meets, committed or not."""
    files = sorted(file.uri for file in storage.list_files(storage.join(lake, table)) if file.uri.endswith(".parquet"))
    return [row for uri in files for row in pq.read_table(io.BytesIO(storage.read_bytes(uri))).to_pylist()]


def contents(lake, without=()):
    """The tables in a form that is equal for equal rows, whenever and in whatever batches they were written."""
    blanks = dict.fromkeys(["indexed_at", *without])
    return {
        table.value: sorted(json.dumps(row | blanks, default=str, sort_keys=True) for row in raw_rows(lake, table))
        for table in Table
    }


def ids(lake):
    return {
        table: sorted(row[name] for row in raw_rows(lake, table)) for table, name in zip(RECORDED, IDS, strict=True)
    }


def file_states(lake):
    return {path: path.stat().st_mtime_ns for path in lake.rglob("*.parquet")}


def recordings_by_name(lake):
    rows = Lake.open(lake).read(Table.RECORDINGS).to_pylist()
    by_name = {storage.file_name(row["uri"]): row for row in rows}
    assert len(by_name) == len(rows)
    return by_name
