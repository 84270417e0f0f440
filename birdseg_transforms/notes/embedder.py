"""The model that fills the table `notes`."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import ClassVar, Self

import numpy as np
from scipy.special import expit

from birdseg_transforms.analyser import EMBEDDER, EMBEDDING_VERSION, Analyser
from birdseg_transforms.audio.shards import Shard
from birdseg_transforms.audio.spectrogram import STANDARD_GRID
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.model_file import ModelFile
from birdseg_transforms.notes.boxes import END, FIRST, HEIGHT, LOW, UNITS_PER_DB, Boxes, find_boxes, zone_odds_in
from birdseg_transforms.notes.embedding import PACKED_LENGTH, embed_boxes, pack_embeddings
from birdseg_transforms.segmentation.network import Network, Reading
from birdseg_transforms.segmentation.segments import FRAME_S

# Neighbouring shards may place a note a little differently, so both report those that start this near to their edge.
_EDGE_SLACK_S = 0.2
_EDGES_HZ = np.round(STANDARD_GRID.edges_hz)
_start_s = attrgetter("start_s")


@dataclass(slots=True)
class Note:
    """One sound. `snr_db` is measured at its peak, and `score` is the chance of a bird at its time and pitch."""

    start_s: float
    end_s: float
    low_hz: float
    high_hz: float
    snr_db: float
    score: float
    embedding: bytes

    def is_same_as(self, other: Note) -> bool:
        shared_s = min(self.end_s, other.end_s) - max(self.start_s, other.start_s)
        shorter_s = min(self.end_s - self.start_s, other.end_s - other.start_s)
        return shared_s > shorter_s / 2 and self.low_hz < other.high_hz and other.low_hz < self.high_hz


@dataclass(frozen=True, eq=False)
class Embedder(Analyser):
    """Finds notes and embeds them. It has its own copy of the network, so that it needs no particular dictionary."""

    table: ClassVar[str] = "notes"
    row_type: ClassVar[type] = Note
    grids = (STANDARD_GRID,)
    cost = 6e-5

    network: Network
    file: ModelFile

    @classmethod
    def from_bytes(cls, data: bytes, source: str = "the model") -> Self:
        file = ModelFile.from_bytes(data, EMBEDDER, source)
        if file.fields.get("embedding_version") != EMBEDDING_VERSION:
            raise BirdsegError(
                f"{source} makes another version of embeddings than this release: "
                "use the release that wrote it, or run `birdseg index --upgrade`"
            )
        try:
            return cls(Network.from_arrays(file.arrays), file)
        except (KeyError, TypeError, ValueError) as error:
            raise BirdsegError(f"{source} is a damaged {EMBEDDER}") from error

    def detect_shard(self, shard: Shard, threshold: float) -> list[Note]:
        if not (frames := shard.powers[STANDARD_GRID].shape[1] // 2):
            return []
        reading = self.network.read_shard(shard)
        boxes = find_boxes(reading, threshold)
        # The reading was filled up beyond the recording's end.
        boxes[:, END] = boxes[:, END].clip(max=frames - _frames(reading.start_s - shard.origin_s))
        first = _frames(shard.start_s - _EDGE_SLACK_S - reading.start_s)
        ends = boxes[:, END].clip(max=_frames(shard.end_s + _EDGE_SLACK_S - reading.start_s))
        return self.describe(reading, boxes[(first <= boxes[:, FIRST]) & (boxes[:, FIRST] < ends)])

    def describe(self, reading: Reading, boxes: Boxes) -> list[Note]:
        if not len(boxes):
            return []
        frames = boxes[:, FIRST:LOW]
        chances = np.concatenate([[0], expit(reading.activations.log_odds).cumsum(dtype=np.float64)])
        measures = np.column_stack(
            [
                np.round(reading.start_s + frames * FRAME_S, 2),
                _EDGES_HZ[boxes[:, LOW:HEIGHT]],
                boxes[:, HEIGHT] / UNITS_PER_DB,
                np.round(
                    np.minimum(
                        np.diff(chances[frames]) / np.diff(frames), expit(zone_odds_in(reading, boxes))[:, np.newaxis]
                    ),
                    2,
                ),
            ]
        )
        packed = pack_embeddings(embed_boxes(self.network, reading, boxes))
        return list(map(Note, *measures.T.tolist(), packed.view(f"V{PACKED_LENGTH}").ravel().tolist(), strict=True))

    def join(self, parts: Iterable[list[Note]]) -> list[Note]:
        joined: list[Note] = []
        for part in filter(None, parts):
            since = bisect_left(joined, part[0].start_s - 2 * _EDGE_SLACK_S, key=_start_s)
            if last := joined[since:]:
                part = [
                    note
                    for note in part
                    if note.start_s > last[-1].start_s + 2 * _EDGE_SLACK_S or not any(map(note.is_same_as, last))
                ]
            joined[since:] = sorted(last + part, key=_start_s)
        return joined


def _frames(seconds: float) -> int:
    return round(seconds / FRAME_S)
