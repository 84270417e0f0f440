"""An evaluation as JSON and as tables."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import groupby
from operator import attrgetter
from typing import Any

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from birdseg_transforms.review.calibration import CONFIDENCE, Estimate
from birdseg_transforms.review.evaluation import Evaluation, TableCurves
from birdseg_transforms.review.judged_hits import JudgedClass, JudgedHits
from birdseg_transforms.review.metrics import SCORING_FRAME_S, Scores, best_threshold, mean_eer, mean_scores
from birdseg_transforms.text import one_line

FORMAT_VERSION = 1


def as_json(evaluation: Evaluation) -> dict[str, Any]:
    phrases = evaluation.phrases
    return {
        "format_version": FORMAT_VERSION,
        "recordings": evaluation.recordings,
        "duration_s": evaluation.duration_s,
        "labels": evaluation.labels,
        "segments": evaluation.segments and {"frame_s": SCORING_FRAME_S, **_summary(evaluation.segments)},
        "phrases": phrases and {"rsec": evaluation.rsec, **_by_class(phrases)},
        "species": evaluation.species and _by_class(evaluation.species),
        "verdicts": evaluation.judged and _verdicts(evaluation.judged),
        "notes": evaluation.notes,
    }


def _verdicts(judged: JudgedHits) -> dict[str, Any]:
    def cells(one: JudgedClass) -> dict[str, Any]:
        values = asdict(one) | {"precision": one.precision}
        return {name: value._asdict() if isinstance(value, Estimate) else value for name, value in values.items()}

    classes = list(map(cells, judged.classes))
    return {"wanted_precision": judged.wanted_precision, "confidence": CONFIDENCE, "classes": classes}


def _by_class(result: TableCurves) -> dict[str, Any]:
    return {"eer": mean_eer(result.curves.values()), **_summary(result), "classes": _classes(result)}


def _summary(result: TableCurves) -> dict[str, Any]:
    def at(threshold: float) -> dict[str, float]:
        return {"threshold": threshold, **mean_scores(result.curves.values(), threshold)._asdict()}

    return {
        **at(result.threshold),
        "indexed_threshold": result.indexed_threshold,
        "recommended_threshold": result.recommended_threshold,
        "sweep": [at(threshold) for threshold in result.sweep],
    }


def _classes(result: TableCurves) -> list[dict[str, Any]]:
    return [
        {
            "label": label,
            "labelled": curve.wanted,
            "found": curve.counts(result.threshold)[0],
            **curve.at(result.threshold)._asdict(),
            "eer": curve.eer,
            "recommended_threshold": best_threshold([curve], result.indexed_threshold),
        }
        for label, curve in result.curves.items()
    ]


def as_tables(evaluation: Evaluation) -> Iterator[RenderableType]:
    if evaluation.segments:
        yield Text(
            f"Labels: {evaluation.labels:,}   Recordings: {evaluation.recordings:,}   "
            f"Audio: {evaluation.duration_s / 60:,.1f} min\n"
        )
        yield from _sweep_table(f"Segments, over frames of {SCORING_FRAME_S * 1000:g} ms", evaluation.segments)
    if phrases := evaluation.phrases:
        yield from _class_tables(phrases, f"RSEC {evaluation.rsec:g}", "Labels")
    if evaluation.species:
        yield from _class_tables(evaluation.species, "over windows", "Windows")
    if evaluation.judged:
        yield from _verdict_tables(evaluation.judged)
    notes = Table.grid(padding=(0, 1))
    notes.add_column()
    notes.add_column(overflow="fold")
    for note in evaluation.notes:
        notes.add_row("-", Text(note))
    yield notes


def _verdict_tables(judged: JudgedHits) -> Iterator[RenderableType]:
    for (name, threshold), classes in groupby(judged.classes, attrgetter("table", "threshold")):
        yield Text(f"{name.title()}, by verdicts. The ranges hold the truth {CONFIDENCE:.0%} of the time", "bold")
        estimates = (
            f"Precision of all\nhits from {threshold:g}",
            f"Threshold for\nprecision {judged.wanted_precision:g}",
        )
        table = _table("Class", "Right", "Wrong", "Precision\nof these", *estimates)
        for one in classes:
            counts = f"{one.right:,}", f"{one.wrong:,}", f"{one.precision:.3f}"
            table.add_row(
                Text(one_line(one.label)), *counts, _range(one.estimated_precision), _range(one.wanted_threshold)
            )
        yield table


def _range(estimate: Estimate | None) -> str:
    if not estimate or estimate.low is None:
        return "none" if estimate else "-"
    value, low, high = ("none" if one is None else f"{one:.2f}" for one in estimate)
    return f"{value} (from {low})" if estimate.high is None else f"{value} ({low}-{high})"


def _class_tables(result: TableCurves, how: str, unit: str) -> Iterator[RenderableType]:
    yield Text(f"{result.table.title()} at threshold {result.threshold:g}, {how}", "bold")
    table = _table("Class", unit, "Found", "Precision", "Recall", "F1", "EER", "Best at")
    for row in _classes(result):
        figures = (f"{row[name]:.3f}" for name in (*Scores._fields, "eer"))
        counts = f"{row['labelled']:,}", f"{row['found']:,}"
        table.add_row(Text(one_line(row["label"])), *counts, *figures, f"{row['recommended_threshold']:.2f}")
    means = (*mean_scores(result.curves.values(), result.threshold), mean_eer(result.curves.values()))
    table.add_section()
    table.add_row("Mean", "", "", *(f"{mean:.3f}" for mean in means), style="bold")
    yield table
    yield from _sweep_table(f"{result.table.title()}, mean over classes", result)


def _sweep_table(title: str, result: TableCurves) -> Iterator[RenderableType]:
    yield Text(title, "bold")
    table = _table("Threshold", "Precision", "Recall", "F1", "")
    remarks = {result.threshold: "", result.recommended_threshold: "recommended"}
    for threshold in result.sweep:
        scores = (f"{score:.3f}" for score in mean_scores(result.curves.values(), threshold))
        table.add_row(
            f"{threshold:.2f}", *scores, remarks.get(threshold), style=("bold" if threshold in remarks else "")
        )
    yield table


def _table(first: str, *others: str) -> Table:
    table = Table(box=box.SIMPLE, pad_edge=False, collapse_padding=True)
    table.add_column(first, overflow="fold")
    for heading in others:
        table.add_column(heading, justify="right", no_wrap=True)
    return table
