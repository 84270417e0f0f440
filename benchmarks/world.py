"""Scoring on birds, other animals and places that no built-in model learned from."""

import csv
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.corpus import read_folder, whole
from benchmarks.phrase_baselines import Detector, Heard
from birdseg_transforms.audio.labelled import Label, LabelledRecording
from birdseg_transforms.audio.sound import Sound
from birdseg_transforms.audio.spectrogram import STANDARD_GRID, band_power, pooled
from birdseg_transforms.labels import read_labelled
from birdseg_transforms.method import DEFAULT_THRESHOLD
from birdseg_transforms.review.metrics import Detection

Recordings = Sequence[LabelledRecording]
Segmenter = Callable[[Sound], Sequence[Detection]]

NOT_BIRDS = ("frogs", "insects", "mammals", "speech")
COLUMNS = ("species heard", "calls heard, worst", "bird or not, AUC", "marked: no bird", *NOT_BIRDS)
_STRETCH_S = 5


class World:
    def __init__(self, corpus: Path) -> None:
        self._species = [replace(one, labels=(_loudest(one),)) for one in read_folder(corpus / "world/birds")]
        classes = {
            x.name for one in read_labelled([corpus / "calls/species/train/four-examples.csv"]) for x in one.labels
        }
        self._calls = [
            replace(one, labels=tuple(label for label in one.labels if label.name in classes))
            for one in read_folder(corpus / "calls/species/test")
        ]
        with (corpus / "world/bird-or-not/clips.csv").open(encoding="utf-8") as file:
            kinds = {row["file"]: row["category"] for row in csv.DictReader(file)}
        self._clips = read_folder(corpus / "world/bird-or-not")
        self._has_bird = np.array([kinds[Path(one.name).name] == "bird" for one in self._clips])
        self._others = [read_folder(corpus / "world" / kind) for kind in NOT_BIRDS]

    def row(self, segmenter: Segmenter) -> list[object]:
        found = [segmenter(whole(one)) for one in self._clips]
        evidence = [sum(one.score * (one.end_s - one.start_s) for one in own) for own in found]
        empty = [one for one, bird in zip(self._clips, self._has_bird, strict=True) if not bird]
        shares = (f"{share_marked(segmenter, recordings):.1%}" for recordings in [empty, *self._others])
        heard = (min(_shares_heard(segmenter, recordings)) for recordings in (self._species, self._calls))
        return [*heard, float(roc_auc_score(self._has_bird, evidence)), *shares]


class Calls:
    """A few examples of wild calls, and other recordings to search, with other animals among them."""

    def __init__(self, corpus: Path, name: str) -> None:
        self._examples = read_labelled([corpus / "calls" / name / "train/four-examples.csv"])
        folders = [corpus / "calls" / name / "test", *(corpus / "world" / kind for kind in NOT_BIRDS)]
        self._searched = [Heard.of(one) for folder in folders for one in read_folder(folder)]
        with (corpus / "calls" / name / "train/four-examples.csv").open(encoding="utf-8") as file:
            self._firsts = {row["label"]: (row["file"], float(row["start_s"])) for row in [*csv.DictReader(file)][::-1]}

    def examples(self, *, only_one: bool) -> list[LabelledRecording]:
        def kept(recording: LabelledRecording, label: Label) -> bool:
            return not only_one or self._firsts[label.name] == (Path(recording.name).name, label.start_s)

        chosen = (replace(one, labels=tuple(x for x in one.labels if kept(one, x))) for one in self._examples)
        return [one for one in chosen if one.labels]

    def figures(self, detector: Detector) -> list[float]:
        """Average precision, and F1 at the default threshold, over stretches of 5 s. Both are means over classes."""
        found, figures = [detector(one) for one in self._searched], []
        for name in self._firsts:
            pairs = zip(self._searched, found, strict=True)
            judged = [stretches(one, [hit for hit in hits if hit.label == name], name) for one, hits in pairs]
            wanted, scores = np.hstack(judged)
            hits = scores >= DEFAULT_THRESHOLD
            figures.append((average_precision_score(wanted, scores), 2 * wanted @ hits / (wanted.sum() + hits.sum())))
        means: list[float] = np.mean(figures, axis=0).tolist()
        return means


def share_marked(segmenter: Segmenter, recordings: Recordings) -> float:
    marked_s = sum(found.end_s - found.start_s for one in recordings for found in segmenter(whole(one)))
    return marked_s / sum(one.duration_s for one in recordings)


def _loudest(recording: LabelledRecording) -> Label:
    """Its loudest 50 ms above 300 Hz."""
    power = pooled(band_power(whole(recording), STANDARD_GRID), 10)
    start_s = 0.05 * int((np.diff(STANDARD_GRID.edges_hz)[1:] @ power[1:]).argmax())
    return Label(start_s, start_s + 0.05)


def _shares_heard(segmenter: Segmenter, recordings: Recordings) -> list[float]:
    """For each class, the share of its labels that segments cover a tenth of."""
    heard: dict[str, list[bool]] = {}
    for one in recordings:
        times_s = np.array([(found.start_s, found.end_s) for found in segmenter(whole(one))]).reshape(-1, 2)
        for label in one.labels:
            covered_s = np.diff(times_s.clip(label.start_s, label.end_s)).sum()
            heard.setdefault(label.name, []).append(covered_s > 0.1 * (label.end_s - label.start_s))
    return [float(np.mean(flags)) for flags in heard.values()]


def stretches(recording: Heard | LabelledRecording, hits: Sequence[Detection], name: str) -> np.ndarray:
    """(2, stretches): whether each holds the middle of a label, and its best score. Grazed ones are left out."""
    table = np.zeros((3, 1 + int(recording.duration_s // _STRETCH_S)))
    wanted, scores, touched = table
    for label in (label for label in recording.labels if label.name == name):
        wanted[int((label.start_s + label.end_s) / 2 // _STRETCH_S)] = 1
        touched[int(label.start_s // _STRETCH_S) : int(np.ceil(label.end_s / _STRETCH_S))] = 1
    for hit in hits:
        stretch = int((hit.start_s + hit.end_s) / 2 // _STRETCH_S)
        scores[stretch] = max(scores[stretch], hit.score)
    return table[:2, wanted >= touched]
