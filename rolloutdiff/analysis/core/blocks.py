"""Work through many features a block at a time, which bounds the memory that it takes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.stats.arrays import Ints
from rolloutdiff.stats.groups import Cells
from rolloutdiff.stats.permutation import MAX_UNITS
from rolloutdiff.threads import in_threads

Result = TypeVar("Result")
BLOCK_CARRIERS = 300_000
#: Features times steps, or times the units of a long run.
BLOCK_CELLS = 300_000


def in_blocks(
    context: Context, work: Callable[[int, Cells], Result], features: Ints | None = None
) -> list[Result]:
    """Call `work` on all features or some, with the number of each block's first one.

    Calls may overlap in time. There is at least one, and the results are in order.
    """
    index = context.run.index
    indptr = (
        index.indptr if features is None else np.r_[0, np.diff(index.indptr)[features].cumsum()]
    )
    most = max(1, BLOCK_CELLS // min(max(context.groups.steps, 64), MAX_UNITS))
    bounds, count = [0], len(indptr) - 1
    while len(bounds) < 2 or bounds[-1] < count:
        fitting = int(np.searchsorted(indptr, indptr[bounds[-1]] + BLOCK_CARRIERS))
        bounds.append(min(max(fitting, bounds[-1] + 1), bounds[-1] + most, count))

    def one(block: int) -> Result:
        first, last = bounds[block : block + 2]
        if features is None:
            own = indptr[first : last + 1]
            return work(first, context.groups.cells(own - own[0], index.rows[own[0] : own[-1]]))
        return work(first, context.cells(features[first:last]))

    return list(in_threads(one, range(len(bounds) - 1)))
