"""One worker's rows for containers, remote files and files that cannot be had."""

import errno
import io
import random
import tempfile
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from birdseg_transforms import Dictionary, storage
from birdseg_transforms.indexing.analysis import analyse as analyse_files
from birdseg_transforms.indexing.models import Packed, describe
from birdseg_transforms.indexing.reading import read_ahead
from birdseg_transforms.storage import StorageFault, containers
from birdseg_transforms.storage.faults import PATIENCE_VARIABLE
from tests.archives import packed, recording, write_files
from tests.servers import DROP

MEMBERS = {"a.wav": recording(1), "deep/b.flac": recording(2, kind="FLAC"), "c.wav": recording(3), "._a.wav": b"x"}
ANALYSERS = [(replace(describe(Packed.built_in("adaptive")), threshold=0.5), Dictionary.default())]


def results_of(files):
    return [result for own in analyse_files(files, [ANALYSERS] * len(files), None) for result in own]


def found(results):
    return [result.found for result in results]


def analyse(*urls):
    return results_of([storage.stat(url) for url in urls])


def outcomes(rows):
    return [(storage.file_name(row["uri"]), row.get("failure", row["status"])) for row, _ in rows]


@pytest.mark.parametrize(
    ("name", "compressed"),
    [("x.tar", False), ("x.tar.gz", True), ("x.zip", False), ("X.ZIP", True), ("large.zip", False)],
)
def test_members_give_the_rows_of_loose_files(tmp_path, monkeypatch, name, compressed):
    if name.startswith("large"):
        monkeypatch.setattr(containers, "_SPOOL_IN_MEMORY_BYTES", 1)
    kind = name.split(".")[1].lower()
    write_files(tmp_path, {**MEMBERS, name: packed(kind, MEMBERS, compressed)})
    rows = analyse(tmp_path / name)
    assert [row["uri"] for row, _ in rows] == [f"{kind}://{one}::file://{tmp_path}/{name}" for one in list(MEMBERS)[:3]]
    assert found(rows) == found(analyse(*(tmp_path / member for member in list(MEMBERS)[:3])))


def test_a_damaged_container_keeps_what_it_can_and_says_so(tmp_path):
    tar, archive = packed("tar", MEMBERS), bytearray(packed("zip", MEMBERS))
    archive[5000] ^= 1
    files = {"cut.tar": tar[: tar.index(b"c.wav") + 100_000], "flipped.zip": bytes(archive), "text.zip": b"hello"}
    write_files(tmp_path, {**files, "docs.zip": packed("zip", {"a.txt": b""})})
    assert outcomes(analyse(tmp_path / "cut.tar"))[1:] == [
        ("b.flac", "ok"),
        ("c.wav", "partial"),
        ("cut.tar", "content"),
    ]
    assert outcomes(analyse(tmp_path / "flipped.zip")) == [("a.wav", "content"), ("b.flac", "ok"), ("c.wav", "ok")]
    assert outcomes(analyse(tmp_path / "text.zip", tmp_path / "docs.zip")) == [
        ("text.zip", "content"),
        ("docs.zip", "content"),
    ]


@pytest.mark.parametrize(("kind", "compressed"), [("tar", False), ("tar", True), ("zip", False), ("zip", True)])
def test_any_damage_to_a_container_is_bad_content(tmp_path, kind, compressed):
    whole, chance = (
        packed(kind, {"a.wav": recording(1, 0.01), "b.wav": recording(2, 0.01)}, compressed),
        random.Random(0),
    )
    for number in range(150):
        data = bytearray(whole[: chance.randrange(len(whole))] if number % 5 == 0 else whole)
        for _ in range(3 * bool(data)):
            data[chance.choice([1, -1]) * chance.randrange(min(200, len(data)))] = chance.randrange(256)
        (tmp_path / f"{number}.{kind}").write_bytes(data)
    rows = [row for row, _ in analyse(*tmp_path.iterdir())]
    assert [row["problem"] for row in rows if row.get("failure") not in (None, "content")] == []
    assert len(rows) >= 150


def test_a_container_in_a_container_is_reported(tmp_path):
    (tmp_path / "x.zip").write_bytes(packed("zip", {"a.wav": recording(1), "y.tar": packed("tar", MEMBERS)}))
    assert outcomes(analyse(tmp_path / "x.zip")) == [("a.wav", "ok"), ("y.tar", "content")]


def test_a_file_that_went_or_changed_since_the_listing_is_unavailable(tmp_path):
    files = [storage.stat(write_files(tmp_path, MEMBERS) / name) for name in ("a.wav", "c.wav", "deep/b.flac")]
    (tmp_path / "a.wav").unlink()
    (tmp_path / "c.wav").write_bytes(recording(3, 5))
    assert outcomes(results_of(files)) == [("a.wav", "unavailable"), ("c.wav", "unavailable"), ("b.flac", "ok")]


def test_a_bug_costs_one_recording(tmp_path, monkeypatch):
    monkeypatch.setattr(Dictionary, "detect_shard", lambda *_: 1 / 0)
    assert outcomes(analyse(write_files(tmp_path, MEMBERS) / "a.wav")) == [("a.wav", "error")]


@pytest.mark.parametrize("name", ["a.wav", "deep/b.flac", "x.tar", "x.zip"])
def test_a_dropped_connection_is_never_bad_audio(web, tmp_path, monkeypatch, name):
    web.files = {**MEMBERS, "x.tar": packed("tar", MEMBERS), "x.zip": packed("zip", MEMBERS)}
    fault = web.fail("^GET", DROP, times=2)
    assert found(analyse(f"{web.url}/{name}")) == found(analyse(write_files(tmp_path, web.files) / name))
    assert not fault.times
    monkeypatch.setenv(PATIENCE_VARIABLE, "0")
    web.fail("^GET", DROP)
    with pytest.raises(StorageFault):
        analyse(f"{web.url}/{name}")


@pytest.mark.parametrize("name", ["long.wav", "long.tar"])
def test_100_mb_take_at_most_20_requests(bucket, name):
    file = io.BytesIO()
    soundfile.write(file, np.zeros(12_500_000, np.int16), 250_000, "DOUBLE", format="WAV")
    content = file.getvalue() if name.endswith("wav") else packed("tar", {"long.wav": file.getvalue()})
    storage.write_bytes(f"{bucket.url}/{name}", content)
    bucket.server.reset()
    assert [row["duration_s"] for row, _ in analyse(f"{bucket.url}/{name}")] == [50]
    assert len(bucket.server.requests) <= 20
    storage.delete(f"{bucket.url}/{name}")


def test_the_next_files_are_fetched_during_an_analysis(web):
    web.files = {f"{number}.wav": recording(1) for number in range(5)}
    readers = read_ahead([storage.stat(f"{web.url}/{name}") for name in web.files])
    with next(readers).open():
        web.wait_for("^GET", 5)


def test_a_member_that_outgrows_the_temporary_folder_is_one_failed_row(tmp_path, monkeypatch):
    def write(file, data, real=tempfile.SpooledTemporaryFile.write):
        if data == MEMBERS["c.wav"]:
            raise OSError(errno.ENOSPC, "No space left on device")
        real(file, data)

    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "write", write)
    results = analyse(write_files(tmp_path, {"x.zip": packed("zip", MEMBERS, compressed=True)}) / "x.zip")
    assert outcomes(results) == [("a.wav", "ok"), ("b.flac", "ok"), ("c.wav", "unavailable")]
    assert "does not fit in the temporary folder" in results[-1].row["problem"]
