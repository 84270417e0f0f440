"""Tests reach nothing but loopback. The variables are set before any cloud library is imported."""

import base64
import logging
import multiprocessing
import os
import re
import secrets
import subprocess
import tempfile
import urllib.request
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.file_servers import PASSWORD, USER, Relay, ftp_server, sftp_server
from tests.servers import Proxy, WebServer, free_ports

_empty_config = tempfile.TemporaryDirectory()
for _name in [
    name
    for name in os.environ
    if name.startswith(("AWS_", "AZURE_", "FSSPEC_", "GOOGLE_APPLICATION_CREDENTIALS"))
    or name.lower().endswith("_proxy")
]:
    del os.environ[_name]
os.environ.update(
    NO_GCE_CHECK="true",
    AWS_EC2_METADATA_DISABLED="true",
    CLOUDSDK_CONFIG=_empty_config.name,
    FSSPEC_CONFIG_DIR=_empty_config.name,
    BIRDSEG_RETRY_SECONDS="10",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
)
# The first test that starts a process also starts the server that forks all later ones.
multiprocessing.set_forkserver_preload(["birdseg_transforms.transforms.launch", "tests.archives"])


class Bucket(NamedTuple):
    """An empty bucket at `url`. `server` counts its requests and can make them fail."""

    url: str
    server: Proxy


class FileServer(NamedTuple):
    """This process knows the login for `url`. `login_url` holds it, and `root` is the folder that is served."""

    url: str
    server: Relay
    login_url: str
    root: Path


@pytest.fixture(scope="session")
def gcs_server():
    from gcp_storage_emulator.server import create_server

    (port,) = free_ports(1)
    emulator = create_server("127.0.0.1", port, in_memory=True)
    emulator.start()
    with Proxy(port).running() as proxy:
        yield proxy
    emulator.stop()


@pytest.fixture(scope="session")
def s3_server():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    emulator = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    emulator.start()
    with Proxy(emulator.get_host_and_port()[1]).running() as proxy:
        yield proxy
    emulator.stop()


@pytest.fixture
def gcs(gcs_server, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", gcs_server.url)
    name = f"bucket-{secrets.token_hex(4)}"
    _make_bucket(gcs_server, "POST", "storage/v1/b", f'{{"name": "{name}"}}')
    return Bucket(f"gs://{name}", gcs_server)


@pytest.fixture
def s3(s3_server, monkeypatch):
    variables = {
        "ENDPOINT_URL": s3_server.url,
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test",
        "MAX_ATTEMPTS": "1",
    }
    for variable, value in variables.items():
        monkeypatch.setenv(f"AWS_{variable}", value)
    name = f"bucket-{secrets.token_hex(4)}"
    _make_bucket(s3_server, "PUT", name, "")
    return Bucket(f"s3://{name}", s3_server)


@pytest.fixture(scope="session")
def azure_server():
    """Azurite, which `make test-azure` installs. Its account is made up."""
    key = base64.b64encode(secrets.token_bytes(32)).decode()
    flags = ["--blobHost=127.0.0.1", "--blobPort=0", "--inMemoryPersistence", "--disableTelemetry", "--silent"]
    command = [os.environ["BIRDSEG_TEST_AZURITE"], *flags, "--skipApiVersionCheck"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env={**os.environ, "AZURITE_ACCOUNTS": f"birds:{key}"}
    ) as azurite:
        try:
            port = next(found[1] for line in azurite.stdout if (found := re.search(r"listens on .*:(\d+)", line)))
            with Proxy(int(port)).running() as proxy:
                yield proxy, f"AccountName=birds;AccountKey={key};BlobEndpoint={proxy.url}/birds"
        finally:
            azurite.kill()


@pytest.fixture
def azure(azure_server, monkeypatch):
    from azure.storage.blob import BlobServiceClient

    proxy, connection = azure_server
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", connection)
    proxy.reset()
    BlobServiceClient.from_connection_string(connection).create_container(name := f"bucket-{secrets.token_hex(4)}")
    proxy.reset()
    return Bucket(f"abfs://{name}", proxy)


@pytest.fixture
def sftp(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    with sftp_server(root := tmp_path_factory.mktemp("sftp")) as port, Relay(port).running() as relay:
        yield _logged_in("sftp", relay, root)


@pytest.fixture
def ftp(tmp_path_factory):
    with ftp_server(root := tmp_path_factory.mktemp("ftp")) as port, Relay(port).running() as relay:
        yield _logged_in("ftp", relay, root)


def _logged_in(scheme, relay, root):
    from birdseg_transforms.storage.uris import with_login

    with_login(login := f"{scheme}://{USER}:{PASSWORD}@127.0.0.1:{relay.port}")
    return FileServer(f"{scheme}://127.0.0.1:{relay.port}", relay, login, root)


@pytest.fixture(params=["gcs", "s3", pytest.param("azure", marks=pytest.mark.azure)])
def bucket(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def web():
    with WebServer().running() as server:
        yield server


@pytest.fixture
def archive(tmp_path):
    """A folder of four short recordings from two sites, and one file that is not audio."""
    from tests.archives import recording, write_files

    files = {
        "north/20260501_060000.WAV": recording(1),
        "north/20260501_070000.WAV": recording(2),
        "south/20260502_050000.wav": recording(3),
        "south/dawn.flac": recording(4, kind="FLAC"),
        "south/broken.wav": b"this is not audio at all",
    }
    return write_files(tmp_path / "archive", files)


@pytest.fixture(scope="session")
def templates(tmp_path_factory):
    """The path of a template bank for the song in `archive`, labelled `rise`."""
    return _saved_bank(tmp_path_factory, "song.templates", "rise", 0)


@pytest.fixture(scope="session")
def second_bank(tmp_path_factory):
    """The same song under another name."""
    return _saved_bank(tmp_path_factory, "other.templates", "echo", 1)


@pytest.fixture(scope="session")
def retrained_bank(tmp_path_factory):
    return _saved_bank(tmp_path_factory, "better.templates", "rise", 2)


@pytest.fixture
def lake(tmp_path):
    return tmp_path / "lake"


@pytest.fixture
def analysed(monkeypatch):
    """Each recording that is decoded in this process: its name, and those of the models that it is decoded for."""
    from birdseg_transforms.indexing.analysis import _Analysis
    from birdseg_transforms.storage import file_name

    calls, real = [], _Analysis._recording

    def spy(self, opened, file):
        calls.append((file_name(file.uri), *sorted(model.name for model, _ in self.analysers)))
        return real(self, opened, file)

    monkeypatch.setattr(_Analysis, "_recording", spy)
    return calls


def _saved_bank(tmp_path_factory, file_name, label, seed):
    from tests.archives import trained_bank

    path = tmp_path_factory.mktemp("models") / file_name
    trained_bank(label, seed).save(path)
    return path


def _make_bucket(server, method, path, body):
    server.reset()
    request = urllib.request.Request(f"{server.url}/{path}", body.encode(), {"Content-Type": "application/json"})
    request.method = method
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
    server.reset()
