"""What `birdseg status` prints."""

from collections.abc import Iterator, Mapping
from typing import Any

from birdseg_transforms.analyser import CUSTOM
from birdseg_transforms.cli.summaries import advice_lines, model_title, totals_text, verdicts_text
from birdseg_transforms.cli.tables import MAX_TABLE_ROWS, table_lines
from birdseg_transforms.method import DEFAULT_THRESHOLD
from birdseg_transforms.units import HOUR_S
from birdseg_transforms.wording import counted, listed, printable


def status_lines(status: Mapping[str, Any]) -> Iterator[str]:
    settings, last_run = status["settings"], status["last_run"]
    yield f"Lake: {printable(status['uri'])}"
    yield f"Holds {totals_text(status['lake'])}"
    if weak := [f"{count:,} in {table}" for table, count in status["weak_hits"].items() if count]:
        yield f"Not counted, for a score below {DEFAULT_THRESHOLD}: {', '.join(weak)}"
    if verdicts := status["verdicts"]:
        lost = verdicts.get("without_audio", 0)
        yield f"Holds {verdicts_text(verdicts)}" + (f", and {lost:,} on audio that it no longer has" if lost else "")
    yield from advice_lines(status["lake"], status["models"])
    if last_run:
        yield f"The last whole run ended at {_minute(last_run['finished_at'])} UTC"
    if began := status["unfinished_run"]:
        yield f"The run that began at {_minute(began)} UTC has not finished. If it has died, run it again"
    if count := status["staged_files"]:
        yield f"The rows of {counted(count, 'file')} are staged, and appear when their run publishes them"
    if count := status["staged_by_overwrite"]:
        yield f"An unfinished --overwrite has analysed {counted(count, 'file')}. Only the same command takes those rows"
    if status["set_aside"]:
        yield f"_birdseg/set-aside holds {counted(len(status['set_aside']), 'file')} of damaged or displaced rows"
    for model in status["models"]:
        state = (
            ", and is being replaced"
            if model["replaced"]
            else (f", {model['behind']:,} behind" if model["behind"] else "")
        )
        facts = filter(
            None, [model["id"], model["method"], model["kind"] != CUSTOM and f"threshold {model['threshold']}"]
        )
        covered = counted(model["recordings"], "recording")
        yield f"{model_title(model)} ({', '.join(facts)}) has covered {covered}{state}"
        if details := model["details"]:
            windows = "Windows of {window_s:g} s, every {hop_s:g} s, at {sample_rate:,} Hz, activation {activation}"
            yield f"  {windows.format_map(details)}{', only on segments' * details['on_segments']}"
        if model["labels"]:
            yield f"  Classes: {printable(listed(model['labels'], MAX_TABLE_ROWS))}"
    for name in ("channel", "timezone", "force_timezone", "deployment_pattern", "time_pattern"):
        if settings[name]:
            yield f"{name.replace('_', ' ').capitalize()}: {printable(str(settings[name]))}"
    yield from table_lines(
        (
            "Recordings",
            "Failed",
            "Hours",
            "Segments",
            "Phrases",
            "Species hits",
            "First (UTC)",
            "Last (UTC)",
            "Deployment",
        ),
        [
            (
                *(f"{one[name]:,}" for name in ("recordings", "failed")),
                f"{one['audio_s'] / HOUR_S:,.2f}",
                *(f"{one[name]:,}" for name in ("segments", "phrases", "species")),
                *(_minute(one[name]) for name in ("first", "last")),
                one["deployment"],
            )
            for one in status["deployments"]
        ],
    )
    yield from table_lines(
        ("Recordings", "Status", "Cause, with one example"),
        [(f"{one['recordings']:,}", one["status"], f"{one['problem']} ({one['uri']})") for one in status["problems"]],
    )


def _minute(time: str | None) -> str:
    return time[:16].replace("T", " ") if time else "-"
