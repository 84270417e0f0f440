"""From what a user names, to the stored files that hold recordings."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import batched, chain
from typing import NamedTuple

from birdseg_transforms.audio.formats import is_litter, is_recording, suffix
from birdseg_transforms.audio.names import CLIP_ENDING, CLIP_LIST_NAME
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.indexing.manifests import MANIFEST_SUFFIXES, read_manifest
from birdseg_transforms.lake.layout import PART_FILE
from birdseg_transforms.storage import (
    Missing,
    StoredFile,
    Unavailable,
    Url,
    canonical_uri,
    exists,
    file_name,
    is_folder,
    is_local,
    list_files,
    path_of,
    stat,
)
from birdseg_transforms.storage.concurrency import concurrently
from birdseg_transforms.storage.containers import container_kind
from birdseg_transforms.storage.uris import WEB_SCHEMES, access_url, local_path, split_member, split_scheme

ENTRIES_PER_GROUP = 1000
_SUFFIX = re.compile(r"\.\d?[a-z]\w{0,7}")
_MAGIC = re.compile(r"[*?[]")


# Files, each with None if it holds audio, and else with what to count it as.
_Listing = Iterable[tuple[StoredFile, str | None]]


class InputGroup(NamedTuple):
    """What one worker lists: one input, or some entries of a manifest.

    `has_other_inputs` is set if the run was given more than one input.
    """

    urls: Sequence[str]
    from_manifest: bool = False
    has_other_inputs: bool = False


def as_texts(inputs: Url | Iterable[Url]) -> list[str]:
    return [os.fspath(url) for url in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]


def input_urls(inputs: Url | Iterable[Url]) -> list[str]:
    """The inputs in a form that means the same on a worker."""
    urls = as_texts(inputs)
    if not all(urls):
        raise BirdsegError("an input is empty text: is a variable unset?")
    if member := next(filter(split_member, urls), None):
        raise BirdsegError(f"{canonical_uri(member)} lies in a container: give the whole container")
    return [url if _on_web(url) else access_url(url) or canonical_uri(url) for url in urls]


def input_groups(url: str, *, as_entry: bool = False) -> Iterator[InputGroup]:
    """One group for an input, or several if it is a manifest. With `as_entry`, a missing input gets a failed row."""
    if not _may_be_manifest(url) or not (file := _file_at(url)):
        yield InputGroup([url], as_entry)
        return
    for entries in batched(read_manifest(file, _names_audio), ENTRIES_PER_GROUP):
        yield InputGroup(list(entries), from_manifest=True)


def files_of(group: InputGroup, passed_over: Counter[str] | None = None) -> Iterator[StoredFile]:
    """The recordings and containers of a group. Other files are counted in `passed_over`.

    A recording that is listed but cannot be examined is included, so that it gets a failed row.
    """
    counts = Counter[str]() if passed_over is None else passed_over
    if not group.from_manifest:
        return chain.from_iterable(_chosen(_match(url), counts, group.has_other_inputs) for url in group.urls)
    found = concurrently(_match_entry, group.urls, remote=not all(map(is_local, group.urls)))
    return chain.from_iterable(_chosen(own, counts, group.has_other_inputs) for own in found)


def require_recordings(urls: Sequence[str]) -> None:
    """Raise unless every input exists and some input holds a recording. Only the first match is looked for."""
    for url in urls:
        if not (_file_at(url) or is_folder(url) or next(_glob(canonical_uri(url)), None)):
            raise BirdsegError(f"{canonical_uri(url)}: no such file or folder, and nothing matches it as a pattern")
    absent = None
    for file in chain.from_iterable(files_of(group) for url in urls for group in input_groups(url)):
        if file.version:
            return
        absent = absent or file.uri
    where = canonical_uri(urls[0]) + (" and the other inputs" if len(urls) > 1 else "")
    raise BirdsegError(
        f"no recordings found in {where}" + (f": {absent}, for one, cannot be reached" if absent else "")
    )


def _chosen(found: _Listing, passed_over: Counter[str], has_others: bool) -> Iterator[StoredFile]:
    """The files that hold audio. Clips that `export` cut are left out, unless they are all there is."""
    clips = []
    for file, kind in found:
        if kind:
            is_lakes = "/_birdseg/" in file.uri or PART_FILE.fullmatch(file_name(file.uri))
            passed_over.update([] if is_lakes else [kind])
        elif file.uri.endswith(".wav") and CLIP_ENDING.search(file.uri):
            clips.append(file)
        else:
            has_others = True
            yield file
    is_export = cache(lambda folder: exists(f"{folder}/{CLIP_LIST_NAME}"))
    for clip in clips:
        if has_others and is_export(clip.uri.rsplit("/", 2)[0]):
            passed_over["exported clips"] += 1
        else:
            yield clip


def _match(url: str) -> _Listing:
    if file := _file_at(url):
        return [(file, None if _names_audio(url) else _other_kind(file_name(url)))]
    return _in_folder(url) if is_folder(url) else _glob(canonical_uri(url))


def _match_entry(url: str) -> _Listing:
    """The files that one line of a manifest names. A missing one is taken for a folder, unless it has a suffix."""
    if split_member(url):
        raise BirdsegError(f"a manifest lists {canonical_uri(url)}, which lies in a container: list the container")
    with suppress(Unavailable):
        if file := _file_at(url):
            return [(file, None if _names_audio(url) else _other_kind(file_name(url)))]
        if is_folder(url):
            return _in_folder(url)
        if found := list(_glob(canonical_uri(url))):
            return found
    is_file = _on_web(url) or _SUFFIX.fullmatch(suffix(file_name(url)))
    return [(StoredFile(canonical_uri(url) + ("" if is_file else "/"), 0, "", access_url(url)), None)]


def _in_folder(url: str) -> Iterator[tuple[StoredFile, str | None]]:
    root = canonical_uri(url)
    for file in list_files(url, prune=lambda folder: is_litter(f"{folder.removeprefix(root)}/")):
        yield file, None if file.uri.endswith("/") else _other_kind(file.uri.removeprefix(root))


def _other_kind(path: str) -> str | None:
    """What to count a file as, if it holds no audio."""
    if _holds_audio(path):
        return None
    if is_litter(path):
        return "system files"
    return suffix(path) if _SUFFIX.fullmatch(suffix(path)) else "without a suffix"


def _glob(pattern: str) -> Iterator[tuple[StoredFile, str | None]]:
    """What a pattern matches, with the content of matching folders. A folder that exists is never a pattern."""
    if _on_web(pattern) or not _MAGIC.search(pattern):
        return
    parts = pattern.split("/")
    literal = 3
    while literal < len(parts) - 1 and (not _MAGIC.search(parts[literal]) or is_folder("/".join(parts[: literal + 1]))):
        literal += 1
    root, rest = "/".join(parts[:literal]), "/".join(parts[literal:])
    if is_local(root):
        folder = f"{local_path(root)}/"
        for name in glob.iglob(rest, root_dir=folder, recursive=True):
            if not is_litter(name) and os.path.isdir(folder + name):
                yield from () if is_litter(f"{name}/") else _in_folder(folder + name)
            elif file := _file_at(folder + name):
                yield file, _other_kind(name)
    else:
        from fsspec.utils import glob_translate

        matches = re.compile(
            "|".join(glob_translate(form.replace("**/**", "**")) for form in (rest, f"{rest}/**"))
        ).match
        yield from (one for one in _in_folder(root) if matches(one[0].uri.removeprefix(f"{root}/")))


def _file_at(url: str) -> StoredFile | None:
    try:
        return stat(url)
    except Unavailable as error:
        # Rights on `bucket/2026/*` do not cover the key `2026`.
        if isinstance(error, Missing) or is_folder(url):
            return None
        raise


def _holds_audio(path: str) -> bool:
    return is_recording(path) or (container_kind(path) is not None and not is_litter(path))


def _names_audio(url: str) -> bool:
    """A web address often has no suffix, as in `/12345/download`."""
    name = file_name(url)
    return _holds_audio(name) or (_on_web(url) and not suffix(name))


def _may_be_manifest(url: str) -> bool:
    return suffix(path_of(url)) in ("", *MANIFEST_SUFFIXES) and not _names_audio(url)


def _on_web(url: str) -> bool:
    return split_scheme(url)[0] in WEB_SCHEMES
