"""The text and the notes of a table's rows, fetched from the stores of its sides."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.config import Execution
from rolloutdiff.features.contract import Featurizer
from rolloutdiff.store import shards
from rolloutdiff.store.folder import Folder
from rolloutdiff.store.manifest import ADDRESS, Shard
from rolloutdiff.store.packs import TEXT_SCHEMA

Rows = Sequence[int] | NDArray[np.integer]


@dataclass(frozen=True)
class Addressed:
    """It holds no open file, so a worker can be sent one."""

    #: Each side's store and shards.
    sides: Sequence[tuple[Folder, Sequence[Shard]]]
    #: `side` and the address, for each row.
    addresses: pl.DataFrame
    execution: Execution

    def texts(self, rows: Rows, *columns: str) -> pl.DataFrame:
        """`prompt`, `completion` and `pieces`, or some of them."""
        names = columns or TEXT_SCHEMA.names()
        return self._gather(rows, lambda folder, own, part: shards.Texts(folder, own)(part, names))

    def notes(self, featurizer: Featurizer, rows: Rows) -> pl.DataFrame:
        key = featurizer.key
        return self._gather(
            rows, lambda folder, own, part: shards.read_notes(folder, own, key, part)
        )

    def slice(self, first: int, last: int) -> Addressed:
        """A range of the rows, with only the shards that hold them."""
        addresses = self.addresses[first:last]
        used = set(addresses["shard"].unique())
        # A side with no row here still needs a shard, to tell the types of its columns.
        sides = [
            (folder, [s for s in own if s.id in used] or own[:1]) for folder, own in self.sides
        ]
        return Addressed(sides, addresses, self.execution)

    def _gather(
        self, rows: Rows, fetch: Callable[[Folder, Sequence[Shard], pl.DataFrame], pl.DataFrame]
    ) -> pl.DataFrame:
        wanted = self.addresses[np.asarray(rows, dtype=np.int64)]
        if len(self.sides) == 1:
            return fetch(*self.sides[0], wanted.select(ADDRESS))
        wanted = wanted.with_row_index("order")
        parts = [wanted.filter(side=side) for side in range(len(self.sides))]
        found = pl.concat(
            part.select("order").with_columns(fetch(*side, part))
            for side, part in zip(self.sides, parts, strict=True)
        )
        return found.sort("order").drop("order")
