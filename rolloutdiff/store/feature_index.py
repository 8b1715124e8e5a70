"""The inverted index of a run's features."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, pairwise
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from rolloutdiff.store.spool import Sliced, Spliced, Spool
from rolloutdiff.threads import in_threads

if TYPE_CHECKING:
    from scipy import sparse

Result = TypeVar("Result")

#: About this many (rollout, feature) pairs are read at a time.
BLOCK_PAIRS = 1 << 18
#: Features that start within so many pairs of each other may share one read.
NEAR_PAIRS = 1 << 15


class Block(NamedTuple):
    """Consecutive features from position `first`, with an `indptr` and `rows` of their own."""

    first: int
    indptr: NDArray[np.int64]
    rows: NDArray[np.int32]


@dataclass(frozen=True)
class FeatureIndex:
    """Which rollouts have which feature: feature `f` is in `rows[indptr[f] : indptr[f + 1]]`.

    Names are sorted, and so are each feature's rows, which are positions in `Run.table`.
    """

    names: list[str]
    indptr: NDArray[np.int64]
    #: They may be in a file, so take slices of them and nothing else.
    rows: Sliced
    rollouts: int
    #: The folder for the files of indexes that are cut from this one.
    scratch: str | None = None

    @classmethod
    def empty(cls, rollouts: int) -> FeatureIndex:
        return cls([], np.zeros(1, np.int64), np.zeros(0, np.int32), rollouts)

    @classmethod
    def of_blocks(
        cls, names: Sequence[str], blocks: Iterable[Block], rollouts: int, scratch: str | None
    ) -> FeatureIndex:
        """From blocks that cover `names` in order. A feature with no rows is left out."""
        rows, sizes = Spool(np.int32, scratch), []
        for block in blocks:
            rows.append(block.rows)
            sizes.append(np.diff(block.indptr))
        counts = np.concatenate(sizes)
        kept = list(compress(names, counts.tolist()))
        return cls(kept, np.r_[0, counts[counts > 0].cumsum()], rows, rollouts, scratch)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def carriers(self, name: str) -> NDArray[np.int32]:
        """The rows that have a feature; none if it is not in the index."""
        at = bisect_left(self.names, name)
        is_there = self.names[at : at + 1] == [name]
        return self.rows[self.indptr[at] : self.indptr[at + is_there]]

    def count(self, name: str) -> int:
        """How many rows have a feature of the index."""
        position = self.positions[name]
        return int(self.indptr[position + 1] - self.indptr[position])

    def map_blocks(
        self, work: Callable[[Block], Result], pairs: int, overhead: int = 0
    ) -> Iterable[Result]:
        """`work` on each block of about so many `pairs`, on threads. The results are in order, and
        there is at least one. A feature counts as `overhead` pairs more than it has."""

        def one(features: tuple[int, int]) -> Result:
            own = self.indptr[features[0] : features[1] + 1]
            return work(Block(features[0], own - own[0], self.rows[own[0] : own[-1]]))

        bounds = divide_sizes(np.diff(self.indptr) + overhead, pairs).tolist()
        return in_threads(one, list(pairwise(bounds)) or [(0, 0)])

    def with_carriers(self, carriers: Mapping[str, NDArray[np.integer]]) -> FeatureIndex:
        """With these features too, in place of any of the same name. Their rows are ascending."""
        if not carriers:
            return self
        names: list[str] = []
        counts = []
        stretches: list[tuple[Sliced, int, int]] = []
        sizes, done = np.diff(self.indptr), 0
        for name in sorted(carriers):
            place, own = bisect_left(self.names, name), carriers[name].astype(np.int32)
            names += [*self.names[done:place], name]
            counts += [sizes[done:place], np.array([len(own)])]
            stretches += [(self.rows, self.indptr[done], self.indptr[place]), (own, 0, len(own))]
            done = place + (self.names[place : place + 1] == [name])
        rows = Spliced([*stretches, (self.rows, int(self.indptr[done]), len(self.rows))])
        indptr = np.concatenate([[0], *counts, sizes[done:]]).cumsum()
        return replace(self, names=names + self.names[done:], indptr=indptr, rows=rows)

    def among(
        self, rows: NDArray[np.integer], prune: Callable[[Block], Block] = lambda block: block
    ) -> FeatureIndex:
        """Over some of the rows, which are ascending, with every feature that any of them has and
        that `prune` leaves."""
        position = np.full(self.rollouts, -1, np.int32)
        position[rows] = np.arange(len(rows))

        def cut(block: Block) -> Block:
            moved = position.take(block.rows)
            places = np.flatnonzero(moved >= 0)
            return prune(Block(block.first, places.searchsorted(block.indptr), moved.take(places)))

        return self.of_blocks(
            self.names, self.map_blocks(cut, BLOCK_PAIRS), len(rows), self.scratch
        )

    def select(
        self, features: NDArray[np.integer] | Sequence[int]
    ) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
        """The `indptr` and `rows` of some features, given by position."""
        chosen = np.asarray(features, dtype=np.int64)
        starts, stops = self.indptr[chosen], self.indptr[chosen + 1]
        indptr = np.r_[0, np.cumsum(stops - starts)]
        order, rows = np.argsort(starts), np.empty(indptr[-1], np.int32)
        stretches = np.column_stack([indptr[:-1], starts, stops])[order]
        for near in np.split(stretches, np.flatnonzero(np.diff(starts[order] // NEAR_PAIRS)) + 1):
            first, last = (int(near[0, 1]), int(near[:, 2].max())) if len(near) else (0, 0)
            read = self.rows[first:last]
            for place, start, stop in near.tolist():
                rows[place : place + stop - start] = read[start - first : stop - first]
        return indptr, rows

    def matrix(self, features: NDArray[np.integer] | Sequence[int]) -> sparse.csr_array:
        """Ones and zeros of shape (len(features), rollouts)."""
        from scipy import sparse

        indptr, rows = self.select(features)
        return sparse.csr_array(
            (np.ones(len(rows), np.float32), rows, indptr.astype(np.int32)),
            shape=(len(indptr) - 1, self.rollouts),
        )


def divide_sizes(sizes: NDArray[np.int64], about: float) -> NDArray[np.int64]:
    """The first item of each run of items of about one size, and then the number of items."""
    run = (np.cumsum(sizes) - sizes) // about
    return np.flatnonzero(np.diff(run, prepend=-1, append=np.inf))
