"""The page on which the hits of a search, or the types that were discovered, become labels."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

import pyarrow.compute as pc

from birdseg_transforms import storage
from birdseg_transforms.audio.spectrogram import STANDARD_GRID
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels.cells import FORMULA_START
from birdseg_transforms.labels.marks import LabelFile
from birdseg_transforms.labels.matching import assign, wanted_keys
from birdseg_transforms.labels.reading import read_label_files
from birdseg_transforms.labels.recording_names import RecordingNames
from birdseg_transforms.lake import Lake, Table
from birdseg_transforms.method import DEFAULT_THRESHOLD
from birdseg_transforms.review.lookup import named_recordings, resolve_deployments
from birdseg_transforms.review.places import places_of
from birdseg_transforms.review.report.cards import Card, cards_of, most_that_fit
from birdseg_transforms.review.report.hits import Hit
from birdseg_transforms.review.report.rendering import Reported, lowered_note, render, require_html, write_page
from birdseg_transforms.sampling import evenly_spaced
from birdseg_transforms.storage import Url
from birdseg_transforms.text import one_line
from birdseg_transforms.wording import quoted

# Each has to show enough members to train on.
MAX_TYPES = 60
DEFAULT_HITS = 10
_NUMBERED = re.compile(r"((song|note)-\d+)?")
_COLUMNS = ("file", "start_s", "end_s", "low_hz", "high_hz")


@dataclass(frozen=True)
class TypeSection:
    """`cards` show some of a type's `members`."""

    label: str
    members: Sequence[Hit]
    cards: Sequence[Card]

    @property
    def deployments(self) -> int:
        return len({hit["deployment"] for hit in self.members})

    @property
    def length_s(self) -> float:
        return float(median(hit["end_s"] - hit["start_s"] for hit in self.members))


def write_naming_page(
    lake_url: Url,
    output_url: Url,
    label_urls: Iterable[Url],
    *,
    labels: Iterable[str] = (),
    deployments: Iterable[str] = (),
    threshold: float | None = None,
    hits: int | None = None,
    timezone: str | None = None,
) -> Reported:
    """Show each class of some label files by its `hits` best members, and as many from among the rest.

    Members that score below `threshold` are left out.
    """
    lake = Lake.open(lake_url)
    require_html(output_url)
    places, files = places_of(lake, timezone), read_label_files(label_urls)
    members = _members(lake, files, resolve_deployments(lake, deployments), threshold or 0)
    asked = {one_line(label).casefold() for label in labels}
    if missing := asked - {label.casefold() for label in members}:
        raise BirdsegError(f"there is nothing of the class {quoted(min(missing))} to show")
    if not (wanted := [label for label in members if not asked or label.casefold() in asked]):
        raise BirdsegError("there is nothing to show: the files hold no label, or none that was chosen")
    types, hits = wanted[:MAX_TYPES], hits or DEFAULT_HITS
    fitting = most_that_fit(hits, lambda count: (hit for label in types for hit in _some_of(members[label], count)))
    shown = [_some_of(members[label], fitting) for label in types]
    is_lowered = fitting < hits and any(len(members[label]) > 2 * fitting for label in types)
    notes = [lowered_note(hits, fitting)] * is_lowered
    cards = cards_of(lake, places, [hit for own in shown for hit in own])
    unplaced, rows = iter(cards), [card.row(_COLUMNS) for card in cards]
    page = render(
        "naming.html",
        ("hits.js", "naming.js"),
        notes=notes,
        title=", ".join(storage.file_name(file.uri) for file in files[:3]),
        sections=[
            TypeSection(label, members[label], [next(unplaced) for _ in own])
            for label, own in zip(types, shown, strict=True)
        ],
        omitted_types=len(wanted) - len(types),
        threshold=DEFAULT_THRESHOLD,
        data={
            # The next discovery gives its labels to other types.
            "storageKey": f"birdseg names {hashlib.sha256(repr([types, rows]).encode()).hexdigest()}",
            "header": ",".join([*_COLUMNS, "label", "verdict"]),
            "rows": rows,
            "labels": types,
            "numbered": [bool(_NUMBERED.fullmatch(label)) for label in types],
            "verdicts": ["wrong" if card.hit["wrong"] else None for card in cards],
            "formulaStart": FORMULA_START,
        },
    )
    return write_page(output_url, page, cards, notes)


def _some_of(members: Sequence[Hit], count: int) -> list[Hit]:
    return [*members[:count], *evenly_spaced(members[count:], count)]


def _members(
    lake: Lake, files: Sequence[LabelFile], deployments: Sequence[str], threshold: float
) -> dict[str, list[Hit]]:
    """By class, in the files' order. Each class's best come first."""
    placed = assign(files, RecordingNames(named_recordings(lake, wanted_keys(files))).find, "in the lake")
    rows = lake.read(Table.RECORDINGS, ["uri", "deployment"], pc.field("uri").isin(list(placed) or [""])).to_pylist()
    deployment_of = {row["uri"]: row["deployment"] for row in rows}
    members: dict[str, list[Hit]] = {mark.label.name: [] for file in files for mark in file.marks}
    for uri, marks in placed.items():
        for _, (label, _, _, _, score, *_) in marks if not deployments or deployment_of[uri] in deployments else ():
            if label.end_s > label.start_s and (score is None or score >= threshold):
                extent = {"start_s": max(0.0, label.start_s), "end_s": label.end_s}
                band = {"low_hz": label.low_hz or 0.0, "high_hz": label.high_hz or STANDARD_GRID.high_hz}
                origin = {"uri": uri, "deployment": deployment_of[uri]}
                members[label.name].append({**origin, **extent, **band, "score": score, "wrong": label.wrong})
    return {label: sorted(own, key=lambda hit: -(hit["score"] or 0)) for label, own in members.items() if own}
