import base64
import io
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image

from birdseg_transforms import TemplateBank
from birdseg_transforms.audio.sound import Sound
from birdseg_transforms.review.report.media import clip_of, span_of, template_picture
from tests.archives import RATE, birdsong, song_starts_s
from tests.review.lakes import bank_of


def content(data_uri):
    return io.BytesIO(base64.b64decode(data_uri.partition(",")[2]))


def brightness(picture):
    """The lowest frequency first."""
    return np.asarray(Image.open(content(picture.image)).convert("L").resize((256, 128)), float)[::-1]


def clip(sound, start_s, end_s, low_hz, high_hz, **more):
    hit = {"uri": "", "start_s": start_s, "end_s": end_s, "low_hz": low_hz, "high_hz": high_hz, **more}
    return clip_of(hit, sound.excerpt(*span_of(hit)[1:]))


@pytest.mark.parametrize(
    ("rate", "tone_hz", "length_s", "heard_hz"),
    [
        (48_000, 14_500, 0.5, 7_250),
        (250_000, 40_000, 0.1, 10_000),
        (48_000, 100, 1, 100),
        (8_000, 3_000, 8, 3_000),
        (24_000, 5_000, 30, 5_000),
    ],
)
def test_a_phrase_is_seen_and_heard_whole_in_its_band(rate, tone_hz, length_s, heard_hz):
    times_s = np.arange(int((length_s + 2) * rate)) / rate
    tone = np.sin(2 * np.pi * tone_hz * times_s) * (times_s > 1) * (times_s < 1 + length_s)
    sound = Sound.of(0.1 * tone + np.random.default_rng(0).normal(0, 0.005, len(tone)), rate)
    made = clip(sound, 1, 1 + length_s, 0.9 * tone_hz, 1.1 * tone_hz)

    left, right, bottom, top = made.picture.box
    assert (right - left) * made.picture.duration_s == pytest.approx(length_s)
    assert bottom < (brightness(made.picture)[:, int(256 * right) - 8].argmax() + 0.5) / 128 < top
    samples, played_rate = soundfile.read(content(made.sound))
    assert len(samples) / played_rate > length_s * tone_hz / heard_hz
    assert abs(np.fft.rfft(samples)).argmax() * played_rate / len(samples) == pytest.approx(heard_hz, rel=0.01)


def test_silence_and_a_band_above_the_nyquist_frequency_make_a_card():
    assert clip(Sound.of(np.zeros(10), 8_000), 0, 1, 13_000, 16_000, class_band_hz=(13_000, 16_000)).sound


def test_a_template_looks_like_its_phrase():
    (template,) = bank_of("wren").pictures()
    start_s = song_starts_s(7, 6)[1]
    sound = Sound.of(birdsong(7, 6), RATE)
    card = clip(sound, start_s, start_s + 0.39, 2500, 5200, class_band_hz=template.band_hz).picture
    picture = template_picture(template, [card])
    assert np.corrcoef(brightness(card).ravel(), brightness(picture).ravel())[0, 1] > 0.7


@pytest.mark.parametrize("method", ["adaptive", "paper"])
def test_a_template_of_format_1_lies_in_its_box(method):
    for template in TemplateBank.load(Path(__file__).parents[1] / f"released/0.1/{method}.templates").pictures():
        picture = template_picture(template, [])
        row, column = np.unravel_index(brightness(picture).argmax(), (128, 256))
        left, right, bottom, top = picture.box
        assert (left < column / 256 < right, bottom < row / 128 < top) == (True, True)
