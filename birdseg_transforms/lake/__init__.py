"""The Parquet tables: their schemas, how rows are staged and published, and reading them back."""

from birdseg_transforms.lake.catalog import Lake, LakeSettings
from birdseg_transforms.lake.schemas import SCHEMAS, Table

__all__ = ["SCHEMAS", "Lake", "LakeSettings", "Table"]
