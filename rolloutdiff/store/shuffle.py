"""A large feature index, built by workers through files, so that no process holds all of it.

Each worker first inverts a stretch of the run's shards. Then each takes one part of the vocabulary
from every stretch, and writes that part of the index. Only counts go back to the driver.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.config import Execution
from rolloutdiff.readers.files import is_url
from rolloutdiff.store.access import restrict
from rolloutdiff.store.engines import start_executor, uses_ray
from rolloutdiff.store.feature_index import FeatureIndex, divide_sizes
from rolloutdiff.store.folder import Folder
from rolloutdiff.store.location import cache_folder, claim
from rolloutdiff.store.pairs import Carriers, Lookup, ShardRows, merge, sort_and_prune
from rolloutdiff.store.stored_rows import Extent, Scratch, StoredRows

#: About this many (rollout, feature) pairs make one task.
TASK_PAIRS = 8_000_000


@dataclass(frozen=True)
class _Stretch:
    scratch: Scratch
    number: int
    shards: Sequence[ShardRows]
    names: pl.Series
    seed: int
    #: The first feature of each part, and then the number of features.
    parts: NDArray[np.int64]

    def __str__(self) -> str:
        return f"the features of {self.shards[0]}"


@dataclass(frozen=True)
class _Part:
    scratch: Scratch
    number: int
    names: pl.Series
    #: Where each inverted stretch has these features' counts, which their rows follow.
    inverted: Scratch
    extents: list[Extent]
    group_sizes: NDArray[np.int64]
    min_groups: int

    def __str__(self) -> str:
        return f"part {self.number} of the feature index"


def build_in_parts(
    shards: Sequence[ShardRows],
    vocabulary: pl.DataFrame,
    seed: int,
    group_sizes: NDArray[np.int64],
    min_groups: int,
    execution: Execution,
) -> FeatureIndex:
    """`vocabulary` has each `feature`, sorted, and the `rollouts` that carry it."""
    names, counts = vocabulary["feature"], vocabulary["rollouts"].to_numpy().astype(np.int64)
    sizes, pairs = np.array([shard.file.size for shard in shards]), int(counts.sum())
    parts = divide_sizes(counts, TASK_PAIRS)
    folder = _scratch_folder(shards[0].folder, execution)
    inverted, scratch = Scratch.create(folder, execution), Scratch.create(folder, execution)
    stretches = [
        _Stretch(inverted, number, shards[first:last], names, seed, parts)
        for number, (first, last) in enumerate(
            pairwise(divide_sizes(sizes, sizes.sum() * TASK_PAIRS / pairs))
        )
    ]
    with start_executor(execution) as executor:
        bounds = dict(executor.map(_invert_stretch, stretches, pairs))
        tasks = [
            _Part(
                scratch,
                number,
                names[int(first) : int(last)],
                inverted,
                [Extent(str(at), *bounds[at][number : number + 2].tolist()) for at in bounds],
                group_sizes,
                min_groups,
            )
            for number, (first, last) in enumerate(pairwise(parts))
        ]
        kept = sorted(executor.map(_write_part, tasks, pairs))
    counts = np.concatenate([own for _, own in kept])
    rows = StoredRows(scratch, tuple(Extent(str(at), 0, int(own.sum())) for at, own in kept))
    indptr = np.r_[0, counts[counts > 0].cumsum()]
    return FeatureIndex(names.filter(counts > 0).to_list(), indptr, rows, int(group_sizes.sum()))


def _scratch_folder(store: Folder, execution: Execution) -> Folder:
    """A cluster has only the store in common. One machine does better with its own disk."""
    if uses_ray(execution) or (store.is_writable() and not is_url(store.location)):
        return store
    scratch = claim(str(cache_folder() / "scratch"))
    restrict(scratch, [None])
    return scratch


def _invert_stretch(task: _Stretch) -> tuple[int, NDArray[np.int64]]:
    """Runs in a worker. Gives the place of each part in the file, and then the file's length."""
    found = list(map(Lookup(task.names, task.seed).read, task.shards))
    counts = _totals(found, len(task.names))
    rows, indptr = merge(found, counts), np.r_[0, counts.cumsum()]
    found.clear()
    places = indptr[task.parts[:-1]].repeat(np.diff(task.parts))
    task.scratch.write(str(task.number), np.insert(rows, places, counts))
    return task.number, indptr[task.parts] + task.parts


def _write_part(task: _Part) -> tuple[int, NDArray[np.int64]]:
    """Runs in a worker. Gives each feature's number of carriers, or zero if it was dropped."""
    found = list(_read_part(task))
    counts = _totals(found, len(task.names))
    rows = merge(found, counts)
    found.clear()
    kept = sort_and_prune(task.names, counts, rows, task.group_sizes, task.min_groups)
    task.scratch.write(str(task.number), rows)
    return task.number, counts * kept


def _read_part(task: _Part) -> Iterator[Carriers]:
    for extent in task.extents:
        numbers = task.inverted.read(extent.label, extent.start, extent.stop)
        counts, rows = np.split(numbers, [len(task.names)])
        features = np.flatnonzero(counts)
        yield Carriers(features, counts[features].astype(np.int64), rows)


def _totals(found: Sequence[Carriers], features: int) -> NDArray[np.int64]:
    counts = np.zeros(features, np.int64)
    for each in found:
        counts[each.features] += each.counts
    return counts
