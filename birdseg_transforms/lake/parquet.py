"""One file of a table, to and from bytes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

# What pyarrow raises for bytes that are not what was written.
DAMAGE = (OSError, ValueError, KeyError, pa.ArrowException)
# For other columns a dictionary would only cost time.
_REPEATING = ("recording_id", "uri", "deployment", "label", "model", "low_hz", "high_hz", "peak_hz")


def encode(schema: pa.Schema, row_groups: Iterable[pa.Table], footer: Mapping[str, str] | None = None) -> bytes:
    sink = pa.BufferOutputStream()
    repeating = [name for name in schema.names if name in _REPEATING]
    with pq.ParquetWriter(
        sink,
        schema,
        compression="zstd",
        use_dictionary=repeating,
        write_statistics=[one.name for one in schema if one.type != pa.binary()],
        write_page_checksum=True,
    ) as writer:
        for rows in row_groups:
            writer.write_table(rows)
        writer.add_key_value_metadata(footer or {})
    return bytes(sink.getvalue())


def open_file(data: BinaryIO | bytes | None, as_dictionaries: Sequence[str] = ()) -> pq.ParquetFile:
    source = pa.BufferReader(data or b"") if isinstance(data, bytes | None) else data
    return pq.ParquetFile(
        source, pre_buffer=False, read_dictionary=as_dictionaries or None, page_checksum_verification=True
    )


def read(file: pq.ParquetFile, schema: pa.Schema, group: int | None = None) -> pa.Table:
    """All rows, or one row group. A column that is newer than the file reads as null."""
    groups = range(file.num_row_groups) if group is None else [group]
    rows = file.read_row_groups(groups, schema.names, use_threads=False)
    columns = [rows[one.name] if one.name in rows.column_names else pa.nulls(len(rows), one.type) for one in schema]
    return pa.table(columns, schema=schema)


def salvage(data: bytes | None, schema: pa.Schema) -> Iterator[pa.Table]:
    """The row groups that can still be read."""
    with suppress(*DAMAGE):
        file = open_file(data)
        for group in range(file.num_row_groups):
            with suppress(*DAMAGE):
                yield read(file, schema, group)
