"""From the lines of label files to rows of the table `verdicts`. A line that cannot be used keeps no other out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels.marks import LabelFile, Mark
from birdseg_transforms.labels.matching import FileMark, assign, checked_labels, wanted_keys
from birdseg_transforms.labels.recording_names import RecordingNames
from birdseg_transforms.lake import Lake, Table
from birdseg_transforms.lake.identity import is_blank, may_be_same
from birdseg_transforms.lake.recordings import recordings_with
from birdseg_transforms.lake.rows import Row
from birdseg_transforms.method import SEGMENT_LABEL
from birdseg_transforms.review.lookup import class_spellings, named_recordings
from birdseg_transforms.wording import shown, some_of

# A time without an offset is read as UTC, and a clock may be a little wrong.
_MAX_AHEAD = timedelta(days=1)


def verdicts_in(lake: Lake, files: Sequence[LabelFile]) -> tuple[list[Row], list[str]]:
    """The rows, and notes on what was left out. `judged_at` may be missing, and `location` is the file and mark."""
    if not any(mark.verdict for file in files for mark in file.marks):
        raise BirdsegError(f"{shown(files[0].uri)} holds no verdict: its column 'verdict' has to say right or wrong")
    spellings = {name.casefold(): own[0][1] for name, own in class_spellings(lake).items()}
    known = {SEGMENT_LABEL, *lake.labels(Table.PHRASES), *lake.labels(Table.SPECIES)}
    rows, problems, latest = [], [], datetime.now(UTC) + _MAX_AHEAD
    for file, mark, recording in _with_recordings(lake, files):
        try:
            if isinstance(recording, BirdsegError):
                raise recording
            if mark.judged_at and mark.judged_at > latest:
                raise BirdsegError(f"{file.location(mark)}: judged_at is in the future")
            checked_labels({recording["uri"]: [FileMark(file, mark)]}, {recording["uri"]: recording["duration_s"]})
        except BirdsegError as error:
            problems.append(str(error))
            continue
        name = mark.label.name or SEGMENT_LABEL
        extent = {field: getattr(mark.label, field) for field in ("start_s", "end_s", "low_hz", "high_hz")}
        judgement = {field: getattr(mark, field) for field in ("verdict", "judged_at", "score", "review")}
        label = name if name in known else spellings.get(name.casefold(), name)
        if mark.label.end_s > mark.label.start_s:
            rows.append({**recording, **extent, **judgement, "label": label, "location": (file, mark)})
    if problems and not rows:
        raise BirdsegError(problems[0])
    notes = [f"Left out: {len(problems):,}, starting with {problems[0]}"] if problems else []
    if blank := sum(not mark.verdict for file in files for mark in file.marks):
        notes.append(f"Lines without a verdict, which were passed over: {blank:,}.")
    if unknown := sorted({row["label"] for row in rows} - known):
        notes.append(f"No model of the lake has the class {some_of(unknown)}, so those verdicts reach no hit yet.")
    return rows, notes


def _with_recordings(lake: Lake, files: Sequence[LabelFile]) -> Iterator[tuple[LabelFile, Mark, Row | BirdsegError]]:
    """Each verdict with its recording, or with the reason why it has none. Its fingerprint outranks its file's name."""
    named = named_recordings(lake, wanted_keys(files))
    fingerprints = {mark.fingerprint for file in files for mark in file.marks if mark.fingerprint}
    by_uri = {row["uri"]: row for row in recordings_with(lake, uri=named.keys(), fingerprint=fingerprints)}
    by_audio: dict[str | None, list[Row]] = defaultdict(list)
    for row in by_uri.values():
        if row["fingerprint"] and not is_blank(row["fingerprint"]):
            by_audio[row["fingerprint"]].append(row)
    names = RecordingNames(named)

    def recording_of(file: LabelFile, mark: Mark) -> Row | BirdsegError:
        same_audio = by_audio.get(mark.fingerprint, [])
        if len(same_audio) == 1:
            return same_audio[0]
        try:
            (uri,) = assign([replace(file, marks=[mark])], names.find, "in the lake")
        except BirdsegError as error:
            return error
        if uri in by_uri and may_be_same(mark.fingerprint, by_uri[uri]["fingerprint"]):
            return by_uri[uri]
        cause = "has changed since it was judged" if uri in by_uri else "failed to index"
        return BirdsegError(f"{file.location(mark)}: {shown(uri)} {cause}")

    for file in files:
        found: dict[tuple[str | None, str | None], Row | BirdsegError] = {}
        for mark in (mark for mark in file.marks if mark.verdict):
            if (key := (mark.audio, mark.fingerprint)) not in found:
                found[key] = recording_of(file, mark)
            yield file, mark, found[key]
