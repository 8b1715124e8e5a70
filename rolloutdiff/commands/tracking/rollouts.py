"""The rollouts that definitions are applied to, read a batch at a time."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.config import Selection
from rolloutdiff.store import Store
from rolloutdiff.store.values import WholeValues
from rolloutdiff.store.views import ArrowStream

_BATCH = 4096
_SEGMENTS = 'select rollout_id, kind, by_policy, start, "end" from segments'


class Rollouts:
    """The selected rollouts of one store. Rows are those of `Store.table`."""

    def __init__(self, store: Store, selection: Selection) -> None:
        self.store, self.selection = store, selection
        self.table = store.table(selection)
        self.values = WholeValues(store)

    def only(self, kept: pl.Series) -> Rollouts:
        some = copy.copy(self)
        some.table = self.table.filter(kept)
        return some

    @cached_property
    def _segments(self) -> pl.DataFrame:
        with self.store.connect(self.selection) as connection:
            flat = pl.DataFrame(ArrowStream(connection.sql(_SEGMENTS)))
        return flat.group_by("rollout_id").agg(segments=pl.struct(pl.exclude("rollout_id")))

    def has(self, kinds: Sequence[str]) -> bool:
        """Whether any rollout has a segment of one of these kinds."""
        return bool(self._segments["segments"].explode().struct["kind"].is_in(kinds).any())

    def read(
        self, rows: NDArray[np.integer] | None = None, columns: Sequence[str] = ()
    ) -> Iterator[dict[str, Any]]:
        """Each one's `rollout_id`, `completion`, `segments` and `columns`, in the order given.

        Of `columns`, `prompt` is the text and the rest are keys of `values.names`.
        """
        table = self.table if rows is None else self.table[rows]
        texts = ["completion", *({"prompt"} & set(columns))]
        own = {
            name: self.values.names[name] for name in columns if name not in (*texts, "segments")
        }
        for batch in table.iter_slices(_BATCH):
            found = batch.select("rollout_id").hstack(self.store.texts(batch, *texts).fill_null(""))
            found = found.join(self._segments, on="rollout_id", how="left", maintain_order="left")
            found = found.with_columns(pl.col("segments").fill_null([]))
            values = self.values.read(batch, own.values())
            for row, rollout in enumerate(found.iter_rows(named=True)):
                yield {name: values[column][row] for name, column in own.items()} | rollout
