# Rows go into Beam's own sinks as they are. Run it like count_phrases.yaml.
pipeline:
  type: chain
  transforms:
    - type: MatchRecordings
      config:
        inputs: {{ input | tojson }}
    - type: SegmentVocalizations
    - type: WriteToParquet
      config:
        path: {{ output | tojson }}

providers:
  - include: provider.yaml
