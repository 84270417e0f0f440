"""The pictures and sounds of the page, as data URIs."""

import base64
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mode
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
import scipy.fft
import soundfile
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from birdseg_transforms.audio.sound import Floats, Sound
from birdseg_transforms.audio.spectrogram import Grid, band_power
from birdseg_transforms.review.excerpts import Span
from birdseg_transforms.review.report.hits import Hit

if TYPE_CHECKING:
    from birdseg_transforms.phrases.bank import TemplatePicture

Band = tuple[float, float]
Box = tuple[float, float, float, float]

_MAX_PHRASE_S = 30
_PLAYBACK_RATE = 24_000
# The most that the playback rate carries.
_USUAL_TOP_HZ = 11_000
# Many adults hear little above this, so a sound that lies wholly above it is slowed down.
_HIGH_PITCH_HZ = 8_000
_LOW_PITCH_HZ = 1_000
_RUMBLE_HZ = 240
_FADE_S = 0.01
_PEAK = 0.7
_WIDTH, _HEIGHT = 256, 128
_WIDE_S = 5
_RANGE_DB = (14, 50)
_TEMPLATE_RANGE_DB = 30
_NOISE_BANDS = 21


@dataclass(frozen=True)
class Picture:
    """A spectrogram. `box` is the phrase's left, right, bottom and top, as shares of the picture."""

    image: str
    box: Box
    duration_s: float
    band_hz: Band

    @property
    def is_wide(self) -> bool:
        return self.duration_s > _WIDE_S


@dataclass(frozen=True)
class Clip:
    """A hit to see and hear. Its sound is `slowdown` times as slow and as low as the recording."""

    picture: Picture
    sound: str
    slowdown: int
    is_cut: bool


def span_of(hit: Hit) -> Span:
    pad_s = _pad_s(hit["end_s"] - hit["start_s"])
    return Span(hit["uri"], max(0, hit["start_s"] - pad_s), min(hit["end_s"], hit["start_s"] + _MAX_PHRASE_S) + pad_s)


def clip_of(hit: Hit, sound: Sound) -> Clip:
    """The hits of a class share the frequency axis of its `class_band_hz`, if they have one and fit on it."""
    nyquist_hz = sound.sample_rate / 2
    low_hz, high_hz = (min(hit[name], nyquist_hz) for name in ("low_hz", "high_hz"))
    bottom_hz, top_hz = _axis_hz(*(hit.get("class_band_hz") or (low_hz, high_hz)))
    if not bottom_hz <= low_hz <= high_hz <= top_hz:
        bottom_hz, top_hz = _axis_hz(low_hz, high_hz)
    band_hz = bottom_hz, min(top_hz, nyquist_hz)

    samples = sound.loudest_channel()
    samples = np.pad(samples, (0, max(0, sound.sample_rate // 20 - len(samples))))
    samples = _audible(samples, sound.sample_rate, _cutoff_hz(low_hz, high_hz))
    duration_s = len(samples) / sound.sample_rate
    times_s = np.array([hit["start_s"], hit["end_s"]]) - span_of(hit).start_s
    box = _box(times_s, duration_s, (low_hz, high_hz), band_hz)
    image = _spectrogram(Sound.of(samples, sound.sample_rate), band_hz, box)

    factor = 2 ** math.ceil(math.log2(max(1, high_hz / _USUAL_TOP_HZ)))
    slowdown, rate = (factor, _PLAYBACK_RATE) if low_hz >= _HIGH_PITCH_HZ else (1, min(factor, 2) * _PLAYBACK_RATE)
    played, encoded = soxr.resample(samples, sound.sample_rate, slowdown * rate), io.BytesIO()
    played *= _PEAK / (np.abs(played).max() or 1)
    soundfile.write(encoded, played, rate, format="MP3", bitrate_mode="CONSTANT", compression_level=0.6)
    is_cut = hit["end_s"] - hit["start_s"] > _MAX_PHRASE_S
    return Clip(Picture(image, box, duration_s, band_hz), _data_uri("audio/mpeg", encoded.getvalue()), slowdown, is_cut)


def template_picture(template: TemplatePicture, beside: Sequence[Picture]) -> Picture:
    """Drawn like the hits `beside` it: on their axes, in decibels, and with as much time around it."""
    band_hz = mode([picture.band_hz for picture in beside] or [_axis_hz(*template.band_hz)])
    bands, frames = template.reference.shape
    length_s = frames * template.hop_s
    pad_s = _pad_s(length_s)
    duration_s = length_s + 2 * pad_s
    levels = np.maximum(0, 1 + template.levels_db / _TEMPLATE_RANGE_DB) * np.where(template.region, 1, 0.8)
    columns = (_centres(0, duration_s, 2 * _WIDTH) - pad_s) / template.hop_s
    rows = np.interp(_centres(*band_hz, 2 * _HEIGHT), template.edges_hz, np.arange(bands + 1), -1, bands + 1)
    pixels = _interpolation(rows, bands) @ levels @ _interpolation(columns, frames).T
    box = _box(np.array([pad_s, pad_s + length_s]), duration_s, template.band_hz, band_hz)
    return Picture(_image_uri(pixels, 0, pixels.max()), box, duration_s, band_hz)


def _centres(first: float, last: float, count: int) -> NDArray[np.float64]:
    return np.linspace(first, last, 2 * count + 1)[1::2]


def _interpolation(positions: NDArray[np.float64], cells: int) -> NDArray[np.float64]:
    """The linear weights of cells that each span one unit: (positions, cells). A pixel may span many."""
    reach = max(1, float(np.median(np.diff(positions))))
    return np.asarray(np.maximum(0, 1 - abs(positions[:, np.newaxis] - np.arange(cells) - 0.5) / reach) / reach)


def _pad_s(length_s: float) -> float:
    return min(max(0.6 * length_s, 0.25), 0.75)


def _axis_hz(low_hz: float, high_hz: float) -> Band:
    """With room for a harmonic, where birds usually sing."""
    top_hz = max(min(2 * high_hz, _USUAL_TOP_HZ), 1.1 * high_hz if high_hz > _USUAL_TOP_HZ else _LOW_PITCH_HZ)
    return low_hz // 2000 * 1000 * (low_hz >= _HIGH_PITCH_HZ), math.ceil(top_hz / 1000) * 1000


def _box(times_s: NDArray[np.float64], duration_s: float, own_hz: Band, band_hz: Band) -> Box:
    (left, right), (bottom, top) = np.clip(times_s / duration_s, 0, 1), np.interp(own_hz, band_hz, (0, 1))
    return left, right, bottom, top


def _cutoff_hz(low_hz: float, high_hz: float) -> float:
    """Without the wind, hum or chorus below it, a faint bird can be raised further."""
    if low_hz >= _HIGH_PITCH_HZ:
        return low_hz / 2
    return _RUMBLE_HZ if high_hz > _LOW_PITCH_HZ else min(max(low_hz, 20), _RUMBLE_HZ)


def _audible(samples: Floats, sample_rate: int, cutoff_hz: float) -> Floats:
    length = scipy.fft.next_fast_len(len(samples), real=True)
    ramp = np.minimum(np.arange(len(samples), dtype=np.float32) / np.float32(_FADE_S * sample_rate), 1)
    scaled = samples / (np.abs(samples).max() or np.float32(1))
    spectrum = scipy.fft.rfft((scaled - scaled.mean()) * ramp * ramp[::-1], length)
    spectrum *= np.interp(scipy.fft.rfftfreq(length, 1 / sample_rate), (cutoff_hz / 2, cutoff_hz), (0, 1))
    return np.asarray(scipy.fft.irfft(spectrum, length)[: len(samples)], np.float32)


def _spectrogram(sound: Sound, band_hz: Band, box: Box) -> str:
    width = _WIDTH * (3 if sound.duration_s > _WIDE_S else 1)
    hop_s = sound.duration_s / width
    window_s = max(min(2.5 * hop_s, 0.04), hop_s, 0.008, 40 / band_hz[1])
    levels_db = _over_noise_db(band_power(sound, Grid(window_s, hop_s, *band_hz, _HEIGHT)))
    # The colours are set by the hit, so that a louder neighbour does not hide it.
    left, right, bottom, top = (np.array(box) * (width, width, _HEIGHT, _HEIGHT)).astype(int)
    peak_db = levels_db[bottom : top + 1, left : right + 1].max(initial=_RANGE_DB[0])
    return _image_uri(levels_db, max(0, peak_db - _RANGE_DB[1]), peak_db)


def _over_noise_db(power: Floats) -> NDArray[Any]:
    """The noise of a band is judged among its neighbours, so that a held whistle is not taken for noise."""
    smooth = cv2.filter2D(power, -1, np.full((3, 3), 1 / 9), borderType=cv2.BORDER_REPLICATE)
    levels_db = 10 * np.log10(smooth + 1e-20)
    bands_db = np.pad(np.percentile(levels_db, 35, axis=1), _NOISE_BANDS // 2, "edge")
    noise_db = np.median(sliding_window_view(bands_db, _NOISE_BANDS), axis=1)
    return np.asarray(levels_db - np.maximum(noise_db, np.median(noise_db))[:, np.newaxis])


def _image_uri(levels: NDArray[Any], darkest: float, brightest: float) -> str:
    shades = np.clip(255 * (levels[::-1] - darkest) / ((brightest - darkest) or 1), 0, 255).astype(np.uint8)
    _, encoded = cv2.imencode(".jpg", cv2.applyColorMap(shades, cv2.COLORMAP_MAGMA), [cv2.IMWRITE_JPEG_QUALITY, 78])
    return _data_uri("image/jpeg", encoded.tobytes())


def _data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
