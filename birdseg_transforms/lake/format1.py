"""The record of a lake that release 0.1 wrote, in today's terms. Its batches are read as parts without a ledger."""

from collections.abc import Mapping
from typing import Any

from birdseg_transforms.analyser import BUILT_IN, DICTIONARY, TEMPLATE_BANK
from birdseg_transforms.lake.layout import LAST_RUN, MODEL_FILES, read_if_there
from birdseg_transforms.model_file import ModelFile
from birdseg_transforms.storage import join, read_bytes

_BUILT_IN_IDS = ("b2b83b9e9a648a76", "2565dcd1cc6e9ea2")
_EXTENT = dict.fromkeys(("start_s", "end_s", "low_hz", "high_hz"), "float64")
_SEGMENT = {**_EXTENT, **dict.fromkeys(("peak_hz", "snr_db", "score"), "float64")}
_PHRASE = {"label": "string", **_EXTENT, "similarity": "float64", "score": "float64"}


def upgraded_record(lake_uri: str, record: Mapping[str, Any]) -> dict[str, Any]:
    """Format 1 did not keep the names of the models' files, so their ids stand in."""
    settings = record["settings"]

    def model(model_id: str, threshold: float, **own: Any) -> dict[str, Any]:
        name = BUILT_IN if model_id in _BUILT_IN_IDS else model_id
        return {
            "id": model_id,
            "name": name,
            "format_version": 1,
            "method": settings["method"],
            "threshold": threshold,
            **own,
        }

    dictionary = {"kind": DICTIONARY, "table": "segments", "columns": _SEGMENT, "labels": [], "cost": 2e-4}
    models = [model(settings["dictionary_id"], settings["segment_threshold"], **dictionary)]
    if bank_id := settings["templates_id"]:
        uri = join(lake_uri, MODEL_FILES, bank_id)
        classes = ModelFile.from_bytes(read_bytes(uri), TEMPLATE_BANK, uri).fields["classes"]
        labels = [one["fields"]["label"] for one in classes]
        bank = {"kind": TEMPLATE_BANK, "table": "phrases", "columns": _PHRASE, "labels": labels}
        models.append(model(bank_id, settings["phrase_threshold"], cost=2e-5 * len(labels), **bank))
    return {
        **{name: record[name] for name in ("settings", "created_at", "indexed_at", "roots")},
        "finished": f'"{record["run_ids"][-1]}"'.encode() in (read_if_there(join(lake_uri, LAST_RUN)) or b""),
        "generation": "format1",
        "models": models,
        "format_1_models": {one["table"]: one["id"] for one in models},
    }
