"""The index: one row for each rollout of the run, with everything but its text and features."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

import polars as pl

from rolloutdiff.features.contract import Featurizer
from rolloutdiff.features.registry import MEASURES
from rolloutdiff.store.folder import File, Folder, parquet_bytes
from rolloutdiff.store.manifest import ADDRESS, Shard, digest
from rolloutdiff.store.shards import read_columns

ORDER = ["step", "group_id", "rollout_id"]
#: Where a rollout was found, which says nothing about the rollout.
SOURCE = ["source_file", "source_row"]


def with_measures(
    folder: Folder, table: pl.DataFrame, shards: Sequence[Shard], featurizers: Sequence[Featurizer]
) -> pl.DataFrame:
    """The table in the order of the index, with the measures that the shards now have."""
    table = table.drop(MEASURES, strict=False)
    for each in featurizers:
        measures = read_columns(folder, shards, each.key, each.measures) if each.measures else None
        if measures is not None:
            own = table.select(ADDRESS).join(measures, ADDRESS, "left", maintain_order="left")
            table = table.hstack(own.drop(ADDRESS))
    return table.sort(ORDER)


def content_hash(table: pl.DataFrame) -> str:
    """Of the rows alone. `rollout_id` stands for the text, and so for what is measured on it."""
    content = table.drop(*ADDRESS, *SOURCE, *MEASURES)
    checksum = hashlib.sha256()
    for rows in content.select(sorted(content.columns)).iter_slices(100_000):
        checksum.update(rows.write_csv().encode())
    return checksum.hexdigest()[:16]


def write_index(folder: Folder, table: pl.DataFrame, keys: Sequence[str]) -> File:
    """Named by its content and the featurizers' keys: an open store holds it to keep its files."""
    content = parquet_bytes(table)
    name = f"index/{digest(hashlib.sha256(content).hexdigest(), keys)}.parquet"
    if folder.read(name) == content:  # writing it again would drop the locks of its readers
        return File.of(name, content)
    return folder.write(name, content)
