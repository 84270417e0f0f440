"""The parts among Beam's own sources, sinks and inference."""

import csv
import json

import apache_beam as beam
import fastavro
import numpy as np
import pyarrow.parquet as pq
import pytest
import soxr
from apache_beam.io import fileio
from apache_beam.testing.util import assert_that, equal_to

from birdseg_transforms import BirdsegError, DetectPhrases, ExtractExcerpts, MatchRecordings, SegmentVocalizations
from tests.archives import RATE, birdsong, index, packed, raw_rows, recording, write_files
from tests.transforms.test_parts import new_pipeline

SINKS = {
    "parquet": (beam.io.WriteToParquet, lambda path: pq.read_table(path).to_pylist()),
    "avro": (beam.io.WriteToAvro, lambda path: [*fastavro.reader(path.open("rb"))]),
    "json": (beam.io.WriteToJson, lambda path: [*map(json.loads, path.read_text().splitlines())]),
    "csv": (beam.io.WriteToCsv, lambda path: [*csv.DictReader(path.read_text().splitlines())]),
}


@pytest.mark.parametrize("sink", SINKS)
def test_rows_go_into_beams_sinks_as_they_are(archive, tmp_path, templates, sink):
    write, read = SINKS[sink]
    with new_pipeline() as pipeline:
        recordings = pipeline | MatchRecordings(archive)
        segments, failures = recordings | SegmentVocalizations(timezone="UTC").with_failures()
        phrases = recordings | DetectPhrases(templates, timezone="UTC")
        notes = recordings | ExtractExcerpts("notes") | beam.Keys()
        notes | "notes" >> write(f"{tmp_path}/out/notes")
        for name, rows in {
            "recordings": recordings,
            "segments": segments,
            "phrases": phrases,
            "failures": failures,
        }.items():
            rows | name >> write(f"{tmp_path}/out/{name}")

    written = {
        name: [row for path in tmp_path.glob(f"out/{name}*") for row in read(path)]
        for name in ("recordings", "segments", "phrases", "failures")
    }
    assert [len(written[name]) for name in ("recordings", "phrases", "failures")] == [5, 8, 1]
    assert {len(row["embedding"]) for path in tmp_path.glob("out/notes*") for row in read(path)} == {176}
    times = {(row["start_time"] or "")[:16] for row in written["segments"]}
    assert times == {"", "2026-05-01T06:00", "2026-05-01T07:00", "2026-05-02T05:00"}


def test_files_that_beam_matches_are_taken(archive, tmp_path, templates):
    with new_pipeline() as pipeline:
        matched = pipeline | fileio.MatchFiles(f"{archive}/north/*")
        forms = {"metadata": matched, "readable": matched | fileio.ReadMatches(), "again": matched | MatchRecordings()}
        for form, files in forms.items():
            count = files | form >> DetectPhrases(templates) | f"Count {form}" >> beam.combiners.Count.Globally()
            assert_that(count, equal_to([4]), label=f"Check {form}")


@pytest.mark.parametrize("table", ["segments", "notes", "phrases"])
def test_excerpts_are_the_samples_around_the_lakes_rows(tmp_path, templates, table):
    seconds = {1: 90, 2: 4}
    archive = write_files(
        tmp_path / "a", {"a.tar": packed("tar", {f"{seed}.wav": recording(seed, seconds[seed]) for seed in seconds})}
    )
    index(archive, tmp_path / "lake", templates=templates)
    wholes = {
        f"tar://{seed}": np.pad(soxr.resample(birdsong(seed, length) / 32_768, RATE, 16_000), 16_000)
        for seed, length in seconds.items()
    }

    def compared(row, samples):
        first = round((row.start_s + 1 - 0.7) * 16_000)
        np.testing.assert_allclose(samples, wholes[row.uri[:7]][first : first + len(samples)], atol=1e-3)
        assert (samples.dtype, len(samples)) == (np.float32, round((row.end_s - row.start_s + 1.4) * 16_000))
        return row[3]

    with new_pipeline() as pipeline:
        extract = ExtractExcerpts(table, templates if table == "phrases" else None, sample_rate=16_000, pad_s=0.7)
        ids = pipeline | MatchRecordings(archive) | extract | beam.Reshuffle() | beam.MapTuple(compared)
        assert_that(ids, equal_to([row[f"{table[:-1]}_id"] for row in raw_rows(tmp_path / "lake", table)]))


def test_excerpts_of_phrases_need_a_bank():
    with pytest.raises(BirdsegError, match="template bank"):
        ExtractExcerpts("phrases")
