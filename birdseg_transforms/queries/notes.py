"""Many notes as arrays, and the vector of several notes together."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.notes.embedder import Note
from birdseg_transforms.notes.embedding import PACKED_LENGTH, Embeddings, unit, unpack_embeddings

Doubles = NDArray[np.float64]
Indices = NDArray[np.intp]

MEASURES = ("start_s", "end_s", "low_hz", "high_hz", "snr_db", "score")
ORDERS = 2


class Notes(NamedTuple):
    """In order of recording, and then of time. `recordings` numbers the recording of each."""

    recordings: Indices
    start_s: Doubles
    end_s: Doubles
    low_hz: Doubles
    high_hz: Doubles
    snr_db: Doubles
    score: Doubles
    embeddings: Embeddings

    @classmethod
    def of_rows(cls, rows: pa.Table, recordings: Indices) -> Self:
        measures = (rows[name].to_numpy().copy() for name in MEASURES)
        return cls._make([recordings, *measures, embeddings_of(rows["embedding"])])

    @classmethod
    def of(cls, notes: Sequence[Note]) -> Self:
        """Some notes of one recording."""
        return cls.of_rows(pa.Table.from_pylist(list(map(asdict, notes))), np.zeros(len(notes), np.intp))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.start_s)

    def take(self, which: Any) -> Self:
        return type(self)(*(column[which] for column in self))

    @property
    def centres_s(self) -> Doubles:
        return (self.start_s + self.end_s) / 2

    def vectors(self) -> Floats:
        return unit(self.embeddings.astype(np.float32))

    def weights(self) -> Floats:
        """Each note's weight in the vector of a song. Long and loud notes count for more."""
        return np.sqrt((self.end_s - self.start_s) * np.maximum(self.snr_db - 4, 1), dtype=np.float32)


class NoteSpans(NamedTuple):
    """Stretches of one or more notes, each of which begins with the note `first`."""

    first: Indices
    end_s: Doubles
    low_hz: Doubles
    high_hz: Doubles
    score: Doubles

    def take(self, which: Any) -> Self:
        return type(self)(*(column[which] for column in self))


def order_weights(positions: Doubles, weights: Floats, songs: Indices) -> Floats:
    """(ORDERS, notes). Summed with these, a song's notes tell what comes early or late, and what in the middle.

    `positions` run from 0 to 1 in each song. Where a song's notes are all alike, the sums are zero.
    """
    waves = np.sqrt(2) * np.cos(np.pi * np.arange(1, ORDERS + 1)[:, np.newaxis] * positions)
    totals = np.maximum(np.bincount(songs, weights), 1e-9)
    means = np.array([np.bincount(songs, wave * weights) / totals for wave in waves])
    return np.asarray((waves - means[:, songs]) * weights, np.float32)


def embeddings_of(column: pa.ChunkedArray) -> Embeddings:
    """The column `embedding` of the table `notes`, as an array."""
    stored = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    first, end = np.frombuffer(stored.buffers()[1], np.int32)[[stored.offset, stored.offset + len(stored)]]
    packed = np.frombuffer(memoryview(stored.buffers()[2]).toreadonly(), np.int8)[first:end]
    return unpack_embeddings(packed.reshape(len(stored), PACKED_LENGTH))
