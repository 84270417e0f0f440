"""Checking the index's best hits against the audio, with templates that are trained on the examples."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, NamedTuple

import pyarrow as pa
from scipy.special import expit, logit

from birdseg_transforms.audio.sound import Sound
from birdseg_transforms.lake import Lake
from birdseg_transforms.phrases.bank import Phrase, TemplateBank
from birdseg_transforms.review.excerpts import Lost, Span, map_excerpts
from birdseg_transforms.wording import shown

# Enough for a noise floor, and for the bout that a hit belongs to.
_PAD_S = 3
_MAX_SPAN_S = 30
_OVERLAP = 0.3
# The templates' say in the log-odds of a hit. They are never surer than this, either way.
_TEMPLATE_SHARE, _LEAST_SCORE = 0.5, 0.002


class Verified(NamedTuple):
    """`losses` gives the cause for each hit whose audio could not be read."""

    hits: pa.Table
    losses: Sequence[str]


def verify(hits: pa.Table, bank: TemplateBank, lake: Lake) -> Verified:
    """Only the audio around the hits is read. A hit without audio keeps its score."""
    rows = sorted(hits.to_pylist(), key=lambda row: (row["uri"], row["start_s"]))
    spans: list[Span] = []
    members: list[list[dict[str, Any]]] = []
    for row in (row for row in rows if row["label"] in bank.labels):
        span = Span(row["uri"], max(0, round(row["start_s"] - _PAD_S, 2)), row["end_s"] + _PAD_S)
        if (
            spans
            and spans[-1].uri == span.uri
            and span.start_s <= spans[-1].end_s
            and span.end_s <= spans[-1].start_s + _MAX_SPAN_S
        ):
            spans[-1] = spans[-1]._replace(end_s=max(spans[-1].end_s, span.end_s))
            members[-1].append(row)
        else:
            spans.append(span)
            members.append([row])

    def detect(number: int, sound: Sound) -> list[Phrase]:
        found = bank.detect_classes(sound, {row["label"] for row in members[number]}, _LEAST_SCORE)
        offset_s = spans[number].start_s
        return [
            replace(one, start_s=round(one.start_s + offset_s, 3), end_s=round(one.end_s + offset_s, 3))
            for one in found
        ]

    losses = []
    for span, own, phrases in zip(spans, members, map_excerpts(spans, detect, lake), strict=True):
        if isinstance(phrases, Lost):
            losses += [f"{shown(span.uri)}: {phrases.reason}"] * len(own)
        else:
            for row in own:
                row |= _judged(row, phrases)
    return Verified(pa.Table.from_pylist(_distinct(rows), hits.schema), losses)


def _judged(hit: dict[str, Any], phrases: Sequence[Phrase]) -> dict[str, Any]:
    """A phrase that the templates are sure of also gives the hit its extent."""
    matching = (one for one in phrases if one.label == hit["label"] and _overlap(hit, one.start_s, one.end_s))
    best = max(matching, key=lambda one: one.score, default=None)
    template_odds = logit(min(best.score if best else _LEAST_SCORE, 1 - _LEAST_SCORE))
    score = float(expit(_TEMPLATE_SHARE * template_odds + (1 - _TEMPLATE_SHARE) * logit(hit["score"])))
    if not best or template_odds < 0:
        return {"score": score, "verified": True}
    start_time = hit["start_time"] and hit["start_time"] + timedelta(seconds=best.start_s - hit["start_s"])
    extent = {name: getattr(best, name) for name in ("start_s", "end_s", "low_hz", "high_hz")}
    return {**extent, "start_time": start_time, "score": score, "verified": True}


def _distinct(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Two hits may have proved to be parts of one phrase."""
    kept: dict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: -row["score"]):
        others = kept[row["uri"], row["label"]]
        if not any(_overlap(other, row["start_s"], row["end_s"]) for other in others):
            others.append(row)
    return [row for own in kept.values() for row in own]


def _overlap(hit: dict[str, Any], start_s: float, end_s: float) -> bool:
    shared_s = min(hit["end_s"], end_s) - max(hit["start_s"], start_s)
    return bool(shared_s > _OVERLAP * min(hit["end_s"] - hit["start_s"], end_s - start_s))
