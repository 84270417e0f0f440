"""The Beam counters, all in the namespace `birdseg`."""

from apache_beam.metrics.metric import Metrics

from birdseg_transforms.lake.totals import Totals

NAMESPACE = "birdseg"


class Counters:
    """One for each DoFn. Counters hold integers, so it carries the fraction of a second on to the next recording."""

    def __init__(self) -> None:
        self._audio_s = 0.0

    def count(self, totals: Totals) -> None:
        counted_s, self._audio_s = round(self._audio_s), self._audio_s + totals.audio_s
        amounts = {
            "recordings": totals.recordings,
            "failures": totals.failed,
            "partial_recordings": totals.partial,
            "audio_seconds": round(self._audio_s) - counted_s,
            "bytes": totals.size_bytes,
            "segments": totals.segments,
            "phrases": totals.phrases,
            "notes": totals.notes,
            "species": totals.species,
        }
        for name, amount in amounts.items():
            Metrics.counter(NAMESPACE, name).inc(amount)
