"""How far a run has come, as log records. The command draws its bar from them, and a cluster's workers log them."""

import logging
from collections.abc import Collection

from birdseg_transforms.storage import StoredFile

PLANNED = "%d files, of %d bytes, are to be analysed"
ADVANCED = "%d more files, of %d bytes, are analysed"

_log = logging.getLogger(__name__)


def planned(files: int, size_bytes: int) -> None:
    _log.info(PLANNED, files, size_bytes)


def advanced(files: Collection[StoredFile]) -> None:
    _log.info(ADVANCED, len(files), sum(file.size_bytes for file in files))
