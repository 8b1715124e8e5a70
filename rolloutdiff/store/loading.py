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
from rolloutdiff.store import cache
from rolloutdiff.store.addressed import Addressed
from rolloutdiff.store.contents import Contents
from rolloutdiff.store.fitting import KNOWN, Fit, Rollouts, by_class
from rolloutdiff.store.inversion import build_index, narrow_index
from rolloutdiff.store.manifest import ADDRESS, digest
from rolloutdiff.store.run import FeatureIndex, Run

Sides = Sequence[tuple[Contents, Selection]]


def load(sides: Sides, min_groups: int = 5) -> Run:
    """The selected rollouts of each side, pooled over one vocabulary.

    A feature is kept if it is seen in `min_groups` groups, counted over all sides. Featurizers
    with a second stage are fitted on the sides together, or on the whole of a single store.
    """
    (store, _), (run, rollouts) = sides[0], load_bare(sides)
    if len(sides) == 1:
        return _with_index(run, _index_of_one(store, rollouts, min_groups), store.fits)
    key = hashlib.sha256(rollouts.table.select("side", *KNOWN).write_csv().encode()).hexdigest()
    featurizers = registry.fitting(store.manifest.settings)
    fits = [cache.fit_once(store.folder, key, each, rollouts, "pooled") for each in featurizers]
    return with_features(run, rollouts, fits, min_groups, store.folder.scratch)


def load_bare(sides: Sides) -> tuple[Run, Rollouts]:
    """A run with no features, and its rollouts with their addresses."""
    stores = [store for store, _ in sides]
    tables = [
        store.table(selection, sources=False).select(pl.lit(side, pl.Int64).alias("side"), pl.all())
        for side, (store, selection) in enumerate(sides)
    ]
    table = pl.concat(tables, how="diagonal_relaxed", rechunk=True) if tables[1:] else tables[0]
    stored = Addressed(*((store.folder, store.manifest.shards) for store in stores))
    addresses = table.select("side", *ADDRESS)

    def texts(rows: Sequence[int], *columns: str) -> pl.DataFrame:
        return stored.texts(addresses[np.asarray(rows, dtype=np.int64)], *columns)

    run = Run(
        table=table.drop(ADDRESS),
        index=FeatureIndex.empty(table.height),
        infos=[store.info for store in stores],
        texts=texts,
        prompts=lambda rows: texts(rows, "prompt")["prompt"].to_list(),
        aliases=stores[0].aliases,
        glossary=Glossary(stores[0].manifest.settings),
    )
    return run, Rollouts(table, stored, stores[0].execution)


def with_features(
    run: Run, rollouts: Rollouts, fits: Sequence[Fit], min_groups: int, scratch: str | None
) -> Run:
    """A bare run with the features of its shards, and of fits that were made for its rows."""
    positions = np.arange(rollouts.table.height, dtype=np.int32)
    return _with_index(run, _build(rollouts, fits, positions, min_groups, scratch), fits)


def group_numbers(table: pl.DataFrame) -> NDArray[np.integer]:
    """Each row's group, from 0 and in order."""
    opens = pl.any_horizontal(pl.col(n) != pl.col(n).shift() for n in ("side", "step", "group_id"))
    return table.select(opens.fill_null(False).cum_sum()).to_series().to_numpy()


def _with_index(run: Run, index: FeatureIndex, fits: Sequence[Fit]) -> Run:
    return replace(run, index=index, glossary=replace(run.glossary, fitted=by_class(fits)))


def _build(
    rollouts: Rollouts,
    fits: Sequence[Fit],
    positions: NDArray[np.int32],
    min_groups: int,
    scratch: str | None,
) -> FeatureIndex:
    """`positions` has the row in the run of each row of the fits."""
    sources = rollouts.stored.features(rollouts.table) + [each.source(positions) for each in fits]
    return build_index(sources, group_numbers(rollouts.table), min_groups, scratch)


def _index_of_one(store: Contents, rollouts: Rollouts, min_groups: int) -> FeatureIndex:
    """That of the whole store is kept, and a selection is cut from it if it is there."""
    table, ids = rollouts.table, store.table(sources=False)["rollout_id"]
    key = digest(store.manifest.files, min_groups, [each.featurizer.model for each in store.fits])
    kept, is_whole = cache.read_index(store.folder, key), table.height == len(ids)
    if kept and is_whole:
        return kept
    rows = np.arange(len(ids)) if is_whole else _rows_among(ids, table["rollout_id"])
    if kept:
        return narrow_index(kept, rows, group_numbers(table), min_groups)
    positions = np.full(len(ids), -1, np.int32)
    positions[rows] = np.arange(len(rows))
    index = _build(rollouts, store.fits, positions, min_groups, store.folder.scratch)
    if is_whole:
        cache.write_index(store.folder, key, index)
    return index


def _rows_among(ids: pl.Series, chosen: pl.Series) -> NDArray[np.integer]:
    """Hashing every id takes much memory, and a range of steps does not need it."""
    first = ids.index_of(chosen[0]) or 0
    if ids.slice(first, len(chosen)).equals(chosen):
        return np.arange(first, first + len(chosen))
    return ids.is_in(chosen.implode()).arg_true().to_numpy()
