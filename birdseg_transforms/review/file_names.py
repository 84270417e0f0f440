"""Names for exported files, which stay inside the output folder on any system."""

import posixpath
from collections.abc import Iterable

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.lake import Table
from birdseg_transforms.storage import join, path_of
from birdseg_transforms.text import safe_name
from birdseg_transforms.wording import shown


def common_folder(uris: Iterable[str]) -> str:
    """The start of the path that all share, up to and with a slash."""
    common = None
    for path in map(path_of, uris):
        if common is None or not path.startswith(common):
            shared = posixpath.commonprefix([common or path, path])
            common = shared[: shared.rfind("/") + 1]
    return common or ""


class FileNames:
    """Hands out each path once, also to a file system that ignores letter case."""

    def __init__(self) -> None:
        self._uses: dict[int, int] = {}

    def claim(self, *parts: str) -> str:
        path = "/".join(map(safe_name, parts))
        key = hash(path.casefold())
        uses = self._uses[key] = self._uses.get(key, 0) + 1
        return path if uses == 1 else self.claim(*parts[:-1], f"{safe_name(parts[-1])[:40]}.{uses}")

    def claim_beside(self, uri: str, root: str) -> str:
        """A recording's path below `root`, without its suffix unless that is needed to tell it from another."""
        *folders, name = filter(None, path_of(uri).removeprefix(root).split("/"))
        stem = posixpath.splitext(name)[0]
        is_taken = hash("/".join(map(safe_name, [*folders, stem])).casefold()) in self._uses
        return self.claim(*folders, name if is_taken else stem)


def require_outside_tables(uri: str, lake_uri: str) -> None:
    if any(f"{uri}/".startswith(join(lake_uri, table, "")) for table in Table):
        raise BirdsegError(f"{shown(uri)} is a table of the lake, or lies in one: choose another --output")
