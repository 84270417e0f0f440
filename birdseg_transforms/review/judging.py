"""Taking verdicts from files into a lake."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from operator import itemgetter

import pyarrow as pa

from birdseg_transforms.audio.labelled import Label
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels.marks import LabelFile, Mark
from birdseg_transforms.labels.matching import FileMark, assign, checked_labels, wanted_keys
from birdseg_transforms.labels.reading import read_label_files
from birdseg_transforms.labels.recording_names import RecordingNames
from birdseg_transforms.labels.verdicts import current_marks
from birdseg_transforms.lake import SCHEMAS, Lake, Table
from birdseg_transforms.lake.recordings import recordings_with
from birdseg_transforms.lake.rows import Row
from birdseg_transforms.lake.verdicts import read_verdicts, steps_to_store
from birdseg_transforms.lake.writing import writing
from birdseg_transforms.method import SEGMENT_LABEL
from birdseg_transforms.review.lookup import class_spellings, named_recordings
from birdseg_transforms.storage import Url
from birdseg_transforms.wording import shown, some_of

_SAME_VERDICT = itemgetter("uri", "label", "start_s", "end_s", "verdict")
_ORDER = itemgetter("judged_at", "uri", "start_s", "end_s", "label")


@dataclass(frozen=True)
class Judged:
    """`added` of the `given` verdicts are new and hold. `held` counts all of the lake's, by verdict."""

    given: int
    added: int
    overruled: int
    held: Counter[str]
    notes: Sequence[str]


def store_verdicts(lake_url: Url, verdict_urls: Iterable[Url]) -> Judged:
    """Store the verdicts of some label files. Of two on one stretch and class, the later holds."""
    lake, files = Lake.open(lake_url), read_label_files(verdict_urls)
    with writing(lake.uri) as journal:
        lake = Lake.open(lake.uri)
        given, notes = verdicts_in(lake, files)
        stored = read_verdicts(lake).to_pylist()
        verdicts = merged(stored, given)
        journal.commit(steps_to_store(lake, pa.Table.from_pylist(verdicts, SCHEMAS[Table.VERDICTS])))
    kept = len({*map(id, stored)} & {*map(id, verdicts)})
    held = Counter(row["verdict"] for row in verdicts if row["recording_id"])
    return Judged(len(given), len(verdicts) - kept, len(stored) - kept, held, notes)


def verdicts_in(lake: Lake, files: Sequence[LabelFile]) -> tuple[list[Row], list[str]]:
    """Rows for the table, in the order given, and notes on what was left out. `judged_at` may be missing."""
    if not any(mark.verdict for file in files for mark in file.marks):
        raise BirdsegError(f"{shown(files[0].uri)} holds no verdict: its column 'verdict' has to say right or wrong")
    placed, problems = _placed(lake, files)
    if not placed:
        raise BirdsegError(problems[0])
    recordings = {row["uri"]: row for row in recordings_with(lake, uri=placed.keys())}
    spellings = {name.casefold(): own[0][1] for name, own in class_spellings(lake).items()}
    known = {SEGMENT_LABEL, *lake.labels(Table.PHRASES), *lake.labels(Table.SPECIES)}

    def row_of(uri: str, mark: Mark) -> Row:
        name = mark.label.name or SEGMENT_LABEL
        extent = {field: getattr(mark.label, field) for field in ("start_s", "end_s", "low_hz", "high_hz")}
        judgement = {field: getattr(mark, field) for field in ("verdict", "judged_at", "score", "review")}
        label = name if name in known else spellings.get(name.casefold(), name)
        return {**recordings[uri], **extent, **judgement, "label": label}

    rows = [
        row_of(uri, mark) for uri, own in placed.items() for _, mark in own if mark.label.end_s > mark.label.start_s
    ]
    notes = [f"Left out: {len(problems):,}, starting with {problems[0]}"] if problems else []
    if blank := sum(not mark.verdict for file in files for mark in file.marks):
        notes.append(f"Lines without a verdict, which were passed over: {blank:,}.")
    if unknown := sorted({row["label"] for row in rows} - known):
        notes.append(f"No model of the lake has the class {some_of(unknown)}, so those verdicts reach no hit yet.")
    return rows, notes


def merged(stored: Sequence[Row], given: Sequence[Row]) -> list[Row]:
    """The verdicts that hold, oldest first. One that does not say when it was made is newer than all others."""
    known = {(*_SAME_VERDICT(row), time) for row in stored if row["recording_id"] for time in (row["judged_at"], None)}
    # A browser saves its verdicts on audio that has since been replaced again and again.
    known |= {(*_SAME_VERDICT(row), row["judged_at"]) for row in stored}
    latest = max([datetime.now(UTC), *(row["judged_at"] for row in (*stored, *given) if row["judged_at"])])
    new = [row for row in _current(given) if (*_SAME_VERDICT(row), row["judged_at"]) not in known]
    for number, row in enumerate(new, 1):
        row["judged_at"] = row["judged_at"] or latest + timedelta(microseconds=number)
    touched = {row["recording_id"] for row in new}
    untouched = [row for row in stored if row["recording_id"] not in touched]
    return sorted([*untouched, *_current([row for row in stored if row["recording_id"] in touched] + new)], key=_ORDER)


def _current(rows: Sequence[Row]) -> Iterator[Row]:
    marks: dict[str, list[Mark]] = defaultdict(list)
    for number, row in enumerate(rows):
        label = Label(row["start_s"], row["end_s"], row["label"])
        marks[row["recording_id"]].append(Mark(label, number, verdict=row["verdict"], judged_at=row["judged_at"]))
    return (rows[number] for number in sorted(mark.line for own in marks.values() for mark in current_marks(own)))


def _placed(lake: Lake, files: Sequence[LabelFile]) -> tuple[dict[str, list[FileMark]], list[str]]:
    """The verdicts of each recording, and a message for each verdict that cannot be used. The others still count."""
    durations_s = named_recordings(lake, wanted_keys(files))
    names, placed, problems = RecordingNames(durations_s), defaultdict[str, list[FileMark]](list), list[str]()
    for file in files:
        by_audio: dict[str | None, list[Mark]] = defaultdict(list)
        for mark in (mark for mark in file.marks if mark.verdict):
            by_audio[mark.audio].append(mark)
        for marks in by_audio.values():
            try:
                ((uri, own),) = assign([replace(file, marks=marks)], names.find, "in the lake").items()
                if (duration_s := durations_s[uri]) is None:
                    raise BirdsegError(f"{file.location(marks[0])}: {shown(uri)} failed to index")
                checked_labels({uri: own}, {uri: duration_s})
                placed[uri] += own
            except BirdsegError as error:
                problems += [str(error)] * len(marks)
    return placed, problems
