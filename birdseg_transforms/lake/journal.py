"""Changing several files as one: the steps are written down first, so that whoever comes next can finish them."""

import hashlib
import io
import json
import secrets
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from birdseg_transforms.lake.layout import JOURNALS, files_in, read_if_there, set_aside
from birdseg_transforms.storage import delete, join, write_bytes

# A path in the lake, and its new content. None deletes it.
Step = tuple[str, bytes | None]


@dataclass(frozen=True)
class Journal:
    """The only way in which a lake's tables and catalog change."""

    lake_uri: str
    check_lease: Callable[[], None]

    def commit(self, steps: Sequence[Step]) -> None:
        """Apply the steps. If there are several they are stored first, so that the next writer can finish them."""
        if len(steps) > 1:
            before = digest(read_if_there(join(self.lake_uri, steps[-1][0])))
            header = {"before": before, "steps": [(path, data is not None) for path, data in steps]}
            packed = io.BytesIO()
            with zipfile.ZipFile(packed, "w") as archive:
                archive.writestr("steps", json.dumps(header))
                for number, (_, data) in enumerate(steps):
                    archive.writestr(str(number), data or b"")
            path = f"{JOURNALS}/{secrets.token_hex(8)}"
            steps = [(path, packed.getvalue()), *steps, (path, None)]
        self._apply(steps)

    def finish(self) -> None:
        """Complete a change that was interrupted."""
        for path, data, steps in list(_stored(self.lake_uri)):
            if not steps:
                set_aside(self.lake_uri, path, data)
            self._apply([*steps, (path, None)])

    def _apply(self, steps: Sequence[Step]) -> None:
        for path, data in steps:
            self.check_lease()
            if data is None:
                delete(join(self.lake_uri, path))
            else:
                write_bytes(join(self.lake_uri, path), data)


def unwritten(lake_uri: str) -> dict[str, bytes | None]:
    """What the files of an unfinished change are going to hold, by path."""
    return {path: data for *_, steps in _stored(lake_uri) for path, data in steps}


def digest(data: bytes | None) -> str:
    return hashlib.sha256(data or b"").hexdigest()[:16]


def _stored(lake_uri: str) -> Iterator[tuple[str, bytes, list[Step]]]:
    for name, file in files_in(lake_uri, JOURNALS).items():
        if (data := read_if_there(file.uri)) is not None:
            yield f"{JOURNALS}/{name}", data, _steps(lake_uri, data)


def _steps(lake_uri: str, data: bytes) -> list[Step]:
    """A journal's steps. Empty if it is damaged, or out of date because its last file has since changed again."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            header = json.loads(archive.read("steps"))
            steps = [(path, archive.read(str(n)) if kept else None) for n, (path, kept) in enumerate(header["steps"])]
    except zipfile.BadZipFile, KeyError, ValueError:
        return []
    inside = all(".." not in path.split("/") for path, _ in steps)
    now = digest(read_if_there(join(lake_uri, steps[-1][0])))
    return steps if inside and now in (header["before"], digest(steps[-1][1])) else []
