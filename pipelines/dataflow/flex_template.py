"""What Dataflow's launcher runs. It passes each parameter of metadata.json as `--name=value`, among its own options."""

import argparse
import json
import re
from dataclasses import fields
from types import NoneType
from typing import get_args

import apache_beam as beam

from birdseg_transforms import IndexArchive
from birdseg_transforms.classifiers.options import ClassifierOptions
from birdseg_transforms.indexing.settings import Settings
from birdseg_transforms.transforms.runners import pipeline_options

parser = argparse.ArgumentParser(allow_abbrev=False, argument_default=argparse.SUPPRESS)
parser.add_argument("--input", dest="inputs", required=True)
parser.add_argument("--output", required=True)
parser.add_argument("--dictionary")
parser.add_argument("--templates", type=re.compile(r",\s*(?=gs://)").split)
parser.add_argument("--deployments")
for field in (*fields(Settings), *fields(ClassifierOptions)):
    if field.name != "dry_run":  # That name is Beam's here.
        is_number_or_flag = set(get_args(field.type) or [field.type]) <= {bool, int, float, NoneType}
        parser.add_argument(f"--{field.name}", type=json.loads if is_number_or_flag else str)

if __name__ == "__main__":
    args, beam_flags = parser.parse_known_args()
    pipeline = beam.Pipeline(options=pipeline_options(beam_flags))
    pipeline | IndexArchive(**vars(args))
    pipeline.run()  # The job starts only when this program has ended, so it must not wait.
