"""The shards' feature files, merged into one inverted index in two passes.

The first pass counts each feature's carriers, which rules out most features. The second copies
the rows of the others straight to their final place, where groups are then counted exactly. So
memory is little more than the index itself, and the result does not depend on the sharding.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.config import Execution
from rolloutdiff.features.registry import KINDS
from rolloutdiff.store.engines import start_executor, uses_ray
from rolloutdiff.store.folder import File, Folder
from rolloutdiff.store.inventory import read_frame
from rolloutdiff.store.run import FeatureIndex
from rolloutdiff.threads import in_threads

#: Per-shard counts are merged when this many are waiting.
MERGE_ROWS = 3_000_000
#: (rollout, feature) pairs that are sorted at a time.
BLOCK_PAIRS = 1 << 18


@dataclass(frozen=True)
class ShardRows:
    """A shard's feature file, and each of its rollouts' row in the run, or -1 if not selected."""

    folder: Folder
    file: File
    positions: NDArray[np.int32]

    def __str__(self) -> str:
        return self.file.name


class _CollisionError(Exception):
    """Two names have one hash."""


def build_index(
    shards: Sequence[ShardRows], groups: NDArray[np.integer], min_groups: int, execution: Execution
) -> FeatureIndex:
    """`groups` numbers each row's group, from 0 and in order."""
    seeds = count()
    while True:
        seed = next(seeds)
        vocabulary = _candidates(_counts(shards, execution), min_groups, seed)
        try:
            rows = _Scatter(vocabulary, seed).run(shards)
        except _CollisionError:
            continue
        return _sort_and_prune(vocabulary, rows, groups, min_groups)


def is_always_kept() -> pl.Expr:
    """Whether `feature` belongs in the index however rare it is."""
    prefixes = (f"{kind.name}:" for kind in KINDS.values() if kind.always_kept)
    return pl.any_horizontal(pl.col("feature").str.starts_with(prefix) for prefix in prefixes)


def name_hashes(names: pl.Series, seed: int) -> pl.Series:
    """Never stored or sent anywhere: polars may hash differently in its next release."""
    return names.hash(seed).alias("hash")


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


def selected_rows(
    frame: pl.DataFrame, positions: NDArray[np.int32]
) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """How many selected carriers each feature has, and all their rows in the run, end to end."""
    counts = frame["rollouts"].to_numpy().astype(np.int64)
    if not counts.size:
        return counts, positions[:0]
    rows = positions.take(frame["shard_rows"].explode().to_numpy())
    if positions.min() >= 0:
        return counts, rows
    selected = rows >= 0
    return np.add.reduceat(selected, np.cumsum(counts) - counts, dtype=np.int64), rows[selected]


def _candidates(counts: Iterable[pl.DataFrame], min_groups: int, seed: int) -> pl.DataFrame:
    """The features with enough carriers: `feature`, `hash` and `rollouts`, by name.

    Until a feature has enough, only its hash is remembered.
    """
    totals = pl.DataFrame(schema={"hash": pl.UInt64, "rollouts": pl.UInt32})
    named = [pl.DataFrame(schema={"feature": pl.String, "hash": pl.UInt64})]
    for batch in _batches(counts):
        batch = batch.with_columns(name_hashes(batch["feature"], seed))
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


class _Scatter:
    """The second pass. Shards arrive in any order, since each feature's rows are sorted later."""

    def __init__(self, vocabulary: pl.DataFrame, seed: int) -> None:
        self._names = vocabulary["feature"]
        self._seed = seed
        hashes = vocabulary["hash"].to_numpy()
        self._by_hash = np.argsort(hashes)
        self._hashes = hashes[self._by_hash]
        # Most names are not wanted, and a few bits of their hash say so faster than a search.
        self._mask = np.uint64((1 << (16 * len(hashes)).bit_length()) - 1)
        self._maybe = np.zeros(int(self._mask) + 1, bool)
        self._maybe[hashes & self._mask] = True
        counts = vocabulary["rollouts"].to_numpy().astype(np.int64)
        self._next = np.cumsum(counts) - counts
        self._rows = np.empty(counts.sum(), np.int32)
        self._guard = threading.Lock()

    def run(self, shards: Sequence[ShardRows]) -> NDArray[np.int32]:
        if self._rows.size:
            list(in_threads(self._copy, shards))
        return self._rows

    def _copy(self, shard: ShardRows) -> None:
        frame = read_frame(shard.folder, shard.file, ["feature", "rollouts", "shard_rows"])
        wanted, features = self._look_up(frame["feature"])
        frame = frame.filter(wanted)
        if not frame["feature"].equals(self._names.gather(features)):
            raise _CollisionError
        counts, rows = selected_rows(frame, shard.positions)
        with self._guard:
            starts = self._next[features]
            self._next[features] += counts
        places = np.repeat(starts - (np.cumsum(counts) - counts), counts)
        places += np.arange(len(rows))
        self._rows[places] = rows

    def _look_up(self, names: pl.Series) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
        """Which names are in the vocabulary, and where."""
        hashes = name_hashes(names, self._seed).to_numpy()
        wanted = self._maybe[hashes & self._mask]
        hashes = hashes[wanted]
        nearest = np.searchsorted(self._hashes, hashes).clip(max=len(self._hashes) - 1)
        found = self._hashes[nearest] == hashes
        wanted[wanted] = found
        return wanted, self._by_hash[nearest[found]]


def _sort_and_prune(
    vocabulary: pl.DataFrame, rows: NDArray[np.int32], groups: NDArray[np.integer], min_groups: int
) -> FeatureIndex:
    """Sort each feature's rows, and close up, in place, over those seen in too few groups."""
    counts = vocabulary["rollouts"].to_numpy().astype(np.int64)
    indptr = np.concatenate([[0], np.cumsum(counts)])
    group_ends = np.cumsum(np.bincount(groups)).astype(np.int32)[groups]
    kept = vocabulary.select(is_always_kept()).to_series().to_numpy(writable=True)
    blocks = list(_blocks(indptr, len(groups)))
    sort = partial(_sort_block, rows, indptr, group_ends, min_groups)
    size = 0
    for block, enough in zip(blocks, in_threads(sort, blocks), strict=True):
        kept[block] |= enough
        pairs = rows[indptr[block.start] : indptr[block.stop]]
        pairs = pairs[np.repeat(kept[block], counts[block])]
        rows[size : size + len(pairs)] = pairs
        size += len(pairs)
    rows.resize(size, refcheck=False)  # gives the tail back without a copy
    names = vocabulary["feature"].filter(kept).to_list()
    return FeatureIndex(names, np.concatenate([[0], np.cumsum(counts[kept])]), rows, len(groups))


def _blocks(indptr: NDArray[np.int64], rollouts: int) -> Iterator[slice]:
    """Runs of features so few that `feature * rollouts + row` fits 32 bits."""
    first, features = 0, len(indptr) - 1
    while first < features:
        stop = int(np.searchsorted(indptr, indptr[first] + BLOCK_PAIRS))
        stop = min(stop, first + (2**31 - 1) // rollouts, features)
        yield slice(first, stop)
        first = stop


def _sort_block(
    rows: NDArray[np.int32],
    indptr: NDArray[np.int64],
    group_ends: NDArray[np.int32],
    min_groups: int,
    block: slice,
) -> NDArray[np.bool_]:
    """Sort the rows of some features in place, and say which are seen in `min_groups` groups."""
    bounds = indptr[block.start : block.stop + 1] - indptr[block.start]
    keys = rows[indptr[block.start] : indptr[block.stop]]
    bases = np.arange(len(bounds) - 1, dtype=np.int32) * np.int32(len(group_ends))
    offsets = np.repeat(bases, np.diff(bounds))
    keys += offsets
    keys.sort()
    # From each feature's first carrier, hop to its first carrier in a later group, and so on.
    alive, at = np.arange(len(bases)), bounds[:-1]
    for _ in range(min(min_groups, len(group_ends) + 1) - 1):
        at = np.searchsorted(keys, bases[alive] + group_ends[keys[at] - bases[alive]])
        further = at < bounds[alive + 1]
        alive, at = alive[further], at[further]
    keys -= offsets
    enough = np.zeros(len(bases), bool)
    enough[alive] = True
    return enough
