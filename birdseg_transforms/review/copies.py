"""The same file twice at one site and time is one recording."""

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from birdseg_transforms.lake.identity import is_blank
from birdseg_transforms.lake.outline import is_member
from birdseg_transforms.review.timeline import Timeline


class Copies:
    """It remembers the recordings of every timeline that it is shown. Those must have `COLUMNS`."""

    COLUMNS = (*Timeline.COLUMNS, "uri", "fingerprint")

    def __init__(self) -> None:
        self._seen: set[int] = set()

    def among(self, timeline: Timeline) -> NDArray[np.bool_]:
        """Which recordings repeat an earlier one."""
        rows = timeline.recordings
        # A container's members share its fingerprint.
        fingerprints = pc.if_else(is_member(rows), None, rows["fingerprint"]).to_pylist()
        is_copy = np.zeros(len(rows), np.bool_)
        for owner in np.flatnonzero(np.isfinite(timeline.end_s)).tolist():
            if (fingerprint := fingerprints[owner]) and not is_blank(fingerprint):
                key = hash((timeline.places[timeline.place_numbers[owner]].site, timeline.start_s[owner], fingerprint))
                is_copy[owner] = key in self._seen
                self._seen.add(key)
        return is_copy
