"""Streaming a recording as overlapping stretches of spectrogram, in bounded memory."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import soxr

from birdseg_transforms.audio.sound import Floats, Samples, Sound, sample_scale
from birdseg_transforms.audio.spectrogram import Grid, Spectrograph

SHARD_S = 60
# Room for half of the longest phrase. It has to be less than `MIN_TAIL_S`.
MARGIN_S = 19
# A tail shorter than this joins the last shard: it would hold too little to estimate the noise from.
MIN_TAIL_S = 20
_ARRAY_BLOCK_SAMPLES = 1 << 20


@dataclass(frozen=True)
class Shard:
    """The stretch from `start_s` to `end_s`, with up to `MARGIN_S` of its neighbours on both sides.

    Each of `powers` is (bands, frames) and begins at `origin_s`, as does each of the mono `waveforms`, by sample rate.
    Models keep in `derived` what others can use too.
    """

    start_s: float
    end_s: float
    origin_s: float
    sample_rate: int
    powers: Mapping[Grid, Floats]
    waveforms: Mapping[int, Floats] = field(default_factory=dict)
    derived: dict[object, Any] = field(default_factory=dict, compare=False)

    def core(self, hop_s: float) -> slice:
        """The frames that belong to this shard and not to its margins."""
        return slice(round((self.start_s - self.origin_s) / hop_s), int((self.end_s - self.origin_s) / hop_s + 1e-6))

    def own_samples(self, sample_rate: int) -> Floats:
        """A waveform without the margins."""
        first, end = (round((time_s - self.origin_s) * sample_rate) for time_s in (self.start_s, self.end_s))
        return self.waveforms[sample_rate][first:end]

    def power_between(self, grid: Grid, start_s: float, end_s: float) -> Floats:
        """As much of that stretch as the shard holds."""
        first, end = (grid.frames_in(max(0, time_s - self.origin_s)) for time_s in (start_s, end_s))
        return self.powers[grid][:, first:end]


def sound_shards(sound: Sound, grids: Collection[Grid]) -> Iterator[Shard]:
    blocks = (sound.samples[i : i + _ARRAY_BLOCK_SAMPLES] for i in range(0, len(sound.samples), _ARRAY_BLOCK_SAMPLES))
    return stream_shards(blocks, sound.sample_rate, grids)


def stream_shards(
    blocks: Iterable[Samples], sample_rate: int, grids: Collection[Grid], rates: Collection[int] = ()
) -> Iterator[Shard]:
    """Shards counted from the recording's start. They do not depend on the sizes of the blocks.

    Each grid's hop has to divide `SHARD_S` and `MARGIN_S`. A shard of a few samples has no frames.
    """
    frames = {grid: _FrameStream(Spectrograph.of(grid, sample_rate)) for grid in grids}
    waves = {rate: _WaveStream(sample_rate, rate) for rate in rates}
    streams: list[_FrameStream | _WaveStream] = [*frames.values(), *waves.values()]

    def cut(start_s: float, end_s: float) -> Shard:
        origin_s = max(0, start_s - MARGIN_S)
        powers = {grid: stream.take(origin_s, end_s + MARGIN_S) for grid, stream in frames.items()}
        waveforms = {rate: stream.take(origin_s, end_s + MARGIN_S) for rate, stream in waves.items()}
        return Shard(start_s, end_s, origin_s, sample_rate, powers, waveforms)

    start_s, sample_count = 0, 0
    for block in blocks:
        sample_count += len(block)
        for stream in streams:
            stream.extend(block)
        while sample_count >= (start_s + SHARD_S + MIN_TAIL_S) * sample_rate:
            yield cut(start_s, start_s + SHARD_S)
            start_s += SHARD_S
    if sample_count:
        for stream in streams:
            stream.finish()
        yield cut(start_s, sample_count / sample_rate)


class _WaveStream:
    """The recent samples at one rate, as the mean of the channels. That is what classifiers were trained on."""

    def __init__(self, source_rate: int, rate: int) -> None:
        self._resampler = soxr.ResampleStream(source_rate, rate, 1) if source_rate != rate else None
        self._rate, self._first_sample = rate, 0
        self._pieces = [np.zeros(0, np.float32)]

    def extend(self, block: Samples) -> None:
        mono = block[:, 0].astype(np.float32) if block.shape[1] == 1 else block.mean(axis=1, dtype=np.float32)
        mono = (
            mono * np.float32(sample_scale(block))
            if block.dtype == np.int16
            else np.nan_to_num(mono, posinf=0, neginf=0)
        )
        self._pieces.append(self._resampler.resample_chunk(mono) if self._resampler else mono)

    def finish(self) -> None:
        if self._resampler:
            self._pieces.append(self._resampler.resample_chunk(np.zeros(0, np.float32), last=True))

    def take(self, start_s: float, end_s: float) -> Floats:
        """The samples between two times. Earlier ones are forgotten."""
        first, end = (round(time_s * self._rate) - self._first_sample for time_s in (start_s, end_s))
        self._pieces = [
            np.concatenate([self._pieces[0][first:], *self._pieces[1:]])[max(0, first - len(self._pieces[0])) :]
        ]
        self._first_sample += first
        return self._pieces[0][: end - first]


class _FrameStream:
    """The recent frames of one grid. Samples are kept only until their frames are made."""

    def __init__(self, spectrograph: Spectrograph) -> None:
        self._spectrograph = spectrograph
        self._samples: Samples | None = None
        self._first_sample = 0
        self._pieces: dict[int, Floats] = {}  # By their first frame.
        self._end_frame = 0

    def extend(self, block: Samples) -> None:
        self._samples = np.concatenate([block[:0] if self._samples is None else self._samples, block])
        self._make_frames(self._samples, unready=self._spectrograph.window_length)

    def finish(self) -> None:
        if self._samples is not None:
            self._make_frames(self._samples, unready=0)

    def take(self, start_s: float, end_s: float) -> Floats:
        """The frames between two times. Earlier frames are forgotten."""
        first, end = (self._spectrograph.grid.frames_in(seconds) for seconds in (start_s, end_s))
        self._pieces = {at: piece for at, piece in self._pieces.items() if at + piece.shape[1] > first}
        wanted = [piece[:, max(0, first - at) : max(0, end - at)] for at, piece in self._pieces.items()]
        return np.concatenate(wanted, axis=1) if wanted else np.zeros((self._spectrograph.grid.bands, 0), np.float32)

    def _make_frames(self, samples: Samples, unready: int) -> None:
        spectrograph = self._spectrograph
        end_frame = spectrograph.frame_count(self._first_sample + len(samples) - unready)
        if end_frame > self._end_frame:
            self._pieces[self._end_frame] = spectrograph.power(samples, self._first_sample, self._end_frame, end_frame)
            self._end_frame = end_frame
            # One window more is kept for the last frames, which are moved back from the recording's end.
            spent = max(0, int(spectrograph.first_sample(end_frame)) - spectrograph.window_length - self._first_sample)
            self._samples, self._first_sample = samples[spent:], self._first_sample + spent
