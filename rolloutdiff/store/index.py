"""The index: one row for each rollout of the run, with everything but its text and features."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

import polars as pl

from rolloutdiff.schema import TEXT_MEASURES
from rolloutdiff.store.folder import File, Folder, parquet_bytes
from rolloutdiff.store.inventory import read_frame
from rolloutdiff.store.manifest import ADDRESS, Shard

ORDER = ["step", "group_id", "rollout_id"]
#: Where a rollout was found, which says nothing about the rollout.
SOURCE = ["source_file", "source_row"]


def with_measures(folder: Folder, table: pl.DataFrame, shards: Sequence[Shard]) -> pl.DataFrame:
    """The table in the order of the index, with the measures that the shards now have."""
    columns = [*ADDRESS, *TEXT_MEASURES]
    measures = pl.concat(read_frame(folder, s.measures, columns) for s in shards if s.measures)
    table = table.drop(TEXT_MEASURES, strict=False)
    return table.join(measures, on=ADDRESS, how="left").sort(ORDER)


def content_hash(table: pl.DataFrame) -> str:
    """Of the rows alone. `rollout_id` stands for the text, and so for what is measured on it."""
    content = table.drop(*ADDRESS, *SOURCE, *TEXT_MEASURES)
    checksum = hashlib.sha256()
    for rows in content.select(sorted(content.columns)).iter_slices(100_000):
        checksum.update(rows.write_csv().encode())
    return checksum.hexdigest()[:16]


def write_index(folder: Folder, table: pl.DataFrame) -> File:
    """Named by its content, so that an open store never sees its index change."""
    content = parquet_bytes(table)
    name = f"index/{hashlib.sha256(content).hexdigest()[:16]}.parquet"
    if folder.read(name) == content:  # writing it again would drop the locks of its readers
        return File.of(name, content)
    return folder.write(name, content)
