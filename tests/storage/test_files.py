import json
import os
import random
import subprocess
import sys

import asyncssh
import pytest

from birdseg_transforms import BirdsegError, storage
from birdseg_transforms.storage import Missing, StorageFault, Unavailable, remote
from birdseg_transforms.storage.concurrency import concurrently
from birdseg_transforms.storage.faults import PATIENCE_VARIABLE, STALL_VARIABLE
from tests.archives import packed, write_files
from tests.file_servers import SHUT
from tests.servers import DROP, STALL

ODD_NAMES = ["a [1].wav", "50% b.wav", "c #2.wav", "d#3", "été/e?.wav", "f*.wav", "g+h=i&j.wav", "k::l.wav", "{m}.wav"]
DATA = random.Random(0).randbytes(100_000)


STORES = ["local", "gcs", "s3", pytest.param("azure", marks=pytest.mark.azure), "sftp", "ftp"]


@pytest.fixture(params=[*STORES, "memory"])
def folder(request, tmp_path):
    if request.param in ("local", "memory"):
        return f"{'file' if request.param == 'local' else 'memory'}://{tmp_path}/top [2026]"
    return f"{request.getfixturevalue(request.param).url}/top [2026]"


@pytest.fixture(params=[*STORES[1:], "web"])
def remote_file(request):
    """A file's URL, and a function that makes the next read of it stall, drop or be refused."""
    served = request.getfixturevalue(request.param)
    server = served if request.param == "web" else served.server

    def stored(name):
        if request.param == "web":
            server.files[name] = DATA
        elif request.param in ("sftp", "ftp"):
            (served.root / name).write_bytes(DATA)
        else:
            storage.write_bytes(f"{served.url}/{name}", DATA)
        return storage.stat(f"{served.url}/{name}")

    def befall(mishap):
        if request.param in ("sftp", "ftp"):
            server.mishap = mishap
            return lambda: server.mishap is None
        fault = server.fail("^GET", mishap, times=1)
        return lambda: not fault.times

    return stored, befall


def test_names_are_never_patterns(folder):
    names = [name for name in ODD_NAMES if not folder.startswith("memory") or "::" not in name]
    write_files(folder, {name: name.encode() for name in names})
    storage.write_bytes(f"{folder}2/beside.wav", b"")
    listed = list(storage.list_files(folder))
    assert sorted(file.uri for file in listed) == sorted(f"{folder}/{name}" for name in names)
    for file in listed:
        assert storage.stat(file.uri) == file
        with storage.open_binary(file.uri) as opened:
            assert opened.read().decode() == file.uri.removeprefix(f"{folder}/")
        storage.delete(file.uri)
    assert not list(storage.list_files(folder))


@pytest.mark.parametrize("mishap", [STALL, DROP])
def test_a_read_that_stalls_or_is_dropped_is_tried_again(remote_file, monkeypatch, mishap):
    monkeypatch.setenv(STALL_VARIABLE, "2")
    monkeypatch.setenv(PATIENCE_VARIABLE, "1")
    stored, befall = remote_file
    file = stored("a.wav")
    has_happened = befall(mishap)
    with storage.open_stored(file) as opened:
        assert opened.read() == DATA
    assert has_happened()


def test_a_refusal_concerns_one_file(remote_file):
    stored, befall = remote_file
    shut, other = stored(SHUT), stored("a.wav")
    if "ftp" not in shut.uri:
        befall(403)
    with pytest.raises(Unavailable, match="forbidden"), storage.open_stored(shut) as opened:
        opened.read()
    assert storage.read_bytes(other.uri) == DATA


def test_many_threads_can_read_at_once(remote_file):
    file = remote_file[0]("a.wav")
    assert concurrently(storage.read_bytes, [file.uri] * 12, remote=True) == [DATA] * 12


def test_what_is_missing_is_named(folder):
    storage.write_bytes(f"{folder}/a", b"1")
    assert storage.is_folder(folder)
    assert not storage.is_folder(f"{folder}/a")
    assert not storage.exists(f"{folder}/b")
    storage.delete(f"{folder}/b")
    with pytest.raises(Missing, match="/b: no such file"):
        storage.read_bytes(f"{folder}/b")


def test_reads_anywhere_match_the_content(folder):
    storage.write_bytes(f"{folder}/a", DATA)
    choose = random.Random(1).randrange
    with storage.open_binary(f"{folder}/a", block_size=9_000) as file:
        for _ in range(15):
            start, length = choose(len(DATA)), choose(30_000)
            file.seek(start)
            assert file.read(length) == DATA[start : start + length]


def test_an_unfinished_write_publishes_nothing(folder):
    def write(content, then):
        with storage.open_for_writing(f"{folder}/a") as file:
            file.write(content)
            then()

    write(b"old", lambda: None)
    with pytest.raises(ZeroDivisionError):
        write(b"new", lambda: 1 / 0)
    assert [storage.read_bytes(file.uri) for file in storage.list_files(folder)] == [b"old"]


@pytest.mark.parametrize("new", [DATA[::-1], DATA[:10], DATA * 2], ids=["same size", "shorter", "longer"])
def test_a_file_that_changes_under_the_reader_is_unavailable(folder, new):
    if "ftp" in folder[:4] and len(new) == len(DATA):
        pytest.skip("these servers state times in whole seconds")
    storage.write_bytes(f"{folder}/a", DATA)
    if storage.is_local(folder):
        os.utime(storage.path_of(f"{folder}/a"), (1, 1))
    listed = storage.stat(f"{folder}/a")
    storage.write_bytes(f"{folder}/a", new)
    with pytest.raises(Unavailable, match="changed"), storage.open_stored(listed, 30_000) as file:
        file.read()


def test_listings_come_in_pages(bucket, monkeypatch):
    monkeypatch.setattr(remote, "PAGE_SIZE", 3)
    write_files(bucket.url, {f"{number}.wav": b"x" for number in range(8)})
    bucket.server.reset()
    listing = storage.list_files(bucket.url)
    first = next(listing)
    assert len(bucket.server.requests) == 1
    bucket.server.fail("(?i)token|marker=", 503, times=1)
    assert [storage.file_name(file.uri) for file in (first, *listing)] == [f"{number}.wav" for number in range(8)]


def test_passing_faults_are_retried(bucket):
    bucket.server.fail("^(PUT|POST)", 429, times=1)
    bucket.server.fail("^GET", 503, times=1)
    bucket.server.fail("alt=media|GET (/birds)?/bucket", DROP, times=1)
    storage.write_bytes(f"{bucket.url}/a", DATA)
    with storage.open_binary(f"{bucket.url}/a") as file:
        assert file.read() == DATA
    assert not any(fault.times for fault in bucket.server.faults)


@pytest.mark.parametrize(
    ("status", "reason", "advice"),
    [
        (400, "Bucket is a requester pays bucket but no user project provided.", "FSSPEC_GCS_REQUESTER_PAYS"),
        (403, "ranger does not have storage.objects.get access", "does not have storage.objects.get"),
    ],
)
def test_a_refusal_gives_the_servers_reason(gcs, status, reason, advice):
    gcs.server.fail("GET", status, body=json.dumps({"error": {"code": status, "message": reason}}))
    with pytest.raises(BirdsegError, match=advice):
        storage.read_bytes(f"{gcs.url}/a")


def test_a_public_bucket_is_read_with_the_setting_that_the_error_names(s3):
    environment = {name: value for name, value in os.environ.items() if "ACCESS_KEY" not in name}
    command = [sys.executable, "-c", f"from birdseg_transforms import storage; storage.exists('{s3.url}')"]
    assert "FSSPEC_S3_ANON=true" in subprocess.run(command, env=environment, capture_output=True, text=True).stderr
    subprocess.run(command, env=environment | {"FSSPEC_S3_ANON": "true"}, check=True)


def test_a_slow_download_may_take_any_time(web, monkeypatch):
    monkeypatch.setenv(STALL_VARIABLE, "1.5")
    web.files["a"], web.serves_ranges = DATA, False
    file = storage.stat(f"{web.url}/a")
    web.trickle_bytes = len(DATA) // 20
    with storage.open_stored(file, 1000) as opened:
        assert opened.read() == DATA
    assert web.count("^GET") == 2


def test_a_proxy_is_used(web, monkeypatch):
    """Nothing listens on port 1, so only the proxy can have answered."""
    web.files["a"] = DATA
    monkeypatch.setenv("HTTP_PROXY", web.url)
    assert storage.read_bytes("http://127.0.0.1:1/a") == DATA


@pytest.mark.parametrize("store", ["sftp", "ftp"])
def test_a_wrong_password_is_not_tried_again_or_shown(request, store):
    url = request.getfixturevalue(store).login_url.replace("se/", "wrong/")
    with pytest.raises(StorageFault, match="no valid credentials") as raised:
        storage.read_bytes(f"{url}/a")
    assert "cr#" not in str(raised.value)


def test_a_host_whose_key_has_changed_is_refused(sftp):
    key = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()
    write_files(os.environ["HOME"], {".ssh/known_hosts": f"[127.0.0.1]:{sftp.server.port} {key}".encode()})
    with pytest.raises(StorageFault, match="does not match"):
        storage.read_bytes(f"{sftp.url}/a")


def test_a_chained_url_is_refused():
    with pytest.raises(BirdsegError, match="cannot begin with simplecache::"):
        storage.write_bytes("simplecache::gs://bucket/lake", b"")


def test_cold_storage_is_named(s3):
    storage.write_bytes(f"{s3.url}/a", DATA)
    s3.server.fail("GET", 403, code="InvalidObjectState")
    with pytest.raises(Unavailable, match="cold storage"):
        storage.read_bytes(f"{s3.url}/a")


@pytest.mark.parametrize("reply", [429, 503, DROP])
def test_an_outage_is_a_fault_that_shows_no_signature(web, monkeypatch, caplog, reply):
    monkeypatch.setenv(PATIENCE_VARIABLE, "0.05")
    web.files["a"] = DATA
    web.fail("^GET" if reply == DROP else "", reply)
    with pytest.raises(StorageFault) as raised, storage.open_binary(f"{web.url}/a?Signature=secret") as file:
        file.read()
    assert "secret" not in str(raised.value) + caplog.text


@pytest.mark.parametrize("serves_ranges", [True, False])
def test_a_signed_url_is_sent_as_it_was_written(web, serves_ranges):
    web.files["a b.wav"], web.serves_ranges, web.signature = DATA, serves_ranges, "Signature=x%2Fy%3D"
    with storage.open_binary(f"{web.url}/a%20b.wav?Signature=x%2Fy%3D", block_size=30_000) as file:
        file.seek(70_000)
        assert file.read() == DATA[70_000:]


def test_an_unknown_scheme_is_one_line():
    with pytest.raises(BirdsegError, match="cannot use nonsense:// URLs"):
        storage.read_bytes("nonsense://a/b")


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_a_member_opens_by_its_uri(tmp_path, kind, compressed):
    storage.write_bytes(tmp_path / f"a.{kind}", packed(kind, {"first": b"1", "./x/b [2].wav": DATA}, compressed))
    with storage.open_binary(f"{kind}://x/b [2].wav::{tmp_path}/a.{kind}") as file:
        file.seek(-5, os.SEEK_END)
        assert file.read() == DATA[-5:]
    with pytest.raises(Missing):
        storage.read_bytes(f"{kind}://other::{tmp_path}/a.{kind}")
