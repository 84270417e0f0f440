"""The segmentation experiments: birdseg beside its baselines, in noise, across species, and with other w and Z."""

import csv
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from birdseg_transforms.segmentation.training.adaptive import FROM_SCRATCH, train_adaptive

from benchmarks.corpus import read_folder, whole, with_noise
from benchmarks.output import plot_lines, print_table
from benchmarks.segment_baselines import FrameScorer, baselines
from birdseg_transforms.audio.labelled import LabelledRecording
from birdseg_transforms.audio.sound import Floats, Sound
from birdseg_transforms.method import Method
from birdseg_transforms.review.metrics import Detection, frame_curve
from birdseg_transforms.segmentation import adaptive
from birdseg_transforms.segmentation.dictionary import Dictionary
from birdseg_transforms.segmentation.segments import FRAME_S, true_runs
from birdseg_transforms.segmentation.training.clips import bird_clips, unlabelled_clips
from birdseg_transforms.segmentation.training.paper import train_paper
from birdseg_transforms.segmentation.training.scenes import SceneMaker
from birdseg_transforms.segmentation.training.train import train_dictionary

Recordings = Sequence[LabelledRecording]
Segmenter = Callable[[Sound], Sequence[Detection]]

_SNRS_DB = (20, 10, 5, 0, -5, -10)
_SHORT_STEPS = 1_200
_COLUMNS = ("nips4b", "audiomoth", "piha", "close", "close, 0 dB", "marked: empty", "weather", "other")


class _Run(NamedTuple):
    start_s: float
    end_s: float
    score: float = 1.0


@dataclass(frozen=True)
class _Scoring:
    field: dict[str, Recordings]
    close: dict[float | None, list[Recordings]]
    bird_free: list[Recordings]

    def close_f1(self, segmenter: Segmenter, snr_db: float | None = None) -> float:
        return float(np.mean([_f1(segmenter, folder) for folder in self.close[snr_db]]))

    def row(self, segmenter: Segmenter) -> list[object]:
        shares = (f"{_share_marked(segmenter, recordings):.1%}" for recordings in self.bird_free)
        in_field = (_f1(segmenter, recordings) for recordings in self.field.values())
        return [*in_field, self.close_f1(segmenter), self.close_f1(segmenter, 0), *shares]


def run(corpus: Path, output: Path) -> None:
    scoring = _read_scoring(corpus)
    nips4b, finch, noise = (read_folder(corpus / "train" / name) for name in ("nips4b", "finch", "noise"))
    segmenters: dict[str, Segmenter] = {f"birdseg, {m}": _with(Dictionary.default(m)) for m in Method}
    for name, scorer in baselines(bird_clips(nips4b + finch, complete_labels=True)).items():
        segmenters[name] = _tuned(scorer, (nips4b + finch)[::3])

    print_table("Frame F1", ["", *_COLUMNS], ([name, *scoring.row(one)] for name, one in segmenters.items()))
    in_noise = {name: [scoring.close_f1(one, snr_db) for snr_db in _SNRS_DB] for name, one in segmenters.items()}
    print_table("Close birds in noise", ["", *(f"{s} dB" for s in _SNRS_DB)], ([n, *f] for n, f in in_noise.items()))
    plot_lines(output / "segments-in-noise.png", _SNRS_DB, in_noise, "Signal to noise, dB", "Frame F1, close birds")
    print_table("Dictionaries across species", ["Learned from", "", *_COLUMNS], _across_species(scoring, corpus, finch))
    print_table("The paper's w and Z", ["w", "Z", "close", "close, 0 dB"], _paper_sizes(scoring, finch))
    print_table("Parts of the adaptive method", ["", *_COLUMNS], _adaptive_parts(scoring, nips4b + finch, noise))


def _read_scoring(corpus: Path) -> _Scoring:
    field: dict[str, Recordings] = {name: read_folder(corpus / "field" / name) for name in _COLUMNS[:3]}
    weather, other = read_folder(corpus / "noise/weather"), read_folder(corpus / "noise/other")
    clean: list[Recordings] = [read_folder(folder) for folder in sorted(corpus.glob("field/close-*"))]
    close: dict[float | None, list[Recordings]] = {None: clean}
    for snr_db in _SNRS_DB:
        close[snr_db] = [with_noise([one for one in folder for _ in weather], weather, snr_db) for folder in clean]
    with (corpus / "field/nips4b/contents.csv").open() as contents:
        empty = tuple(row["file"] for row in csv.DictReader(contents) if row["contains"] == "nothing")
    return _Scoring(field, close, [[one for one in field["nips4b"] if one.name.endswith(empty)], weather, other])


def _across_species(scoring: _Scoring, corpus: Path, finch: Recordings) -> Iterator[list[object]]:
    """A user's own dictionary. The finch is one recording; the others are the clips that hold that species."""
    nips4b, noise = read_folder(corpus / "train/nips4b"), read_folder(corpus / "train/noise")
    sources = {"one finch recording": finch[:1]}
    for species in ("Erithacus rubecula", "Sylvia cantillans"):
        own = (replace(one, labels=tuple(x for x in one.labels if x.name.startswith(species))) for one in nips4b)
        sources[species] = [one for one in own if one.labels]
    for name, recordings in sources.items():
        for method in Method:
            yield [name, method, *scoring.row(_with(train_dictionary(recordings, method=method)))]
    yield ["one finch recording", "adaptive, `--background`", *scoring.row(_with(train_dictionary(finch[:1], noise)))]


def _paper_sizes(scoring: _Scoring, finch: Recordings) -> Iterator[list[object]]:
    birds = bird_clips(finch, complete_labels=True)
    for frames, atoms in [(1, 10), (3, 10), (5, 10), (9, 10), (5, 2), (5, 5), (5, 20), (5, 40)]:
        segmenter = _with(Dictionary(train_paper(birds, atoms=atoms, frames=frames)))
        yield [frames, atoms, scoring.close_f1(segmenter), scoring.close_f1(segmenter, 0)]


def _adaptive_parts(scoring: _Scoring, recordings: Recordings, noise: Recordings) -> Iterator[list[object]]:
    yield ["built-in", *scoring.row(_with(Dictionary.default()))]
    with patch.object(adaptive, "second_pass", lambda first_pass, _: first_pass):
        yield ["built-in, first pass only", *scoring.row(_with(Dictionary.default()))]
    birds, noises = bird_clips(recordings, complete_labels=True), unlabelled_clips([*noise, *recordings])
    for atoms in (1, 8, 24):
        schedule = replace(FROM_SCRATCH, atoms=atoms, steps=_SHORT_STEPS, new_scenes=1)
        scorer = train_adaptive(SceneMaker(birds, noises), None, schedule, lambda _: None)
        yield [f"short training, Z = {atoms}", *scoring.row(_with(Dictionary(scorer)))]


def _with(dictionary: Dictionary) -> Segmenter:
    return lambda sound: dictionary.segment(sound.samples, sound.sample_rate)


def _tuned(scorer: FrameScorer, training: Recordings) -> Segmenter:
    """The scorer, cut at the threshold with the best F1 on the training recordings."""
    scores = [scorer(whole(one)) for one in training]

    def f1(threshold: float) -> float:
        found = ((one.duration_s, one.labels, _runs(own, threshold)) for one, own in zip(training, scores, strict=True))
        return frame_curve(found).at().f1

    best = max(np.quantile(np.concatenate(scores), np.linspace(0.3, 0.96, 23)), key=f1)
    return lambda sound: _runs(scorer(sound), best)


def _runs(scores: Floats, threshold: float) -> list[_Run]:
    return [_Run(*times_s) for times_s in (true_runs(scores >= threshold) * FRAME_S).tolist()]


def _f1(segmenter: Segmenter, recordings: Recordings) -> float:
    return frame_curve((one.duration_s, one.labels, segmenter(whole(one))) for one in recordings).at(0).f1


def _share_marked(segmenter: Segmenter, recordings: Recordings) -> float:
    marked_s = sum(found.end_s - found.start_s for one in recordings for found in segmenter(whole(one)))
    return marked_s / sum(one.duration_s for one in recordings)
