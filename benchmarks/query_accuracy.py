"""Scoring search and discover, on lakes that were indexed without templates."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score, average_precision_score

from benchmarks.hits import hits_by_file
from benchmarks.output import print_table
from benchmarks.timing import BIRDSEG, process_cost
from benchmarks.world import NOT_BIRDS, stretches
from birdseg_transforms import discover, search
from birdseg_transforms.audio.labelled import LabelledRecording
from birdseg_transforms.labels import read_background, read_labelled
from birdseg_transforms.lake import Lake
from birdseg_transforms.phrases.bank import Phrase

Hits = Mapping[str, Sequence[Phrase]]

_TOP = 600
_WAV_BYTES_PER_S = 96_000


def run(corpus: Path, _: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        columns = ["", "AP, index", "AP, verified", "AMI of the types", "Notes a second", "Lake / WAV"]
        print_table("search and discover", columns, _rows(corpus.resolve(), Path(name)))


def _rows(corpus: Path, work: Path) -> Iterator[list[object]]:
    for name in ("phrases/bengalese-1", "phrases/bengalese-2", "phrases/zebra", "calls/species", "calls/ovenbirds"):
        folder, lake, is_wild = corpus / name, work / name, name.startswith("calls")
        others = [corpus / "world" / kind for kind in NOT_BIRDS if is_wild]
        process_cost([BIRDSEG, "index", folder / "test", *others, "--output", lake], cores=2)
        truth = read_labelled([folder / "test/labels.csv"], include_unlabelled=True)
        truth += [one for other in others for one in read_background(other)]
        precision = _stretch_precision if is_wild else _label_precision
        figures = []
        for index_only in (True, False):
            found = search(lake, folder / "train/four-examples.csv", top=_TOP, index_only=index_only)
            classes = {label.name for one in truth for label in one.labels} & {*found.labels}
            figures.append(float(np.mean([precision(truth, hits_by_file(found.hits), label) for label in classes])))
        yield [name, *figures, _agreement(truth, hits_by_file(discover(lake, top=100_000).members)), *_size(lake)]
    process_cost([BIRDSEG, "index", corpus / "world", "--output", work / "world"], cores=2)
    yield ["world", "", "", "", *_size(work / "world")]


def _stretch_precision(truth: Sequence[LabelledRecording], hits: Hits, name: str) -> float:
    own = ([hit for hit in hits[one.name] if hit.label == name] for one in truth)
    return float(average_precision_score(*np.hstack([stretches(*pair, name) for pair in zip(truth, own, strict=True)])))


def _label_precision(truth: Sequence[LabelledRecording], hits: Hits, name: str) -> float:
    """Each label goes to the best hit whose middle it holds. Labels without a hit count as missed."""
    right, scores = [], []
    for one in truth:
        free = [label for label in one.labels if label.name == name]
        for hit in (hit for hit in hits[one.name] if hit.label == name):
            holding = [label for label in free if 2 * label.start_s <= hit.start_s + hit.end_s <= 2 * label.end_s][:1]
            free = [label for label in free if label not in holding]
            right.append(bool(holding))
            scores.append(hit.score)
    recall = sum(right) / sum(label.name == name for one in truth for label in one.labels)
    return float(average_precision_score(right, scores) * recall) if recall else 0.0


def _agreement(truth: Sequence[LabelledRecording], members: Hits) -> float:
    """Between the labels' classes and the types that cover most of each."""
    pairs = []
    for one in truth:
        for label in one.labels:
            covered_ms = Counter({"": 1})
            for member in members[one.name]:
                shared_s = min(member.end_s, label.end_s) - max(member.start_s, label.start_s)
                covered_ms[member.label] += max(0, round(1000 * shared_s))
            pairs.append((label.name, covered_ms.most_common(1)[0][0]))
    return float(adjusted_mutual_info_score(*zip(*pairs, strict=True)))


def _size(lake: Path) -> list[str]:
    recordings = Lake.open(lake).read("recordings", ["duration_s", "note_count"]).to_pydict()
    audio_s, stored = sum(recordings["duration_s"]), sum(path.stat().st_size for path in lake.rglob("*.parquet"))
    return [f"{sum(recordings['note_count']) / audio_s:.1f}", f"{stored / audio_s / _WAV_BYTES_PER_S:.2%}"]
