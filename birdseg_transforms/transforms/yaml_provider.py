"""Beam YAML gives every transform an input, unless it is marked as a source. See pipelines/yaml/provider.yaml."""

from birdseg_transforms.transforms import archive, matching, search


class IndexArchive(archive.IndexArchive):
    """Bring a lake up to date with an archive."""

    _yaml_requires_inputs = False


class MatchRecordings(matching.MatchRecordings):
    """A row for each recording in some folders, files, patterns or manifests."""

    _yaml_requires_inputs = False


class SearchLake(search.SearchLake):
    """A row for each hit of some examples in a lake."""

    _yaml_requires_inputs = False
