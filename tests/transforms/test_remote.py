"""The whole job with its inputs, models and lake on emulated object stores and a web server."""

import gzip
import json
import subprocess
from unittest.mock import ANY

import pytest

from birdseg_transforms import BirdsegError, storage
from birdseg_transforms.storage import remote
from birdseg_transforms.storage.faults import PATIENCE_VARIABLE
from tests.archives import contents, index, packed, raw_rows, recording, recordings_by_name, write_files
from tests.cli.test_index import COMMAND
from tests.servers import DROP

FILES = {
    "a [1].wav": recording(1),
    "b/c #2.flac": recording(2, kind="FLAC"),
    "d.tar": packed("tar", {"e.wav": recording(3)}),
}
AUDIO_READS = r"^GET [^?]*archive/.*\.(wav|flac|tar)(\?alt=media|$)"


def detections(lake):
    """What was found in each file, wherever that lies."""
    return sorted(
        (storage.file_name(row["uri"]), table, row["start_s"], row["end_s"], row["score"])
        for table in ("segments", "phrases")
        for row in raw_rows(lake, table)
    )


def test_a_night_with_faults_and_the_next(bucket, tmp_path, templates, monkeypatch):
    monkeypatch.setattr(remote, "PAGE_SIZE", 2)
    archive, lake = write_files(f"{bucket.url}/archive", FILES), f"{bucket.url}/lake"
    storage.write_bytes(f"{bucket.url}/song.templates", templates.read_bytes())
    forbidden = bucket.server.fail("GET .*archive/a ", 403)
    passing = [
        bucket.server.fail("GET .*archive/d.tar", DROP, times=1),
        bucket.server.fail("(?i)token=|marker=", 429, times=1),
        bucket.server.fail("^(PUT|POST)", 503, times=1),
    ]
    index(archive, lake, templates=f"{bucket.url}/song.templates")
    problems = {name: row["problem"] for name, row in recordings_by_name(lake).items()}
    assert problems == {"a [1].wav": ANY, "c #2.flac": None, "e.wav": None}
    assert problems["a [1].wav"].startswith("unavailable: forbidden (403)")
    assert not any(fault.times for fault in passing)

    forbidden.times = 0
    changed = {"b/c #2.flac": recording(4, kind="FLAC")}
    write_files(archive, changed)
    bucket.server.reset()
    files = index(archive, lake)["files"]
    assert (files["retried"], files["changed"], files["unchanged"]) == (1, 1, 1)
    assert bucket.server.count(AUDIO_READS) == 2
    index(write_files(tmp_path / "archive", {**FILES, **changed}), tmp_path / "lake", templates=templates)
    assert detections(lake) == detections(tmp_path / "lake")
    assert not [file for file in storage.list_files(lake) if "claims" in file.uri or "owner" in file.uri]


def test_an_outage_fails_the_job_and_records_nothing(s3, tmp_path, monkeypatch):
    monkeypatch.setenv(PATIENCE_VARIABLE, "0")
    archive, lake = write_files(f"{s3.url}/archive", FILES), f"{s3.url}/lake"
    outage = s3.server.fail("GET .*flac", 500)
    with pytest.raises(BirdsegError, match=r"storage keeps failing at .*flac"):
        index(archive, lake)
    assert not raw_rows(lake, "recordings")
    outage.times = 0
    assert index(archive, lake)["lake"]["ok"] == 3


def test_a_manifest_of_signed_urls_leaves_no_signature_behind(web, tmp_path):
    web.files, web.signature = {"a b.wav": recording(1), "7/download": recording(2)}, "X-Goog-Signature=secret"
    manifest, lake = tmp_path / "list.txt", tmp_path / "lake"
    manifest.write_text(
        "".join(f"{web.url}/{name}?{web.signature}\n" for name in ("a%20b.wav", "7/download", "gone.wav"))
    )
    summary = index(manifest, lake)
    found = {row["uri"].removeprefix(web.url): row["failure"] for row in raw_rows(lake, "recordings")}
    assert found == {"/a b.wav": None, "/7/download": None, "/gone.wav": "unavailable"}
    assert "secret" not in json.dumps([contents(lake), summary, (lake / "_birdseg/lake.json").read_text()])

    manifest.write_text(manifest.read_text().replace("secret", "secret-of-today"))
    del web.files["a b.wav"]
    assert index(manifest, lake)["files"]["unchanged"] == 2
    assert recordings_by_name(lake)["a b.wav"]["status"] == "ok"


def all_text(lake):
    files = [storage.read_bytes(file.uri) for file in storage.list_files(lake) if not file.uri.endswith(".parquet")]
    return json.dumps(contents(lake)) + b"".join(files).decode(errors="replace")


@pytest.mark.parametrize("store", ["sftp", "ftp"])
def test_the_command_with_a_login_in_its_urls(request, tmp_path, store):
    served = request.getfixturevalue(store)
    write_files(served.root / "archive", FILES)
    lake, said = f"{served.login_url}/lake [1]", ""
    for words in (
        ["index", f"{served.login_url}/archive", "--output", lake],
        ["status", lake],
        ["export", lake, "--format=clips", f"--output={tmp_path}/clips"],
    ):
        done = subprocess.run([*COMMAND, *words], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        said += done.stdout
    index(served.root / "archive", tmp_path / "lake")
    assert detections(served.root / "lake [1]") == detections(tmp_path / "lake")
    assert len(list(tmp_path.glob("clips/*/*.wav"))) == len(detections(tmp_path / "lake"))
    assert "ranger" not in said + all_text(served.root / "lake [1]")


def test_a_secret_of_any_name_may_change_from_night_to_night(web, lake):
    web.files = {"a.wav": recording(1)}
    for web.signature in ("ticket=hunter2", "ticket=hunter3"):
        summary = index(f"{web.url}/a.wav?{web.signature}", lake)
        assert "hunter" not in json.dumps(summary) + all_text(lake)
    assert (summary["lake"]["ok"], summary["files"]["moved"]) == (1, 1)


def test_rights_on_a_folders_content_are_enough(bucket):
    archive = write_files(f"{bucket.url}/2026", FILES)
    bucket.server.fail(r"^(GET|HEAD) [^?]*/(2026|lake)($|\?(?!.*prefix))", 403)
    assert index(archive, f"{bucket.url}/lake")["lake"]["ok"] == 3


def test_an_object_that_the_server_unpacks(gcs, lake, monkeypatch):
    """GCS lists the packed size. It sends the whole object, whatever range is asked for."""
    archive, answer = write_files(f"{gcs.url}/archive", {"a.wav": gzip.compress(recording(1))}), gcs.server.answer

    def transcode(request, body):
        status, headers, content = answer(request, body)
        if "alt=media" in request.path:
            return 200, {}, recording(1)
        return status, headers, content.replace(b'"name":', b'"contentEncoding": "gzip", "name":')

    monkeypatch.setattr(gcs.server, "answer", transcode)
    assert index(archive, lake)["lake"]["audio_s"] == 4
