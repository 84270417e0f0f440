# birdseg's transforms for Beam YAML. Their `config` is their keyword arguments in Python.
- type: python
  config: {}
  transforms:
    IndexArchive: birdseg_transforms.transforms.yaml_provider.IndexArchive
    MatchRecordings: birdseg_transforms.transforms.yaml_provider.MatchRecordings
    SegmentVocalizations: birdseg_transforms.SegmentVocalizations
    DetectPhrases: birdseg_transforms.DetectPhrases
    SearchLake: birdseg_transforms.transforms.yaml_provider.SearchLake
