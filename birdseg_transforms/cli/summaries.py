"""Sentences about a lake's contents that several commands print."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from birdseg_transforms.analyser import BUILT_IN, DICTIONARY
from birdseg_transforms.method import DEFAULT_THRESHOLD
from birdseg_transforms.wording import counted, duration_text, printable


def verdicts_text(counts: Mapping[str, int]) -> str:
    return f"{counted(counts.get('right', 0), 'right verdict')} and {counts.get('wrong', 0):,} wrong"


def totals_text(totals: Mapping[str, Any], models: Sequence[Mapping[str, Any]] = ()) -> str:
    """A lake's counts in one line. Rows are called candidates if one of `models` keeps scores below 0.5."""
    weak = {model["table"] for model in models if model["threshold"] < DEFAULT_THRESHOLD}
    segments, phrases, species = (
        counted(totals[table], f"candidate {noun}" if table in weak else noun)
        for table, noun in (("segments", "segment"), ("phrases", "phrase"), ("species", "species hit"))
    )
    return (
        f"{counted(totals['recordings'], 'recording')} ({totals['partial']:,} partial, {totals['failed']:,} failed), "
        f"{duration_text(totals['audio_s'])}, {segments}, "
        f"{counted(totals['notes'], 'note')}, {phrases}"
    ) + (f", {species}" if totals["species"] else "")


def advice_lines(totals: Mapping[str, Any], models: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    for model in models:
        if model["kind"] == DICTIONARY and model["format_version"] == 1 and not model["replaced"]:
            flags = "--upgrade" if model["name"] == BUILT_IN else "--upgrade --replace"
            yield f"The lake's dictionary is from release 0.1, and misses many birds: index with {flags} to renew it"
    if count := totals["zone_unknown"]:
        yield f"start_time is null for {counted(count, 'recording')} in local time: run again with --timezone"
    if count := totals["with_unheard_labels"]:
        yield f"Some classes lie above the sample rate of {counted(count, 'recording')}: see unheard_labels"


def model_title(model: Mapping[str, Any]) -> str:
    return f"{model['kind'].capitalize()} {printable(model['name'])}"
