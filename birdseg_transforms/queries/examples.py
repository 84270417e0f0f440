"""From marked examples to a query. One that lies in the lake is taken from the index, and needs no audio."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple

from birdseg_transforms import storage
from birdseg_transforms.audio.labelled import Label, LabelledRecording
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels.recordings import read_labelled
from birdseg_transforms.queries.example_notes import Unusable, check_marked, heard_notes, stored_notes
from birdseg_transforms.queries.index import Index
from birdseg_transforms.queries.ranking import Example, Query
from birdseg_transforms.review.lookup import named_recordings
from birdseg_transforms.sampling import evenly_spaced
from birdseg_transforms.storage import Url
from birdseg_transforms.text import one_line
from birdseg_transforms.wording import quoted, some_of

MAX_CLASSES = 300
# The time of a search grows with the examples, and more than these add little.
_MAX_EXAMPLES = {False: 16, True: 48}
# Training templates takes memory for each example.
_MAX_TEMPLATE_EXAMPLES = {False: 4, True: 16}
_NAMED = 5


class Examples(NamedTuple):
    """`recordings` hold some of the labels that `query` was made from. `rejected` holds every wrong verdict, by URI."""

    query: Query
    recordings: Sequence[LabelledRecording]
    rejected: Mapping[str, Sequence[Label]]
    remarks: Sequence[str]


def read_examples(
    index: Index,
    given: Iterable[Url | LabelledRecording],
    audio_url: Url | None,
    labels: Sequence[str],
    *,
    index_only: bool,
) -> Examples:
    recordings, indexed = _read(index, list(given), audio_url)
    recordings, remarks = _with_matched_verdicts(recordings)
    chosen, uris = _chosen(recordings, labels), [storage.canonical_uri(one.name) for one in recordings]
    in_lake = {number for number, _ in chosen if uris[number] in indexed and not recordings[number].is_clip}
    stored = stored_notes(index, [(uris[number], label) for number, label in chosen if number in in_lake])
    embedder = index.embedder()

    def example_of(number: int, label: Label) -> Example:
        check_marked(label)
        if (notes := stored.get((uris[number], label))) is None:
            if number in in_lake and index_only:
                raise Unusable("has no note in the index, and --index-only reads no recording of the lake")
            notes = heard_notes(embedder, index.model.threshold, recordings[number], label)
        if notes.low_hz.min() >= index.highest_hz:
            raise Unusable(f"lies above {index.highest_hz:,.0f} Hz, the most that the lake's recordings hold")
        return Example.of(notes, label.name, label.wrong, label.end_s - label.start_s)

    examples, problems = dict[tuple[int, Label], Example](), list[str]()
    for number, label in chosen:
        try:
            examples[number, label] = example_of(number, label)
        except Unusable as cause:
            place = "" if recordings[number].is_clip else f" at {label.start_s:.2f} s"
            problems += [] if label.wrong else [f"{one_line(storage.file_name(uris[number]))}{place} {cause}"]
    query = Query(list(examples.values()))
    remarks += _on_problems(problems, is_fatal=not query.labels)
    remarks += _unlike_birds(query, index.model.threshold)
    rejected: dict[str, list[Label]] = defaultdict(list)
    for uri, label in (
        (uri, label) for uri, one in zip(uris, recordings, strict=True) for label in one.labels if label.wrong
    ):
        rejected[uri].append(label)
    return Examples(query, _for_templates(recordings, list(examples)), dict(rejected), remarks)


def _read(
    index: Index, given: Sequence[Url | LabelledRecording], audio_url: Url | None
) -> tuple[list[LabelledRecording], Collection[str]]:
    """The recordings, and the URIs of those among them that the lake has."""
    durations_s: dict[str, float] = {}

    def indexed(keys: set[str]) -> Mapping[str, float]:
        durations_s.update((uri, length) for uri, length in named_recordings(index.lake, keys).items() if length)
        return durations_s

    urls = [one for one in given if not isinstance(one, LabelledRecording)]
    ready = [one for one in given if isinstance(one, LabelledRecording)]
    return read_labelled(urls, audio_url, indexed=indexed) + ready, durations_s


def _on_problems(problems: Sequence[str], *, is_fatal: bool) -> list[str]:
    if is_fatal:
        others = f" ({len(problems) - 1:,} more are unusable too)" if len(problems) > 1 else ""
        raise BirdsegError(f"the example in {problems[0]}{others}")
    others = f"Left out: {len(problems) - _NAMED:,} more examples"
    return [f"Left out: the example in {problem}" for problem in problems[:_NAMED]] + (
        [others] if len(problems) > _NAMED else []
    )


def _with_matched_verdicts(recordings: Sequence[LabelledRecording]) -> tuple[list[LabelledRecording], list[str]]:
    """A wrong verdict may spell its class in another case. One without a name counts against every class."""
    labels = [label for one in recordings for label in one.labels]
    classes = sorted({label.name for label in labels if not label.wrong})

    def matched(label: Label) -> list[Label]:
        if not label.wrong or label.name in classes:
            return [label]
        return [replace(label, name=name) for name in classes if label.name.casefold() in ("", name.casefold())]

    remarks = []
    if strays := sorted({label.name for label in labels if not matched(label)}):
        remarks.append(f"Left out: the wrong verdicts on {some_of(strays)}, as the examples are of {some_of(classes)}")
    if "" in classes and len(classes) > 1:
        remarks.append("Left out: the labels without a name")
    renamed = [replace(one, labels=tuple(chain.from_iterable(map(matched, one.labels)))) for one in recordings]
    return renamed, remarks


def _chosen(recordings: Sequence[LabelledRecording], wanted: Sequence[str]) -> list[tuple[int, Label]]:
    """Evenly from each class, with the number of each one's recording. Labels without a name count only if all are."""
    groups: dict[tuple[str, bool], list[tuple[int, Label]]] = defaultdict(list)
    for number, recording in enumerate(recordings):
        for label in recording.labels:
            groups[label.name, label.wrong].append((number, label))
    names = {name for name, wrong in groups if not wrong}
    if not names:
        raise BirdsegError("there is no example to search for: give clips, or labels that are not judged wrong")
    asked = {one_line(name).casefold() for name in wanted}
    if missing := asked - {name.casefold() for name in names}:
        raise BirdsegError(f"no example is of the class {quoted(min(missing))}")
    names = {name for name in names if name.casefold() in asked} or names - {""} or names
    if len(names) > MAX_CLASSES:
        raise BirdsegError(
            f"the examples have {len(names):,} classes, and the limit is {MAX_CLASSES}: choose some with --label"
        )
    return [
        one
        for (name, wrong), own in sorted(groups.items())
        if name in names
        for one in evenly_spaced(own, _MAX_EXAMPLES[wrong])
    ]


def _for_templates(
    recordings: Sequence[LabelledRecording], used: Sequence[tuple[int, Label]]
) -> list[LabelledRecording]:
    kept: dict[int, list[Label]] = defaultdict(list)
    for (_, wrong), own in groupby(used, lambda one: (one[1].name, one[1].wrong)):
        for number, label in evenly_spaced(list(own), _MAX_TEMPLATE_EXAMPLES[wrong]):
            kept[number].append(label)
    return [
        replace(recordings[number], labels=tuple(sorted(own, key=attrgetter("start_s"))), partly_labelled=True)
        for number, own in sorted(kept.items())
    ]


def _unlike_birds(query: Query, threshold: float) -> Iterator[str]:
    for label in query.labels:
        if all(one.bird < threshold for one in query.examples if one.label == label and not one.wrong):
            yield f"{quoted(label)} sounds like no bird, and the index holds few such sounds: try `train templates`"
