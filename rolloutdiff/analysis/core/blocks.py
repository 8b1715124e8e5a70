"""Work on every feature of a run, a block at a time, which bounds the memory that it takes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from rolloutdiff.stats.groups import Cells, Groups
from rolloutdiff.store.feature_index import Block, FeatureIndex

Result = TypeVar("Result")

#: A block has about this many (rollout, feature) pairs. A feature counts as so many more, for the
#: tables that are made of it.
BLOCK_PAIRS, PAIRS_A_FEATURE = 400_000, 200


def in_blocks(
    index: FeatureIndex, groups: Groups, work: Callable[[int, Cells], Result]
) -> list[Result]:
    """Call `work` on blocks of features, with the position of each block's first one.

    Calls may overlap in time. There is at least one, and the results are in order.
    """

    def one(block: Block) -> Result:
        return work(block.first, groups.cells(block.indptr, block.rows))

    return list(index.map_blocks(one, BLOCK_PAIRS, PAIRS_A_FEATURE))
