"""Time birdseg beside its peers and on inputs of every shape: python -m benchmarks.speed

It needs Linux with taskset, an idle machine and 10 GB of temporary space.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import soundfile
from threadpoolctl import threadpool_limits

from benchmarks import peers, workloads
from benchmarks.output import print_table
from benchmarks.timing import BIRDSEG, Cost, best_seconds, process_cost, times_real_time
from benchmarks.workloads import LOOP_S, RATE, Archive
from birdseg_transforms import Dictionary, TemplateBank, storage
from birdseg_transforms.analyser import TEMPLATE_BANK
from birdseg_transforms.audio.decoding import open_audio
from birdseg_transforms.audio.shards import sound_shards
from birdseg_transforms.audio.sound import Sound
from birdseg_transforms.indexing.analysis import Analysers, analyse
from birdseg_transforms.indexing.models import Packed, describe, load_cached
from birdseg_transforms.method import DEFAULT_THRESHOLD, Method

Rows = Iterator[list[object]]

_HOUR = Archive(12, LOOP_S)
_HOURS, _CLIPS = Archive(48, LOOP_S), Archive(2_880, 5)
_SIZES = {
    "10 hours in 5-minute files": Archive(120, LOOP_S),
    "one 12-hour file": Archive(1, 43_200),
    "20,000 clips of 5 s": Archive(20_000, 5),
}
_KINDS = {
    "WAV": Archive(1, LOOP_S),
    **{suffix.upper(): Archive(1, LOOP_S, suffix=suffix) for suffix in ("flac", "mp3")},
    **{f"{rate / 1000:g} kHz": Archive(1, LOOP_S, rate) for rate in (16_000, 32_000, 44_100, 96_000, 250_000)},
    "stereo": Archive(1, LOOP_S, channels=2),
    "clips of 5 s": Archive(LOOP_S // 5, 5),
    "dawn chorus": Archive(1, LOOP_S, singers=6),
    "digital silence": Archive(1, LOOP_S, singers=None),
}
_ROUNDS = 9
_PIPELINES = {
    "`IndexArchive`": "p | IndexArchive([archive], lake, templates=templates)",
    "`SegmentAndDetect`": "p | MatchRecordings(archive) | SegmentAndDetect(templates)",
    "`SegmentVocalizations` beside `DetectPhrases`": (
        "r = p | MatchRecordings(archive); r | SegmentVocalizations(); r | DetectPhrases(templates)"
    ),
}
_PIPELINE_SCRIPT = """import sys, apache_beam as beam
from birdseg_transforms import *
archive, lake, templates = sys.argv[1:]
with beam.Pipeline(options=beam.options.pipeline_options.PipelineOptions([], runner="FnApiRunner")) as p: {}"""


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder, self.lake = folder, folder / "lake"
        self.archive, self.templates = cache(self._archive), cache(self._templates)
        self.start_up_s = cache(self._start_up_s)

    def index(self, inputs: object, classes: int, workers: int = 1, runs: int = 1) -> Cost:
        flags = ["--workers", workers, *(["--templates", self.templates(classes)] if classes else [])]
        command = [BIRDSEG, "index", inputs, "--output", self.lake, *flags]
        return min(self.fresh(command, workers) for _ in range(runs))

    def fresh(self, command: list[object], cores: int = 1) -> Cost:
        shutil.rmtree(self.lake, ignore_errors=True)
        return process_cost(command, cores)

    def net(self, inputs: object, classes: int, workers: int = 1, runs: int = 1) -> Cost:
        """The cost of a run, less the time of a run over almost nothing."""
        start_up_s, cost = self.start_up_s(classes, workers), self.index(inputs, classes, workers, runs)
        return cost._replace(seconds=cost.seconds - start_up_s)

    def _archive(self, archive: Archive) -> Path:
        return archive.write(Path(tempfile.mkdtemp(dir=self.folder)))

    def _templates(self, classes: int) -> Path:
        labels, path = (
            workloads.write_examples(self.folder / f"{classes}", classes),
            self.folder / f"{classes}.templates",
        )
        process_cost([BIRDSEG, "train", "templates", labels, "--output", path], cores=2)
        return path

    def _start_up_s(self, classes: int, workers: int) -> float:
        return self.index(self.archive(Archive(2, 2)), classes, workers, runs=3).seconds


def beside_peers(bench: Bench) -> Rows:
    archive = _HOURS
    path = bench.archive(archive) / "00000.wav"
    templates = [peers.log_spectrogram(Sound.of(workloads.phrase(number), RATE)) for number in range(30)]
    jobs = {
        "segments": lambda: peers.segment(path),
        "segments and 30 classes": lambda: peers.segment_and_match(path, templates),
    }
    for (name, peer), classes in zip(jobs.items(), (0, 30), strict=True):
        peer_s = best_seconds(peer, 5) * archive.files
        one_s, two_s = (bench.net(path.parent, classes, workers, runs=2).seconds for workers in (1, 2))
        speeds = (times_real_time(archive.audio_s, seconds) for seconds in (peer_s, one_s))
        yield [name, *speeds, f"{peer_s / one_s:.2f}", f"{one_s / two_s:.2f}", f"{bench.start_up_s(classes, 1):.1f}"]


def stages(bench: Bench) -> Rows:
    path, dictionary = bench.archive(_HOUR) / "00000.wav", Dictionary.default()
    bank, sound = TemplateBank.load(bench.templates(30)), Sound.of(*soundfile.read(path, dtype="int16"))
    grids = {*dictionary.grids, *bank.grids}
    shards = list(sound_shards(sound, grids))

    def decode() -> None:
        with storage.open_binary(path) as file, open_audio(file, path.name) as audio:
            sum(map(len, audio.blocks()))

    costs_s = {
        "read and decode": best_seconds(decode),
        "spectrogram": best_seconds(lambda: sum(1 for _ in sound_shards(sound, grids))),
        "segments": best_seconds(lambda: [dictionary.detect_shard(replace(one, derived={}), 0.5) for one in shards]),
        "30 classes": best_seconds(lambda: bank.join(bank.detect_shard(shard, 0.5) for shard in shards)),
    }
    for name, seconds in costs_s.items():
        yield [name, f"{seconds / LOOP_S * 1e6:.0f}", f"{seconds / sum(costs_s.values()):.0%}"]


def kinds(bench: Bench) -> Rows:
    """The analysis alone. The inputs take turns, so that a slow minute of the machine slows them all alike."""
    packed = [
        Packed.built_in(Method.ADAPTIVE),
        Packed.built_in_embedder(),
        Packed.of(bench.templates(30), TEMPLATE_BANK),
    ]
    models = [(replace(describe(one), threshold=DEFAULT_THRESHOLD), load_cached(one)) for one in packed]

    def seconds(archive: Archive, analysers: Analysers) -> float:
        files = list(storage.list_files(storage.canonical_uri(bench.archive(archive))))
        return best_seconds(lambda: list(analyse(files, [analysers] * len(files), None)), 1)

    rounds_s = np.array(
        [[[seconds(one, own) for own in (models[:2], models)] for one in _KINDS.values()] for _ in range(_ROUNDS)]
    )
    for name, shares in zip(_KINDS, np.median(rounds_s[:, :1] / rounds_s, axis=0), strict=True):
        yield [name, *(f"{share:.2f}" for share in shares)]


def sizes(bench: Bench) -> Rows:
    def row(name: str, inputs: object, audio_s: int, workers: int = 1) -> list[object]:
        alone, whole = (bench.net(inputs, classes, workers, runs=1 + (audio_s < 20_000)) for classes in (0, 30))
        return [name, *(times_real_time(audio_s, cost.seconds) for cost in (alone, whole)), f"{whole.peak_mb:.0f}"]

    for name, archive in _SIZES.items():
        yield row(name, bench.archive(archive), archive.audio_s)
    mixed = Archive(1_440, 5).write(Archive(1, 7_200).write(bench.folder / "mixed", "long"))
    for workers in (1, 2):
        yield row(f"a 2-hour file among 1,440 clips, `--workers {workers}`", mixed, 14_400, workers)
    with tarfile.open(bench.folder / "shard.tar", "w", dereference=True) as shard:
        shard.add(bench.archive(_HOURS), "hours")
    yield row("a tar shard", shard.name, _HOURS.audio_s)


def object_store(bench: Bench) -> Rows:
    for name, archive in {"5-minute files": _HOURS, "5 s clips": _CLIPS}.items():
        for classes in (0, 30):
            local = bench.net(bench.archive(archive), classes, runs=2)
            with _in_slow_bucket(bench.archive(Archive(2, 2))) as url:
                start_up_s = bench.index(url, classes, runs=2).seconds
            with _in_slow_bucket(bench.archive(archive)) as url:
                remote = bench.index(url, classes, runs=2)
            speeds = (times_real_time(archive.audio_s, one) for one in (local.seconds, remote.seconds - start_up_s))
            yield [
                name,
                classes,
                *speeds,
                f"{local.seconds / (remote.seconds - start_up_s):.0%}",
                f"{remote.peak_mb:.0f}",
            ]


def class_counts(bench: Bench) -> Rows:
    for count in (1, 30, 300):
        cost = bench.net(bench.archive(_HOUR), count, runs=2)
        yield [count, times_real_time(_HOUR.audio_s, cost.seconds), f"{cost.peak_mb:.0f}"]


def interfaces(bench: Bench) -> Rows:
    inputs = (_HOURS, Archive(720, 5))
    yield [
        "`birdseg index`",
        *(times_real_time(a.audio_s, bench.net(bench.archive(a), 30, runs=2).seconds) for a in inputs),
    ]
    for name, body in _PIPELINES.items():
        script = [sys.executable, "-c", _PIPELINE_SCRIPT.format(body)]
        commands = ([*script, bench.archive(one), bench.lake, bench.templates(30)] for one in (Archive(2, 2), *inputs))
        tiny_s, *costs_s = (min(bench.fresh(command).seconds for _ in range(2)) for command in commands)
        yield [name, *(times_real_time(one.audio_s, s - tiny_s) for one, s in zip(inputs, costs_s, strict=True))]
    dictionary, bank, samples = Dictionary.default(), TemplateBank.load(bench.templates(30)), workloads.soundscape(1)

    def arrays(seconds: int) -> str:
        pieces = samples.reshape(-1, seconds * RATE)
        cost_s = best_seconds(lambda: [(dictionary.segment(one, RATE), bank.detect(one, RATE)) for one in pieces])
        return times_real_time(LOOP_S, cost_s)

    yield ["`segment` and `detect` on arrays", arrays(LOOP_S), arrays(5)]


def commands(bench: Bench) -> Rows:
    def timed(name: str, *words: object, **environment: str) -> list[object]:
        cost = process_cost([BIRDSEG, *words], cores=2, environment=environment)
        return [name, f"{cost.seconds:.1f}", f"{cost.peak_mb:.0f}"]

    out, labels, templates = bench.folder / "out", bench.folder / "30/labels.csv", bench.templates(30)
    yield timed("`--help`", "--help")
    yield timed("`train templates`, 30 classes", "train", "templates", labels, "--output", out / "t")
    yield timed("`train dictionary`, 120 labels", "train", "dictionary", labels, "--output", out / "d")
    first = ("index", bench.archive(Archive(2, 2)), "--templates", templates, "--output", out / "first")
    yield timed("the first `index` after installing", *first, NUMBA_CACHE_DIR=str(out / "kernels"))
    for size, archive in {"1 hour": _HOUR, "10 hours": Archive(120, LOOP_S)}.items():
        bench.index(bench.archive(archive), 30, workers=2)
        truth = bench.folder / "truth.csv"
        rows = (f"{n:05}.wav,{s},{s + 1},class {s // 10}\n" for n in range(archive.files) for s in range(0, LOOP_S, 10))
        truth.write_text("".join(["file,start_s,end_s,label\n", *rows]))
        yield timed(f"`status`, {size}", "status", bench.lake)
        yield timed(f"`evaluate`, {size}", "evaluate", bench.lake, truth)
        yield timed(f"`export` as CSV, {size}", "export", bench.lake, "--format", "csv", "--output", out / size)
        yield timed(f"`report`, {size}", "report", bench.lake, "--output", out / "report.html")


def gil_shares(bench: Bench) -> Rows:
    def samples(archive: Archive, *flags: str) -> int:
        profile = bench.folder / "profile.txt"
        spy = [
            BIRDSEG.with_name("py-spy"),
            "record",
            "--format",
            "raw",
            "--output",
            profile,
            "--rate",
            "200",
            "-s",
            *flags,
        ]
        job = [BIRDSEG, "index", bench.archive(archive), "--templates", bench.templates(30), "--workers", "1"]
        # py-spy's exit status is not its child's, and is often a harmless failure.
        words = [*spy, "--", *job, "--output", bench.lake, "--overwrite"]
        subprocess.run([*map(str, words)], capture_output=True, check=False)
        return sum(map(int, re.findall(r"stored_file \(.*analysis\.py.* (\d+)$", profile.read_text(), re.MULTILINE)))

    for name, archive in {"5-minute files": _HOURS, "5 s clips": Archive(1_440, 5)}.items():
        yield [name, f"{samples(archive, '--gil') / samples(archive):.0%}"]


@contextmanager
def _in_slow_bucket(folder: Path) -> Iterator[str]:
    """The server has the last core, and the job the first."""
    command = [
        "taskset",
        "-c",
        str(max(os.sched_getaffinity(0))),
        sys.executable,
        "-m",
        "benchmarks.slow_bucket",
        folder,
    ]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as server:
        try:
            with patch.dict(
                os.environ, STORAGE_EMULATOR_HOST=next(server.stdout or iter(())).strip(), NO_GCE_CHECK="true"
            ):
                yield "gs://bench/archive"
        finally:
            server.kill()


_TABLES = {
    "peers": (beside_peers, ["", "Peers", "birdseg", "birdseg / peers", "2 workers / 1", "Start-up, s"]),
    "stages": (stages, ["Stage", "µs for each second of audio", "Share"]),
    "kinds": (kinds, ["Input", "Segments, share of WAV's speed", "With 30 classes"]),
    "sizes": (sizes, ["Input", "Segments", "With 30 classes", "Peak MB"]),
    "store": (object_store, ["Input", "Classes", "Disk", "Bucket", "Share", "Peak MB"]),
    "classes": (class_counts, ["Classes", "Times real time", "Peak MB"]),
    "interfaces": (interfaces, ["Interface", "5-minute files", "5 s clips"]),
    "commands": (commands, ["Command", "Seconds", "Peak MB"]),
    "gil": (gil_shares, ["Input", "Share of the analysis that holds the GIL"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=_TABLES, action="append", help="one table; may be repeated")
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        bench = Bench(Path(folder))
        for name in parser.parse_args().only or _TABLES:
            measure, header = _TABLES[name]
            print_table(name, header, measure(bench))


if __name__ == "__main__":
    main()
