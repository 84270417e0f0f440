import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from birdseg_transforms import storage
from birdseg_transforms.lake.lease import EXPIRY_VARIABLE, LeaseLost, lease


@pytest.fixture(params=["local", "gcs", "s3"])
def lake(request, tmp_path, monkeypatch):
    monkeypatch.setenv(EXPIRY_VARIABLE, "8")
    return f"file://{tmp_path}" if request.param == "local" else f"{request.getfixturevalue(request.param).url}/lake"


def test_writers_that_start_together_take_turns(lake):
    together, inside = threading.Barrier(4), []

    def write(number):
        together.wait()
        with lease(lake) as check:
            inside.append(number)
            time.sleep(0.2)
            check()
            inside.append(number)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, range(4)))
    assert inside[::2] == inside[1::2]
    assert sorted(inside[::2]) == [0, 1, 2, 3]
    assert not list(storage.list_files(lake))


def test_a_live_writer_keeps_the_lake_beyond_the_expiry(lake, monkeypatch):
    monkeypatch.setenv(EXPIRY_VARIABLE, "3")

    def write():
        with lease(lake):
            pass

    with ThreadPoolExecutor(1) as threads, lease(lake) as check:
        rival = threads.submit(write)
        time.sleep(4)
        check()
        assert not rival.done()
    rival.result()


def test_a_dead_writer_is_replaced(lake, caplog):
    claim = json.dumps({"renewed_at": time.time() + 60, "expires_after_s": 0.5})
    storage.write_bytes(f"{lake}/_birdseg/claims/0-dead", claim.encode())
    storage.write_bytes(f"{lake}/_birdseg/owner", b"0-dead")
    with lease(lake) as check:
        check()
    assert ("Waiting" in caplog.text) != storage.is_local(lake)


def test_a_writer_that_was_taken_for_dead_finds_out(lake):
    with lease(lake) as first:
        for claim in list(storage.list_files(f"{lake}/_birdseg/claims")):
            storage.delete(claim.uri)
        with lease(lake) as second:
            second()
            with pytest.raises(LeaseLost):
                first()
