"""The second stage of an ingest: a shard's text, featurized. And reading that text back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import polars as pl

from rolloutdiff import features
from rolloutdiff.errors import StoreError
from rolloutdiff.schema import SEGMENT
from rolloutdiff.store.folder import Folder, parquet_bytes
from rolloutdiff.store.inventory import PARQUET_ERRORS, Inventory, damaged, read_frame
from rolloutdiff.store.manifest import ADDRESS, Shard, decode
from rolloutdiff.store.packs import TEXT_SCHEMA, require_access
from rolloutdiff.threads import in_threads

#: Features are sorted, so a filter on one name reads one row group of each shard.
FEATURES_PER_ROW_GROUP = 16_384


@dataclass(frozen=True)
class FeaturizeTask:
    folder: Folder
    shard: Shard
    version: int

    def __str__(self) -> str:
        return self.shard.text.name


def receipt_name(shard: Shard) -> str:
    return f"work/{shard.id}-v{features.FEATURIZER_VERSION}.json"


def featurized(inventory: Inventory, shard: Shard) -> Shard | None:
    """The shard with its features, if today's featurizers have made them and they are whole."""
    if receipt_name(shard) not in inventory.entries:
        return None
    done = decode(inventory.folder.read(receipt_name(shard)), Shard)
    return done if done and done.text == shard.text and inventory.is_whole(done.files) else None


def featurize_shard(task: FeaturizeTask) -> Shard:
    """Runs in a worker."""
    folder, shard = task.folder, task.shard
    if task.version != features.FEATURIZER_VERSION:
        raise StoreError(
            f"A worker has featurizer version {features.FEATURIZER_VERSION}, not {task.version}. "
            "Install the same rolloutdiff on every node."
        )
    require_access(folder)
    text = read_frame(folder, shard.text)
    result = features.featurize(text)
    measures = result.measures.with_columns(segments=result.segments.cast(pl.List(SEGMENT)))
    return save_features(folder, shard, result.index.rename({"rows": "shard_rows"}), measures)


def save_features(
    folder: Folder, shard: Shard, index: pl.DataFrame, measures: pl.DataFrame
) -> Shard:
    """Write a shard's `feature` and `shard_rows`, its measures, and then its receipt."""
    shard_id = pl.lit(shard.id).alias("shard")
    index = index.sort("feature").select(
        shard_id,
        "feature",
        rollouts=pl.col("shard_rows").list.len().cast(pl.UInt32),
        shard_rows=pl.col("shard_rows").cast(pl.List(pl.UInt32)),
    )
    measures = measures.with_row_index("shard_row").select(shard_id, pl.all())
    name = f"{shard.id}-v{features.FEATURIZER_VERSION}.parquet"
    done = msgspec.structs.replace(
        shard,
        features=folder.write(f"features/{name}", parquet_bytes(index, FEATURES_PER_ROW_GROUP)),
        measures=folder.write(f"measures/{name}", parquet_bytes(measures)),
    )
    folder.write(receipt_name(shard), msgspec.json.encode(done))
    return done


class Texts:
    """Fetches text by address, from only the row groups that hold it."""

    def __init__(self, folder: Folder, shards: Sequence[Shard]) -> None:
        self._folder = folder
        self._shards = {shard.id: shard for shard in shards}

    def __call__(self, rollouts: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
        """`columns` of the text table for rows of the index, in their order."""
        addresses = rollouts.select(ADDRESS)
        if addresses.is_empty():
            return TEXT_SCHEMA.to_frame().select(columns)
        wanted = addresses.group_by("shard").agg(pl.col("shard_row").unique()).rows()
        found = pl.concat(in_threads(lambda task: self._fetch(task[0], task[1], columns), wanted))
        return addresses.join(found, on=ADDRESS, how="left", maintain_order="left").select(columns)

    def _fetch(self, shard: str, rows: list[int], columns: Sequence[str]) -> pl.DataFrame:
        file = self._shards[shard].text
        text = pl.scan_parquet(self._folder.parquet_source(file.name), glob=False)
        try:
            return text.filter(pl.col("shard_row").is_in(rows)).select(*ADDRESS, *columns).collect()
        except PARQUET_ERRORS as error:
            raise damaged(self._folder, file) from error


def read_carriers(folder: Folder, shard: Shard, feature: str) -> pl.DataFrame:
    """The addresses of the rollouts that carry a feature."""
    assert shard.features
    index = pl.scan_parquet(folder.parquet_source(shard.features.name), glob=False)
    found = index.filter(pl.col("feature") == feature).select("shard", shard_row="shard_rows")
    try:
        return found.collect().explode("shard_row")
    except PARQUET_ERRORS as error:
        raise damaged(folder, shard.features) from error
