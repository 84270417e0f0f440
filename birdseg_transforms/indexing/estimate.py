"""What a run would cost. The default method's rates follow docs/performance.md; the paper's are rougher."""

from typing import Any

from birdseg_transforms.indexing.models import unpack
from birdseg_transforms.indexing.opening import Models
from birdseg_transforms.indexing.reconciling import Plan
from birdseg_transforms.method import Method
from birdseg_transforms.phrases.bank import TemplateBank
from birdseg_transforms.segmentation.dictionary import Dictionary

_WORK_PER_AUDIO_S = 96_000
# Seconds of one core for each second of audio.
_SEGMENT_COST = {Method.ADAPTIVE: 7.1e-4, Method.PAPER: 1.5e-3}
_CLASS_COST = {Method.ADAPTIVE: 2.8e-5, Method.PAPER: 3e-5}


def dry_run_summary(plan: Plan, models: Models) -> dict[str, Any]:
    cost = _SEGMENT_COST[unpack(models.dictionary, Dictionary).method] if models.dictionary else 0
    if models.templates:
        bank = unpack(models.templates, TemplateBank)
        cost += len(bank.labels) * _CLASS_COST[bank.method]
    return {"dry_run": True, "files": plan.counts(), "core_hours": plan.work / _WORK_PER_AUDIO_S * cost / 3600}
