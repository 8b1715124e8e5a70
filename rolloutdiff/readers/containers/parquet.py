"""Parquet, a few rows at a time."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

from rolloutdiff.readers import limits
from rolloutdiff.readers.files import DumpFile, open_decompressed, open_raw, read_document
from rolloutdiff.readers.messages import is_blocks
from rolloutdiff.readers.plan import Numbered, Part
from rolloutdiff.readers.values import parse_json

_BATCH_BYTES = 4 * limits.MIB
_BATCH_ROWS = 512


@contextmanager
def _open(source: DumpFile) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with open_decompressed(source) as stream:
        seekable = stream if stream.seekable() else io.BytesIO(read_document(stream))
        try:
            yield pq.ParquetFile(seekable, buffer_size=limits.MIB, pre_buffer=False)
        except pa.ArrowException as error:
            raise limits.UnreadableError(
                "it is not a whole Parquet file; it may still be being written"
            ) from error


def column_names(source: DumpFile) -> list[str]:
    """Read by polars, which spares a command that only looks the import of pyarrow."""
    try:
        with open_raw(source) as stream:
            return list(pl.read_parquet_schema(stream))
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return []


def read_parquet(part: Part) -> Iterator[Numbered]:
    with _open(part.source) as file:
        groups = [file.metadata.row_group(n) for n in range(file.num_row_groups)]
        limit = limits.expansion_limit(part.source.size)
        if sum(group.total_byte_size for group in groups) > limit:
            raise limits.too_large("the decompressed data", limit)
        columns = [f.name for f in file.schema_arrow if not f.name.startswith("__index_level_")]
        as_json = {f.name: f.type for f in file.schema_arrow if "arrow.json" in str(f.type)}
        row = sum(group.num_rows for group in groups[: part.start])
        for number in range(part.start, len(groups) if part.stop is None else part.stop):
            row_bytes = groups[number].total_byte_size // max(1, groups[number].num_rows)
            if row_bytes > limits.ROW_BYTES:
                raise limits.too_large("a row", limits.ROW_BYTES)
            size = min(_BATCH_ROWS, 1 + _BATCH_BYTES // (1 + row_bytes))
            for batch in file.iter_batches(size, [number], columns, use_threads=False):
                for record in batch.to_pylist():
                    row += 1
                    for name, kind in as_json.items():
                        record[name] = _decode_json(record[name], kind)
                    yield row, record


def _decode_json(value: Any, kind: Any, name: str = "") -> Any:
    """Decode the levels that the Arrow type marks as JSON, whatever the other strings look like."""
    if value is None:
        return None
    if getattr(kind, "extension_name", None) == "arrow.json":
        try:
            decoded = parse_json(value)
        except ValueError:
            return value
        # The writer stores an answer that is itself JSON without quoting it.
        is_answer = name == "content" and not isinstance(decoded, str | None)
        return value if is_answer and not is_blocks(decoded) else decoded
    if isinstance(value, dict):
        return {
            field.name: _decode_json(value[field.name], field.type, field.name) for field in kind
        }
    if isinstance(value, list) and hasattr(kind, "value_type"):
        return [_decode_json(item, kind.value_type) for item in value]
    return value


def row_group_ranges(source: DumpFile, part_bytes: int) -> list[tuple[int, int, int, str]]:
    """(start, stop, stored size, fingerprint) of runs of row groups."""
    with _open(source) as file:
        sizes = [file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups)]
    ranges, start, held = [], 0, 0
    for stop, size in enumerate(sizes, 1):
        held += size
        if held >= part_bytes or stop == len(sizes):
            stored = source.size * held // max(1, sum(sizes))
            ranges.append((start, stop, stored, f"{source.size} {source.stamp}"))
            start, held = stop, 0
    return ranges
