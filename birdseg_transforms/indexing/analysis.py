"""From stored files to rows: each recording is read and decoded once, for all its models."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

from birdseg_transforms.analyser import Analyser, AnalyserError
from birdseg_transforms.audio.decoding import Audio, UnreadableAudio, open_audio
from birdseg_transforms.audio.formats import is_litter, is_recording
from birdseg_transforms.audio.shards import stream_shards
from birdseg_transforms.blas import one_blas_thread
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.indexing.reading import FileReader, read_ahead
from birdseg_transforms.lake.identity import Fingerprint
from birdseg_transforms.lake.merging import metadata_columns
from birdseg_transforms.lake.models import Model
from birdseg_transforms.lake.rows import RecordingRows, failed, file_columns, measures_of
from birdseg_transforms.lake.schemas import Failure, Status
from birdseg_transforms.storage import StoredFile, Unavailable, file_name, path_of
from birdseg_transforms.storage.containers import DamagedContainer, Member, NoRoom, container_kind, members

Analysers = Sequence[tuple[Model, Analyser]]


def analyse(
    files: Iterable[StoredFile], analysers: Iterable[Analysers], channel: int | None
) -> Iterator[list[RecordingRows]]:
    """The recordings of each file, as its analysers see them.

    Every file gets a row, whatever is wrong with it. Only a fault of storage itself is raised.
    """
    for reader, own in zip(read_ahead(files), analysers, strict=True):
        with one_blas_thread():
            results = _Analysis(own, channel).stored_file(reader)
        yield results


@dataclass(frozen=True)
class _Analysis:
    analysers: Analysers
    channel: int | None

    def stored_file(self, reader: FileReader) -> list[RecordingRows]:
        try:
            with reader.open() as opened:
                ends, file = Fingerprint(opened), reader.file
                results = self._container(opened, file) if container_kind(file.uri) else [self._recording(opened, file)]
                fingerprint = ends.finish()
        except Unavailable as error:
            return [failed(reader.file, Failure.UNAVAILABLE, f"unavailable: {error.reason}")]
        return [result.with_row({"fingerprint": fingerprint}) for result in results]

    def _container(self, opened: BinaryIO, container: StoredFile) -> list[RecordingRows]:
        results: dict[str, RecordingRows] = {}  # As in unpacking, the last member of a name wins.
        try:
            for member in members(opened, container.uri):
                file = container._replace(uri=member.uri, size_bytes=member.size_bytes)
                name = path_of(member.uri).removeprefix(path_of(container.uri))
                if container_kind(name) and not is_litter(name):
                    results[file.uri] = failed(file, Failure.CONTENT, "a container inside a container: unpack it")
                elif is_recording(name):
                    results[file.uri] = self._member(member, file)
        except DamagedContainer as damage:
            results[container.uri] = failed(container, Failure.CONTENT, str(damage))
        return list(results.values()) or [failed(container, Failure.CONTENT, "the container holds no recordings")]

    def _member(self, member: Member, file: StoredFile) -> RecordingRows:
        try:
            with member.open() as opened:
                ends = Fingerprint(opened)
                return self._recording(opened, file).with_row({"member_fingerprint": ends.finish()})
        except DamagedContainer as damage:
            return failed(file, Failure.CONTENT, str(damage))
        except NoRoom as lack:
            return failed(file, Failure.UNAVAILABLE, f"unavailable: {lack}")

    def _recording(self, opened: BinaryIO, file: StoredFile) -> RecordingRows:
        try:
            with open_audio(opened, file_name(file.uri), channel=self.channel) as audio:
                return self._detect(audio, file)
        except UnreadableAudio as error:
            return failed(file, Failure.CONTENT, str(error))
        except NoRoom as lack:
            return failed(file, Failure.UNAVAILABLE, f"unavailable: {lack}")
        except AnalyserError as error:
            return failed(file, Failure.ERROR, f"{error!s:.300}")
        except BirdsegError, OSError:
            raise
        except Exception as error:  # One odd file must not stop every night's run.
            return failed(file, Failure.ERROR, f"internal error: {error!r:.300}")

    def _detect(self, audio: Audio, file: StoredFile) -> RecordingRows:
        grids = {grid for _, analyser in self.analysers for grid in analyser.grids}
        rates = {rate for _, analyser in self.analysers for rate in analyser.sample_rates}
        parts: dict[str, list[Any]] = {model.id: [] for model, _ in self.analysers}
        duration_s = 0.0
        for shard in stream_shards(audio.blocks(), audio.sample_rate, grids, rates):
            for model, analyser in self.analysers:
                parts[model.id].append(analyser.detect_shard(shard, model.lowest_score))
            duration_s = shard.end_s
        unheard = sorted(label for _, analyser in self.analysers for label in analyser.unheard(audio.sample_rate))
        row = {
            **file_columns(file),
            **{name: value for group in metadata_columns(audio.metadata) for name, value in group.items()},
            "status": Status.PARTIAL if audio.problem else Status.OK,
            "problem": audio.problem,
            "sample_rate": audio.sample_rate,
            "channels": audio.channels,
            "duration_s": duration_s,
            "gaps": [gap._asdict() for gap in audio.gaps] or None,
            "unheard_labels": unheard or None,
        }
        return RecordingRows(
            row, {model.id: measures_of(model, one.join(parts[model.id])) for model, one in self.analysers}
        )
