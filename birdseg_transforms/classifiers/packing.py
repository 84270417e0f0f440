"""From a user's model, its labels and its options to the one file that a lake keeps. No runtime is needed yet."""

import os
from collections import Counter
from typing import Any

import numpy as np

from birdseg_transforms import storage
from birdseg_transforms.analyser import BUILT_IN, CLASSIFIER, DICTIONARY
from birdseg_transforms.classifiers.names import listed_classes, read_lines
from birdseg_transforms.classifiers.options import DICTIONARY_PREFIX, ClassifierOptions
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.model_file import MAX_UNPACKED_BYTES, ModelFile


def classifier_file(options: ClassifierOptions, dictionary: bytes) -> ModelFile:
    """With `classifier_on_segments` it holds `dictionary` too, so that its rows do not depend on a lake's own."""
    url, labels_url = os.fspath(options.classifier or ""), options.classifier_labels or ""
    if storage.stat(url).size_bytes > MAX_UNPACKED_BYTES * 0.99:
        raise BirdsegError(f"{storage.canonical_uri(url)} is over 1 GB, the limit for a model")
    lines, listed = read_lines(labels_url), options.species_list
    if not lines:
        raise BirdsegError(f"{storage.canonical_uri(labels_url)} holds no labels")
    if repeated := [line for line, count in Counter(lines).items() if count > 1]:
        raise BirdsegError(f"{storage.canonical_uri(labels_url)} has the label {repeated[0][:80]!r} more than once")
    fields: dict[str, Any] = {
        "lines": lines,
        "listed": listed_classes(lines, read_lines(listed), storage.canonical_uri(listed)) if listed else None,
        "sample_rate": options.classifier_rate,
        "window_s": options.classifier_window and float(options.classifier_window),
        "hop_s": options.classifier_hop and float(options.classifier_hop),
        "activation": options.classifier_activation and str(options.classifier_activation),
        "threshold": float(options.threshold),
    }
    arrays = {"model": np.frombuffer(storage.read_bytes(url), np.uint8)}
    if options.classifier_on_segments:
        own = ModelFile.from_bytes(dictionary, DICTIONARY, BUILT_IN).arrays
        arrays |= {DICTIONARY_PREFIX + name: array for name, array in own.items()}
    return ModelFile(CLASSIFIER, fields, arrays)
