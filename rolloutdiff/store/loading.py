"""From stores to a `Run`."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.config import Selection
from rolloutdiff.features import Glossary, registry
from rolloutdiff.store import index_cache
from rolloutdiff.store.addressed import Addressed
from rolloutdiff.store.cache import fit_once
from rolloutdiff.store.contents import Contents
from rolloutdiff.store.fitting import KNOWN, Fit, Rollouts, group_numbers, renumber, with_fits
from rolloutdiff.store.growth import GrowingIndex
from rolloutdiff.store.index import SOURCE
from rolloutdiff.store.inversion import build_index, narrow_index
from rolloutdiff.store.manifest import ADDRESS, digest
from rolloutdiff.store.pairs import ShardRows
from rolloutdiff.store.run import FeatureIndex, Run


def load_run(
    sides: Sequence[tuple[Contents, Selection]],
    min_groups: int,
    growing: GrowingIndex | None = None,
) -> Run:
    """A caller who follows a live run passes the same `growing` each time."""
    stores = [store for store, _ in sides]
    run, rollouts = load_bare(sides)
    run = replace(run, index=_feature_index(stores, rollouts.table, min_groups, growing))
    return with_fits(run, _fits(stores, rollouts, growing), min_groups)


def load_bare(sides: Sequence[tuple[Contents, Selection]]) -> tuple[Run, Rollouts]:
    """A run with no features, and its rollouts with their addresses."""
    stores = [store for store, _ in sides]
    tables = [
        store.table(selection).select(pl.lit(side, pl.Int64).alias("side"), pl.all())
        for side, (store, selection) in enumerate(sides)
    ]
    table = pl.concat(tables, how="diagonal_relaxed", rechunk=True)
    held = [(store.folder, store.manifest.shards) for store in stores]
    stored = Addressed(held, table.select("side", *ADDRESS), stores[0].execution)
    run = Run(
        table=table.drop(*ADDRESS, *SOURCE),
        index=FeatureIndex.empty(table.height),
        infos=[store.info for store in stores],
        texts=stored.texts,
        prompts=lambda rows: stored.texts(rows, "prompt")["prompt"].to_list(),
        aliases=stores[0].aliases,
        glossary=Glossary(stores[0].manifest.settings),
    )
    return run, Rollouts.of_stored(table, stored)


def every_feature(store: Contents, selection: Selection) -> FeatureIndex:
    """All that the shards have for some rollouts, however rare."""
    table = store.table(selection).with_columns(side=0)
    return build_index(_shard_rows([store], table), group_numbers(table), 1, store.execution)


def _fits(
    stores: Sequence[Contents], rollouts: Rollouts, growing: GrowingIndex | None
) -> list[Fit]:
    first = stores[0]
    if growing:
        return growing.fits.update(rollouts, first.manifest.settings)
    if len(stores) > 1:
        chosen = hashlib.sha256(rollouts.table.select("side", *KNOWN).write_csv().encode())
        featurizers = registry.fitting(first.manifest.settings)
        key = chosen.hexdigest()
        return [fit_once(first.folder, key, each, rollouts, "pooled") for each in featurizers]
    if rollouts.table.height == first.table().height:
        return first.fits
    selected = _selected(first, rollouts.table)
    positions = np.where(selected, selected.cumsum() - 1, -1)
    return [Fit(each.featurizer, renumber(each.index, positions)) for each in first.fits]


def _selected(store: Contents, table: pl.DataFrame) -> NDArray[np.bool_]:
    """Which of the store's rollouts are in the table."""
    return store.table()["rollout_id"].is_in(table["rollout_id"].implode()).to_numpy()


def _feature_index(
    stores: Sequence[Contents], table: pl.DataFrame, min_groups: int, growing: GrowingIndex | None
) -> FeatureIndex:
    first = stores[0]
    alone = growing is None and len(stores) == 1
    whole = alone and table.height == first.table().height
    key = digest(first.manifest.files, min_groups)
    cached = index_cache.read(first.folder, key) if alone else None
    if whole and cached:
        return cached
    groups = group_numbers(table)
    if cached:
        return narrow_index(cached, np.flatnonzero(_selected(first, table)), groups, min_groups)
    shards, rollouts = _shard_rows(stores, table), table.select("rollout_id", "group_id")
    if growing and (grown := growing.extend(rollouts, shards, groups, min_groups)):
        return grown
    index = build_index(shards, groups, min_groups, first.execution)
    if growing:
        growing.start(index, rollouts, shards)
    if whole:
        index_cache.write(first.folder, key, index)
    return index


def _shard_rows(stores: Sequence[Contents], table: pl.DataFrame) -> list[ShardRows]:
    shards = [{shard.id: shard for shard in store.manifest.shards} for store in stores]
    addresses = table.select("side", *ADDRESS).with_row_index("position")
    found = []
    for (side, shard_id), rows in addresses.group_by("side", "shard", maintain_order=True):
        shard = shards[side][shard_id]
        positions = np.full(shard.rollouts, -1, np.int32)
        positions[rows["shard_row"].to_numpy()] = rows["position"].to_numpy()
        found += [ShardRows(stores[side].folder, file, positions) for file in shard.feature_files]
    return found
