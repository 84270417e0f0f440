"""Where else is this sound? The steps of a search, which `search` runs in one process and `SearchLake` on a cluster."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from birdseg_transforms import storage
from birdseg_transforms.analyser import TEMPLATE_BANK
from birdseg_transforms.audio.formats import UnreadableAudio
from birdseg_transforms.audio.labelled import Label, LabelledRecording
from birdseg_transforms.blas import one_blas_thread
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.indexing.models import Packed, load_cached
from birdseg_transforms.lake.layout import Part
from birdseg_transforms.queries.cut import Cut, TopHits
from birdseg_transforms.queries.examples import Examples, read_examples
from birdseg_transforms.queries.filters import LEAST_SCORE, Filters
from birdseg_transforms.queries.index import Index, with_neighbours
from birdseg_transforms.queries.ranking import Query
from birdseg_transforms.storage import Url
from birdseg_transforms.text import as_list
from birdseg_transforms.wording import some_of

if TYPE_CHECKING:
    from birdseg_transforms.phrases.bank import TemplateBank

# Less than `train templates` reads, to save time and memory.
_TILES_S = 120
_RANKING_KEPT = "keep the index's ranking"

ExampleSource = Url | LabelledRecording


@dataclass(frozen=True)
class SearchResult:
    """`hits` go by class, best first. `remarks` say what was left out or could not be verified."""

    hits: pa.Table
    labels: Sequence[str]
    recordings: int
    audio_s: float
    remarks: Sequence[str]


@dataclass(frozen=True)
class Search:
    """A search that is ready to run. Without a `bank`, hits are not verified."""

    index: Index
    query: Query
    rejected: Mapping[str, Sequence[Label]]
    cut: Cut
    bank: Packed | None
    remarks: Sequence[str]

    @classmethod
    def prepare(
        cls,
        lake: Url,
        examples: ExampleSource | Iterable[ExampleSource],
        *,
        audio: Url | None = None,
        index_only: bool = False,
        **options: Any,
    ) -> Self:
        """`options` are the fields of `Filters`."""
        filters = Filters(**options)
        if filters.min_score is None and filters.max_score is None:
            filters = replace(filters, min_score=LEAST_SCORE)
        cut, index = Cut.of(filters), Index.open(lake, filters)
        given = [examples] if isinstance(examples, str | os.PathLike | LabelledRecording) else examples
        with one_blas_thread():
            read = read_examples(index, given, audio, as_list(filters.labels), index_only=index_only)
        bank, remarks = (None, []) if index_only else _trained(read)
        return cls(index, read.query, read.rejected, cut, bank, [*index.remarks, *read.remarks, *remarks])

    @property
    def candidate_cut(self) -> Cut:
        """Verifying changes scores, so more hits go into it than are wanted."""
        return (
            replace(self.cut, top=2 * self.cut.top + 20, min_score=min(self.cut.min_score, LEAST_SCORE))
            if self.bank
            else self.cut
        )

    def candidates(self, parts: Iterable[Part]) -> pa.Table:
        """The best hits of some parts, from the index alone."""
        best = TopHits(self.candidate_cut)
        for part in parts:
            for chunk, own in with_neighbours(self.index.chunks(part), self.query.reach_s):
                least_score = partial(best.least_score, deployments=chunk.deployments)
                for label, matches in self.query.rank(chunk.notes, least_score):
                    if len(first := np.flatnonzero((own.start <= matches.first) & (matches.first < own.stop))):
                        best.add(self._without_rejected(chunk.hits(pa.repeat(label, len(first)), matches.take(first))))
        return best.hits()

    def verified(self, candidates: pa.Table) -> tuple[pa.Table, Sequence[str]]:
        """The hits with their new scores, and the cause for each one whose audio could not be read."""
        if not self.bank:
            return candidates, []
        from birdseg_transforms.queries.verifying import verify

        try:
            hits, losses = verify(candidates, cast("TemplateBank", load_cached(self.bank)), self.index.lake)
        except storage.StorageFault as fault:
            return candidates, [str(fault)] * len(candidates)
        return self._without_rejected(hits), losses

    def _without_rejected(self, hits: pa.Table) -> pa.Table:
        if not self.rejected:
            return hits
        kept = np.ones(len(hits), np.bool_)
        for number in np.flatnonzero(pc.is_in(hits["uri"], pa.array(self.rejected))):
            hit = hits.slice(number, 1).to_pylist()[0]
            centre_s = (hit["start_s"] + hit["end_s"]) / 2
            kept[number] = not any(
                one.name == hit["label"] and one.start_s <= centre_s <= one.end_s for one in self.rejected[hit["uri"]]
            )
        return hits.filter(kept)


def search(lake: Url, examples: ExampleSource | Iterable[ExampleSource], **options: Any) -> SearchResult:
    """Rank a lake's notes by their likeness to some examples, and verify the best against the audio.

    `examples` are clips, label files, folders of either, or `LabelledRecording`s. The options are `birdseg search`'s.

    >>> search("lake", "vireo.wav", top=50, index_only=True).hits.to_pylist()  # doctest: +SKIP
    """
    job = Search.prepare(lake, examples, **options)
    candidates = job.candidates(job.index.parts)
    hits, losses = job.verified(candidates)
    remarks = [*job.remarks, *_loss_remarks(losses, len(candidates))]
    return SearchResult(job.cut.best([hits]), job.query.labels, job.index.recordings, job.index.audio_s, remarks)


def _loss_remarks(losses: Sequence[str], candidates: int) -> list[str]:
    count = f"{len(losses):,} of {candidates:,} candidates"
    return [f"The audio of {count} cannot be read, so they {_RANKING_KEPT}. The first is {losses[0]}"] if losses else []


def _trained(examples: Examples) -> tuple[Packed | None, list[str]]:
    """From the examples whose audio is still there."""
    from birdseg_transforms.phrases.training import train_templates

    readable, causes = [], []
    for recording in examples.recordings:
        try:
            recording.read(0, 0.1)
            readable.append(recording)
        except (storage.Unavailable, storage.StorageFault, UnreadableAudio) as error:
            causes.append(str(error))
    try:
        bank = train_templates(readable, tiles_s=_TILES_S).bank
    except BirdsegError as error:
        bank, causes = None, [*causes, str(error)]
    packed = Packed.of(bank, TEMPLATE_BANK) if bank else None
    if not (untaught := [label for label in examples.query.labels if not bank or label not in bank.labels]):
        return packed, []
    cause = causes[0] if causes else "its examples are too short"
    return packed, [f"Hits of {some_of(untaught)} {_RANKING_KEPT}, as no template can be made: {cause}"]
