"""What libsndfile cannot read, or would read only in part, through PyAV."""

import io
import re
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, cast

import av
import numpy as np

from birdseg_transforms.audio import mp3
from birdseg_transforms.audio.formats import UnreadableAudio
from birdseg_transforms.audio.guarded_file import GuardedFile
from birdseg_transforms.audio.sound import Samples

MAX_MISSING_S = 3600
# A playlist under another name would have FFmpeg open the files and URLs that it lists.
_OPTIONS = {"format_whitelist": "mov,aac,asf,wv,amr,ogg,mp3,matroska,avi,mpegts,mpeg,caf", "protocol_whitelist": "none"}
# The others guess their length from their bit rate, or state that of their last link.
_STATE_THEIR_LENGTH = ("mov", "asf", "wv")
_MATROSKA_END = re.compile(r"(\d{1,6}):(\d\d):(\d\d)")
_LONGEST_PACKET_BYTES = 4096
_SLACK_S = 1
_JITTER_S = 0.1
_FRAMES_AT_ONCE = 1 << 15
_OPUS_RATES = (8_000, 12_000, 16_000, 24_000)
_LONGEST_OGG_PAGE = 65_307
_END_OF_STREAM = 0x4


class FfmpegDecoder:
    """It reads forwards, and starts again to go back. Sound that is missing in the middle reads as silence."""

    is_int16 = False
    _stream: Any
    _position: int
    _origin_s = 0.0
    _held: Samples
    _blocks: Iterator[Samples]

    def __init__(self, file: BinaryIO, sample_rate: int = 0, channels: int = 0) -> None:
        """By default, the rate and the channels are those at the file's start."""
        self._file = GuardedFile(file)
        self.problem: str | None = None
        self._open()
        codec = self._stream.codec_context
        # Opus is decoded at 48 kHz, whatever was recorded.
        recorded_rate = int.from_bytes((codec.extradata or b"")[12:16], "little") if "opus" in codec.name else 0
        self.sample_rate: int = sample_rate or (recorded_rate if recorded_rate in _OPUS_RATES else codec.sample_rate)
        self.channels: int = channels or codec.layout.nb_channels
        self._format: str = self._container.format.name.partition(",")[0]

    @property
    def frames(self) -> None:
        return None

    def tags(self, *, trailing: bool) -> Mapping[str, bytes]:
        comment = {name.lower(): text for name, text in (self._stream.metadata | self._container.metadata).items()}.get(
            "comment", ""
        )
        return {"comment": comment.encode(errors="surrogateescape")}

    def read(self, first_frame: int, count: int) -> Samples:
        if first_frame < self._position:
            self.close()
            self._open()
        pieces = [np.zeros((0, self.channels), np.float32)]
        with self._file.raising_faults():
            while self._position < first_frame + count:
                if not len(self._held):
                    if (held := next(self._blocks, None)) is None:
                        break
                    self._held = held
                taken = self._held[: first_frame + count - self._position]
                pieces.append(taken[max(0, first_frame - self._position) :])
                self._held, self._position = self._held[len(taken) :], self._position + len(taken)
        return np.concatenate(pieces)

    def close(self) -> None:
        self._container.close()

    def _open(self) -> None:
        self._file.seek(0)
        try:
            with self._file.raising_faults():
                self._container: Any = av.open(cast(io.RawIOBase, self._file), "r", options=_OPTIONS)
        except av.FFmpegError as error:
            is_mpeg_4 = self._file.read_at(4, 4) == b"ftyp"
            cause = "its index is missing, as when a recording is cut short" if is_mpeg_4 else error.strerror
            raise UnreadableAudio(f"not audio, or damaged: {cause}") from error
        if not (decodable := [stream for stream in self._container.streams.audio if stream.codec_context]):
            self.close()
            raise UnreadableAudio("it has no sound track that can be decoded")
        self._stream = decodable[0]
        for stream in self._container.streams:
            stream.discard = stream.discard if stream is self._stream else type(stream.discard).all
        self._position = 0
        self._held = np.zeros((0, 1), np.float32)
        self._blocks = self._timeline()

    def _timeline(self) -> Iterator[Samples]:
        """Blocks that follow one another without a gap. A joined file may change its rate or channels on the way."""
        resampler, shape, length_s, origin_s, missing_s = None, None, 0.0, None, 0.0
        for frame, time_s in self._decoded():
            # Each link of a chain counts from its own start.
            if time_s is not None and (origin_s is None or time_s - origin_s < length_s - _SLACK_S / 2):
                origin_s = self._origin_s = time_s - length_s
            gap_s = 0 if time_s is None or origin_s is None else time_s - origin_s - length_s
            if gap_s > _JITTER_S or shape != (frame.format.name, frame.sample_rate, frame.layout.nb_channels):
                yield from self._blocks_of(resampler, None)
                shape = frame.format.name, frame.sample_rate, frame.layout.nb_channels
                layout = frame.layout if shape[2] == self.channels else f"{self.channels}c"
                resampler = av.AudioResampler("flt", layout, self.sample_rate, _FRAMES_AT_ONCE)
            if gap_s > _JITTER_S:
                missing_s += gap_s
                self.problem = f"damaged: {missing_s:.2f} s are missing, last at {length_s:.2f} s"
                if missing_s > MAX_MISSING_S:
                    return
                yield np.broadcast_to(np.float32(0), (round(gap_s * self.sample_rate), self.channels))
                length_s += gap_s
            length_s += frame.samples / frame.sample_rate
            yield from self._blocks_of(resampler, frame)
        yield from self._blocks_of(resampler, None)
        self.problem = self.problem or self._shortfall(length_s)

    def _decoded(self) -> Iterator[tuple[Any, float | None]]:
        """Each frame with its time."""
        try:
            if self._format == "mp3":
                yield from self._timed_by_size()
                return
            for packet in self._container.demux(self._stream):
                try:
                    yield from ((frame, frame.time) for frame in packet.decode())
                except av.FFmpegError as error:
                    self.problem = self.problem or f"damaged: {error.strerror}"
        except (av.FFmpegError, IndexError) as error:  # PyAV has no place for a stream that appears midway.
            self.problem = f"damaged or cut short: {getattr(error, 'strerror', 'its format changes')}"

    def _timed_by_size(self) -> Iterator[tuple[Any, float]]:
        """MP3 frames carry no time. Bytes that give no sound count at the mean bit rate, unless they are tags."""
        decoded_s, lost_s, decoded_bytes, lost_bytes, tag_left = 0.0, 0.0, 0, 0, 0
        for packet in self._container.demux(self._stream):
            data = bytes(packet)
            if tag_left > 0:
                tag_left -= len(data)
                continue
            if tag := mp3.ID3_HEADER.search(data):
                tag_left = tag.start() + mp3.tag_bytes(tag) - len(data)
                continue
            try:
                frames = packet.decode()
            except av.FFmpegError:
                frames = []
            if (not frames or len(data) > _LONGEST_PACKET_BYTES) and not data.startswith((b"TAG", b"APETAGEX")):
                lost_bytes += len(data)
            else:
                decoded_bytes += len(data)
            for frame in frames:
                lost_s, lost_bytes = lost_s + lost_bytes * decoded_s / max(decoded_bytes, 1), 0
                yield frame, decoded_s + lost_s
                decoded_s += frame.samples / frame.sample_rate

    def _blocks_of(self, resampler: Any, frame: Any) -> Iterator[Samples]:
        try:
            for converted in resampler.resample(frame) if resampler else ():
                yield np.frombuffer(converted.planes[0], np.float32, converted.samples * self.channels).reshape(
                    -1, self.channels
                )
        except (av.FFmpegError, ValueError) as error:
            raise UnreadableAudio(f"its samples cannot be converted: {error}") from error

    def _shortfall(self, decoded_s: float) -> str | None:
        declared_s = self._declared_s()
        if decoded_s + _SLACK_S < declared_s:
            return f"damaged or cut short: the header declares {declared_s:.2f} s, the file holds {decoded_s:.2f} s"
        is_cut = self._format == "ogg" and not self._has_last_ogg_page()
        is_cut |= self._format == "avi" and int.from_bytes(self._file.read_at(4, 4), "little") > self._file.size
        return f"cut short at {decoded_s:.2f} s" if is_cut else None

    def _declared_s(self) -> float:
        """The length of the sound, or 0 if the file does not state it."""
        if self._format in _STATE_THEIR_LENGTH:
            return float((self._stream.duration or 0) * self._stream.time_base)
        if self._format not in ("matroska", "avi"):
            return 0
        if end := _MATROSKA_END.match(self._stream.metadata.get("DURATION", "")):
            return int(end[1]) * 3600 + int(end[2]) * 60 + float(end[3]) - self._origin_s
        return (
            float(self._container.duration or 0) / av.time_base
            if len(self._container.streams) == 1 or self._format == "avi"
            else 0
        )

    def _has_last_ogg_page(self) -> bool:
        tail = self._file.read_at(max(0, self._file.size - _LONGEST_OGG_PAGE), _LONGEST_OGG_PAGE)
        page = tail[tail.rfind(b"OggS\0") :]
        return (
            len(page) > 26
            and bool(page[5] & _END_OF_STREAM)
            and len(page) >= 27 + page[26] + sum(page[27 : 27 + page[26]])
        )
