"""The parts among steps of your own: how much was sung in each hour at each site, as lines of JSON.

python pipelines/hourly_activity.py --input ARCHIVE --output PREFIX [--timezone UTC-05:00] [Beam options]
"""

import argparse
import json
from datetime import datetime
from typing import Any

import apache_beam as beam

from birdseg_transforms import MatchRecordings, SegmentVocalizations
from birdseg_transforms.transforms import SegmentRow
from birdseg_transforms.transforms.runners import pipeline_options

MIN_SNR_DB = 6

# The deployment, and the hour in UTC if the recording's start is known.
SiteHour = tuple[str, str | None]


def seconds_by_hour(segment: SegmentRow) -> tuple[SiteHour, float]:
    hour = segment.start_time and f"{datetime.fromisoformat(segment.start_time):%Y-%m-%dT%H}:00Z"
    return (segment.deployment, hour), segment.end_s - segment.start_s


def activity(key: SiteHour, seconds: float) -> dict[str, Any]:
    return {"deployment": key[0], "hour": key[1], "vocal_s": round(seconds, 3)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--input", required=True)
    parser.add_argument("--output", required=True)
    parser.add_argument("--timezone")
    args, beam_flags = parser.parse_known_args()

    with beam.Pipeline(options=pipeline_options(beam_flags)) as pipeline:
        recordings = pipeline | MatchRecordings(args.input)
        segments, failures = recordings | SegmentVocalizations(timezone=args.timezone).with_failures()
        (
            segments
            | "KeepClearOnes" >> beam.Filter(lambda segment: segment.snr_db >= MIN_SNR_DB)
            | "ByHour" >> beam.Map(seconds_by_hour)
            | "Sum" >> beam.CombinePerKey(sum)
            | "Name" >> beam.MapTuple(activity)
            | "AsJson" >> beam.Map(json.dumps)
            | "Write" >> beam.io.WriteToText(f"{args.output}-activity", ".jsonl")
        )
        (
            failures
            | "FailureAsJson" >> beam.Map(lambda failure: json.dumps(failure._asdict()))
            | "WriteFailures" >> beam.io.WriteToText(f"{args.output}-failures", ".jsonl")
        )
