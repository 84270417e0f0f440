"""What `birdseg index` prints at its end."""

from collections.abc import Iterator, Mapping
from typing import Any

from rich.filesize import decimal

from birdseg_transforms.analyser import CUSTOM
from birdseg_transforms.cli.summaries import advice_lines, model_title, totals_text
from birdseg_transforms.cli.tables import MAX_TABLE_ROWS
from birdseg_transforms.units import HOUR_S
from birdseg_transforms.wording import counted, duration_text, listed, printable

_FILE_KINDS = {
    "new": "new",
    "changed": "changed",
    "retried": "to retry",
    "behind": "lacking a model",
    "moved": "moved",
    "unchanged": "unchanged",
    "absent": "absent (in the lake, but not among these inputs)",
}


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
        yield f"Passed over {counted(sum(others.values()), 'other file')}: {printable(listed(kinds, MAX_TABLE_ROWS))}"
    if summary.get("dry_run"):
        for model in summary["models"]:
            share = _cost_text(model["core_hours"])
            yield f"{model_title(model)} would analyse {counted(model['files'], 'file')}, for its share of {share}"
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
        yield f"--deployments names what the lake has no recording of: {printable(listed(names))}"
    if name := summary["unread_name"]:
        yield f"start_time is null where a name is ambiguous, as in {printable(name)}: --time-pattern reads it"
    if count := summary["kept"]:
        yield f"{counted(count, 'file')} could not be read. The earlier rows stay, and the next run tries again"
        yield f"  Such as {printable(summary['kept_cause'])}"
    if damaged := summary["damaged"]:
        yield f"Found damaged or missing, and wrote anew: {printable(listed(damaged))}"
    if copies := summary["set_aside"]:
        yield f"Set aside: {printable(listed(copies))}"
    for model in summary["models"]:
        if model["behind"]:
            yield (
                f"{model_title(model)} has yet to analyse {counted(model['behind'], 'recording')}"
                + (". It runs only when it is given" if model["kind"] == CUSTOM else "")
            )
    yield from advice_lines(lake, summary["models"])
    if lake["failed"] or lake["partial"]:
        yield "`birdseg status` lists the causes of failed and partial recordings"


def _cost_text(hours: float) -> str:
    return f"{hours:,.1f} core-hours" if hours >= 1 else f"{hours:.2g} core-hours ({duration_text(hours * HOUR_S)})"
