"""An evaluation as JSON, as tables and as a figure."""

import io
from collections.abc import Iterator
from dataclasses import asdict
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.review.calibration import CONFIDENCE, Estimate
from birdseg_transforms.review.evaluation import Evaluation, Result
from birdseg_transforms.review.judged_hits import JudgedClass, JudgedHits
from birdseg_transforms.review.metrics import FRAME_S, Scores, best_threshold, mean_eer, mean_scores
from birdseg_transforms.text import one_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMAT_VERSION = 1
_MAX_LEGEND_CLASSES = 10
_LEGEND_BELOW: dict[str, Any] = {
    "loc": "upper center",
    "bbox_to_anchor": (0.5, -0.16),
    "ncols": 2,
    "frameon": False,
    "fontsize": "small",
}


def as_json(evaluation: Evaluation) -> dict[str, Any]:
    phrases = evaluation.phrases
    return {
        "format_version": FORMAT_VERSION,
        "recordings": evaluation.recordings,
        "duration_s": evaluation.duration_s,
        "labels": evaluation.labels,
        "segments": evaluation.segments and {"frame_s": FRAME_S, **_summary(evaluation.segments)},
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


def _by_class(result: Result) -> dict[str, Any]:
    return {"eer": mean_eer(result.curves.values()), **_summary(result), "classes": _classes(result)}


def _summary(result: Result) -> dict[str, Any]:
    def at(threshold: float) -> dict[str, float]:
        return {"threshold": threshold, **mean_scores(result.curves.values(), threshold)._asdict()}

    return {
        **at(result.threshold),
        "indexed_threshold": result.indexed_threshold,
        "recommended_threshold": result.recommended_threshold,
        "sweep": [at(threshold) for threshold in result.sweep],
    }


def _classes(result: Result) -> list[dict[str, Any]]:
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
        yield from _sweep_table(f"Segments, over frames of {FRAME_S * 1000:g} ms", evaluation.segments)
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
    return "{} ({}-{})".format(*("none" if one is None else f"{one:.2f}" for one in estimate)) if estimate else "-"


def _class_tables(result: Result, how: str, unit: str) -> Iterator[RenderableType]:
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


def _sweep_table(title: str, result: Result) -> Iterator[RenderableType]:
    yield Text(title, "bold")
    table = _table("Threshold", "Precision", "Recall", "F1", "")
    remarks = {result.threshold: "", result.recommended_threshold: "recommended"}
    for threshold in result.sweep:
        scores = (f"{score:.3f}" for score in mean_scores(result.curves.values(), threshold))
        table.add_row(f"{threshold:.2f}", *scores, remarks.get(threshold), style="bold" * (threshold in remarks))
    yield table


def _table(first: str, *others: str) -> Table:
    table = Table(box=box.SIMPLE, pad_edge=False, collapse_padding=True)
    table.add_column(first, overflow="fold")
    for heading in others:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def as_figure(evaluation: Evaluation, image_format: str) -> bytes:
    if not evaluation.segments:
        raise BirdsegError("--plot draws sweeps of precision and recall, which need labels and not only verdicts")
    # Importing matplotlib takes longer than most evaluations.
    from matplotlib.figure import Figure

    by_class = [result for result in (evaluation.phrases, evaluation.species) if result]
    panels = 1 + 2 * len(by_class)
    figure = Figure(figsize=(4.6 * panels, 4.8), layout="constrained")
    axes = figure.subplots(1, panels, squeeze=False)[0]
    _plot_sweep(axes[0], evaluation.segments, "Segments, over frames")
    for result, sweep, classes in zip(by_class, axes[1::2], axes[2::2], strict=True):
        _plot_sweep(sweep, result, f"{result.table.title()}, mean over classes")
        _plot_classes(classes, result)
    for panel in axes:
        panel.set(xlim=(0, 1), ylim=(0, 1.02))
        panel.spines[["top", "right"]].set_visible(False)
    image = io.BytesIO()
    figure.savefig(image, format=image_format, dpi=150)
    return image.getvalue()


def _plot_sweep(axes: "Axes", result: Result, title: str) -> None:
    thresholds = np.linspace(result.indexed_threshold, 1, 100, endpoint=False)
    scores = [mean_scores(result.curves.values(), threshold) for threshold in thresholds]
    axes.plot(thresholds, scores, label=["Precision", "Recall", "F1"])
    recommended = result.recommended_threshold
    axes.axvline(recommended, color="0.3", linestyle=":", label=f"Recommended: {recommended:g}")
    if result.indexed_threshold:
        axes.axvspan(0, result.indexed_threshold, color="0.93")
        axes.text(result.indexed_threshold / 2, 0.5, "Not in the lake", ha="center", va="center", rotation=90)
    axes.set(title=title, xlabel="Threshold")
    axes.legend(**_LEGEND_BELOW)


def _plot_classes(axes: "Axes", result: Result) -> None:
    lines = [axes.plot(curve.right / curve.wanted, curve.right / curve.kept)[0] for curve in result.curves.values()]
    axes.set(title="Each class, over all thresholds", xlabel="Recall", ylabel="Precision")
    if len(lines) <= _MAX_LEGEND_CLASSES:
        for text in axes.legend(lines, list(result.curves), **_LEGEND_BELOW).get_texts():
            text.set_parse_math(False)
