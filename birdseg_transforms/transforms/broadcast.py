"""Models as side inputs."""

import os
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import TestOptions
from apache_beam.pvalue import PCollection

from birdseg_transforms.analyser import CUSTOM, Analyser
from birdseg_transforms.classifiers.options import ClassifierOptions
from birdseg_transforms.indexing.models import Packed
from birdseg_transforms.lake.layout import MODEL_FILES
from birdseg_transforms.model_file import ModelFile
from birdseg_transforms.storage import Url, canonical_uri, exists, is_local, join, write_bytes
from birdseg_transforms.storage.uris import access_url
from birdseg_transforms.transforms.runners import runs_locally

# A PCollection has one element, which is any of the others.
ModelSource = Analyser | Url | PCollection[Any]


def model_source(pipeline: beam.Pipeline, model: Any, kind: str, number: int = 0, lake_uri: str | None = None) -> Any:
    """A PCollection whose one element `Packed.of` accepts. A model too large for a job's graph is put into the lake."""
    if isinstance(model, PCollection):
        return model
    is_url, is_here = isinstance(model, str | os.PathLike), runs_locally(pipeline.options)
    # Remote workers may not see a local file, and a signed URL has to stay out of their job graph.
    if is_url and kind != CUSTOM and not access_url(model) and (is_here or not is_local(model)):
        element: Any = canonical_uri(model)
    elif isinstance(model, ClassifierOptions) and (
        is_here or all(not is_local(url) and not access_url(url) for url in model.urls)
    ):
        element = model
    else:
        element = Packed.of(model, kind)
        if element.is_large and lake_uri and not is_here:
            uri = join(lake_uri, MODEL_FILES, ModelFile.from_bytes(element.data, kind, element.source).id)
            if not pipeline.options.view_as(TestOptions).dry_run and not exists(uri):
                write_bytes(uri, element.data)
            element = element.stored_at(uri)
    return pipeline | f"Name {kind} {number}" >> beam.Create([element], reshuffle=False).with_output_types(Any)
