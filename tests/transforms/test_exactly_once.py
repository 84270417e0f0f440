"""Whatever interrupts a change, readers see no half-done work, and the same command then finishes the job."""

import itertools
import multiprocessing
import os
import random
import shutil
import signal
import threading
from collections import Counter
from functools import partial

import pytest

from birdseg_transforms import BirdsegError, storage
from birdseg_transforms.indexing.pool import process_pool
from birdseg_transforms.lake import Lake, outline, publisher
from birdseg_transforms.lake.lease import EXPIRY_VARIABLE
from birdseg_transforms.lake.removal import remove_deployment, remove_model
from birdseg_transforms.lake.schemas import COUNT_COLUMNS
from birdseg_transforms.storage import StorageFault
from birdseg_transforms.storage.local import LocalStore
from birdseg_transforms.storage.remote import RemoteStore
from birdseg_transforms.transforms import chain
from tests.archives import RECORDED, contents, index, raw_rows, recording, write_files
from tests.released.lakes import copy_of_lake, upload_archive

RUNS = ["first", "incremental", "added model", "replaced model", "split part", "overwrite", "migration"]
REMOVALS = ["removed model", "removed deployment"]
# Every write is tried on a disk with one worker. The other ways, which are slower, each try a few.
WAYS = [(kind, store, 1) for kind in RUNS + REMOVALS for store in ("local", "gcs", "s3")]
WAYS += [
    (kind, store, 2)
    for kind in ("first", "added model", "replaced model", "migration")
    for store in ("local", "gcs", "s3")
]
KILLS = 16


def assert_whole(lake):
    """A reader who joins to `recordings` sees whole recordings, each once. Returns their ids."""
    tables = {table: raw_rows(lake, table) for table in RECORDED}
    recordings = {row["recording_id"]: row for row in tables["recordings"]}
    assert len({row["uri"] for row in recordings.values()}) == len(tables["recordings"])
    for table, column in COUNT_COLUMNS.items():
        joined = [(row, recordings[row["recording_id"]]) for row in tables[table] if row["recording_id"] in recordings]
        assert Counter(row["recording_id"] for row, _ in joined) == Counter(
            {one: row.get(column, 0) for one, row in recordings.items()}
        )
        assert all(
            row["uri"] == own["uri"] and bool(row["start_time"]) == bool(own["start_time"]) for row, own in joined
        )
        assert all(row["model"] in own["models"] for row, own in joined if "model" in row)
    return {*recordings}


def before_each_change(patch, action):
    """Call `action(uri)` before every write and delete."""
    for kind, name in itertools.product((LocalStore, RemoteStore), ("write", "delete")):

        def change(store, uri, *data, real=getattr(kind, name)):  # noqa: B008
            if not uri.endswith("/summary.json") and threading.current_thread().name != "birdseg-lease":
                action(uri)
            real(store, uri, *data)

        patch.setattr(kind, name, change)


def remove(remover, name, lake):
    try:
        remover(Lake.open(lake), name)
    except BirdsegError as error:
        if "the lake has no" not in str(error):  # The interrupted command had already done it.
            raise


class Scenario:
    """A lake to start from, a command to interrupt, and what that gives when it is left in peace."""

    def __init__(self, request, kind, store, workers):
        fixture = request.getfixturevalue
        archive, tmp_path = fixture("archive"), fixture("tmp_path")
        self._root = tmp_path if store == "local" else fixture(store).url
        self._start, self._numbers = tmp_path / "start", itertools.count()
        banks = [fixture("templates"), *[fixture("second_bank")] * (kind == "removed model")]
        if kind == "migration":
            archive = upload_archive(fixture("s3"))
            copy_of_lake(self._start)
        elif kind == "split part":
            index(archive, self._start, notes=False)
            for module in (outline, publisher):
                fixture("monkeypatch").setattr(module, "PART_WEIGHT", 150)
        elif kind != "first":
            index(archive, self._start, templates=banks)
        if kind == "incremental":
            write_files(archive, {"north/20260501_060000.WAV": recording(6, 6), "new.wav": recording(7)})
            (archive / "south/dawn.flac").rename(archive / "north/dawn.flac")
        settings = {
            "first": {"templates": banks, "timezone": "Europe/Paris"},
            "incremental": {"timezone": "UTC+1"},
            "added model": {"templates": fixture("second_bank")},
            "replaced model": {"templates": fixture("retrained_bank"), "replace": True},
            "split part": {"upgrade": True},
            "overwrite": {"overwrite": True, "segment_threshold": 0.6},
            "migration": {"templates": fixture("second_bank")} if workers > 1 else {},
        }.get(kind, {})
        self.finish = {
            "removed model": partial(remove, remove_model, "other.templates"),
            "removed deployment": partial(remove, remove_deployment, "north"),
        }.get(kind, partial(index, archive, batch_mb=1.2, **settings))
        self.command = partial(self.finish, executor=process_pool, workers=workers) if workers > 1 else self.finish

        self.changes, undisturbed = [], self.new_lake(tmp_path)
        with pytest.MonkeyPatch.context() as patch:
            before_each_change(patch, self.changes.append)
            self.command(undisturbed)
        self._expected = contents(undisturbed)
        self._lasting = assert_whole(self._start) & assert_whole(undisturbed) if kind != "overwrite" else set()

    def new_lake(self, root=None):
        files = {
            str(path.relative_to(self._start)): path.read_bytes() for path in self._start.rglob("*") if path.is_file()
        }
        return write_files(f"{root or self._root}/lake{next(self._numbers)}", files)

    def assert_recovers(self, lake):
        assert_whole(lake)
        if self._lasting:
            assert {*Lake.open(lake).read("recordings")["recording_id"].to_pylist()} >= self._lasting
        self.finish(lake)
        assert contents(lake) == self._expected
        left = [
            file.uri
            for name in ("staged", "journal", "set-aside")
            for file in storage.list_files(f"{lake}/_birdseg/{name}")
        ]
        assert not [uri for uri in left if uri.endswith(".batch") or "/staged/" not in uri]


@pytest.fixture(autouse=True)
def processes(monkeypatch):
    monkeypatch.setenv(EXPIRY_VARIABLE, "1")
    return multiprocessing.get_context("forkserver")


@pytest.mark.parametrize(("kind", "store", "workers"), WAYS)
def test_a_fault_at_a_write_or_delete(request, kind, store, workers):
    scenario = Scenario(request, kind, store, workers)
    faults = range(len(scenario.changes))
    assert len(faults) >= 10
    for faulty in (
        faults if (store, workers) == ("local", 1) else random.Random(request.node.name).sample(faults, 3 - workers)
    ):
        lake, numbers = scenario.new_lake(), itertools.count()

        def fill_the_disk(uri, faulty=faulty, numbers=numbers):
            if next(numbers) == faulty:
                raise StorageFault(f"cannot write {uri}: no space left on device")

        with pytest.MonkeyPatch.context() as patch, pytest.raises(BirdsegError, match="no space left"):  # noqa: PT012
            before_each_change(patch, fill_the_disk)
            scenario.command(lake)
        scenario.assert_recovers(lake)


def die_at_change(number, command, lake, environment, part_weight):
    numbers = itertools.count()
    outline.PART_WEIGHT = publisher.PART_WEIGHT = part_weight
    os.environ.update(environment)
    before_each_change(pytest.MonkeyPatch(), lambda _: next(numbers) == number and os.kill(os.getpid(), signal.SIGKILL))
    command(lake)


@pytest.mark.parametrize(("kind", "store", "workers"), WAYS)
def test_a_kill(request, processes, kind, store, workers):
    scenario = Scenario(request, kind, store, workers)
    lake, number = scenario.new_lake(), random.Random(request.node.name).randrange(3, len(scenario.changes))
    run = processes.Process(
        target=die_at_change, args=(number, scenario.command, lake, dict(os.environ), outline.PART_WEIGHT)
    )
    run.start()
    run.join()
    assert run.exitcode == -signal.SIGKILL
    scenario.assert_recovers(lake)


def index_and_report_changes(pipe, archive, lake, settings):
    before_each_change(pytest.MonkeyPatch(), pipe.send)
    chain.PUBLISH_EVERY_S = 0
    index(archive, lake, "--direct_num_workers=2", **settings)


def test_kills_one_after_another(tmp_path, templates, processes):
    """Each run is killed a random moment after a random change, and the next one carries on from there."""
    archive = write_files(tmp_path / "archive", {f"{seed}.wav": recording(seed) for seed in range(16)})
    lake, settings, chance = tmp_path / "lake", {"templates": templates, "batch_mb": 0.8}, random.Random(0)
    kills, seeds, published = 0, itertools.count(100), set()
    while kills < KILLS:
        write_files(archive, {f"{number}.wav": recording(next(seeds)) for number in chance.sample(range(16), 2)})
        changes, pipe = processes.Pipe(duplex=False)
        run = processes.Process(target=index_and_report_changes, args=(pipe, archive, lake, settings))
        run.start()
        pipe.close()
        try:
            for _ in range(chance.randrange(1, 40)):
                changes.recv()
            run.join(chance.uniform(0, 0.01))
        except EOFError:
            run.join()
        run.kill()
        run.join()
        assert run.exitcode in (0, -signal.SIGKILL)
        kills += run.exitcode != 0
        if published := published | assert_whole(lake):
            assert {*Lake.open(lake).read("recordings")["recording_id"].to_pylist()} >= published
    index(archive, lake, **settings)
    index(archive, tmp_path / "undisturbed", **settings)
    assert contents(lake) == contents(tmp_path / "undisturbed")


@pytest.mark.parametrize("kind", RUNS)
def test_every_step_may_be_repeated(request, kind, monkeypatch):
    scenario = Scenario(request, kind, "local", 1)
    for name in ("open_run", "entries_in", "analyse_batch", "finish_run"):
        monkeypatch.setattr(chain, name, lambda *given, real=getattr(chain, name): [real(*given), real(*given)][1])  # noqa: B008
    scenario.assert_recovers(scenario.new_lake())


def test_a_batch_that_is_staged_late_does_not_undo_newer_rows(archive, tmp_path, lake, monkeypatch):
    late = {}
    before_each_change(
        monkeypatch,
        lambda uri: os.path.exists(uri[7:]) and uri.endswith(".batch") and late.update({uri: storage.read_bytes(uri)}),
    )
    index(archive, lake)
    monkeypatch.undo()
    index(write_files(archive, {"north/20260501_060000.WAV": recording(6, 6)}), lake)
    expected = contents(lake)
    ((uri, data),) = late.items()
    storage.write_bytes(uri, data)
    assert index(archive, lake)["files"]["unchanged"] == 5
    assert contents(lake) == expected


@pytest.mark.parametrize("folder", ["_birdseg/journal", "segments", "recordings", "_birdseg/ledgers"])
def test_a_write_that_lands_late(archive, tmp_path, lake, monkeypatch, folder):
    """A publisher has checked the lease and stalls in a write. It is taken for dead, and another run overtakes it."""
    index(archive / "north", lake)
    stalled, resume, errors = threading.Event(), threading.Event(), []

    def straggle():
        with pytest.raises(BirdsegError, match="no longer holds") as raised:
            index(archive, lake)
        errors.append(raised)

    def stall(uri):
        if f"/lake/{folder}/" in uri and not stalled.is_set():
            stalled.set()
            resume.wait()

    before_each_change(monkeypatch, stall)
    straggler = threading.Thread(target=straggle, daemon=True)
    straggler.start()
    while not stalled.wait(0.05):
        assert straggler.is_alive()
    shutil.rmtree(lake / "_birdseg/claims")
    index(write_files(archive, {"north/20260501_060000.WAV": recording(6, 6), "new.wav": recording(7)}), lake)
    resume.set()
    straggler.join()
    assert errors
    index(archive, lake)
    index(archive, tmp_path / "undisturbed")
    assert contents(lake) == contents(tmp_path / "undisturbed")
