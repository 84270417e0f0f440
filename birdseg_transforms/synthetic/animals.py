"""Animals that are easily taken for birds. Each function draws one species, as (samples,)."""

import numpy as np

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.synthetic.birds import mix
from birdseg_transforms.synthetic.calls import resonated, voiced
from birdseg_transforms.synthetic.chance import log_uniform, wander


def frogs(rng: np.random.Generator, seconds: float, sample_rate: int) -> Floats:
    """One frog or a chorus. A croak is a train of pulses that ring at fixed pitches. A toad's lasts seconds."""
    toad = rng.random() < 0.2
    duration_s = rng.uniform(2, 6) if toad else log_uniform(rng, 0.06, 1.2)
    pulse_hz = log_uniform(rng, 15, 70) if duration_s > 0.4 else log_uniform(rng, 40, 220)
    centres_hz = log_uniform(rng, *((900, 2_600) if toad else (350, 3_500))) * np.array([1, rng.uniform(0.3, 0.55)])
    widths_hz = log_uniform(rng, *((25, 80) if toad else (50, 300))) * rng.uniform(0.7, 1.4, 2)
    gains = np.array([1, 0 if toad else log_uniform(rng, 0.02, 1.2)])
    quickening, swell, rest_s = rng.normal(0, 0.2), rng.uniform(0, 1.5), duration_s * log_uniform(rng, 0.5, 5) + 0.1
    croaks = []
    for _ in range(int(log_uniform(rng, 1, 14))):
        progress = np.linspace(0, 1, round(duration_s * rng.lognormal(0, 0.15) * sample_rate))
        cycles = np.cumsum(pulse_hz * rng.lognormal(0, 0.06) * np.exp(quickening * progress)) / sample_rate
        pulses = np.diff(np.floor(cycles), prepend=-1) * (0.1 + progress) ** swell * np.minimum(1, 12 * (1 - progress))
        pulses *= rng.lognormal(0, 0.15, len(pulses))
        croak = resonated(pulses, centres_hz * rng.lognormal(0, 0.06), widths_hz, gains, sample_rate)
        gain, start_s = rng.lognormal(0, 0.9), rng.uniform(0, min(seconds / 2, duration_s + rest_s))
        while start_s < seconds:
            croaks.append((start_s, croak * np.float32(gain * rng.uniform(0.7, 1))))
            start_s += len(croak) / sample_rate + rest_s * rng.lognormal(0, 0.2)
    return mix(np.zeros(round(seconds * sample_rate), np.float32), croaks, sample_rate)


def mammals(rng: np.random.Generator, seconds: float, sample_rate: int) -> Floats:
    """Meows, moos, bleats, howls and barks: strong low harmonics, through a mouth that opens and closes."""
    barks = rng.random() < 0.2
    duration_s = log_uniform(rng, *((0.1, 0.3) if barks else (0.4, 2)))
    pitch_hz = log_uniform(rng, *((110, 350) if rng.random() < 0.35 else (350, 850)))
    jitter, breath = log_uniform(rng, 0.002, 0.05 if barks else 0.02), log_uniform(rng, 0.01, 1 if barks else 0.3)
    tremolo = rng.uniform(0.3, 0.9) * (rng.random() < 0.2)
    formants_hz = log_uniform(rng, 600, 900 if barks else 1_500) * np.cumprod([1, *rng.uniform(1.4, 2.3, 2)])
    widths_hz, gains = formants_hz * rng.uniform(0.1, 0.4, 3), rng.lognormal([0, -0.7, -1.6], 0.6)
    cries, start_s = [], rng.uniform(0, 1.5)
    while start_s < seconds:
        time_s = np.arange(round(duration_s * rng.lognormal(0, 0.25) * sample_rate)) / sample_rate
        arch = np.sin(np.pi * (time_s / time_s[-1]) ** rng.uniform(0.4, 1.2)).clip(0)
        bends = rng.uniform(0, 0.35) * (arch - 0.6) + rng.uniform(0.01, 0.07) * wander(rng, len(time_s), 6 * time_s[-1])
        source = voiced(rng, pitch_hz * rng.lognormal(0, 0.08) * np.exp(bends), jitter, breath, sample_rate)
        source *= arch ** rng.uniform(0.3, 1) * (1 - tremolo * np.sin(np.pi * rng.uniform(7, 14) * time_s) ** 2)
        opened, closed = (
            resonated(source, formants_hz * scale, widths_hz, gains * [1, scale, scale**3], sample_rate)[: len(source)]
            for scale in (rng.lognormal(0, 0.1), rng.uniform(0.5, 0.9))
        )
        cries.append((start_s, ((arch * opened + (1 - arch) * closed) * rng.uniform(0.4, 1)).astype(np.float32)))
        start_s += time_s[-1] + log_uniform(rng, 0.12, 2)
    return mix(np.zeros(round(seconds * sample_rate), np.float32), cries, sample_rate)


def stridulation(rng: np.random.Generator, seconds: float, sample_rate: int) -> Floats:
    """One close cricket, whose pulses are tones of one pitch, or a katydid or grasshopper, whose pulses are noise."""
    tonal = rng.random() < 0.65
    pitch_hz = min(log_uniform(rng, *((1_900, 8_500) if tonal else (4_500, 11_000))), 0.45 * sample_rate)
    period_s = 1 / log_uniform(rng, *((14, 110) if tonal else (5, 120)))
    progress = np.linspace(0, 1, max(16, round(period_s * rng.uniform(0.35, 0.85) * sample_rate)))
    phase = 2 * np.pi * np.cumsum(pitch_hz * (1 - rng.uniform(0, 0.09) * progress**2)) / sample_rate
    pulse = np.sin(phase) + log_uniform(rng, 1e-3, 0.1) * np.sin(2 * phase) * (4 * pitch_hz < sample_rate)
    pulse *= np.sin(np.pi * progress) ** rng.uniform(0.5, 2)
    pulses_per_chirp, unevenness = int(log_uniform(rng, 2, 12 if rng.random() < 0.65 else 300)), rng.uniform(0, 0.6)
    rest_s, pulses, start_s = log_uniform(rng, 0.08, 1.5), [], rng.uniform(0, 0.5)
    while start_s < seconds:
        for index in range(max(2, round(pulses_per_chirp * rng.lognormal(0, unevenness / 2)))):
            pulses.append((start_s, (pulse * min(1, 0.4 + 0.3 * index) * rng.uniform(0.85, 1)).astype(np.float32)))
            start_s += period_s * rng.lognormal(0, 0.02)
        start_s += rest_s * rng.lognormal(0, unevenness)
    song = mix(np.zeros(round(seconds * sample_rate), np.float32), pulses, sample_rate)
    if not tonal:
        centres_hz = pitch_hz * rng.lognormal(0, 0.2, 3)
        rasp = np.abs(song) * rng.standard_normal(len(song))
        song = resonated(rasp, centres_hz, centres_hz * log_uniform(rng, 0.08, 0.4), rng.random(3), sample_rate)
    return np.asarray(song * np.exp(rng.uniform(0, 0.3) * wander(rng, len(song), seconds)), np.float32)
