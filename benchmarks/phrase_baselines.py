"""What phrase detection is compared with: the paper's two ways to cut candidates, and cross-correlation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from scipy.special import expit
from scipy.stats import entropy
from sklearn.svm import LinearSVC

from benchmarks.corpus import whole
from birdseg_transforms.audio.labelled import Label, LabelledRecording
from birdseg_transforms.audio.shards import Shard, sound_shards
from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.audio.spectrogram import STANDARD_GRID, band_power
from birdseg_transforms.phrases.bank import Phrase, TemplateBank
from birdseg_transforms.phrases.features import region_features
from birdseg_transforms.phrases.spectra import PAPER_PHRASE_GRID, Spectra, View
from birdseg_transforms.phrases.template import Template
from birdseg_transforms.phrases.warping import peaks
from birdseg_transforms.review.metrics import best_threshold, match_to_labels, phrase_curves
from birdseg_transforms.sampling import evenly_spaced
from birdseg_transforms.segmentation.segments import true_runs

HOP_S = PAPER_PHRASE_GRID.hop_s


@dataclass(frozen=True)
class Heard:
    """A recording with its spectrograms, which every detector shares."""

    labels: tuple[Label, ...]
    duration_s: float
    shards: list[Shard]
    power: Floats

    @classmethod
    def of(cls, recording: LabelledRecording) -> Heard:
        sound = whole(recording)
        shards = list(sound_shards(sound, {STANDARD_GRID, PAPER_PHRASE_GRID}))
        power = shards[0].powers[PAPER_PHRASE_GRID] if len(shards) == 1 else band_power(sound, PAPER_PHRASE_GRID)
        return cls(recording.labels, recording.duration_s, shards, power)

    @cached_property
    def log_power(self) -> Floats:
        return np.asarray(np.log(self.power + 1e-16), np.float32)


Detector = Callable[[Heard], list[Phrase]]


def loudness(heard: Heard) -> Floats:
    return np.asarray(np.log(heard.power.sum(axis=0) + 1e-16), np.float32)


def tonality(heard: Heard) -> Floats:
    return np.asarray(-entropy(heard.power + 1e-16, axis=0), np.float32)


def cut_and_verify(measure: Callable[[Heard], Floats], paper: TemplateBank, training: Sequence[Heard]) -> Detector:
    """Section 3.2 of the paper: cut where a measure rises, align each cut to the template, and verify it."""

    def cuts(heard: Heard, rise: float) -> list[Phrase]:
        values = measure(heard)
        runs = true_runs(values > np.quantile(values, 0.25) + rise)
        return [_phrase("", first, end, 1) for first, end in runs.tolist() if 2 < end - first < 200]

    def f1(rise: float) -> float:
        unnamed = (([replace(label, name="") for label in one.labels], cuts(one, rise)) for one in training)
        return phrase_curves(unnamed)[""].at().f1

    rise = max(np.geomspace(0.05, 6, 22), key=f1)
    templates = {one.label: one.matcher.templates[0] for one in paper.model.classes}
    svms = {}
    for name, template in templates.items():
        features, right = [], []
        for heard in training:
            examples, found = [label for label in heard.labels if label.name == name], cuts(heard, rise)
            stretches: list[Label | Phrase] = [*examples, *found]
            features += [_aligned(heard, one, template) for one in stretches]
            right += [True] * len(examples) + match_to_labels(found, examples)
        svms[name] = LinearSVC(dual=False).fit(features, right)

    def detect(heard: Heard) -> list[Phrase]:
        found, phrases = cuts(heard, rise), []
        for name, svm in svms.items() if found else ():
            margins = svm.decision_function([_aligned(heard, one, templates[name]) for one in found])
            phrases += [replace(one, label=name, score=score) for one, score in zip(found, expit(margins), strict=True)]
        return phrases

    return detect


def cross_correlation(training: Sequence[Heard]) -> Detector:
    """The best normalized correlation with any of four examples, cut where F1 is best on the training labels."""
    examples: dict[str, list[Floats]] = {}
    for heard in training:
        for label in heard.labels:
            first = int(label.start_s / HOP_S)
            patch = heard.log_power[:, first : max(first + 3, round(label.end_s / HOP_S))]
            examples.setdefault(label.name, []).append(patch)

    def correlate(heard: Heard) -> list[Phrase]:
        phrases = []
        for name, patches in examples.items():
            chosen = [patch for patch in evenly_spaced(patches, 4) if patch.shape[1] <= heard.power.shape[1]]
            if chosen:
                scores = np.zeros((len(chosen), heard.power.shape[1]), np.float32)
                for row, patch in zip(scores, chosen, strict=True):
                    match = cv2.matchTemplate(heard.log_power, patch, cv2.TM_CCOEFF_NORMED)[0]
                    row[: len(match)] = match
                lengths = [patch.shape[1] for patch in chosen]
                for first in peaks(scores.max(axis=0), 0.1, int(np.median(lengths))).tolist():
                    best = scores[:, first].argmax()
                    phrases.append(_phrase(name, first, first + lengths[best], float(scores[best, first])))
        return phrases

    curves = phrase_curves((heard.labels, correlate(heard)) for heard in training)
    cut = {name: best_threshold([curve]) for name, curve in curves.items()}
    return lambda heard: [replace(one, score=0.5 + (one.score - cut[one.label]) / 2) for one in correlate(heard)]


def _aligned(heard: Heard, stretch: Label | Phrase, template: Template) -> Floats:
    frames = np.linspace(stretch.start_s, stretch.end_s, 7 * template.rows // 6 + 1, endpoint=False) / HOP_S
    spectra = Spectra(heard.power.take(frames.astype(int), axis=1, mode="clip"), contrast=False)
    return region_features(
        spectra, View(PAPER_PHRASE_GRID, 1), template.align(spectra.levels(1))[np.newaxis], template
    ).ravel()


def _phrase(name: str, first: int, end: int, score: float) -> Phrase:
    return Phrase(name, first * HOP_S, end * HOP_S, PAPER_PHRASE_GRID.low_hz, PAPER_PHRASE_GRID.high_hz, score, score)
