"""FLAC, MP3, AIFF and the like, through libsndfile, with guards for what it passes over in silence."""

import errno
import io
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
import soundfile

from birdseg_transforms.audio import mp3
from birdseg_transforms.audio.formats import UnreadableAudio
from birdseg_transforms.audio.guarded_file import GuardedFile
from birdseg_transforms.audio.riff import Riff
from birdseg_transforms.audio.sound import Samples

_SYSTEM_ERROR = 2
_UNKNOWN_LENGTH = 2**63 - 1
_SKIPPED_FRAMES = 1 << 16
_SHORT_SUBTYPES = frozenset({"PCM_S8", "PCM_U8", "PCM_16"})
# libsndfile shortens such files without an error, and tells only its log.
_LOGGED_CUT = re.compile(r"(?:SSND|data|riff|Data Size) *: (\d+) \(should be (\d+)\)")

# Many whole MP3 files declare a little more than they hold.
_MP3_SHORTFALL_SHARE = 0.03
_MP3_SHORTFALL_S = 1
_MP3_FRAME_WITHOUT_INDEX = re.compile(rb"\xff[\xe0-\xff](?!.{0,40}(Xing|Info))", re.DOTALL)
_MP3_NEAR_S = 30
_MP3_RUN_UP_S = 2
_MP3_BIT_RATE_RATIO = 320 // 8


class LibsndfileDecoder:
    def __init__(self, file: BinaryIO, riff: Riff | None) -> None:
        # Read now: libsndfile relies on the file's position from here on.
        self._riff_tags = riff.tags if riff else None
        self.problem = riff.extent.problem if riff else None
        self._source = _Source(file)
        self._position: int = 0
        try:
            with self._source.raising_faults():
                self._sound = _SequentialSoundFile(self._source.handle())
        except soundfile.LibsndfileError as error:
            raise UnreadableAudio(f"not audio, or damaged: {_cause(error)}") from error
        self.sample_rate: int = self._sound.samplerate
        self.channels: int = self._sound.channels
        self.is_int16 = self._sound.subtype in _SHORT_SUBTYPES
        self._is_mp3 = self._sound.format == "MP3"
        self._states_length = self._sound.frames != _UNKNOWN_LENGTH and not self._source.is_unindexed_mp3

    @property
    def frames(self) -> int | None:
        return int(self._sound.frames) if self._states_length else None

    @property
    def has_stopped_early(self) -> bool:
        """Whether it gave up on an MP3 file that states no length, as it does where another was joined on."""
        return self._source.is_unindexed_mp3 and not self._source.is_exhausted

    def tags(self, *, trailing: bool) -> Mapping[str, bytes]:
        return self._riff_tags or {
            name: getattr(self._sound, name).encode(errors="replace") for name in ("comment", "artist")
        }

    def read(self, first_frame: int, count: int) -> Samples:
        samples = np.empty((count, self.channels), np.int16 if self.is_int16 else np.float32)
        if first_frame != self._position and not self._seek(first_frame):
            return samples[:0]
        if self._is_mp3:
            samples.fill(np.nan)
        try:
            with self._source.raising_faults():
                count = self._sound.buffer_read_into(samples, samples.dtype.name)
        except soundfile.LibsndfileError as error:
            count = self._frames_before_error(samples, first_frame)
            if not (self._source.is_unindexed_mp3 and self._source.is_exhausted):
                end_s = (first_frame + count) / self.sample_rate
                self.problem = f"damaged or cut short at {end_s:.2f} s: {_cause(error)}"
        self._position = first_frame + count
        if count < len(samples):
            # Some firmware of Frontier Labs declares exactly twice the length.
            is_doubled = self._sound.format == "FLAC" and self._sound.frames == 2 * self._position
            self.problem = self.problem or (None if is_doubled else self._shortfall())
        return samples[:count]

    def close(self) -> None:
        self._sound.close()

    def _seek(self, frame: int) -> bool:
        if not self._is_mp3:
            return self._jump(frame)
        # MP3 frames borrow bits from earlier ones, so after a jump the decoder errs, and complains on stderr.
        near = _MP3_NEAR_S * self.sample_rate
        landing = 0 if frame <= near else frame - _MP3_RUN_UP_S * self.sample_rate
        if not 0 <= frame - self._position <= near and not self._jump(landing):
            return False
        while self._position < frame:
            if not len(self.read(self._position, min(frame - self._position, _SKIPPED_FRAMES))):
                return False
        return True

    def _jump(self, frame: int) -> bool:
        try:
            with self._source.raising_faults():
                self._position = int(self._sound.seek(frame))
        except soundfile.LibsndfileError:
            return False
        return self._position == frame

    def _frames_before_error(self, samples: Samples, first_frame: int) -> int:
        # The MP3 decoder counts nothing of a read that fails, but its samples have replaced the NaNs.
        if self._is_mp3:
            return int(np.isfinite(samples[:, -1]).sum())
        try:
            return int(np.clip(self._sound.tell() - first_frame, 0, len(samples)))
        except soundfile.LibsndfileError:
            return 0

    def _shortfall(self) -> str | None:
        decoded_s, declared_s = self._position / self.sample_rate, self._sound.frames / self.sample_rate
        slack_s = max(_MP3_SHORTFALL_S, _MP3_SHORTFALL_SHARE * declared_s) if self._is_mp3 else 0
        if self._states_length and decoded_s + slack_s < declared_s:
            return f"damaged or cut short: the header declares {declared_s:.2f} s, the file holds {decoded_s:.2f} s"
        if any(int(said) > int(held) for said, held in _LOGGED_CUT.findall(self._sound.extra_info)):
            return f"cut short at {decoded_s:.2f} s"
        return None


def _cause(error: Any) -> str:
    # libsndfile says this of an MP3 frame that it cannot decode.
    if error.error_string.startswith("File does not exist"):
        return "No valid frame"
    return str(error.error_string).removeprefix("Error : ").rstrip(". ") or "the decoder gave no reason"


class _SequentialSoundFile(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        # Otherwise soundfile seeks after every read, which in FLAC is a search through the whole file.
        return False


class _Source(GuardedFile):
    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        first_frame = mp3.first_frame(self)
        self.is_unindexed_mp3 = bool(_MP3_FRAME_WITHOUT_INDEX.match(first_frame))
        if not first_frame.startswith(b"fLaC"):
            # Opening looks at the file's end under soundfile's global lock, where no thread should wait for a fetch.
            self.read_at(self.size - 1, 1)
        # libsndfile guesses the length of such a file from its size and its first bit rate, and stops there.
        self.stated_size = self.size * (_MP3_BIT_RATE_RATIO if self.is_unindexed_mp3 else 1)
        is_local = type(file) in (io.BufferedReader, io.BufferedRandom) and type(getattr(file, "raw", 0)) is io.FileIO
        self._by_descriptor = is_local and not self.is_unindexed_mp3

    def handle(self) -> int | _Source:
        """With a descriptor, libsndfile decodes without the GIL. It closes that on failure, so it gets a copy."""
        if not self._by_descriptor:
            return self
        self._file.seek(0, os.SEEK_END)  # Empties Python's buffer, which libsndfile's moves would put out of step.
        os.lseek(self._file.fileno(), 0, os.SEEK_SET)
        return os.dup(self._file.fileno())

    @contextmanager
    def raising_faults(self) -> Iterator[None]:
        try:
            with super().raising_faults():
                yield
        except soundfile.LibsndfileError as error:
            if error.code == _SYSTEM_ERROR and self._by_descriptor:
                raise OSError(errno.EIO, os.strerror(errno.EIO)) from error
            raise
