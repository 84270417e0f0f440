"""Find bird vocalizations and known phrases in audio archives, with Apache Beam or on plain arrays."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from birdseg_transforms.custom import CustomAnalyser
    from birdseg_transforms.errors import BirdsegError
    from birdseg_transforms.phrases.bank import TemplateBank
    from birdseg_transforms.queries.discovering import discover
    from birdseg_transforms.queries.searching import search
    from birdseg_transforms.segmentation.dictionary import Dictionary
    from birdseg_transforms.transforms import (
        AnalyseRecordings,
        DetectPhrases,
        ExtractExcerpts,
        FindPending,
        IndexArchive,
        MatchRecordings,
        OpenLake,
        Publish,
        SearchLake,
        SegmentAndDetect,
        SegmentVocalizations,
    )

__all__ = [
    "AnalyseRecordings",
    "BirdsegError",
    "CustomAnalyser",
    "DetectPhrases",
    "Dictionary",
    "ExtractExcerpts",
    "FindPending",
    "IndexArchive",
    "MatchRecordings",
    "OpenLake",
    "Publish",
    "SearchLake",
    "SegmentAndDetect",
    "SegmentVocalizations",
    "TemplateBank",
    "discover",
    "search",
]

_OUTSIDE_BEAM = {
    "BirdsegError": "errors",
    "CustomAnalyser": "custom",
    "Dictionary": "segmentation.dictionary",
    "TemplateBank": "phrases.bank",
    "discover": "queries.discovering",
    "search": "queries.searching",
}


def __getattr__(name: str) -> Any:
    # Importing Beam takes a second, which `birdseg --help` and notebooks should not pay.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_OUTSIDE_BEAM.get(name, 'transforms')}"), name)
