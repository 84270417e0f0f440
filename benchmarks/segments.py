"""The segmentation experiments: birdseg beside its baselines, in noise, across species, and with other w and Z."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.builtin import training_clips
from benchmarks.corpus import read_folder, whole, with_noise
from benchmarks.output import plot_lines, print_table
from benchmarks.segment_baselines import FrameScorer, baselines
from benchmarks.world import COLUMNS as WORLD_COLUMNS
from benchmarks.world import Recordings, Segmenter, World, share_marked
from birdseg_transforms.audio.labelled import Label, LabelledRecording
from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.method import SEGMENT_LABEL, Method
from birdseg_transforms.review.metrics import frame_curve
from birdseg_transforms.sampling import evenly_spaced
from birdseg_transforms.segmentation import adaptive
from birdseg_transforms.segmentation.dictionary import Dictionary
from birdseg_transforms.segmentation.mixture import unit_rows
from birdseg_transforms.segmentation.segments import FRAME_S, true_runs
from birdseg_transforms.segmentation.training.atoms import learn_atoms
from birdseg_transforms.segmentation.training.clips import bird_clips
from birdseg_transforms.segmentation.training.from_scratch import ATOMS, Schedule, train_on_atoms
from birdseg_transforms.segmentation.training.paper import train_paper
from birdseg_transforms.segmentation.training.scenes import SceneMaker
from birdseg_transforms.segmentation.training.sources import Sources
from birdseg_transforms.segmentation.training.train import train_dictionary

_SNRS_DB = (20, 10, 5, 0, -5, -10)
_SHORT_STEPS = 1_000
_SITES = 5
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
        shares = (f"{share_marked(segmenter, recordings):.1%}" for recordings in self.bird_free)
        in_field = (_f1(segmenter, recordings) for recordings in self.field.values())
        return [*in_field, self.close_f1(segmenter), self.close_f1(segmenter, 0), *shares]


def run(corpus: Path, output: Path) -> None:
    scoring, wider = _read_scoring(corpus), World(corpus)
    nips4b, finch = (read_folder(corpus / "train" / name) for name in ("nips4b", "finch"))
    segmenters: dict[str, Segmenter] = {f"birdseg, {m}": _with(Dictionary.default(m)) for m in Method}
    for name, scorer in baselines(bird_clips(nips4b + finch, complete_labels=True)).items():
        segmenters[name] = _tuned(scorer, (nips4b + finch)[::3])

    print_table("The wider world", ["", *WORLD_COLUMNS], ([name, *wider.row(one)] for name, one in segmenters.items()))
    print_table("Frame F1", ["", *_COLUMNS], ([name, *scoring.row(one)] for name, one in segmenters.items()))
    in_noise = {name: [scoring.close_f1(one, snr_db) for snr_db in _SNRS_DB] for name, one in segmenters.items()}
    print_table("Close birds in noise", ["", *(f"{s} dB" for s in _SNRS_DB)], ([n, *f] for n, f in in_noise.items()))
    plot_lines(output / "segments-in-noise.png", _SNRS_DB, in_noise, "Signal to noise, dB", "Frame F1, close birds")
    with patch.object(adaptive, "second_pass", lambda first_pass, _: first_pass):
        first_pass = [*wider.row(segmenters["birdseg, adaptive"]), *scoring.row(segmenters["birdseg, adaptive"])]
    print_table("Without the second pass", [*WORLD_COLUMNS, *_COLUMNS], [first_pass])
    print_table("Own dictionaries", ["Learned from", *_COLUMNS], _across_species(scoring, corpus, finch))
    print_table("Ten wrong verdicts", ["On", "marked before", "after", "birds kept"], _wrong_verdicts(scoring, corpus))
    print_table("The paper's w and Z", ["w", "Z", "close", "close, 0 dB"], _paper_sizes(scoring, finch))


def run_atoms(corpus: Path, output: Path) -> None:
    scoring, wider = _read_scoring(corpus), World(corpus)
    rows = ([name, *wider.row(one), *scoring.row(one)[:5]] for name, one in _short_trainings(corpus))
    print_table("What the dictionary gains", ["", *WORLD_COLUMNS, *_COLUMNS[:5]], rows)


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
    """A user's own dictionary. The finch is one recording; the robin is the clips that hold that species."""
    clips = read_folder(corpus / "train/nips4b")
    robin = (replace(one, labels=tuple(x for x in one.labels if x.name.startswith("Erithacus"))) for one in clips)
    sources = {
        "one finch recording": finch[:1],
        "robins": [one for one in robin if one.labels],
        "ten right verdicts on piha": _judged(scoring.field["piha"], wrong=False),
        "ten right verdicts on audiomoth": _judged(scoring.field["audiomoth"], wrong=False),
    }
    for name, recordings in sources.items():
        yield [name, *scoring.row(_with(train_dictionary(recordings)))]


def _wrong_verdicts(scoring: _Scoring, corpus: Path) -> Iterator[list[object]]:
    """Each site is one of the recordings with the most false segments. Birds kept is marked time on `field`."""
    default, birds = _with(Dictionary.default()), [one for folder in scoring.field.values() for one in folder]
    usual = share_marked(default, birds)
    for kind in ("frogs", "insects"):
        sites = sorted(read_folder(corpus / "world" / kind), key=lambda one: -len(default(whole(one))))[:_SITES]
        own = [_with(train_dictionary(_judged([site], wrong=True))) for site in sites]
        after = np.mean([share_marked(one, [site]) for one, site in zip(own, sites, strict=True)])
        kept = np.mean([share_marked(one, birds) for one in own]) / usual
        yield [kind, f"{np.mean([share_marked(default, [site]) for site in sites]):.1%}", f"{after:.1%}", f"{kept:.1%}"]


def _judged(recordings: Recordings, *, wrong: bool) -> list[LabelledRecording]:
    """Ten of the built-in dictionary's segments, spread evenly over the wrong ones or the right ones."""
    hits = [
        (one.name, Label(hit.start_s, hit.end_s, SEGMENT_LABEL, wrong=wrong))
        for one in recordings
        for hit in _with(Dictionary.default())(whole(one))
        if wrong != any(x.start_s < (hit.start_s + hit.end_s) / 2 < x.end_s for x in one.labels)
    ]
    labels = [tuple(label for name, label in evenly_spaced(hits, 10) if name == one.name) for one in recordings]
    return [replace(one, labels=own, partly_labelled=True) for one, own in zip(recordings, labels, strict=True) if own]


def _paper_sizes(scoring: _Scoring, finch: Recordings) -> Iterator[list[object]]:
    birds = bird_clips(finch, complete_labels=True)
    for frames, atoms in [(1, 10), (5, 10), (9, 10), (5, 2), (5, 40)]:
        segmenter = _with(Dictionary.of(train_paper(birds, atoms=atoms, frames=frames)))
        yield [frames, atoms, scoring.close_f1(segmenter), scoring.close_f1(segmenter, 0)]


def _short_trainings(corpus: Path) -> Iterator[tuple[str, Segmenter]]:
    schedule = Schedule(steps=_SHORT_STEPS, invented_birds=1_000, projection_scenes=100)
    sources = Sources(*training_clips(corpus / "train"), schedule.invented_birds)
    maker = SceneMaker(sources)
    learnt = learn_atoms((maker.make() for _ in range(schedule.atom_scenes)), ATOMS)
    noise = np.random.default_rng(0).standard_normal((len(learnt), learnt[0].size), np.float32)
    random = unit_rows(noise - noise.mean(axis=1, keepdims=True)).reshape(learnt.shape)
    for name, atoms in {"moVMF atoms": learnt, "random atoms": random, "no atoms": 0 * learnt}.items():
        for source in (*sources.others, *sources.invented_others, *sources.compressed):
            source.difficulty = 1
        scorer = train_on_atoms(SceneMaker(sources), atoms, schedule, lambda _: None)
        yield name, _with(Dictionary.of(scorer))


def _with(dictionary: Dictionary) -> Segmenter:
    return lambda sound: dictionary.segment(sound.samples, sound.sample_rate)


def _tuned(scorer: FrameScorer, training: Recordings) -> Segmenter:
    """The scorer, cut at the threshold with the best F1 on the training recordings."""
    scores = [scorer(whole(one)) for one in training]

    def f1(threshold: float) -> float:
        found = ((one.duration_s, one.labels, _runs(own, threshold)) for one, own in zip(training, scores, strict=True))
        return frame_curve(found).at().f1

    best = max(np.quantile(np.concatenate(scores), np.linspace(0.3, 0.96, 23)).tolist(), key=f1)
    return lambda sound: _runs(scorer(sound), best)


def _runs(scores: Floats, threshold: float) -> list[_Run]:
    return [_Run(*times_s) for times_s in (true_runs(scores >= threshold) * FRAME_S).tolist()]


def _f1(segmenter: Segmenter, recordings: Recordings) -> float:
    return frame_curve((one.duration_s, one.labels, segmenter(whole(one))) for one in recordings).at(0).f1
