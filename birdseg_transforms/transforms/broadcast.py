"""Models as side inputs."""

import os
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from birdseg_transforms.analyser import Analyser
from birdseg_transforms.indexing.models import Packed
from birdseg_transforms.storage import Url, canonical_uri, is_local
from birdseg_transforms.storage.uris import access_url
from birdseg_transforms.transforms.runners import runs_locally

# A PCollection has one element, which is any of the others.
ModelSource = Analyser | Url | PCollection[Any]


def model_source(pipeline: beam.Pipeline, model: Any, kind: str, number: int = 0) -> Any:
    """A PCollection whose one element `Packed.of` accepts."""
    if isinstance(model, PCollection):
        return model
    # Remote workers may not see a local file, and a signed URL has to stay out of their job graph.
    is_url = isinstance(model, str | os.PathLike) and not access_url(model)
    workers_read = is_url and (runs_locally(pipeline.options) or not is_local(model))
    element = canonical_uri(model) if workers_read else Packed.of(model, kind)
    return pipeline | f"Name {kind} {number}" >> beam.Create([element], reshuffle=False).with_output_types(Any)
