"""The layout of MP3 files, as far as choosing a decoder needs it."""

import re

from birdseg_transforms.audio.guarded_file import GuardedFile

ID3_HEADER = re.compile(rb"ID3[\x02-\x04]\0.([\0-\x7f]{4})", re.DOTALL)
_ID3_HEADER_BYTES = 10
_MOST_TAGS = 8
# The index holds its flags, the number of frames, and then the number of bytes.
_INDEX = re.compile(rb"\xff[\xe0-\xff].{0,40}?(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})", re.DOTALL)
_ANOTHER_FILE = re.compile(rb"\A(?:TAG.{125})?\0*\xff[\xe0-\xff]|ID3[\x02-\x04]\0|\0(?:Xing|Info)\0\0\0", re.DOTALL)
_LONGEST_FRAME_BYTES = 2881
_LEAST_FRAMES = 16
_HEAD_BYTES = 1 << 13
_LOOK_BYTES = 1 << 16


def first_frame(file: GuardedFile) -> bytes:
    return file.read_at(_audio_offset(file), _HEAD_BYTES).lstrip(b"\0")


def is_joined(file: GuardedFile) -> bool:
    """Whether audio follows what the first file's index describes. libsndfile would stop there."""
    if not (index := _INDEX.match(first_frame(file))):
        return False
    rest = file.read_at(_audio_offset(file) + int.from_bytes(index[1]), _LOOK_BYTES)
    # If the first file was cut short, its index ends among the frames of the next.
    has_frames = rest.count(index[0][:2]) >= _LEAST_FRAMES
    return len(rest) > _LONGEST_FRAME_BYTES and (has_frames or bool(_ANOTHER_FILE.search(rest)))


def tag_bytes(header: re.Match[bytes]) -> int:
    return _ID3_HEADER_BYTES + sum(byte << 7 * place for place, byte in enumerate(reversed(header[1])))


def _audio_offset(file: GuardedFile) -> int:
    offset = 0
    for _ in range(_MOST_TAGS):
        if not (header := ID3_HEADER.match(file.read_at(offset, _ID3_HEADER_BYTES))):
            break
        offset += tag_bytes(header)
    return offset
