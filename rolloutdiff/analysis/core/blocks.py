"""Work on every feature of a run, a block at a time, which bounds the memory that it takes.

Workers do it if the index is in files, a part each.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Generic, TypeVar

import numpy as np

from rolloutdiff.stats.groups import Cells, Groups
from rolloutdiff.store.engines import start_executor
from rolloutdiff.store.feature_index import FeatureIndex, divide_sizes
from rolloutdiff.store.stored_rows import StoredRows
from rolloutdiff.threads import in_threads

Result = TypeVar("Result")

#: A block has about this many (rollout, feature) pairs. A feature counts as so many more, for the
#: tables that are made of it.
BLOCK_PAIRS, PAIRS_A_FEATURE = 400_000, 200
#: A worker's part has about this many pairs, or this many for each rollout if that is more. Each
#: task is sent a few numbers for every rollout, and must be worth that.
PART_PAIRS, PAIRS_A_ROLLOUT = 32_000_000, 8


def in_blocks(
    index: FeatureIndex, groups: Groups, work: Callable[[int, Cells], Result]
) -> list[Result]:
    """Call `work` on blocks of features, with the position of each block's first one.

    `work` must be fit to pickle, and calls may overlap in time. There is at least one. The blocks
    do not depend on the workers, and the results are in order.
    """
    if not isinstance(index.rows, StoredRows) or not index.names:
        return _run(_Part(work, index, groups, 0))[1]
    bare = Groups(groups.of_rollout, groups.step, groups.prompt)
    bounds = divide_sizes(np.diff(index.indptr), max(PART_PAIRS, PAIRS_A_ROLLOUT * index.rollouts))
    parts = [_Part(work, index.between(a, b), bare, a) for a, b in pairwise(bounds.tolist())]
    with start_executor(index.rows.scratch.execution) as executor:
        done = dict(executor.map(_run, parts, len(index.rows)))
    return [result for part in parts for result in done[part.first]]


@dataclass(frozen=True)
class _Part(Generic[Result]):
    work: Callable[[int, Cells], Result]
    index: FeatureIndex
    groups: Groups
    first: int

    def __str__(self) -> str:
        return f"the features from {self.index.names[0]!r}"


def _run(part: _Part[Result]) -> tuple[int, list[Result]]:
    index = part.index
    bounds = divide_sizes(np.diff(index.indptr) + PAIRS_A_FEATURE, BLOCK_PAIRS).tolist()

    def one(block: tuple[int, int]) -> Result:
        own = index.indptr[block[0] : block[1] + 1]
        cells = part.groups.cells(own - own[0], index.rows[own[0] : own[-1]])
        return part.work(part.first + block[0], cells)

    return part.first, list(in_threads(one, list(pairwise(bounds)) or [(0, 0)]))
