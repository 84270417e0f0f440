"""Opening a recording: its samples in blocks or by excerpt, its metadata, and what is wrong with it."""

import dataclasses
import gzip
import io
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from typing import BinaryIO, Protocol, cast

import numpy as np

from birdseg_transforms.audio import mp3
from birdseg_transforms.audio.formats import (
    FFMPEG_SUFFIXES,
    UNSUPPORTED_FORMATS,
    UnreadableAudio,
    suffix,
    without_packing,
)
from birdseg_transforms.audio.gaps import GapFinder, described_as_triggered, named_as_triggered
from birdseg_transforms.audio.guarded_file import GuardedFile
from birdseg_transforms.audio.libsndfile import LibsndfileDecoder
from birdseg_transforms.audio.metadata import Metadata, read_metadata
from birdseg_transforms.audio.pcm import PcmDecoder
from birdseg_transforms.audio.riff import Riff, is_riff, read_exactly
from birdseg_transforms.audio.sound import Samples, Sound, check_format
from birdseg_transforms.audio.timing import Gap
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.storage.containers import DamagedContainer, unpacked

__all__ = ["Audio", "UnreadableAudio", "open_audio"]

BLOCK_SAMPLES = 1 << 20
_HEAD_BYTES = 12
_GZIP_MAGIC = b"\x1f\x8b\x08"
# MPEG-4, Ogg, WavPack, AMR, Windows Media, Matroska and raw AAC.
_FOR_FFMPEG = re.compile(
    rb"....ftyp|OggS|wvpk|#!AMR|\x30\x26\xb2\x75|\x1a\x45\xdf\xa3|\xff[\xf0\xf1\xf8\xf9]", re.DOTALL
)
_NOTABLE_SHARE = 0.01


class Decoder(Protocol):
    sample_rate: int
    channels: int
    is_int16: bool

    @property
    def frames(self) -> int | None:
        """The length if the file states it. A damaged compressed file may not reach it."""

    @property
    def problem(self) -> str | None: ...

    def tags(self, *, trailing: bool) -> Mapping[str, bytes]: ...

    def read(self, first_frame: int, count: int) -> Samples:
        """(frames, channels). Fewer than `count` frames come back only at the end."""

    def close(self) -> None: ...


class Audio:
    """An open recording. `channels` counts those of the file, also when only one of them is read."""

    def __init__(self, decoder: Decoder, name: str, channel: int | None) -> None:
        self.sample_rate, self.channels = decoder.sample_rate, decoder.channels
        try:
            check_format(self.sample_rate, self.channels)
        except BirdsegError as error:
            raise UnreadableAudio(str(error).partition(";")[0]) from error
        if channel is not None and not 1 <= channel <= self.channels:
            raise UnreadableAudio(f"there is no channel {channel}: the file has {self.channels}, counted from 1")
        self._decoder, self._name, self._channel = decoder, name, channel
        self.gaps: list[Gap] = []
        self._spoilt: str | None = None

    @property
    def problem(self) -> str | None:
        """Why the recording is only partial. Final once the blocks have ended."""
        return self._decoder.problem or self._spoilt

    @cached_property
    def duration_s(self) -> float:
        stated = self._decoder.frames
        return (sum(map(len, self._read(0, None))) if stated is None else stated) / self.sample_rate

    @cached_property
    def metadata(self) -> Metadata:
        """Ask after the blocks, to read the file in one pass: recorders put tags at its end."""
        metadata = read_metadata(self._name, self._decoder.tags(trailing=True))
        gaps_are_lost = named_as_triggered(self._name) and not self._decoder.is_int16
        return dataclasses.replace(metadata, clock=None) if gaps_are_lost else metadata

    def blocks(self) -> Iterator[Samples]:
        """The whole recording, in blocks of (samples, channels). `gaps` is filled on the way."""
        finder = GapFinder(self.sample_rate) if self._may_have_gaps() else None
        self.gaps = finder.gaps if finder else []
        frame_count = spoilt_count = 0
        for block in self._read(0, None):
            frame_count += len(block)
            if block.dtype != np.int16 and not (finite := np.isfinite(block)).all():
                spoilt_count += len(block) - int(finite.any(axis=1).sum())
            if finder:
                finder.scan(block)
            yield block
        if not frame_count:
            raise UnreadableAudio("the file has a header but no audio")
        if spoilt_count == frame_count:
            raise UnreadableAudio("no sample is a number: all are NaN or infinite")
        if spoilt_count > _NOTABLE_SHARE * frame_count:
            self._spoilt = f"damaged: {spoilt_count / self.sample_rate:.2f} s of its samples are NaN or infinite"

    def excerpt(self, start_s: float, end_s: float) -> Sound:
        """As much of a stretch as lies within the recording."""
        first, end = (max(0, round(seconds * self.sample_rate)) for seconds in (start_s, end_s))
        dtype = np.int16 if self._decoder.is_int16 else np.float32
        nothing = np.zeros((0, 1 if self._channel else self.channels), dtype)
        return Sound(np.concatenate([nothing, *self._read(first, end)]), self.sample_rate)

    def _read(self, frame: int, end_frame: int | None) -> Iterator[Samples]:
        block_frames = BLOCK_SAMPLES // self.channels
        while (wanted := block_frames if end_frame is None else min(block_frames, end_frame - frame)) > 0:
            block = self._decoder.read(frame, wanted)
            if len(block):
                yield block if self._channel is None else np.ascontiguousarray(block[:, [self._channel - 1]])
            if len(block) < wanted:
                return
            frame += wanted

    def _may_have_gaps(self) -> bool:
        comment = self._decoder.tags(trailing=False).get("comment", b"")
        return self._decoder.is_int16 and (named_as_triggered(self._name) or described_as_triggered(comment))


@contextmanager
def open_audio(file: BinaryIO, name: str, *, channel: int | None = None) -> Iterator[Audio]:
    """Open a seekable file. `name` is its name without the folder, and `channel` counts from 1.

    Bad content raises `UnreadableAudio`, here or from `blocks`. An exception of `file` passes through as it is.
    """
    with ExitStack() as stack:
        if _head(file).startswith(_GZIP_MAGIC):
            file = stack.enter_context(_gunzipped(file))
        name = without_packing(name)
        yield Audio(stack.enter_context(closing(_open_decoder(file, name))), name, channel)


def _open_decoder(file: BinaryIO, name: str) -> Decoder:
    head = _head(file)
    if unsupported := UNSUPPORTED_FORMATS.get(suffix(name)):
        raise UnreadableAudio(f"{unsupported} is not supported: convert it to WAV or FLAC")
    if not head:
        raise UnreadableAudio("the file is empty")
    if not head.strip(b"\0") and suffix(name) != ".mp3":
        raise UnreadableAudio("the file has NUL bytes in place of a header")
    riff = Riff(file) if is_riff(head) else None
    if riff and riff.encoding and PcmDecoder.reads(riff.encoding):
        return PcmDecoder(file, riff, riff.encoding)
    by_name = suffix(name) in FFMPEG_SUFFIXES and not riff and not head.startswith(b"fLaC")
    guarded = GuardedFile(file)
    return _LibraryDecoder(
        file,
        riff,
        needs_ffmpeg=bool(
            by_name or _FOR_FFMPEG.match(head) or _FOR_FFMPEG.match(mp3.first_frame(guarded)) or mp3.is_joined(guarded)
        ),
    )


def _head(file: BinaryIO) -> bytes:
    return read_exactly(file, 0, min(_HEAD_BYTES, file.seek(0, io.SEEK_END)))


@contextmanager
def _gunzipped(file: BinaryIO) -> Iterator[BinaryIO]:
    file.seek(0)
    try:
        with unpacked(lambda: cast(BinaryIO, gzip.GzipFile(fileobj=file, mode="rb"))) as copy:
            yield copy
    except DamagedContainer as damage:
        raise UnreadableAudio(str(damage)) from damage


class _LibraryDecoder:
    """libsndfile, or FFmpeg for what that cannot read or gives up on. Either runs in a thread of its own.

    Python raises Ctrl-C in the main thread. In the library's callbacks it would be lost, and read as the file's end.
    """

    def __init__(self, file: BinaryIO, riff: Riff | None, *, needs_ffmpeg: bool) -> None:
        self._file, self._thread = file, ThreadPoolExecutor(1)
        self._decoder = decoder = self._thread.submit(self._open, riff, needs_ffmpeg).result()
        self.sample_rate, self.channels, self.is_int16 = decoder.sample_rate, decoder.channels, decoder.is_int16

    @property
    def frames(self) -> int | None:
        return self._decoder.frames

    @property
    def problem(self) -> str | None:
        return self._decoder.problem

    def tags(self, *, trailing: bool) -> Mapping[str, bytes]:
        return self._decoder.tags(trailing=trailing)

    def read(self, first_frame: int, count: int) -> Samples:
        return self._thread.submit(self._read, first_frame, count).result()

    def close(self) -> None:
        with self._thread:
            self._thread.submit(lambda: self._decoder.close()).result()

    def _open(self, riff: Riff | None, needs_ffmpeg: bool) -> Decoder:
        try:
            return self._ffmpeg() if needs_ffmpeg else LibsndfileDecoder(self._file, riff)
        except UnreadableAudio:
            if needs_ffmpeg or not _head(self._file).startswith(b"caff"):
                raise
            return self._ffmpeg()

    def _read(self, first_frame: int, count: int) -> Samples:
        samples = self._decoder.read(first_frame, count)
        if len(samples) < count and isinstance(self._decoder, LibsndfileDecoder) and self._decoder.has_stopped_early:
            with suppress(UnreadableAudio):
                self._decoder, given_up = self._ffmpeg(self.sample_rate, self.channels), self._decoder
                given_up.close()
                return self._decoder.read(first_frame, count)
        return samples

    def _ffmpeg(self, sample_rate: int = 0, channels: int = 0) -> Decoder:
        from birdseg_transforms.audio.ffmpeg import FfmpegDecoder  # Most archives never need its libraries.

        return FfmpegDecoder(self._file, sample_rate, channels)
