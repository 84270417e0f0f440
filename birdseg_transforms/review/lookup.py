"""Finding a lake's recordings, classes and deployments by the names that a user gives."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels.recording_names import name_key
from birdseg_transforms.lake import Lake, Table
from birdseg_transforms.storage import file_name, path_of
from birdseg_transforms.text import one_line
from birdseg_transforms.wording import quoted


def recordings_below(lake: Lake, folders: tuple[str, ...]) -> Iterator[tuple[str, float | None]]:
    """The URI and duration of each recording below the folders. A failed one has no duration."""
    for rows in lake.scan(Table.RECORDINGS, ["uri", "duration_s"]):
        for uri, duration_s in zip(rows["uri"].to_pylist(), rows["duration_s"].to_pylist(), strict=True):
            if f"{path_of(uri)}/".startswith(folders):
                yield uri, duration_s


def named_recordings(lake: Lake, keys: Collection[str], root: str = "") -> dict[str, float | None]:
    """Those whose `name_key` is one of these."""
    return {uri: length for uri, length in recordings_below(lake, (root,)) if name_key(file_name(uri)) in keys}


def resolve_labels(lake: Lake, typed: Iterable[str]) -> dict[Table, list[str]]:
    """The classes of each table that these names mean. A species may also be given by its scientific name."""
    if not (typed := list(typed)):
        return {}
    if not (spellings := class_spellings(lake)):
        raise BirdsegError("the lake has no classes: it was indexed without --templates or --classifier")
    names = _resolve(typed, spellings, "class", lambda name, known: one_line(name).casefold() == known.casefold())
    pairs = list(dict.fromkeys(pair for name in names for pair in spellings[name]))
    return {table: [label for own, label in pairs if own is table] for table in dict(pairs)}


def class_spellings(lake: Lake) -> dict[str, list[tuple[Table, str]]]:
    """For each name that a class goes by, its table and its label."""
    spellings: dict[str, list[tuple[Table, str]]] = defaultdict(list)
    for table in (Table.PHRASES, Table.SPECIES):
        for label in lake.labels(table):
            spellings[label].append((table, label))
    for label, name in lake.scientific_names().items():
        for spelling in {name, f"{name}_{label}"} - {label}:
            spellings[spelling].append((Table.SPECIES, label))
    return dict(spellings)


def resolve_deployments(lake: Lake, typed: Iterable[str]) -> list[str]:
    """A deployment that is a folder's path may be given by its last parts."""
    if not (typed := list(typed)):
        return []
    batches = lake.scan(Table.RECORDINGS, ["deployment"])
    known = {name for rows in batches for name in rows["deployment"].unique().to_pylist()}
    return _resolve(typed, known, "deployment", lambda name, known: f"/{known}".endswith(f"/{name.strip('/')}"))


def _resolve(typed: list[str], known: Collection[str], kind: str, means: Callable[[str, str], bool]) -> list[str]:
    resolved = []
    for name in typed:
        matches = [name] if name in known else sorted(each for each in known if means(name, each))
        if not matches:
            nearest = ", ".join(map(quoted, difflib.get_close_matches(name, known, cutoff=0)))
            raise BirdsegError(f"the lake has no {kind} {quoted(name)}; the nearest are {nearest}")
        resolved += matches
    return resolved
