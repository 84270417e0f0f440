"""Lakes with made-up rows, for tests that need exact answers."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pyarrow as pa

from birdseg_transforms import storage
from birdseg_transforms.analyser import TEMPLATE_BANK
from birdseg_transforms.audio.labelled import Label, LabelledRecording
from birdseg_transforms.audio.sound import Sound
from birdseg_transforms.indexing.models import Packed, describe
from birdseg_transforms.lake import SCHEMAS, Lake, LakeSettings, Table, parquet
from birdseg_transforms.lake.layout import CATALOG, part_name, part_path
from birdseg_transforms.lake.rows import recording_id
from birdseg_transforms.phrases.training import train_templates
from tests.archives import RATE, birdsong, song_starts_s

NOW = datetime(2026, 6, 1, tzinfo=UTC)


def bank_of(*names):
    """The same song under each name."""
    sounds = [(Sound.of(birdsong(seed, 6), RATE), song_starts_s(seed, 6), name) for seed, name in enumerate(names)]
    marked = [(sound, [Label(at, at + 0.39, name) for at in starts_s]) for sound, starts_s, name in sounds]
    return train_templates([LabelledRecording.in_memory(*each) for each in marked]).bank


def entry(uri, *, segments=(), phrases=(), clock=None, offset_h=None, **columns):
    """One recording's rows. A segment is (start_s, end_s, score), and a phrase has its label after those."""
    origin = {"recording_id": recording_id(uri), "uri": uri, "deployment": storage.path_of(uri).rpartition("/")[0]}
    clock = clock and datetime.fromisoformat(clock)
    start = None if offset_h is None else clock.replace(tzinfo=UTC) - timedelta(hours=offset_h)

    def detection(start_s, end_s, score, label=None):
        times = {"start_s": start_s, "end_s": end_s, "start_time": start and start + timedelta(seconds=start_s)}
        measures = {"low_hz": 2500, "high_hz": 5200, "peak_hz": 4000, "snr_db": 20, "similarity": 0.9, "score": score}
        return origin | times | measures | {"label": label, "segment_id": "", "phrase_id": ""}

    row = origin | {"status": "ok", "size_bytes": 1, "source_version": "1", "duration_s": 60, "indexed_at": NOW}
    row |= {"clock_time": clock, "start_time": start, "utc_offset_s": start and round(offset_h * 3600)}
    return {
        Table.RECORDINGS: [row | {"segment_count": len(segments), "phrase_count": len(phrases)} | columns],
        Table.SEGMENTS: [detection(*each) for each in segments],
        Table.PHRASES: [detection(*each) for each in phrases],
    }


def made_up_lake(folder, entries, bank=None, *, threshold=0, **catalog):
    """Two recordings go into each part, and their rows into row groups of three."""
    files = [Packed.built_in("adaptive"), *([Packed.of(bank, TEMPLATE_BANK)] if bank else [])]
    models = [replace(describe(file), threshold=threshold) for file in files]
    settings = LakeSettings(segment_threshold=threshold, phrase_threshold=threshold)
    lake = Lake(storage.canonical_uri(folder), settings, NOW, NOW, **catalog).with_models(models)
    storage.write_bytes(storage.join(folder, CATALOG), lake.to_bytes())
    if bank:
        bank.save(lake.model_file(bank.id))
    named = {"models": [model.id for model in lake.models], "model": bank.id if bank else ""}
    for first in range(0, len(entries), 2):
        for table in entries[first]:
            rows = [named | row for each in entries[first : first + 2] for row in each[table]]
            groups = map(pa.table, pa.Table.from_pylist(rows, SCHEMAS[table]).to_batches(3))
            path = storage.join(folder, part_path(table, part_name(first)))
            storage.write_bytes(path, parquet.encode(SCHEMAS[table], groups))
    return folder
