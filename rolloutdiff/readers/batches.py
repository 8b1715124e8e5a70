"""Batches: the rows that a trainer logged in one go."""

from __future__ import annotations

import polars as pl


def number_batches(table: pl.DataFrame, by_line: bool) -> pl.DataFrame:
    """Number runs of one file and step in `batch`. With `by_line`, a line of many rows is one."""
    keys = [pl.col("source_file"), pl.col("step")]
    if by_line:
        shared = pl.struct("source_file", "source_row").is_duplicated()
        keys.append(pl.when(shared).then("source_row"))
    return table.with_columns(batch=pl.struct(keys).rle_id().cast(pl.Int64))


def batch_slices(table: pl.DataFrame) -> list[slice]:
    starts = table["batch"].is_first_distinct().arg_true().to_list()
    return [slice(*bounds) for bounds in zip(starts, [*starts[1:], table.height], strict=True)]
