"""A run in memory: a table without text, an inverted index of features, and text on demand."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.schema import COMPONENT_PREFIX, META_PREFIX, DumpInfo
from rolloutdiff.store.columns import own_names

if TYPE_CHECKING:
    from scipy import sparse


@dataclass(frozen=True)
class FeatureIndex:
    """Which rollouts carry which feature: feature `f` is in `rows[indptr[f] : indptr[f + 1]]`.

    Names are sorted, and so are each feature's rows, which are positions in `Run.table`.
    """

    names: list[str]
    indptr: NDArray[np.int64]
    rows: NDArray[np.int32]
    rollouts: int

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def carriers(self, name: str) -> NDArray[np.int32]:
        """The rows that carry a feature; none if it is not in the index."""
        position = self.positions.get(name)
        if position is None:
            return self.rows[:0]
        return self.rows[self.indptr[position] : self.indptr[position + 1]]

    def matrix(self, features: NDArray[np.integer] | Sequence[int]) -> sparse.csr_array:
        """Ones and zeros of shape (len(features), rollouts)."""
        from scipy import sparse

        chosen = np.asarray(features, dtype=np.int64)
        starts = self.indptr[chosen]
        counts = self.indptr[chosen + 1] - starts
        indptr = np.concatenate([[0], np.cumsum(counts)])
        rows = self.rows[np.repeat(starts - indptr[:-1], counts) + np.arange(indptr[-1])]
        return sparse.csr_array(
            (np.ones(len(rows), np.float32), rows, indptr.astype(np.int32)),
            shape=(len(chosen), self.rollouts),
        )


@dataclass(frozen=True)
class Run:
    """The selected rollouts of one dump, or of several sides pooled for comparison.

    `table` is sorted by side, step, group_id and rollout_id, so the order of files and rows in the
    dump leaves no trace, and each group is contiguous. Its columns are `side` (0 unless pooled),
    `rollout_id`, `step`, `group_id`, `prompt_id`, `prompt_hash` (of the prompt's text), `reward`,
    `advantage` (as logged), `truncated`, the text measures, `reward_<name>` and `meta_<name>`.

    `index` has every feature that is seen in enough groups, and every `category:` however rare.
    """

    table: pl.DataFrame
    index: FeatureIndex
    #: One for each side.
    infos: list[DumpInfo]
    #: Rows of `table` -> their `prompt`, `completion` and `pieces`, in the order asked for.
    texts: Callable[[Sequence[int]], pl.DataFrame]
    #: Rows of `table` -> their prompts alone, which is much cheaper.
    prompts: Callable[[Sequence[int]], list[str]]
    #: The first dump's own name for one of our columns -> that column, as `score` -> `reward`.
    aliases: Mapping[str, str] = field(default_factory=dict)

    @property
    def info(self) -> DumpInfo:
        return self.infos[0]

    def column(self, name: str) -> str:
        """The column of `table` that a user means by the dump's own name for it."""
        names = own_names(self.table.columns, self.aliases)
        if name not in names:
            bare = (own for own in names if not own.startswith((COMPONENT_PREFIX, META_PREFIX)))
            raise UsageError(f"The dump has no column {name!r}. {suggest(name, bare)}")
        return names[name]

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column by the user's name for it, as floats, with NaN where a value is missing."""
        values = self.table[self.column(name)]
        if not (values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null)):
            raise UsageError(
                f"Column {name!r} holds text such as {values.drop_nulls().first()!r}. "
                "Name a column of numbers or booleans."
            )
        return values.cast(pl.Float64).to_numpy()
