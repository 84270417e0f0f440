"""The two variants of each algorithm, and the thresholds and limits that many modules share."""

from enum import StrEnum

DEFAULT_THRESHOLD = 0.5
# Lower than the cut for segments: a search can only find what the index holds.
NOTE_THRESHOLD = 0.25
# A lake keeps weaker phrases than its threshold from here up, for review.
CANDIDATE_THRESHOLD = 0.2
WANTED_PRECISION = 0.9
# How far the ends of a right detection may lie from its label's, as a share of the label's length.
RSEC = 0.5
# The lengths that an example of a phrase may have.
MIN_PHRASE_S, MAX_PHRASE_S = 0.01, 30.0
# What a segment is called in exports and verdicts.
SEGMENT_LABEL = "bird"


class Method(StrEnum):
    """`paper` is the algorithm as published; `adaptive` repairs what fails on archives."""

    ADAPTIVE = "adaptive"
    PAPER = "paper"
