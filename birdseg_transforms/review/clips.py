"""Detections as WAV files of their own, with a label file that lists them."""

import io
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import Any

import numpy as np
import pyarrow as pa
import soundfile

from birdseg_transforms import storage
from birdseg_transforms.audio.sound import Sound
from birdseg_transforms.lake import Lake
from birdseg_transforms.lake.schemas import UTC_TIME
from birdseg_transforms.review.excerpts import Lost, Span, map_excerpts
from birdseg_transforms.review.file_names import FileNames

# `file`, `start_s` and `end_s` refer to the clip, so that the list is a label file for its folder.
CLIP_LIST = pa.schema(
    {"file": pa.string(), "start_s": pa.float64(), "end_s": pa.float64(), "label": pa.string()}
    | dict.fromkeys(("low_hz", "high_hz", "score"), pa.float64())
    | {"start_time": UTC_TIME, "deployment": pa.string(), "source": pa.string(), "source_start_s": pa.float64()}
)
_ROWS_AT_ONCE = 10_000
_MAX_STEM_LENGTH = 45


class ClipWriter:
    def __init__(self, lake: Lake, folder_uri: str, pad_s: float) -> None:
        self._lake, self._folder_uri, self._pad_s = lake, folder_uri, pad_s
        self._names = FileNames()
        self.lost_count = 0
        # The cause, by URI.
        self.losses: dict[str, str] = {}

    def write(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """Write a clip for each row, and yield the rows of `CLIP_LIST`."""
        rows = (row for table in tables for row in table.to_pylist())
        for some in batched(rows, _ROWS_AT_ONCE):
            yield self._write(some)

    def _write(self, rows: Sequence[dict[str, Any]]) -> pa.Table:
        spans = [Span(row["uri"], max(0, row["start_s"] - self._pad_s), row["end_s"] + self._pad_s) for row in rows]
        paths = [f"{self._names.claim(row['label'], _clip_name(row['uri'], row['start_s']))}.wav" for row in rows]

        def save(index: int, sound: Sound) -> None:
            storage.write_bytes(storage.join(self._folder_uri, paths[index]), _as_wav(sound))

        listed, losses = [], map_excerpts(spans, save, self._lake, all_channels=True)
        for row, span, path, loss in zip(rows, spans, paths, losses, strict=True):
            if isinstance(loss, Lost):
                self.lost_count += 1
                self.losses[span.uri] = loss.reason
            else:
                within = {name: row[name] - span.start_s for name in ("start_s", "end_s")}
                listed.append({**row, **within, "file": path, "source": span.uri, "source_start_s": row["start_s"]})
        return pa.Table.from_pylist(listed, CLIP_LIST)


def _clip_name(uri: str, start_s: float) -> str:
    return f"{posixpath.splitext(storage.file_name(uri))[0][:_MAX_STEM_LENGTH]}_{start_s:09.3f}s"


def _as_wav(sound: Sound) -> bytes:
    """More programs open PCM than float, which is kept only for samples that PCM would clip."""
    samples, wav = sound.samples, io.BytesIO()
    subtype = "PCM_16" if samples.dtype == np.int16 else "PCM_24" if np.abs(samples).max() <= 1 else "FLOAT"
    soundfile.write(wav, samples, sound.sample_rate, subtype, format="WAV")
    return wav.getvalue()
