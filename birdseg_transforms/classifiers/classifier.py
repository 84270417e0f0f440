"""The model that fills the table `species`. Its windows and scores are those of BirdNET-Analyzer 2.4."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, softmax

from birdseg_transforms.analyser import CLASSIFIER, DICTIONARY, Analyser
from birdseg_transforms.audio.shards import Shard
from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.audio.spectrogram import Grid
from birdseg_transforms.classifiers.names import names_of
from birdseg_transforms.classifiers.options import DICTIONARY_PREFIX, MAX_WINDOW_S, Activation
from birdseg_transforms.classifiers.runtimes import class_output, load_runtime
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.method import DEFAULT_THRESHOLD, Method
from birdseg_transforms.model_file import ModelFile
from birdseg_transforms.segmentation.dictionary import Dictionary
from birdseg_transforms.windows import Windows

_BIRDNET_RATE, _BIRDNET_SAMPLES = 48_000, 144_000
_FEWEST_SAMPLES = 64
# As BirdNET 2.4 takes on one core. A model of another size is taken to differ in proportion.
_BIRDNET_WINDOW_COST_S, _BIRDNET_BYTES = 0.022, 52e6


@dataclass(frozen=True, slots=True)
class Species:
    """One class in one window."""

    label: str
    scientific_name: str | None
    start_s: float
    end_s: float
    score: float


class Classifier(Analyser):
    table: ClassVar[str] = "species"
    row_type: ClassVar[type] = Species

    def __init__(self, file: ModelFile, source: str) -> None:
        fields, self.file, self._source = file.fields, file, source
        self._runtime = load_runtime(file.arrays["model"].tobytes(), source)
        self._rate, self._length = self._rate_and_length(fields["sample_rate"], fields["window_s"])
        window_s = self._length / self._rate
        self._windows = Windows(window_s, fields["hop_s"] or window_s)
        self._activation = Activation(fields["activation"] or Activation.SIGMOID)
        names = names_of(fields["lines"])
        self._listed = np.array(fields["listed"] or range(len(names)), np.intp)
        self._names = [names[number] for number in self._listed]
        self._output = self._checked_output(len(names), fields["activation"])
        own = {name.removeprefix(DICTIONARY_PREFIX): one for name, one in file.arrays.items() if name != "model"}
        self._dictionary = (
            Dictionary.from_file(ModelFile(DICTIONARY, {"method": Method.ADAPTIVE}, own), source) if own else None
        )

    @classmethod
    def from_bytes(cls, data: bytes, source: str) -> Self:
        try:
            return cls(ModelFile.from_bytes(data, CLASSIFIER, source), source)
        except (IndexError, KeyError, TypeError, ValueError) as error:
            raise BirdsegError(f"{source} is a damaged {CLASSIFIER}") from error

    @property
    def labels(self) -> Sequence[str]:
        return [name.label for name in self._names]

    @property
    def sample_rates(self) -> tuple[int, ...]:
        return (self._rate,)

    @property
    def grids(self) -> tuple[Grid, ...]:
        return self._dictionary.grids if self._dictionary else ()

    @property
    def cost(self) -> float:
        return _BIRDNET_WINDOW_COST_S * self.file.arrays["model"].size / _BIRDNET_BYTES / self._windows.hop_s

    @property
    def details(self) -> Mapping[str, Any]:
        return {
            "sample_rate": self._rate,
            **self._windows._asdict(),
            "activation": self._activation.value,
            "on_segments": bool(self._dictionary),
            "threshold": self.file.fields["threshold"],
            "scientific_names": [name.scientific_name for name in self._names],
        }

    def detect_shard(self, shard: Shard, threshold: float) -> list[Species]:
        samples, found = shard.waveforms[self._rate], []
        known_s = shard.origin_s + len(samples) / self._rate
        starts_s = self._windows.starts_s(shard.start_s, shard.end_s, known_s)
        for start_s in self._with_birds(starts_s, shard, known_s).tolist():
            window = samples[round((start_s - shard.origin_s) * self._rate) :][: self._length]
            scores = self._scores(np.pad(window, (0, self._length - len(window))))[self._listed]
            end_s = round(min(start_s + self._windows.window_s, known_s), 6)
            for number in np.flatnonzero(scores >= threshold):
                label, scientific_name = self._names[number]
                found.append(Species(label, scientific_name, start_s, end_s, round(scores.item(number), 4)))
        return found

    def _with_birds(self, starts_s: np.ndarray, shard: Shard, known_s: float) -> np.ndarray:
        """A window that reaches into the next shard is kept, as that shard's segments are not known yet."""
        if not self._dictionary:
            return starts_s
        segments = self._dictionary.detect_shard(shard, DEFAULT_THRESHOLD)
        ends_s = np.minimum(starts_s + self._windows.window_s, known_s)
        begun = np.searchsorted([one.start_s for one in segments], ends_s)
        ended = np.searchsorted([one.end_s for one in segments], starts_s, "right")
        return np.asarray(starts_s[(begun > ended) | (ends_s > shard.end_s + 0.01)])

    def _scores(self, window: Floats) -> Floats:
        values = np.nan_to_num(self._runtime.outputs(window)[self._output], nan=-1e9)
        if self._activation is Activation.NONE:
            return np.asarray(values.clip(0, 1))
        return np.asarray(softmax(values) if self._activation is Activation.SOFTMAX else expit(values))

    def _rate_and_length(self, rate: int | None, window_s: float | None) -> tuple[int, int]:
        samples = self._runtime.samples
        if samples and samples < _FEWEST_SAMPLES:
            raise BirdsegError(f"{self._source} is no model of audio: it takes only {samples} values")
        if not rate and not (samples and window_s) and samples != _BIRDNET_SAMPLES:
            raise BirdsegError(f"{self._source} is not shaped like BirdNET 2.4: give its --classifier-rate")
        if not samples and not window_s:
            raise BirdsegError(f"{self._source} takes any length of audio: give a --classifier-window")
        rate = rate or (round(samples / window_s) if samples and window_s else _BIRDNET_RATE)
        length = round(rate * window_s) if window_s else samples or 0
        if samples not in (None, length) or not 0.01 <= length / rate <= MAX_WINDOW_S:
            taken = samples or length
            raise BirdsegError(
                f"{self._source} takes {taken:,} samples, which at {rate:,} Hz is {taken / rate:g} s: "
                f"check --classifier-rate and --classifier-window. A window may be {MAX_WINDOW_S} s"
            )
        return rate, length

    def _checked_output(self, classes: int, activation: str | None) -> str:
        """Found by running the model on faint and on loud noise."""
        if self._runtime.sizes:  # TFLite prints a line of its own when it first runs.
            self._require_fitting_labels(self._runtime.sizes, classes)
        noise = np.random.default_rng(0).uniform(-1, 1, self._length).astype(np.float32)
        try:
            outputs, loud = self._runtime.outputs(noise * np.float32(0.01)), self._runtime.outputs(noise)
        except Exception as error:
            raise BirdsegError(f"{self._source} does not run: {str(error).strip().splitlines()[0]:.200}") from error
        self._require_fitting_labels([len(values) for values in outputs.values()], classes)
        if not (name := class_output(outputs, classes)):
            raise BirdsegError(f"{self._source} has several outputs that may be its classes: name the right one logits")
        if not np.isfinite(outputs[name]).any():
            raise BirdsegError(f"{self._source} gives no numbers: all its outputs are NaN or infinite")
        are_scores = all(one[name].min() >= 0 and one[name].max() <= 1 for one in (outputs, loud))
        # A second sigmoid would lift every class above 0.5, and report them all.
        if are_scores and not activation:
            raise BirdsegError(
                f"{self._source} seems to give scores from 0 to 1: give --classifier-activation none, or else sigmoid"
            )
        if activation == Activation.NONE and not are_scores:
            raise BirdsegError(f"{self._source} gives values outside 0 to 1: give another --classifier-activation")
        return name

    def _require_fitting_labels(self, sizes: Sequence[int], classes: int) -> None:
        if classes not in sizes:
            counts = " or ".join(f"{size:,}" for size in sizes)
            raise BirdsegError(f"{self._source} has {counts} outputs, but --classifier-labels has {classes:,} lines")
