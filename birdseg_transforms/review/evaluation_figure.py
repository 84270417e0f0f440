"""An evaluation as a figure of precision and recall."""

import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.review.evaluation import Evaluation, TableCurves
from birdseg_transforms.review.metrics import mean_scores

_MAX_LEGEND_CLASSES = 10
_LEGEND_BELOW: dict[str, Any] = {
    "loc": "upper center",
    "bbox_to_anchor": (0.5, -0.16),
    "ncols": 2,
    "frameon": False,
    "fontsize": "small",
}


def as_figure(evaluation: Evaluation, image_format: str) -> bytes:
    if not evaluation.segments:
        raise BirdsegError("--plot draws sweeps of precision and recall, which need labels and not only verdicts")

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


def _plot_sweep(axes: Axes, result: TableCurves, title: str) -> None:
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


def _plot_classes(axes: Axes, result: TableCurves) -> None:
    lines = [axes.plot(curve.right / curve.wanted, curve.right / curve.kept)[0] for curve in result.curves.values()]
    axes.set(title="Each class, over all thresholds", xlabel="Recall", ylabel="Precision")
    if len(lines) <= _MAX_LEGEND_CLASSES:
        for text in axes.legend(lines, list(result.curves), **_LEGEND_BELOW).get_texts():
            text.set_parse_math(False)
