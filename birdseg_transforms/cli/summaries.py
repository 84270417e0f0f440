"""The wording of what `birdseg index` and `birdseg status` found."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.filesize import decimal

from birdseg_transforms.analyser import BUILT_IN, CUSTOM, DICTIONARY
from birdseg_transforms.method import DEFAULT_THRESHOLD

_MAX_TABLE_ROWS = 40
_MAX_NAMED = 5
_FILE_KINDS = {
    "new": "new",
    "changed": "changed",
    "retried": "to retry",
    "behind": "lacking a model",
    "moved": "moved",
    "unchanged": "unchanged",
    "absent": "absent (in the lake, but not among these inputs)",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def duration_text(seconds: float) -> str:
    unit, length_s = next((one for one in (("hours", 3600), ("minutes", 60)) if seconds >= one[1]), ("seconds", 1))
    return f"{seconds / length_s:,.1f} {unit}"


def verdicts_text(counts: Mapping[str, int]) -> str:
    return f"{counted(counts.get('right', 0), 'right verdict')} and {counts.get('wrong', 0):,} wrong"


def totals_text(totals: Mapping[str, Any], models: Sequence[Mapping[str, Any]] = ()) -> str:
    """Rows that these models keep from a low score up are not called detections."""
    weak = {model["table"] for model in models if model["threshold"] < DEFAULT_THRESHOLD}
    segments, phrases, species = (
        counted(totals[table], f"candidate {noun}" if table in weak else noun)
        for table, noun in (("segments", "segment"), ("phrases", "phrase"), ("species", "species hit"))
    )
    return (
        f"{counted(totals['recordings'], 'recording')} ({totals['partial']:,} partial, {totals['failed']:,} failed), "
        f"{duration_text(totals['audio_s'])}, {segments}, "
        f"{counted(totals['notes'], 'note')}, {phrases}"
    ) + f", {species}" * bool(totals["species"])


def run_lines(summary: Mapping[str, Any]) -> Iterator[str]:
    if summary.get("submitted") is False:
        yield "The job is valid. Nothing was submitted."
        return
    if summary.get("submitted"):
        yield f"Submitted run {summary['run_id']}. `birdseg status` shows how far it has come."
        return
    files = summary["files"]
    yield "Files: " + ", ".join(
        f"{files[key]:,} {text}" for key, text in _FILE_KINDS.items() if files[key] or key == "new"
    )
    if others := summary["passed_over"]:
        kinds = [f"{count:,} {kind}" for kind, count in others.items()]
        yield f"Passed over {counted(sum(others.values()), 'other file')}: {_some(kinds, _MAX_TABLE_ROWS)}"
    if summary.get("dry_run"):
        for model in summary["models"]:
            share = _cost_text(model["core_hours"])
            yield f"{_model_title(model)} would analyse {counted(model['files'], 'file')}, for its share of {share}"
        cost = _cost_text(summary["core_hours"])
        yield f"Would read {decimal(files['pending_bytes'])}, in an estimated {cost}. Nothing was written."
        return
    indexed, lake, elapsed_s = summary["indexed"], summary["lake"], summary["elapsed_s"]
    if indexed["recordings"]:
        yield f"Indexed {totals_text(indexed, summary['models'])}"
        yield f"Took {duration_text(elapsed_s)}, {indexed['audio_s'] / elapsed_s:,.0f} times real time"
    if totals_text(indexed) != totals_text(lake) or not indexed["recordings"]:
        yield f"The lake holds {totals_text(lake, summary['models'])}"
    if summary["updated"]:
        yield f"Gave {counted(summary['updated'], 'earlier recording')} a new time or deployment"
    if summary["unmatched_by_pattern"]:
        yield f"--deployment-pattern misses {counted(summary['unmatched_by_pattern'], 'recording')}: the folder is used"
    if count := summary["unlisted_deployments"]:
        yield f"--deployments has no line for {counted(count, 'deployment')}"
    if names := summary["unknown_deployments"]:
        yield f"--deployments names what the lake has no recording of: {_some(names)}"
    if name := summary["unread_name"]:
        yield f"start_time is null where a name is ambiguous, as in {printable(name)}: --time-pattern reads it"
    if count := summary["kept"]:
        yield f"{counted(count, 'file')} could not be read. The earlier rows stay, and the next run tries again"
        yield f"  Such as {printable(summary['kept_cause'])}"
    if damaged := summary["damaged"]:
        yield f"Found damaged or missing, and wrote anew: {_some(damaged)}"
    if copies := summary["set_aside"]:
        yield f"Set aside: {_some(copies)}"
    for model in summary["models"]:
        if model["behind"]:
            yield (
                f"{_model_title(model)} has yet to analyse {counted(model['behind'], 'recording')}"
                + ". It runs only when it is given" * (model["kind"] == CUSTOM)
            )
    yield from advice_lines(lake, summary["models"])
    if lake["failed"] or lake["partial"]:
        yield "`birdseg status` lists the causes of failed and partial recordings"


def advice_lines(totals: Mapping[str, Any], models: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    for model in models:
        if model["kind"] == DICTIONARY and model["format_version"] == 1 and not model["replaced"]:
            flags = "--upgrade" if model["name"] == BUILT_IN else "--upgrade --replace"
            yield f"The lake's dictionary is from release 0.1, and misses many birds: index with {flags} to renew it"
    if count := totals["zone_unknown"]:
        yield f"start_time is null for {counted(count, 'recording')} in local time: run again with --timezone"
    if count := totals["with_unheard_labels"]:
        yield f"Some classes lie above the sample rate of {counted(count, 'recording')}: see unheard_labels"


def status_lines(status: Mapping[str, Any]) -> Iterator[str]:
    settings, last_run = status["settings"], status["last_run"]
    yield f"Lake: {printable(status['uri'])}"
    yield f"Holds {totals_text(status['lake'])}"
    if weak := [f"{count:,} in {table}" for table, count in status["weak_hits"].items() if count]:
        yield f"Not counted, for a score below {DEFAULT_THRESHOLD}: {', '.join(weak)}"
    if verdicts := status["verdicts"]:
        lost = verdicts.get("without_audio", 0)
        yield f"Holds {verdicts_text(verdicts)}" + f", and {lost:,} on audio that it no longer has" * bool(lost)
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
            ", and is being replaced" if model["replaced"] else f", {model['behind']:,} behind" * bool(model["behind"])
        )
        facts = filter(
            None, [model["id"], model["method"], model["kind"] != CUSTOM and f"threshold {model['threshold']}"]
        )
        covered = counted(model["recordings"], "recording")
        yield f"{_model_title(model)} ({', '.join(facts)}) has covered {covered}{state}"
        if details := model["details"]:
            windows = "Windows of {window_s:g} s, every {hop_s:g} s, at {sample_rate:,} Hz, activation {activation}"
            yield f"  {windows.format_map(details)}{', only on segments' * details['on_segments']}"
        if model["labels"]:
            yield f"  Classes: {_some(model['labels'], _MAX_TABLE_ROWS)}"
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
                f"{one['audio_s'] / 3600:,.2f}",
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


def table_lines(header: Sequence[str], rows: Sequence[Sequence[str]], rest_in: str = "--json") -> Iterator[str]:
    """The last column may be long, so it is neither padded nor cut."""
    if not rows:
        return
    shown = [header, *rows[:_MAX_TABLE_ROWS]]
    widths = [max(len(row[column]) for row in shown) for column in range(len(header) - 1)]
    yield ""
    for *cells, last in shown:
        yield "  ".join([*map(str.rjust, cells, widths), printable(last)])
    if len(rows) > _MAX_TABLE_ROWS:
        yield f"and {len(rows) - _MAX_TABLE_ROWS:,} more, which {rest_in} lists"


def _model_title(model: Mapping[str, Any]) -> str:
    return f"{model['kind'].capitalize()} {printable(model['name'])}"


def _cost_text(hours: float) -> str:
    return f"{hours:,.1f} core-hours" if hours >= 1 else f"{hours:.2g} core-hours ({duration_text(hours * 3600)})"


def _some(names: Sequence[str], most: int = _MAX_NAMED) -> str:
    return printable(", ".join(names[:most])) + f" and {len(names) - most:,} more" * (len(names) > most)


def _minute(time: str | None) -> str:
    return time[:16].replace("T", " ") if time else "-"


def printable(text: str) -> str:
    """A file's name must not be able to drive the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
