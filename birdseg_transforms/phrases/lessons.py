"""Candidates from training material, each judged against the labels."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.method import RSEC
from birdseg_transforms.phrases.matcher import Candidates, Matcher, Times, boundary_errors
from birdseg_transforms.phrases.overlaps import NESTED
from birdseg_transforms.phrases.reel import Mark, Reel, Source
from birdseg_transforms.phrases.warping import Indices

# A candidate that misses the RSEC narrowly looks like the phrase, and would only confuse the verifier.
_NEAR_MISS = 0.7


class Verdict(IntEnum):
    RIGHT = 0
    WRONG = 1
    REJECTED = 2
    """Wrong, by a reviewer's word."""
    UNMARKED = 3
    UNCLEAR = 4


@dataclass(frozen=True)
class Lessons:
    """One row for each candidate. A right one has the number of its example in `sources`; the others have -1.

    The first `len(times_s)` come from the user's recordings, and the rest from copies and synthetic sounds.
    """

    features: Floats
    verdicts: Indices
    examples: Indices
    times_s: Times
    similarities: Floats
    sources: list[Source]
    stereotypy: float

    @property
    def real(self) -> NDArray[np.bool_]:
        return np.arange(len(self.verdicts)) < len(self.times_s)


def gather_lessons(name: str, matcher: Matcher, reels: Sequence[Reel], rivals: Collection[str]) -> Lessons:
    """The first reel is the user's. A sound marked as one of `rivals` is not this class."""
    sources = [mark.source for mark in reels[0].examples(name) if mark.source]
    numbers = {source: number for number, source in enumerate(sources)}
    found = [matcher.candidates(reel.spectra) for reel in reels]
    judged = [_judge(name, one, reel, rivals, numbers) for one, reel in zip(found, reels, strict=True)]
    verdicts, examples = map(np.concatenate, zip(*judged, strict=True))
    features = np.concatenate([one.features for one in found])
    return Lessons(features, verdicts, examples, found[0].times_s, found[0].similarities, sources, matcher.stereotypy)


def _judge(
    name: str, found: Candidates, reel: Reel, rivals: Collection[str], numbers: dict[Source, int]
) -> tuple[Indices, Indices]:
    middles_s, lengths_s = found.times_s.mean(axis=1), np.diff(found.times_s)[:, 0]
    verdicts = np.where(reel.is_complete_at(middles_s), Verdict.WRONG, Verdict.UNMARKED)
    examples = np.full(len(verdicts), -1)
    order = middles_s.argsort()
    sorted_s = middles_s[order]

    def centred_in(marks: list[Mark], slack: float = 0.0) -> list[tuple[Mark, Indices]]:
        bounds_s = np.array([(mark.start_s, mark.end_s) for mark in marks]).reshape(-1, 2)
        ranges = sorted_s.searchsorted(bounds_s + np.diff(bounds_s) * [-slack, slack]).tolist()
        return [(mark, order[first:end]) for mark, (first, end) in zip(marks, ranges, strict=True) if end > first]

    if (verdicts == Verdict.UNMARKED).any():
        for mark, near in centred_in([mark for mark in reel.marks if mark.name in rivals and not mark.wrong]):
            ratios = lengths_s[near] / (mark.end_s - mark.start_s)
            verdicts[near[(ratios < 2) & (ratios > 1 / NESTED)]] = Verdict.WRONG
    own = [mark for mark in reel.marks if mark.name == name]
    for _, near in centred_in([mark for mark in own if mark.wrong]):
        verdicts[near] = Verdict.REJECTED
    for mark, near in centred_in([mark for mark in own if not mark.wrong], slack=_NEAR_MISS - RSEC):
        errors = boundary_errors(found.times_s[near], mark.start_s, mark.end_s)
        inside = (middles_s[near] > mark.start_s) & (middles_s[near] < mark.end_s)
        verdicts[near[inside & (verdicts[near] == Verdict.UNMARKED)]] = Verdict.WRONG
        verdicts[near[(errors <= _NEAR_MISS) & (verdicts[near] != Verdict.RIGHT)]] = Verdict.UNCLEAR
        if mark.source and errors.min() <= RSEC:
            best = near[np.where(errors <= RSEC, found.similarities[near] - errors / 2, -np.inf).argmax()]
            verdicts[best], examples[best] = Verdict.RIGHT, numbers[mark.source]
    return verdicts, examples
