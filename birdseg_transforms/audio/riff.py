"""The layout of WAV and RF64 files, also of those that their recorder never finished."""

import io
import re
import struct
from collections.abc import Iterator
from functools import cached_property
from typing import BinaryIO, NamedTuple

from birdseg_transforms.audio.formats import UnreadableAudio

MAX_CHUNKS = 1_000
MAX_TAG_BYTES = 1 << 20
_EXTENSIBLE = 0xFFFE
_UNKNOWN_SIZE = 0xFFFF_FFFF
_MAX_TAIL_BYTES = 1 << 16
_MAX_PADDING_BYTES = 16 << 20
_CHUNK_ID = re.compile(rb"[A-Za-z_][\w ]{3}")
_AFTER_CHUNK = re.compile(rb"\0*\Z|[\0 ]?(%s|ID3|TAG)" % _CHUNK_ID.pattern)
_TAG_ID = re.compile(rb"guan|wamd|LIST")
_KNOWN_TRAILERS = (b"guan", b"wamd", b"LIST", b"id3 ", b"ID3", b"TAG", b"APETAGEX")
_TAGS = {b"guan": "guano", b"wamd": "wamd"}
_LIST_FIELDS = {b"ICMT": "comment", b"IART": "artist"}


class Encoding(NamedTuple):
    """The fields of a `fmt ` chunk."""

    format_tag: int
    channels: int
    sample_rate: int
    bytes_per_s: int
    frame_bytes: int
    bits: int


class Extent(NamedTuple):
    """How many bytes of audio a file really holds, where its last chunks begin, and why its header says otherwise."""

    size: int
    trailer_offset: int
    problem: str | None = None


def is_riff(head: bytes) -> bool:
    return head[:4] in (b"RIFF", b"RF64", b"BW64") and head[8:12] == b"WAVE"


class Riff:
    """Opening reads up to the audio. What follows is read on demand, so a remote file can be read in one pass."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._file_size = file.seek(0, io.SEEK_END)
        self._tags: dict[str, bytes] = {}
        encoding, large_size = None, None
        for chunk_id, offset, size in self._chunks(12):
            if chunk_id == b"data":
                self.data_offset = offset
                self._declared_size = large_size if size == _UNKNOWN_SIZE and large_size is not None else size
                break
            if chunk_id == b"fmt ":
                encoding = _encoding(self._read(offset, min(size, 26)))
            elif chunk_id == b"ds64":
                large_size = int.from_bytes(self._read(offset + 8, 8), "little")
            else:
                self._keep_tag(chunk_id, offset, size)
        else:
            raise UnreadableAudio("the WAV header is damaged or cut short: it leads to no audio")
        self.leading_tags = dict(self._tags)
        self.encoding = encoding
        self.certain_size = min(self._declared_size, self._file_size - self.data_offset)

    @cached_property
    def extent(self) -> Extent:
        declared = self._declared_size
        if (trailer_offset := self._trailer_after(self.data_offset + declared)) is not None:
            return Extent(declared, trailer_offset)
        trailer_offset = self._last_chunks_offset()
        present = trailer_offset - self.data_offset
        if declared in (0, _UNKNOWN_SIZE):
            return Extent(present, trailer_offset, "unfinished: the header gives no length")
        sizes = f"the header declares {declared:,} bytes of audio, the file holds {present:,}"
        return Extent(present, trailer_offset, f"{'cut short' if declared > present else 'unfinished'}: {sizes}")

    @cached_property
    def tags(self) -> dict[str, bytes]:
        for chunk in self._chunks(self.extent.trailer_offset):
            self._keep_tag(*chunk)
        return self._tags

    def _trailer_after(self, end: int) -> int | None:
        """Where the chunks after the audio begin, or None if the audio does not stop at `end`."""
        remaining = self._file_size - end
        if remaining < 8:
            return self._file_size if remaining >= 0 else None
        # Writers disagree on whether a chunk of odd size is padded.
        for offset in (end + 1, end) if self._declared_size % 2 else (end,):
            if self._read(offset, 8).startswith(_KNOWN_TRAILERS) or self._is_chunk(offset):
                return offset
        # Recorders round a file up with NUL bytes. After a length of zero, a long run of them is silent audio.
        offset = self._after_zeros(end) if self._declared_size or remaining <= _MAX_TAIL_BYTES else end
        return offset if offset == self._file_size or (offset > end and self._is_chunk(offset)) else None

    def _after_zeros(self, offset: int) -> int:
        limit = offset + _MAX_PADDING_BYTES
        while offset < limit and (block := self._read(offset, _MAX_TAIL_BYTES)):
            if rest := block.lstrip(b"\0"):
                return offset + len(block) - len(rest)
            offset += len(block)
        return offset

    def _last_chunks_offset(self) -> int:
        """A recorder may have appended its tags, and then failed to go back and state the length."""
        tail_offset = max(self.data_offset, self._file_size - _MAX_TAIL_BYTES)
        offsets = (tail_offset + tag.start() for tag in _TAG_ID.finditer(self._read(tail_offset, _MAX_TAIL_BYTES)))
        return next(filter(self._is_chunk, offsets), self._file_size)

    def _is_chunk(self, offset: int) -> bool:
        """Samples can look like one chunk's header, but hardly like one that leads to another."""
        header = self._read(offset, 8)
        end = offset + 8 + int.from_bytes(header[4:], "little")
        return bool(_CHUNK_ID.match(header) and end <= self._file_size and _AFTER_CHUNK.match(self._read(end, 5)))

    def _chunks(self, offset: int) -> Iterator[tuple[bytes, int, int]]:
        """Each chunk's id, and the offset and size of its body."""
        for _ in range(MAX_CHUNKS):
            if offset + 8 > self._file_size:
                return
            chunk_id, size = struct.unpack("<4sI", self._read(offset, 8))
            yield chunk_id, offset + 8, size
            offset += 8 + size
            if size % 2 and self._read(offset, 1) in (b"\0", b" "):
                offset += 1

    def _keep_tag(self, chunk_id: bytes, offset: int, size: int) -> None:
        if chunk_id in _TAGS:
            self._tags[_TAGS[chunk_id]] = self._read(offset, min(size, MAX_TAG_BYTES))
        elif chunk_id == b"LIST":
            body = self._read(offset, min(size, MAX_TAG_BYTES))
            for field_id, name in _LIST_FIELDS.items():
                if field_id in body:
                    self._tags.setdefault(name, body.partition(field_id)[2][4:].partition(b"\0")[0])

    def _read(self, offset: int, size: int) -> bytes:
        return read_exactly(self._file, offset, min(size, self._file_size - offset))


def read_exactly(file: BinaryIO, offset: int, size: int) -> bytes:
    """Bytes that lie within the file. If they do not come, the storage is at fault and not the recording."""
    if size <= 0:
        return b""
    file.seek(offset)
    data = file.read(size)
    while len(data) < size:
        if not (more := file.read(size - len(data))):
            raise OSError(f"the file ended at byte {offset + len(data):,}, before its stated size")
        data += more
    return data


def _encoding(chunk: bytes) -> Encoding:
    if len(chunk) < 16:
        raise UnreadableAudio("the WAV header is damaged or cut short: it describes no format")
    encoding = Encoding(*struct.unpack_from("<HHIIHH", chunk))
    if encoding.format_tag == _EXTENSIBLE:
        return encoding._replace(format_tag=int.from_bytes(chunk[24:26], "little"))
    return encoding
