"""The inverted index of a run's features."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rolloutdiff.store.stored_rows import StoredRows
from rolloutdiff.threads import in_threads

if TYPE_CHECKING:
    from scipy import sparse

#: About this many rows are read at a time.
READ_PAIRS = 1 << 17


@dataclass(frozen=True)
class FeatureIndex:
    """Which rollouts carry which feature: feature `f` is in `rows[indptr[f] : indptr[f + 1]]`.

    Names are sorted, and so are each feature's rows, which are positions in `Run.table`.
    """

    names: list[str]
    indptr: NDArray[np.int64]
    #: A large index keeps these in files, so take slices of them and nothing else.
    rows: NDArray[np.int32] | StoredRows
    rollouts: int

    @classmethod
    def empty(cls, rollouts: int) -> FeatureIndex:
        return cls([], np.zeros(1, np.int64), np.zeros(0, np.int32), rollouts)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def carriers(self, name: str) -> NDArray[np.int32]:
        """The rows that carry a feature; none if it is not in the index."""
        position = self.positions.get(name)
        if position is None:
            return self.rows[:0]
        return self.rows[self.indptr[position] : self.indptr[position + 1]]

    def count(self, name: str) -> int:
        """How many rows carry a feature of the index."""
        position = self.positions[name]
        return int(self.indptr[position + 1] - self.indptr[position])

    def with_carriers(self, carriers: Mapping[str, NDArray[np.integer]]) -> FeatureIndex:
        """With these features too, in place of any of the same name. Their rows are ascending."""
        if not carriers:
            return self
        names: list[str] = []
        counts = []
        parts: list[slice | NDArray[np.int32]] = []
        sizes, done = np.diff(self.indptr), 0
        for name in sorted(carriers):
            place = bisect_left(self.names, name)
            names += [*self.names[done:place], name]
            counts += [sizes[done:place], np.array([len(carriers[name])])]
            parts += [slice(self.indptr[done], self.indptr[place]), carriers[name].astype(np.int32)]
            done = place + (self.names[place : place + 1] == [name])
        return FeatureIndex(
            names + self.names[done:],
            np.concatenate([[0], *counts, sizes[done:]]).cumsum(),
            self._spliced([*parts, slice(self.indptr[done], None)]),
            self.rollouts,
        )

    def between(self, first: int, last: int) -> FeatureIndex:
        """The features from position `first` up to `last`."""
        indptr = self.indptr[first : last + 1]
        rows = self._spliced([slice(indptr[0], indptr[-1])])
        return FeatureIndex(self.names[first:last], indptr - indptr[0], rows, self.rollouts)

    def among(self, rows: NDArray[np.integer]) -> FeatureIndex:
        """Over some of the rows, which are ascending, with every feature that any of them has."""
        position = np.full(self.rollouts, -1, np.int32)
        position[rows] = np.arange(len(rows))

        def cut(block: tuple[int, int]) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
            bounds = self.indptr[block[0] : block[1] + 1]
            moved = position.take(self.rows[bounds[0] : bounds[-1]])
            places = np.flatnonzero(moved >= 0)
            return np.diff(np.searchsorted(places, bounds - bounds[0])), moved.take(places)

        blocks = list(pairwise(divide_sizes(np.diff(self.indptr), READ_PAIRS).tolist()))
        counts, kept = zip(*in_threads(cut, blocks or [(0, 0)]), strict=True)
        sizes = np.concatenate(counts)
        names = [self.names[feature] for feature in np.flatnonzero(sizes)]
        indptr = np.r_[0, sizes[sizes > 0].cumsum()]
        return FeatureIndex(names, indptr, np.concatenate(kept), len(rows))

    def select(
        self, features: NDArray[np.integer] | Sequence[int]
    ) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
        """The `indptr` and `rows` of some features, given by position."""
        chosen = np.asarray(features, dtype=np.int64)
        starts, stops = self.indptr[chosen], self.indptr[chosen + 1]
        counts = stops - starts
        indptr = np.concatenate([[0], np.cumsum(counts)])
        if not isinstance(self.rows, StoredRows):
            places = np.repeat(starts - indptr[:-1], counts) + np.arange(indptr[-1])
            return indptr, self.rows[places]
        # Features that lie close together share one read.
        order, rows = np.argsort(starts), np.empty(indptr[-1], np.int32)
        for near in np.split(order, np.flatnonzero(np.diff(starts[order] // READ_PAIRS)) + 1):
            first = starts[near].min(initial=len(self.rows))
            read = self.rows[first : stops[near].max(initial=0)]
            for at in near.tolist():
                rows[indptr[at] : indptr[at + 1]] = read[starts[at] - first : stops[at] - first]
        return indptr, rows

    def matrix(self, features: NDArray[np.integer] | Sequence[int]) -> sparse.csr_array:
        """Ones and zeros of shape (len(features), rollouts)."""
        from scipy import sparse

        indptr, rows = self.select(features)
        return sparse.csr_array(
            (np.ones(len(rows), np.float32), rows, indptr.astype(np.int32)),
            shape=(len(indptr) - 1, self.rollouts),
        )

    def _spliced(
        self, parts: Sequence[slice | NDArray[np.int32]]
    ) -> NDArray[np.int32] | StoredRows:
        if isinstance(self.rows, StoredRows):
            return self.rows.spliced(parts)
        return np.concatenate([self.rows[p] if isinstance(p, slice) else p for p in parts])


def divide_sizes(sizes: NDArray[np.int64], about: float) -> NDArray[np.int64]:
    """The first item of each run of items of about one size, and then the number of items."""
    run = (np.cumsum(sizes) - sizes) // about
    return np.flatnonzero(np.diff(run, prepend=-1, append=np.inf))
