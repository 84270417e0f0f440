import json
from dataclasses import asdict
from datetime import datetime

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms.window import FixedWindows, TimestampedValue
from apache_beam.typehints.schemas import schema_from_element_type

from birdseg_transforms import (
    BirdsegError,
    DetectPhrases,
    Dictionary,
    MatchRecordings,
    SegmentAndDetect,
    SegmentVocalizations,
    TemplateBank,
)
from birdseg_transforms.indexing import models
from birdseg_transforms.lake import SCHEMAS, Table
from birdseg_transforms.storage import file_name
from tests.archives import RATE, birdsong, index, raw_rows


def new_pipeline(**options):
    return beam.Pipeline(options=PipelineOptions([], runner="FnApiRunner", **options))


def as_text(row):
    row = row if isinstance(row, dict) else row._asdict()
    time = row["start_time"]
    return json.dumps({**row, "start_time": time and datetime.fromisoformat(str(time)).timestamp()})


def test_the_parts_the_whole_and_the_arrays_agree(archive, tmp_path, templates):
    index(archive, tmp_path / "lake", templates=templates, timezone="+02:00")
    stored = {table: raw_rows(tmp_path / "lake", table) for table in (Table.SEGMENTS, Table.PHRASES)}
    with new_pipeline(direct_num_workers=2) as pipeline:
        recordings = pipeline | MatchRecordings([archive, archive / "north"])
        found = {
            Table.SEGMENTS: recordings | SegmentVocalizations(timezone="+02:00"),
            Table.PHRASES: recordings | DetectPhrases(templates, timezone="+02:00"),
        }
        for table, rows in found.items():
            assert [field.name for field in schema_from_element_type(rows.element_type).fields] == SCHEMAS[table].names
            texts = rows | f"Shuffle {table}" >> beam.Reshuffle() | table >> beam.Map(as_text)
            assert_that(texts, equal_to(list(map(as_text, stored[table]))), label=f"Check {table}")

    from_arrays = {
        Table.SEGMENTS: Dictionary.default().segment(birdsong(4), RATE),
        Table.PHRASES: TemplateBank.load(templates).detect(birdsong(4), RATE),
    }
    for table, detections in from_arrays.items():
        expected = [asdict(detection) for detection in detections]
        rows = [row for row in stored[table] if row["uri"].endswith("dawn.flac")]
        assert [{name: row[name] for name in expected[0]} for row in rows] == expected


def test_unreadable_recordings_are_a_second_output(archive):
    with new_pipeline() as pipeline:
        urls = pipeline | beam.Create([f"{archive}/south/{name}" for name in ("dawn.flac", "broken.wav", "gone.wav")])
        segments, failures = urls | SegmentVocalizations().with_failures()
        causes = (
            failures
            | beam.Reshuffle()
            | beam.Select("uri", "failure")
            | beam.Map(lambda row: (file_name(row.uri), row.failure))
        )
        assert_that(causes, equal_to([("broken.wav", "content"), ("gone.wav", "unavailable")]))
        heard = segments | beam.Map(lambda row: file_name(row.uri)) | beam.Distinct()
        assert_that(heard, equal_to(["dawn.flac"]), label="Heard")


def test_a_model_in_any_form_is_unpacked_once(archive, templates, monkeypatch):
    bank, unpacked, from_bytes = TemplateBank.load(templates), [], TemplateBank.from_bytes
    models._cached.cache_clear()
    monkeypatch.setattr(TemplateBank, "from_bytes", lambda *given: unpacked.append(1) or from_bytes(*given))
    with new_pipeline(direct_num_workers=3) as pipeline:
        recordings = pipeline | MatchRecordings(archive)
        forms = {"url": f"file://{templates}", "object": bank, "collection": pipeline | beam.Create([bank])}
        for form, model in forms.items():
            count = recordings | form >> DetectPhrases(model) | f"Count {form}" >> beam.combiners.Count.Globally()
            assert_that(count, equal_to([8]), label=f"Check {form}")
    assert len(unpacked) == 1


@pytest.mark.parametrize("streaming", [False, True])
def test_urls_may_arrive_in_windows(archive, templates, streaming):
    arrivals = [
        (f"{archive}/north", 5),
        (f"{archive}/north/20260501_060000.WAV", 20),
        (f"{archive}/south/dawn.flac", 70),
    ]
    stamped = [TimestampedValue(*arrival) for arrival in arrivals]
    stream = Stream().add_elements(stamped[:2]).advance_watermark_to(65).add_elements(stamped[2:])
    runner = "BundleBasedDirectRunner" if streaming else "FnApiRunner"
    with beam.Pipeline(options=PipelineOptions([], runner=runner, streaming=streaming)) as pipeline:
        source = (
            stream.advance_watermark_to_infinity()
            if streaming
            else beam.Create(arrivals) | beam.MapTuple(TimestampedValue)
        )
        phrases = pipeline | source | beam.WindowInto(FixedWindows(60)) | MatchRecordings() | DetectPhrases(templates)
        windows = phrases | beam.Map(lambda row, window=beam.DoFn.WindowParam: (int(window.start), file_name(row.uri)))
        assert_that(windows, equal_to(2 * [(0, "20260501_060000.WAV"), (0, "20260501_070000.WAV"), (60, "dawn.flac")]))


def test_matching_nothing_is_an_error(tmp_path):
    with pytest.raises(BirdsegError, match="no recordings found"), new_pipeline() as pipeline:
        pipeline | MatchRecordings(tmp_path)


def test_a_zone_with_daylight_saving_needs_the_whole_archive():
    with pytest.raises(BirdsegError, match="only IndexArchive"):
        SegmentVocalizations(timezone="Europe/Madrid")


def test_one_pass_gives_the_rows_of_both_parts(archive, tmp_path, templates, analysed):
    index(archive, tmp_path / "lake", templates=templates)
    reads = sorted(name for name, *_ in analysed)
    analysed.clear()
    with new_pipeline() as pipeline:
        *found, failures = pipeline | MatchRecordings(archive) | SegmentAndDetect(templates).with_failures()
        for table, rows in zip((Table.SEGMENTS, Table.PHRASES), found, strict=True):
            texts = rows | f"Shuffle {table}" >> beam.Reshuffle() | table >> beam.Map(as_text)
            assert_that(texts, equal_to(list(map(as_text, raw_rows(tmp_path / "lake", table)))), label=f"Check {table}")
        assert_that(failures | beam.Map(lambda row: file_name(row.uri)), equal_to(["broken.wav"]))
    assert sorted(name for name, *_ in analysed) == reads != []
