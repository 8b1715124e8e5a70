"""The features of shards and of fits, merged into one index by an external sort.

Counting each feature's rollouts rules out most features. The pairs of the others are spooled as
they come, and then sorted a block of features at a time, where groups are counted exactly. So the
result does not depend on the sharding, and memory holds a few shards or blocks at any size.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.features.registry import KINDS
from rolloutdiff.store.feature_index import BLOCK_PAIRS, Block, FeatureIndex, divide_sizes
from rolloutdiff.store.spool import Spool
from rolloutdiff.threads import in_threads

#: The counts of single sources are merged when this many are waiting.
MERGE_ROWS = 1_000_000
#: A block is read from every source, so a large index gets larger blocks, not more.
MAX_BLOCKS = 1024


@dataclass(frozen=True)
class Source:
    """The features of some rollouts, as a shard's file has them."""

    #: Some of the columns `feature`, which is sorted, `rollouts` and `shard_rows`.
    read: Callable[[list[str]], pl.DataFrame]
    #: For each of those rollouts, its row in the run, or -1 if it is not selected.
    positions: NDArray[np.int32]


def is_always_kept(names: pl.Series) -> pl.Series:
    """Which features belong in the index however rare they are."""
    prefixes = "|".join(kind.name for kind in KINDS.values() if kind.always_kept)
    return names.str.contains(f"^(?:{prefixes}):")


def build_index(
    sources: Sequence[Source], groups: NDArray[np.integer], min_groups: int, scratch: str | None
) -> FeatureIndex:
    """`groups` has the number of each row's group, whose rows are adjacent."""
    names, counts = _candidates(sources, min_groups)
    if names.is_empty():
        return FeatureIndex.empty(len(groups))
    edges = divide_sizes(counts, max(BLOCK_PAIRS, counts.sum() / MAX_BLOCKS))
    spool, starts = Spool(np.int64, scratch), []
    for pairs in in_threads(partial(_pairs, names), sources):
        starts.append(len(spool) + pairs.searchsorted(edges << 32))
        spool.append(pairs)
    prune = partial(_pruned, is_always_kept(names).to_numpy(), groups, min_groups)

    def sort(at: int) -> Block:
        pairs = np.concatenate([spool[own[at] : own[at + 1]] for own in starts])
        pairs.sort()
        indptr = pairs.searchsorted(np.arange(edges[at], edges[at + 1] + 1) << 32)
        return prune(Block(int(edges[at]), indptr, pairs.astype(np.int32)))

    blocks = in_threads(sort, range(len(edges) - 1))
    return FeatureIndex.of_blocks(names.to_list(), blocks, len(groups), scratch)


def narrow_index(
    whole: FeatureIndex, rows: NDArray[np.integer], groups: NDArray[np.integer], min_groups: int
) -> FeatureIndex:
    """What `build_index` gives for some of the rows, cut from what it gave for all of them."""
    always = is_always_kept(pl.Series(whole.names, dtype=pl.String)).to_numpy()
    return whole.among(rows, partial(_pruned, always, groups, min_groups))


def _candidates(sources: Sequence[Source], least: int) -> tuple[pl.Series, NDArray[np.int64]]:
    """The sorted features that may be in enough groups, and at most how many rollouts have each.

    Until a feature has enough, only its hash is remembered. Two with one hash merely pass sooner.
    """
    totals = pl.DataFrame(schema={"hash": pl.UInt64, "rollouts": pl.Int64})
    named = pl.DataFrame(schema={"feature": pl.String, "hash": pl.UInt64})
    waiting: list[pl.DataFrame] = []
    counts = in_threads(lambda source: source.read(["feature", "rollouts"]), sources)
    for number, own in enumerate(counts, 1):
        waiting.append(own.cast({"rollouts": pl.Int64}).with_columns(hash=own["feature"].hash()))
        if number == len(sources) or sum(map(len, waiting)) >= max(MERGE_ROWS, totals.height // 2):
            batch, waiting = pl.concat(waiting), []
            totals = pl.concat([totals, batch.select(totals.columns)]).group_by("hash").sum()
            enough = totals.filter(pl.col("rollouts") >= least)["hash"].implode()
            kept = batch.filter(pl.col("hash").is_in(enough) | is_always_kept(batch["feature"]))
            named = pl.concat([named, kept.select(named.columns)]).unique("feature")
    named = named.join(totals, on="hash").sort("feature")
    return named["feature"], named["rollouts"].to_numpy()


def _pairs(names: pl.Series, source: Source) -> NDArray[np.int64]:
    """`feature << 32 | row` for each selected rollout of each of the features, by feature."""
    frame = source.read(["feature", "rollouts", "shard_rows"])
    features = names.search_sorted(frame["feature"]).clip(upper_bound=len(names) - 1)
    is_wanted = names.gather(features) == frame["feature"]
    frame, features = frame.drop("feature").filter(is_wanted), features.filter(is_wanted)
    rows = source.positions.take(frame["shard_rows"].explode().drop_nulls().to_numpy())
    pairs = np.repeat(features.to_numpy().astype(np.int64) << 32, frame["rollouts"].to_numpy())
    pairs += rows
    return pairs if source.positions.min() >= 0 else pairs[rows >= 0]


def _pruned(
    always: NDArray[np.bool_], groups: NDArray[np.integer], min_groups: int, block: Block
) -> Block:
    """Without the rows of the features that are seen in too few groups."""
    first, indptr, rows = block
    counts, group = np.diff(indptr), groups.take(rows)
    opens = np.ones(len(rows) + 1, bool)
    np.not_equal(group[1:], group[:-1], out=opens[1:-1])
    opens[indptr] = True
    seen_in = np.add.reduceat(opens, indptr, dtype=np.int32)[:-1]
    kept = (seen_in >= min_groups) | always[first : first + len(counts)]
    return Block(first, np.r_[0, (counts * kept).cumsum()], rows[np.repeat(kept, counts)])
