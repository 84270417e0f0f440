"""The same file twice at one site and time is one recording."""

import sys
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from birdseg_transforms.lake.identity import is_blank
from birdseg_transforms.lake.outline import is_member
from birdseg_transforms.review.timeline import Timeline


class Repeats(NamedTuple):
    """Which recordings repeat an earlier one of their site, and which one of their own deployment."""

    at_site: NDArray[np.bool_]
    in_deployment: NDArray[np.bool_]


class Copies:
    """It remembers the recordings of every timeline that it is shown. Those must have `COLUMNS`."""

    COLUMNS = (*Timeline.COLUMNS, "uri", "fingerprint")

    def __init__(self) -> None:
        self._deployments_with: dict[int, tuple[str, ...]] = {}

    def among(self, timeline: Timeline) -> Repeats:
        rows = timeline.recordings
        # A container's members share its fingerprint.
        fingerprints = pc.if_else(is_member(rows), None, rows["fingerprint"]).to_pylist()
        deployments = list(map(sys.intern, rows["deployment"].to_pylist()))
        repeats = Repeats(*np.zeros((2, len(rows)), np.bool_))
        for owner in np.flatnonzero(np.isfinite(timeline.end_s)).tolist():
            if (fingerprint := fingerprints[owner]) and not is_blank(fingerprint):
                key = hash((timeline.places[timeline.place_numbers[owner]].site, timeline.start_s[owner], fingerprint))
                seen_in = self._deployments_with.get(key, ())
                repeats.at_site[owner], repeats.in_deployment[owner] = bool(seen_in), deployments[owner] in seen_in
                if not repeats.in_deployment[owner]:
                    self._deployments_with[key] = (*seen_in, deployments[owner])
        return repeats
