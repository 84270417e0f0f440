"""BirdNET without birdseg: python -m benchmarks.birdnet_peers loop|package MODEL LABELS FOLDER"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr
from ai_edge_litert.interpreter import Interpreter

from birdseg_transforms.audio.sound import Floats

RATE, WINDOW = 48_000, 144_000


def plain_loop(model: Path, paths: list[Path]) -> Iterator[Floats]:
    """Each file's scores, (windows, classes), from the whole file in memory."""
    interpreter = Interpreter(str(model), num_threads=1)
    interpreter.allocate_tensors()
    (source,), (sink,) = interpreter.get_input_details(), interpreter.get_output_details()
    for path in paths:
        samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
        samples, logits = samples.mean(axis=1), []
        samples = samples if rate == RATE else soxr.resample(samples, rate, RATE)
        for first in range(0, max(1, len(samples) - RATE + 1), WINDOW):
            window = samples[first : first + WINDOW]
            interpreter.set_tensor(source["index"], np.pad(window, (0, WINDOW - len(window)))[np.newaxis])
            interpreter.invoke()
            logits.append(interpreter.get_tensor(sink["index"])[0])
        yield 1 / (1 + np.exp(-np.array(logits)))


if __name__ == "__main__":
    peer, model, labels, folder = sys.argv[1], *map(Path, sys.argv[2:])
    if peer == "loop":
        print(sum(int((scores >= 0.25).sum()) for scores in plain_loop(model, sorted(folder.iterdir()))))
    else:
        import birdnet

        loaded = birdnet.load_custom("acoustic", "2.4", "tf", model, labels, library="litert", check_validity=False)
        print(len(loaded.predict(folder, n_workers=1, default_confidence_threshold=0.25).to_arrow_table()))
