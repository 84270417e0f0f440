"""The phrase experiments of Kaewtip et al. and ours: python -m benchmarks.phrases --corpus FOLDER"""

import argparse
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields, replace
from itertools import chain
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.corpus import read_folder, whole, with_noise
from benchmarks.output import plot_lines, print_table
from benchmarks.phrase_baselines import Detector, Heard, cross_correlation, cut_and_verify, loudness, tonality
from benchmarks.world import Calls
from birdseg_transforms.audio.labelled import Label, LabelledRecording
from birdseg_transforms.labels import read_labelled
from birdseg_transforms.method import Method
from birdseg_transforms.phrases.bank import Phrase, TemplateBank
from birdseg_transforms.phrases.training import train_templates
from birdseg_transforms.phrases.training.recipe import Recipe
from birdseg_transforms.review.metrics import match_to_labels, mean_eer, mean_scores, phrase_curves
from birdseg_transforms.units import HOUR_S

SNRS_DB = (20, 10, 0, -10)
RSECS = (0.1, 0.2, 0.3, 0.5, 0.7, 1.0)
REVIEWED_HITS = 20
_CALLS = ("species", "ovenbirds")

Results = list[tuple[Sequence[Label], list[Phrase]]]


class PhraseSet:
    def __init__(self, folder: Path, noises: Sequence[LabelledRecording], snrs_db: Iterable[int]) -> None:
        self.train = read_folder(folder / "train")
        four = read_labelled([folder / "train/four-examples.csv"])
        self.four = [LabelledRecording.in_memory(whole(one), one.labels, one.name) for one in four]
        test = read_folder(folder / "test")
        self.test = _heard(test)
        self.noisy = {snr_db: _heard(with_noise(test, noises, snr_db)) for snr_db in snrs_db}

    def detectors(self) -> dict[str, Detector]:
        adaptive, paper = (train_templates(self.train, method=m, complete_labels=True).bank for m in Method)
        heard = _heard(self.train)
        return {
            "adaptive": _detector(adaptive),
            "paper": _detector(paper),
            "energy cuts": cut_and_verify(loudness, paper, heard),
            "entropy cuts": cut_and_verify(tonality, paper, heard),
            "cross-correlation": cross_correlation(heard),
        }


def run(corpus: Path, output: Path) -> None:
    weather = read_folder(corpus / "noise/weather")
    folders = sorted(folder for folder in (corpus / "phrases").iterdir() if folder.name != "wild")
    finches, wild = (
        [PhraseSet(folder, weather, SNRS_DB) for folder in folders],
        PhraseSet(corpus / "phrases/wild", [], ()),
    )
    shots = [f"{name} {figure}, {count}" for count in (4, 1) for name in _CALLS for figure in ("AP", "F1")]
    print_table("Wild calls from a few examples", ["detector", *shots], _wild_calls(corpus))
    _compare(finches, wild, output)
    print_table("False detections for each class and hour, from 4 examples", *_false_detections(finches, corpus))
    print_table("One round of verdicts on wild calls", ["trained on", "EER", "F1"], _verdicts(wild))
    header = ["added", "finch EER", "finch F1", "EER, 0 dB", "EER, 4 examples", "F1, 4 examples", "wild EER", "wild F1"]
    print_table("Departures from the paper, added in turn", header, _departures(finches, wild))


def _wild_calls(corpus: Path) -> Iterator[list[object]]:
    def trained(method: Recipe) -> Callable[[list[LabelledRecording]], Detector]:
        return lambda examples: _detector(train_templates(examples, method=method).bank)

    default, sets = Recipe.of(Method.ADAPTIVE), [Calls(corpus, name) for name in _CALLS]
    trainers: dict[str, Callable[[list[LabelledRecording]], Detector]] = {
        "adaptive": trained(default),
        "without vectors": trained(replace(default, vectors=False)),
        "without snippets": trained(replace(default, snippets=False)),
        "cross-correlation": lambda examples: cross_correlation(_heard(examples)),
    }
    for name, train in trainers.items():
        figures = (calls.figures(train(calls.examples(only_one=one))) for one in (False, True) for calls in sets)
        yield [name, *chain.from_iterable(figures)]


def _compare(finches: Sequence[PhraseSet], wild: PhraseSet, output: Path) -> None:
    trained, wild_detectors = [one.detectors() for one in finches], wild.detectors()
    rows, by_noise, by_rsec = [], {}, {}
    for name, wild_detector in wild_detectors.items():
        pairs = [(own[name], one) for own, one in zip(trained, finches, strict=True)]
        clean = [_results(detect, one.test) for detect, one in pairs]
        by_rsec[name] = [_figures(clean, rsec)[0] for rsec in RSECS]
        by_noise[name] = [_figures([_results(detect, one.noisy[snr]) for detect, one in pairs])[0] for snr in SNRS_DB]
        rows.append([name, *_figures(clean), *by_noise[name], *_figures([_results(wild_detector, wild.test)])])
    noise_header = [f"EER, {snr_db} dB" for snr_db in SNRS_DB]
    print_table("Phrases", ["detector", "finch EER", "finch F1", *noise_header, "wild EER", "wild F1"], rows)
    print_table("Finch EER by RSEC", ["detector", *map(str, RSECS)], ([name, *row] for name, row in by_rsec.items()))
    plot_lines(output / "phrases-noise.png", SNRS_DB, by_noise, "signal-to-noise ratio, dB", "finch EER")
    plot_lines(output / "phrases-rsec.png", RSECS, by_rsec, "boundary error allowed (RSEC)", "finch EER")


def _false_detections(finches: Sequence[PhraseSet], corpus: Path) -> tuple[list[str], list[list[object]]]:
    """Finch templates on audio that holds no finch."""
    sources = {
        "other birds": ["field/audiomoth", "field/nips4b", "field/piha", "field/close-hermit", "train/nips4b"],
        "weather and insects": ["noise/weather"],
        "other sounds": ["noise/other", "train/noise"],
    }
    audio = {
        name: [one for path in paths for one in _heard(read_folder(corpus / path))] for name, paths in sources.items()
    }
    hours = {name: sum(one.duration_s for one in heard) / HOUR_S for name, heard in audio.items()}
    rows: list[list[object]] = []
    for method in Method:
        banks = [train_templates(one.four, method=method).bank for one in finches]
        classes = sum(len(bank.labels) for bank in banks)
        counts = {name: sum(len(_detector(bank, 0.5)(one)) for bank in banks for one in audio[name]) for name in audio}
        rates = [counts[name] / hours[name] for name in audio] + [sum(counts.values()) / sum(hours.values())]
        rows.append([method, *(f"{rate / classes:.1f}" for rate in rates)])
    return ["method", *(f"{name} ({60 * hours[name]:.0f} min)" for name in audio), "all"], rows


def _verdicts(wild: PhraseSet) -> Iterator[list[object]]:
    """The best hits of each class in the training folder are judged by its labels, as a reader of the report would."""
    bank = train_templates(wild.four).bank
    yield ["4 examples", *_figures([_results(_detector(bank), wild.test)])]
    hits = []
    for recording, (labels, phrases) in zip(wild.train, _results(_detector(bank), _heard(wild.train)), strict=True):
        for name in bank.labels:
            own = [phrase for phrase in phrases if phrase.label == name]
            rights = match_to_labels(own, [label for label in labels if label.name == name])
            hits += [(phrase, right, recording.name) for phrase, right in zip(own, rights, strict=True)]
    hits.sort(key=lambda hit: -hit[0].score)
    marks = {one.name: [*one.labels] for one in wild.four}
    for name in bank.labels:
        for hit, right, recording_name in [hit for hit in hits if hit[0].label == name][:REVIEWED_HITS]:
            verdict = Label(hit.start_s, hit.end_s, name, hit.low_hz, hit.high_hz, wrong=not right)
            marks.setdefault(recording_name, []).append(verdict)
    bank = train_templates(
        [replace(one, labels=tuple(marks[one.name])) for one in wild.train if one.name in marks]
    ).bank
    yield [f"and {REVIEWED_HITS} verdicts for each class", *_figures([_results(_detector(bank), wild.test)])]


def _departures(finches: Sequence[PhraseSet], wild: PhraseSet) -> Iterator[list[object]]:
    names = [field.name for field in fields(Recipe)]
    for count, name in enumerate(["the paper", *names]):
        recipe = Recipe(*(index < count for index in range(len(names))))
        clean, noisy, few = [], [], []
        for one in [*finches, wild]:
            detect = _detector(train_templates(one.train, method=recipe, complete_labels=True).bank)
            clean.append(_results(detect, one.test))
            if one is not wild:
                noisy.append(_results(detect, one.noisy[0]))
                few.append(_results(_detector(train_templates(one.four, method=recipe).bank), one.test))
        yield [name, *_figures(clean[:-1]), _figures(noisy)[0], *_figures(few), *_figures(clean[-1:])]


def _heard(recordings: Iterable[LabelledRecording]) -> list[Heard]:
    return [Heard.of(recording) for recording in recordings]


def _detector(bank: TemplateBank, threshold: float = 0) -> Detector:
    return lambda heard: bank.join(bank.detect_shard(shard, threshold) for shard in heard.shards)


def _results(detect: Detector, recordings: Iterable[Heard]) -> Results:
    return [(one.labels, detect(one)) for one in recordings]


def _figures(sets: Sequence[Results], rsec: float = 0.5) -> list[float]:
    """EER and F1: means over classes, then over sets."""
    curves = [phrase_curves(results, rsec).values() for results in sets]
    figures: list[float] = np.mean([(mean_eer(own), mean_scores(own).f1) for own in curves], axis=0).tolist()
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--output", type=Path, default=Path("docs/images"), help="the folder for the plots")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        run(arguments.corpus, arguments.output)
