"""The user's list of deployments, matched to those of the lake."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

ListedDeployment = Mapping[str, Any]

_PACKING = re.compile(r"(?<=.)\.(tar(\.(gz|bz2|xz))?|tgz|zip)$")


def name_parts(name: str) -> tuple[str, ...]:
    """What two spellings of one name have in common. A folder keeps its name when it is packed."""
    parts = unicodedata.normalize("NFC", name.rpartition("://")[2]).casefold().replace("\\", "/").split("/")
    return tuple(_PACKING.sub("", part) for part in parts if part not in ("", "."))


class DeploymentList:
    """An entry names a deployment in full, or names a folder by its last parts. It also covers the folders below."""

    def __init__(self, entries: Sequence[ListedDeployment] = ()) -> None:
        self._by_name = {name_parts(entry["deployment"]): entry for entry in entries}
        self.entry_of = cache(self._entry_of)

    def unused(self, deployments: Collection[str]) -> list[ListedDeployment]:
        used = {entry["deployment"] for entry in map(self.entry_of, deployments) if entry}
        return [entry for entry in self._by_name.values() if entry["deployment"] not in used]

    def table(self, deployments: Collection[str]) -> list[ListedDeployment]:
        """A row for each deployment that an entry covers. An entry that covers none yet stays as it was typed."""
        rows: list[ListedDeployment] = [
            {**entry, "deployment": name} for name in deployments if (entry := self.entry_of(name))
        ]
        return sorted([*rows, *self.unused(deployments)], key=lambda row: row["deployment"])

    def _entry_of(self, deployment: str) -> ListedDeployment | None:
        """The entry for the deepest folder wins, and of those the longest."""
        parts = name_parts(deployment)
        names = (parts[first:end] for end in range(len(parts), 0, -1) for first in range(end))
        return next(filter(None, map(self._by_name.get, names)), None)
