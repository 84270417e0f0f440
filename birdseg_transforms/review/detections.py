"""Which hits count as detections: those that reach the threshold or were confirmed, and were not rejected."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.lake import Lake
from birdseg_transforms.lake.arrow import rows_where
from birdseg_transforms.lake.layout import Part
from birdseg_transforms.review.export_options import Keep
from birdseg_transforms.review.selection import Selection, by_recording
from birdseg_transforms.review.thresholds import indexed_threshold, working_threshold
from birdseg_transforms.review.verdicts import HIT_COLUMNS, Verdicts
from birdseg_transforms.verdict import Verdict

VERDICT_COLUMNS = ("verdict", "judged_at")


class Detections:
    """The hits of a selection that count.

    They are those from the selection's lowest score or the lake's usual threshold up, and any weaker ones that a
    verdict confirms. `keep` says what else verdicts do.
    """

    def __init__(self, lake: Lake, selection: Selection, keep: Keep = Keep.UNREJECTED) -> None:
        self.lake, self.selection, self.keep = lake, selection, keep
        self.verdicts = Verdicts.of(lake)
        if keep is Keep.CONFIRMED and not self.verdicts:
            raise BirdsegError("the lake has no verdicts, so no hit is confirmed: `birdseg judge` stores them")
        only_capped = selection.min_score is None and selection.max_score is not None
        self.threshold = working_threshold(lake, selection.table, 0 if only_capped else selection.min_score)
        self._counts: Counter[str] = Counter()
        self._may_confirm = keep is not Keep.ALL and bool(self.verdicts) and selection.max_score is None
        self._has_hit = np.zeros(len(self.verdicts.rows), np.bool_)

    def scan(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        """The detections, by recording and time. They also have `VERDICT_COLUMNS`."""
        for part in self.lake.parts():
            counted = ((rows_where(hits, self.counted(hits)) for hits in one) for one in self.hits(columns, part))
            yield from by_recording(self.lake, part, [filter(len, one) for one in counted])

    def hits(self, columns: Sequence[str], part: Part) -> list[Iterator[pa.Table]]:
        """The streams of one part, before verdicts have taken any hit away."""
        # Weak rows of the table itself are read in order to count them.
        stored_from = max((model.threshold for model in self.lake.models_of(self.selection.table)), default=0)

        def reaching(rows: pa.Table) -> pa.Table:
            numbers, scores = self.verdicts.numbers_on(rows), rows["score"].to_numpy()
            self._has_hit[numbers[numbers >= 0]] = True
            for name in VERDICT_COLUMNS:
                rows = rows.append_column(name, self.verdicts.column(name, numbers))
            reached = (scores >= self.threshold) | (self._may_confirm & judged(rows, Verdict.RIGHT))
            self._counts["weak"] += int((~reached & (scores >= stored_from)).sum())
            return rows_where(rows, reached)

        read = replace(self.selection, min_score=None if self._may_confirm else min(self.threshold, stored_from))
        streams = read.streams(self.lake, list(dict.fromkeys([*columns, *HIT_COLUMNS])), part)
        return [filter(len, map(reaching, stream)) for stream in streams]

    def confirmed_without_hit(self, labels: pa.Array) -> pa.Table:
        """The right verdicts that no hit read so far lies under. A retrained model may miss what was confirmed."""
        return self.verdicts.right_among(self._may_confirm & ~self._has_hit, labels)

    def counted(self, hits: pa.Table) -> NDArray[np.bool_]:
        right, wrong = judged(hits, Verdict.RIGHT), judged(hits, Verdict.WRONG)
        self._counts.update(right=int(right.sum()), wrong=int(wrong.sum()), unjudged=int((~right & ~wrong).sum()))
        return {Keep.ALL: np.ones_like(right), Keep.UNREJECTED: ~wrong, Keep.CONFIRMED: right}[self.keep]

    def notes(self) -> Iterator[str]:
        """Remarks for the user on the hits that were read so far."""
        counts, lowest = self._counts, indexed_threshold(self.lake, self.selection.table)
        if self.selection.min_score is None and counts["weak"]:
            yield f"Left out for a score below {self.threshold:g}: {counts['weak']:,}. --min-score sets another cut."
        if self.selection.min_score is not None and self.selection.min_score < lowest:
            yield f"The lake holds no hits that score below {lowest:g}."
        if counts["right"] or counts["wrong"]:
            kept = {Keep.ALL: "All", Keep.UNREJECTED: "All but the rejected", Keep.CONFIRMED: "Only the confirmed"}
            tally = f"Confirmed: {counts['right']:,}. Rejected: {counts['wrong']:,}."
            yield f"{tally} Not judged: {counts['unjudged']:,}. {kept[self.keep]} count; --keep changes that."


def judged(hits: pa.Table, verdict: Verdict) -> NDArray[np.bool_]:
    return np.asarray(pc.equal(hits["verdict"], verdict.value).fill_null(False))
