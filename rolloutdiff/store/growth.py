"""The feature index of a live run, extended by each new step and not built again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.store.fitting import GrowingFits
from rolloutdiff.store.inventory import read_frame
from rolloutdiff.store.pairs import ShardRows, is_always_kept, selected_rows
from rolloutdiff.store.run import FeatureIndex

_PAIRS = {"feature": pl.String, "row": pl.Int32}


class GrowingIndex:
    """Remembers the last index, and the carriers of the features that were too rare for it."""

    def __init__(self) -> None:
        self._index: FeatureIndex | None = None
        self._rollouts = pl.DataFrame()
        self._rare = pl.DataFrame(schema=_PAIRS)
        self.fits = GrowingFits()

    def start(
        self, index: FeatureIndex, rollouts: pl.DataFrame, shards: Sequence[ShardRows]
    ) -> None:
        """`rollouts` identifies each row, and its group."""
        self._index, self._rollouts = index, rollouts
        self._rare = _pairs(shards, pl.Series(index.names, dtype=pl.String))

    def extend(
        self,
        rollouts: pl.DataFrame,
        shards: Sequence[ShardRows],
        groups: NDArray[np.integer],
        min_groups: int,
    ) -> FeatureIndex | None:
        """None unless the run is the last one with rows added at its end."""
        index = self._index
        if index is None or not rollouts.head(index.rollouts).equals(self._rollouts):
            return None
        added = _pairs(
            [
                replace(
                    shard,
                    positions=np.where(shard.positions >= index.rollouts, shard.positions, -1),
                )
                for shard in shards
                if shard.positions.max() >= index.rollouts
            ]
        )
        names = pl.Series("feature", index.names, pl.String)
        feature = pl.col("feature")
        known = feature.is_in(names.implode())
        rare = pl.concat([self._rare, added.filter(~known)])
        touched = rare.filter(feature.is_in(added["feature"].unique().implode()))
        enough = pl.lit(pl.Series(groups)).gather("row").alias("group")
        promoted = touched.with_columns(enough).filter(
            (pl.col("group").n_unique().over("feature") >= min_groups) | is_always_kept()
        )
        self._rare = rare.filter(~feature.is_in(promoted["feature"].unique().implode()))
        pairs = pl.concat([added.filter(known), promoted.drop("group")]).sort("feature", "row")
        self._index, self._rollouts = _insert(index, names, pairs, rollouts.height), rollouts
        return self._index


def _pairs(shards: Sequence[ShardRows], except_for: pl.Series | None = None) -> pl.DataFrame:
    """Every selected (feature, row) of some shards."""
    parts = [pl.DataFrame(schema=_PAIRS)]
    for shard in shards:
        frame = read_frame(shard.folder, shard.file, ["feature", "rollouts", "shard_rows"])
        if except_for is not None:
            frame = frame.filter(~pl.col("feature").is_in(except_for.implode()))
        counts, rows = selected_rows(frame, shard.positions)
        features = frame["feature"].gather(np.repeat(np.arange(len(counts)), counts))
        parts.append(pl.DataFrame({"feature": features, "row": rows}, _PAIRS))
    return pl.concat(parts)


def _insert(
    index: FeatureIndex, names: pl.Series, pairs: pl.DataFrame, rollouts: int
) -> FeatureIndex:
    """Sorted pairs go after the rows that their feature has, or where its name belongs."""
    following = names.search_sorted(pairs["feature"], "right").to_numpy()
    rows = np.insert(index.rows, index.indptr[following], pairs["row"].to_numpy())
    counts = (
        pl.concat(
            [
                pl.DataFrame({"feature": names, "count": np.diff(index.indptr)}),
                pairs.select("feature", count=pl.repeat(1, pl.len(), dtype=pl.Int64)),
            ]
        )
        .group_by("feature")
        .sum()
        .sort("feature")
    )
    indptr = np.r_[0, counts["count"].to_numpy().cumsum()]
    return FeatureIndex(counts["feature"].to_list(), indptr, rows, rollouts)
