"""Listing an archive, on workers."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.indexing.inputs import (
    InputGroup,
    as_texts,
    files_of,
    input_groups,
    input_urls,
    require_recordings,
)
from birdseg_transforms.storage import Url
from birdseg_transforms.transforms.elements import Recording, url_of
from birdseg_transforms.transforms.runners import require_no_credentials, require_visible
from birdseg_transforms.transforms.spread import Spread


class MatchRecordings(beam.PTransform[Any, Any]):
    """A `Recording` for each file in some folders, files, patterns or manifests, once in each window.

    >>> pipeline | MatchRecordings("gs://archive/2026/")  # It is an error if nothing matches.
    >>> urls | MatchRecordings()  # A recording that is named but missing goes on, to be reported as failed.

    `for_index` suits the output to `FindPending`, which needs no shuffle first: a file comes once for each input that
    leads to it, and there are `Counter`s of the files that were passed over.
    """

    def __init__(self, inputs: Url | Iterable[Url] = (), *, for_index: bool = False) -> None:
        super().__init__()
        self._inputs, self._for_index = as_texts(inputs), for_index

    def expand(self, urls: Any) -> Any:
        if isinstance(urls, PCollection) == bool(self._inputs):
            raise BirdsegError("give the inputs either as an argument or as a PCollection of URLs")
        if self._inputs:
            require_no_credentials(self._inputs, urls.pipeline.options)
            require_visible(self._inputs, urls.pipeline.options)
            urls = urls | beam.Impulse() | "Check" >> beam.FlatMap(_checked, input_urls(self._inputs))
        groups = urls | "ReadManifests" >> beam.FlatMap(_keyed_groups, len(self._inputs)) | Spread()
        if self._for_index:
            return groups | "List" >> beam.FlatMap(_listing)
        keyed = groups | "List" >> beam.FlatMap(_keyed_recordings)
        return keyed | "GroupByUri" >> beam.GroupByKey() | "KeepOne" >> beam.Map(_one_recording)


def _checked(_: bytes, urls: list[str]) -> list[str]:
    require_recordings(urls)
    return urls


def _keyed_groups(url: Any, named_inputs: int) -> Iterator[tuple[int, InputGroup]]:
    for group in input_groups(input_urls(url_of(url))[0], as_entry=not named_inputs):
        yield zlib.crc32(group.urls[0].encode()), group._replace(has_other_inputs=named_inputs > 1)


def _listing(group: InputGroup) -> Iterator[Any]:
    passed_over: Counter[str] = Counter()
    yield from files_of(group, passed_over)
    yield passed_over


def _keyed_recordings(group: InputGroup) -> Iterator[tuple[str, Recording]]:
    return ((file.uri, Recording(*file)) for file in files_of(group))


def _one_recording(group: tuple[str, Iterable[Recording]]) -> Recording:
    return next(iter(group[1]))
