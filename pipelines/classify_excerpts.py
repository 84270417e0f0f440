"""Your own ONNX model as a step: it hears each note, and its best class is written as a line of JSON.

python pipelines/classify_excerpts.py --input ARCHIVE --model FILE --rate HZ --seconds S --output PREFIX [Beam options]

The model takes (batch, samples) and gives (batch, classes). Workers read it themselves, so on a cluster give its URL.
"""

import argparse
import json
from collections.abc import Iterable, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.ml.inference.base import KeyedModelHandler, ModelHandler, PredictionResult, RunInference

from birdseg_transforms import ExtractExcerpts, MatchRecordings, storage
from birdseg_transforms.onnx_runtime import onnx_session
from birdseg_transforms.transforms import NoteRow
from birdseg_transforms.transforms.runners import pipeline_options


class OnnxHandler(ModelHandler[Any, Any, Any]):
    """Any other handler that takes numpy arrays will do, such as those that Beam has for PyTorch and TensorFlow."""

    def __init__(self, url: str) -> None:
        super().__init__(max_batch_size=64)
        self._url = url

    def load_model(self) -> Any:
        return onnx_session(storage.read_bytes(self._url))

    def run_inference(self, batch: Sequence[Any], model: Any, inference_args: Any = None) -> Iterable[Any]:
        outputs = model.run(None, {model.get_inputs()[0].name: np.stack(batch)})[0]
        return map(PredictionResult, batch, outputs, strict=True)


def best_class(note: NoteRow, result: PredictionResult) -> str:
    outputs = np.asarray(result.inference)
    place = {name: getattr(note, name) for name in ("note_id", "uri", "start_s", "end_s", "start_time")}
    return json.dumps({**place, "class": int(outputs.argmax()), "output": float(outputs.max())})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for option, kind in (("input", str), ("model", str), ("rate", int), ("seconds", float), ("output", str)):
        parser.add_argument(f"--{option}", type=kind, required=True)
    args, beam_flags = parser.parse_known_args()

    with beam.Pipeline(options=pipeline_options(beam_flags)) as pipeline:
        (
            pipeline
            | MatchRecordings(args.input)
            | ExtractExcerpts("notes", sample_rate=args.rate, length_s=args.seconds)
            | RunInference(KeyedModelHandler(OnnxHandler(args.model)))
            | beam.MapTuple(best_class)
            | beam.io.WriteToText(args.output, ".jsonl")
        )
