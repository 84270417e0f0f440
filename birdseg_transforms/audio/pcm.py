"""Plain WAV, decoded straight into numpy."""

from collections.abc import Callable, Mapping
from typing import BinaryIO

import numpy as np

from birdseg_transforms.audio.riff import Encoding, Riff, read_exactly
from birdseg_transforms.audio.sound import Samples


def _from_unsigned_8(data: bytes) -> Samples:
    return (np.frombuffer(data, np.uint8) ^ 0x80).view(np.int8).astype(np.int16) << 8


def _from_signed_24(data: bytes) -> Samples:
    # Each sample is read as the top three bytes of an int32, whose lowest belongs to its neighbour.
    overlapping: Samples = np.ndarray(len(data) // 3, "<i4", b"\0" + data, strides=(3,))
    return (overlapping >> 8).astype(np.float32) * np.float32(2**-23)


def _from_float_64(data: bytes) -> Samples:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.frombuffer(data, "<f8").astype(np.float32)


_INTEGER, _FLOAT = 1, 3
_CONVERTERS: dict[tuple[int, int], Callable[[bytes], Samples]] = {
    (_INTEGER, 1): _from_unsigned_8,
    (_INTEGER, 2): lambda data: np.frombuffer(data, "<i2").astype(np.int16, copy=False),
    # A copy is writable, and numba would compile the kernels a second time for read-only arrays.
    (_INTEGER, 3): _from_signed_24,
    (_INTEGER, 4): lambda data: np.multiply(np.frombuffer(data, "<i4"), 2.0**-31, dtype=np.float32),
    (_FLOAT, 4): lambda data: np.frombuffer(data, "<f4").astype(np.float32),
    (_FLOAT, 8): _from_float_64,
}


class PcmDecoder:
    def __init__(self, file: BinaryIO, riff: Riff, encoding: Encoding) -> None:
        self._file, self._riff = file, riff
        self.sample_rate, self.channels = encoding.sample_rate, encoding.channels
        width = self._sample_bytes(encoding)
        self.is_int16 = width <= 2
        self._convert = _CONVERTERS[encoding.format_tag, width]
        self._frame_bytes = width * self.channels

    @classmethod
    def reads(cls, encoding: Encoding) -> bool:
        return (encoding.format_tag, cls._sample_bytes(encoding)) in _CONVERTERS

    @staticmethod
    def _sample_bytes(encoding: Encoding) -> int:
        padded_to_32 = encoding.bits == 24 and encoding.frame_bytes == 4 * encoding.channels
        return 4 if padded_to_32 else (encoding.bits + 7) // 8

    @property
    def frames(self) -> int:
        return self._riff.extent.size // self._frame_bytes

    @property
    def problem(self) -> str | None:
        return self._riff.extent.problem

    def tags(self, *, trailing: bool) -> Mapping[str, bytes]:
        return self._riff.tags if trailing else self._riff.leading_tags

    def read(self, first_frame: int, count: int) -> Samples:
        end_frame = first_frame + count
        # What the header vouches for is read before looking past it, so that the file is read in order.
        certain_end = max(first_frame, min(end_frame, self._riff.certain_size // self._frame_bytes))
        data = self._read_frames(first_frame, certain_end)
        if certain_end < end_frame:
            data += self._read_frames(certain_end, min(end_frame, self.frames))
        return self._convert(data).reshape(-1, self.channels)

    def close(self) -> None:
        pass

    def _read_frames(self, first: int, end: int) -> bytes:
        offset = self._riff.data_offset + first * self._frame_bytes
        return read_exactly(self._file, offset, (end - first) * self._frame_bytes)
