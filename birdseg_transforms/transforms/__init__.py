"""The PTransforms. This package is the only one that imports Beam."""

from birdseg_transforms.transforms.archive import IndexArchive
from birdseg_transforms.transforms.chain import AnalyseRecordings, FindPending, OpenLake, Publish
from birdseg_transforms.transforms.detectors import DetectPhrases, SegmentVocalizations
from birdseg_transforms.transforms.elements import FailedRecording, HitRow, NoteRow, PhraseRow, Recording, SegmentRow
from birdseg_transforms.transforms.excerpts import ExtractExcerpts
from birdseg_transforms.transforms.matching import MatchRecordings
from birdseg_transforms.transforms.one_pass import SegmentAndDetect
from birdseg_transforms.transforms.search import SearchLake

__all__ = [
    "AnalyseRecordings",
    "DetectPhrases",
    "ExtractExcerpts",
    "FailedRecording",
    "FindPending",
    "HitRow",
    "IndexArchive",
    "MatchRecordings",
    "NoteRow",
    "OpenLake",
    "PhraseRow",
    "Publish",
    "Recording",
    "SearchLake",
    "SegmentAndDetect",
    "SegmentRow",
    "SegmentVocalizations",
]
