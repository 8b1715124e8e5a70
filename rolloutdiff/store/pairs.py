"""(rollout, feature) pairs on their way from the shards to the index: read, merged and sorted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.features.registry import KINDS
from rolloutdiff.store.folder import File, Folder
from rolloutdiff.store.inventory import read_frame
from rolloutdiff.threads import in_threads

#: Pairs that are sorted at a time.
BLOCK_PAIRS = 1 << 18


@dataclass(frozen=True)
class ShardRows:
    """A shard's feature file, and each of its rollouts' row in the run, or -1 if not selected."""

    folder: Folder
    file: File
    positions: NDArray[np.int32]

    def __str__(self) -> str:
        return self.file.name


@dataclass(frozen=True)
class Carriers:
    """Some distinct features by number, how many rows each has, and those rows end to end."""

    features: NDArray[np.intp]
    counts: NDArray[np.int64]
    rows: NDArray[np.int32]


class CollisionError(Exception):
    """Two names have one hash."""


def is_always_kept() -> pl.Expr:
    """Whether `feature` belongs in the index however rare it is."""
    prefixes = (f"{kind.name}:" for kind in KINDS.values() if kind.always_kept)
    return pl.any_horizontal(pl.col("feature").str.starts_with(prefix) for prefix in prefixes)


def name_hashes(names: pl.Series, seed: int) -> pl.Series:
    """Never stored or sent anywhere: polars may hash differently in its next release."""
    return names.hash(seed).alias("hash")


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


class Lookup:
    """Reads the carriers of a vocabulary's features from shards."""

    def __init__(self, names: pl.Series, seed: int) -> None:
        self._names = names
        self._seed = seed
        hashes = name_hashes(names, seed).to_numpy()
        self._by_hash = np.argsort(hashes)
        self._hashes = hashes[self._by_hash]
        # Most names are not wanted, and a few bits of their hash say so faster than a search.
        self._mask = np.uint64((1 << (16 * len(hashes)).bit_length()) - 1)
        self._maybe = np.zeros(int(self._mask) + 1, bool)
        self._maybe[hashes & self._mask] = True

    def read(self, shard: ShardRows) -> Carriers:
        frame = read_frame(shard.folder, shard.file, ["feature", "rollouts", "shard_rows"])
        wanted, features = self._look_up(frame["feature"])
        frame = frame.filter(wanted)
        if not frame["feature"].equals(self._names.gather(features)):
            raise CollisionError
        return Carriers(features, *selected_rows(frame, shard.positions))

    def _look_up(self, names: pl.Series) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
        """Which names are in the vocabulary, and where."""
        hashes = name_hashes(names, self._seed).to_numpy()
        wanted = self._maybe[hashes & self._mask]
        hashes = hashes[wanted]
        nearest = np.searchsorted(self._hashes, hashes).clip(max=len(self._hashes) - 1)
        found = self._hashes[nearest] == hashes
        wanted[wanted] = found
        return wanted, self._by_hash[nearest[found]]


def merge(found: Iterable[Carriers], counts: NDArray[np.int64]) -> NDArray[np.int32]:
    """All the rows by feature, and in no order within one. `counts` has each feature's total."""
    rows, following = np.empty(counts.sum(), np.int32), np.cumsum(counts) - counts
    for each in found:
        starts = following[each.features] - (np.cumsum(each.counts) - each.counts)
        places = np.repeat(starts, each.counts)
        places += np.arange(len(places))
        rows[places] = each.rows
        following[each.features] += each.counts
    return rows


def sort_and_prune(
    names: pl.Series,
    counts: NDArray[np.int64],
    rows: NDArray[np.int32],
    group_sizes: NDArray[np.int64],
    min_groups: int,
) -> NDArray[np.bool_]:
    """Sort each feature's rows, and close up, in place, over those seen in too few groups.

    Says which features are kept.
    """
    indptr = np.concatenate([[0], np.cumsum(counts)])
    group_ends = np.cumsum(group_sizes).astype(np.int32).repeat(group_sizes)
    kept = names.to_frame("feature").select(is_always_kept()).to_series().to_numpy(writable=True)
    blocks = list(_blocks(indptr, len(group_ends)))
    sort = partial(_sort_block, rows, indptr, group_ends, min_groups)
    size = 0
    for block, enough in zip(blocks, in_threads(sort, blocks), strict=True):
        kept[block] |= enough
        pairs = rows[indptr[block.start] : indptr[block.stop]]
        pairs = pairs[np.repeat(kept[block], counts[block])]
        rows[size : size + len(pairs)] = pairs
        size += len(pairs)
    rows.resize(size, refcheck=False)  # gives the tail back without a copy
    return kept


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
