"""From stores to a `Run`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from rolloutdiff.config import Selection
from rolloutdiff.store import index_cache
from rolloutdiff.store.growth import GrowingIndex
from rolloutdiff.store.index import SOURCE
from rolloutdiff.store.inversion import ShardRows, build_index
from rolloutdiff.store.manifest import ADDRESS, digest
from rolloutdiff.store.run import FeatureIndex, Run
from rolloutdiff.store.store import Store


def load_run(
    sides: Sequence[tuple[Store, Selection]], min_groups: int, growing: GrowingIndex | None = None
) -> Run:
    """A caller who follows a live run passes the same `growing` each time."""
    stores = [store for store, _ in sides]
    tables = [
        store.table(selection).select(pl.lit(side, pl.Int64).alias("side"), pl.all())
        for side, (store, selection) in enumerate(sides)
    ]
    table = pl.concat(tables, how="diagonal_relaxed", rechunk=True)
    addresses = table.select("side", *ADDRESS)

    def texts(rows: Sequence[int], *columns: str) -> pl.DataFrame:
        wanted = addresses[np.asarray(rows, dtype=np.int64)].with_row_index("order")
        parts = [wanted.filter(side=side) for side in range(len(stores))]
        found = pl.concat(
            store.texts(part, *columns).with_columns(part["order"])
            for store, part in zip(stores, parts, strict=True)
        )
        return found.sort("order").drop("order")

    return Run(
        table=table.drop(*ADDRESS, *SOURCE),
        index=_feature_index(stores, table, min_groups, growing),
        infos=[store.info for store in stores],
        texts=texts,
        prompts=lambda rows: texts(rows, "prompt")["prompt"].to_list(),
        aliases=stores[0].aliases,
    )


def _feature_index(
    stores: Sequence[Store], table: pl.DataFrame, min_groups: int, growing: GrowingIndex | None
) -> FeatureIndex:
    first = stores[0]
    whole = growing is None and len(stores) == 1 and table.height == first.table().height
    key = digest(first.manifest.files, min_groups)
    if whole and (cached := index_cache.read(first.folder, key)):
        return cached
    groups = table.select(pl.struct("side", "step", "group_id").rle_id()).to_series().to_numpy()
    shards, rollouts = _shard_rows(stores, table), table.select("rollout_id", "group_id")
    if growing and (grown := growing.extend(rollouts, shards, groups, min_groups)):
        return grown
    index = build_index(shards, groups, min_groups, first.execution)
    if growing:
        growing.start(index, rollouts, shards)
    if whole:
        index_cache.write(first.folder, key, index)
    return index


def _shard_rows(stores: Sequence[Store], table: pl.DataFrame) -> list[ShardRows]:
    shards = [{shard.id: shard for shard in store.manifest.shards} for store in stores]
    addresses = table.select("side", *ADDRESS).with_row_index("position")
    found = []
    for (side, shard_id), rows in addresses.group_by("side", "shard", maintain_order=True):
        shard = shards[side][shard_id]
        assert shard.features
        positions = np.full(shard.rollouts, -1, np.int32)
        positions[rows["shard_row"].to_numpy()] = rows["position"].to_numpy()
        found.append(ShardRows(stores[side].folder, shard.features, positions))
    return found
