"""Holding a classifier's windows against labels."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.audio.labelled import Label
from birdseg_transforms.lake import Lake, Table
from birdseg_transforms.lake.models import Model
from birdseg_transforms.review.lookup import class_spellings
from birdseg_transforms.review.metrics import Curve, NamedDetection, window_curves
from birdseg_transforms.windows import Windows


def species_named(lake: Lake, names: Iterable[str]) -> dict[str, str]:
    """The label in `species` for each of these names that has one. Case does not matter."""
    pairs = ((name, pair) for name, own in class_spellings(lake).items() for pair in own)
    labels = {name.casefold(): label for name, (table, label) in pairs if table is Table.SPECIES}
    return {name: labels[name.casefold()] for name in names if name.casefold() in labels}


def species_curves(
    found: Iterable[tuple[str, Sequence[NamedDetection]]],
    labels: Mapping[str, Sequence[Label]],
    names: Mapping[str, str],
    models: Mapping[str, Sequence[Model]],
    durations_s: Mapping[str, float],
) -> dict[str, Curve]:
    """A recording counts for a class only if a classifier of that class has analysed it. The mappings go by URI."""
    classifiers = {model.id: model for own in models.values() for model in own if model.table == Table.SPECIES}
    classes = {one: {*names.values()}.intersection(model.labels) for one, model in classifiers.items()}
    return window_curves(
        (
            [replace(label, name=names[label.name]) for label in labels[uri] if label.name in names],
            species,
            _windows(models[uri], classes, durations_s[uri]),
        )
        for uri, species in found
    )


def _windows(
    models: Sequence[Model], classes: Mapping[str, Collection[str]], duration_s: float
) -> dict[str, NDArray[np.float64]]:
    windows: dict[str, NDArray[np.float64]] = {}
    for model in (model for model in models if model.id in classes):
        own = Windows(model.details["window_s"], model.details["hop_s"])
        starts_s = own.starts_s(0, duration_s, duration_s)
        spans_s = np.column_stack([starts_s, np.minimum(starts_s + own.window_s, duration_s)])
        windows |= dict.fromkeys(classes[model.id], spans_s)
    return windows
