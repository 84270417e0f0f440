"""Taking verdicts from files into a lake."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from operator import itemgetter
from typing import NamedTuple

import pyarrow as pa

from birdseg_transforms.audio.labelled import Label
from birdseg_transforms.labels.marks import Mark
from birdseg_transforms.labels.reading import read_label_files
from birdseg_transforms.labels.verdicts import current_marks
from birdseg_transforms.lake import SCHEMAS, Lake, Table
from birdseg_transforms.lake.rows import Row
from birdseg_transforms.lake.verdicts import read_verdicts, steps_to_store
from birdseg_transforms.lake.writing import writing
from birdseg_transforms.review.verdict_files import verdicts_in
from birdseg_transforms.storage import Url
from birdseg_transforms.verdict import Verdict, covers

_SAME_VERDICT = itemgetter("uri", "label", "start_s", "end_s", "verdict")
_ORDER = itemgetter("judged_at", "uri", "start_s", "end_s", "label")


@dataclass(frozen=True)
class Judged:
    """`added` verdicts are new, and took the place of `replaced` ones. `held` counts all of the lake's, by verdict."""

    added: int
    replaced: int
    known: int
    held: Counter[str]
    notes: Sequence[str]


class Merged(NamedTuple):
    """`verdicts` are those that hold, oldest first. `overruled` were given, and a later one has taken their place."""

    verdicts: list[Row]
    added: int
    overruled: list[Row]


def store_verdicts(lake_url: Url, verdict_urls: Iterable[Url]) -> Judged:
    """Store the verdicts of some label files. Of two on one stretch and class, the later holds."""
    lake, files = Lake.open(lake_url), read_label_files(verdict_urls)
    with writing(lake.uri) as journal:
        lake = Lake.open(lake.uri)
        given, notes = verdicts_in(lake, files)
        stored = read_verdicts(lake).to_pylist()
        verdicts, added, overruled = merged(stored, given)
        journal.commit(steps_to_store(lake, pa.Table.from_pylist(verdicts, SCHEMAS[Table.VERDICTS])))
    if overruled:
        file, mark = overruled[0]["location"]
        notes.append(
            f"Overruled by a later verdict: {len(overruled):,}, starting with {file.location(mark)}. "
            "To make one count as new, empty its judged_at."
        )
    held = Counter(row["verdict"] for row in verdicts if row["recording_id"])
    return Judged(added, len(stored) + added - len(verdicts), len(given) - added - len(overruled), held, notes)


def merged(stored: Sequence[Row], given: Sequence[Row]) -> Merged:
    """A verdict that does not say when it was made is newer than all others. So is one that was corrected by hand."""
    by_class: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in stored:
        by_class[row["recording_id"], row["label"]].append(row)
    given = [{**row, "judged_at": None} if _is_correction(row, by_class) else row for row in given]
    known = {(*_SAME_VERDICT(row), row["judged_at"]) for row in stored}
    known |= {(*_SAME_VERDICT(row), None) for row in stored if row["recording_id"]}
    fresh = [row for row in given if (*_SAME_VERDICT(row), row["judged_at"]) not in known]
    new = [row for row in _current(given) if (*_SAME_VERDICT(row), row["judged_at"]) not in known]
    latest = max([datetime.now(UTC), *(row["judged_at"] for row in (*stored, *given) if row["judged_at"])])
    for number, row in enumerate(new, 1):
        row["judged_at"] = row["judged_at"] or latest + timedelta(microseconds=number)
    touched = {row["recording_id"] for row in new}
    untouched = [row for row in stored if row["recording_id"] not in touched]
    verdicts = [*untouched, *_current([row for row in stored if row["recording_id"] in touched] + new)]
    holding = set(map(_SAME_VERDICT, verdicts))
    overruled = [row for row in fresh if _SAME_VERDICT(row) not in holding]
    return Merged(sorted(verdicts, key=_ORDER), sum("location" in row for row in verdicts), overruled)


def _is_correction(row: Row, stored: Mapping[tuple[str, str], Sequence[Row]]) -> bool:
    """Whether it has the time of a stored verdict, which a spreadsheet may have shortened, and says otherwise."""
    return row["judged_at"] is not None and any(
        old["verdict"] != row["verdict"]
        and row["judged_at"]
        in (time := old["judged_at"], time.replace(microsecond=0), time.replace(second=0, microsecond=0))
        and covers(old["start_s"], old["end_s"], row["start_s"], row["end_s"])
        for old in stored.get((row["recording_id"], row["label"]), ())
    )


def _current(rows: Sequence[Row]) -> Iterator[Row]:
    marks: dict[str, list[Mark]] = defaultdict(list)
    for number, row in enumerate(rows):
        label = Label(row["start_s"], row["end_s"], row["label"], wrong=row["verdict"] == Verdict.WRONG)
        marks[row["recording_id"]].append(Mark(label, number, verdict=row["verdict"], judged_at=row["judged_at"]))
    return (rows[number] for number in sorted(mark.line for own in marks.values() for mark in current_marks(own)))
