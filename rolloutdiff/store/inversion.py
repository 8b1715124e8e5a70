"""The shards' feature files, merged into one inverted index in two passes.

The first pass counts each feature's carriers, which rules out most features. The second copies
the rows of the others straight to their final place, where groups are then counted exactly. So
the result does not depend on the sharding. That place is in memory if the index is small, and
otherwise in files: see `shuffle`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.config import Execution
from rolloutdiff.store import pairs
from rolloutdiff.store.engines import start_executor, uses_ray
from rolloutdiff.store.inventory import read_frame
from rolloutdiff.store.pairs import ShardRows, is_always_kept, selected_rows
from rolloutdiff.store.run import FeatureIndex
from rolloutdiff.store.shuffle import build_in_parts
from rolloutdiff.store.stored_rows import StoredRows
from rolloutdiff.threads import in_threads

#: Per-shard counts are merged when this many are waiting.
MERGE_ROWS = 3_000_000
#: An index of more (rollout, feature) pairs than this, at four bytes each, is kept in files.
MEMORY_PAIRS = 50_000_000


def build_index(
    shards: Sequence[ShardRows], groups: NDArray[np.integer], min_groups: int, execution: Execution
) -> FeatureIndex:
    """`groups` numbers each row's group, from 0 and in order."""
    seeds, sizes = count(), np.bincount(groups)
    while True:
        seed = next(seeds)
        vocabulary = _candidates(_counts(shards, execution), min_groups, seed)
        with suppress(pairs.CollisionError):
            if vocabulary["rollouts"].cast(pl.Int64).sum() > MEMORY_PAIRS:
                return build_in_parts(shards, vocabulary, seed, sizes, min_groups, execution)
            return _build_in_memory(shards, vocabulary, seed, sizes, min_groups)


def _build_in_memory(
    shards: Sequence[ShardRows],
    vocabulary: pl.DataFrame,
    seed: int,
    group_sizes: NDArray[np.int64],
    min_groups: int,
) -> FeatureIndex:
    names, counts = vocabulary["feature"], vocabulary["rollouts"].to_numpy().astype(np.int64)
    found = in_threads(pairs.Lookup(names, seed).read, shards if len(names) else [])
    return _pruned(names, counts, pairs.merge(found, counts), group_sizes, min_groups)


def narrow_index(
    whole: FeatureIndex, rows: NDArray[np.integer], groups: NDArray[np.integer], min_groups: int
) -> FeatureIndex:
    """What `build_index` gives for some of the rows, cut from what it gave for all of them."""
    part = whole.among(rows)
    assert not isinstance(part.rows, StoredRows)
    names = pl.Series(part.names, dtype=pl.String)
    return _pruned(names, np.diff(part.indptr), part.rows, np.bincount(groups), min_groups)


def _pruned(
    names: pl.Series,
    counts: NDArray[np.int64],
    rows: NDArray[np.int32],
    group_sizes: NDArray[np.int64],
    min_groups: int,
) -> FeatureIndex:
    kept = pairs.sort_and_prune(names, counts, rows, group_sizes, min_groups)
    indptr = np.r_[0, counts[kept].cumsum()]
    return FeatureIndex(names.filter(kept).to_list(), indptr, rows, int(group_sizes.sum()))


def count_carriers(shard: ShardRows) -> pl.DataFrame:
    """The first pass over one shard: `feature`, and the selected `rollouts` that carry it."""
    if shard.positions.min() >= 0:
        return read_frame(shard.folder, shard.file, ["feature", "rollouts"])
    frame = read_frame(shard.folder, shard.file, ["feature", "rollouts", "shard_rows"])
    counts, _ = selected_rows(frame, shard.positions)
    return frame.select("feature", rollouts=pl.Series(counts, dtype=pl.UInt32)).filter(counts > 0)


def _counts(shards: Sequence[ShardRows], execution: Execution) -> Iterator[pl.DataFrame]:
    """Locally, threads do: the work is outside the interpreter, and results need no copying."""
    if not uses_ray(execution):
        yield from in_threads(count_carriers, shards)
        return
    with start_executor(execution) as executor:
        yield from executor.map(count_carriers, shards, sum(shard.file.size for shard in shards))


def _candidates(counts: Iterable[pl.DataFrame], min_groups: int, seed: int) -> pl.DataFrame:
    """The features with enough carriers: `feature`, `hash` and `rollouts`, by name.

    Until a feature has enough, only its hash is remembered.
    """
    totals = pl.DataFrame(schema={"hash": pl.UInt64, "rollouts": pl.UInt32})
    named = [pl.DataFrame(schema={"feature": pl.String, "hash": pl.UInt64})]
    for batch in _batches(counts):
        batch = batch.with_columns(pairs.name_hashes(batch["feature"], seed))
        merged = pl.concat([totals, batch.select(totals.columns)])
        totals = merged.group_by("hash").agg(pl.sum("rollouts"))
        enough = totals.filter(pl.col("rollouts") >= min_groups)["hash"].implode()
        kept = batch.filter(pl.col("hash").is_in(enough) | is_always_kept()).select(
            "feature", "hash"
        )
        named = [pl.concat([*named, kept]).unique("hash")]
    return named[0].join(totals, on="hash").sort("feature")


def _batches(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    waiting: list[pl.DataFrame] = []
    rows = 0
    for frame in frames:
        waiting.append(frame)
        rows += frame.height
        if rows >= MERGE_ROWS:
            yield pl.concat(waiting)
            waiting, rows = [], 0
    if waiting:
        yield pl.concat(waiting)
