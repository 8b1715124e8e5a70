"""What the shards hold of some rollouts, fetched by their addresses in the index."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.readers.limits import META_CHARACTERS
from rolloutdiff.readers.values import parse_json, to_text
from rolloutdiff.schema import META_PREFIX, WHOLE
from rolloutdiff.store.folder import Folder
from rolloutdiff.store.inventory import read_frame, read_matching
from rolloutdiff.store.inversion import Source
from rolloutdiff.store.manifest import ADDRESS, STORED_SCHEMA, TEXT_SCHEMA, Shard
from rolloutdiff.threads import in_threads


class _Wanted(NamedTuple):
    """Some rows of one shard, and their places among all that were asked for."""

    folder: Folder
    shard: Shard
    rows: NDArray[np.uint32]
    places: NDArray[np.uint32]


class Addressed:
    """The shards of a store, or of each side. It holds no open file, so a worker can be sent one.

    Its methods take rows of the index, with `side` if there are several, and keep their order.
    """

    def __init__(self, *sides: tuple[Folder, Iterable[Shard]]) -> None:
        self._sides = [(folder, {shard.id: shard for shard in own}) for folder, own in sides]

    def holding(self, rollouts: pl.DataFrame) -> Addressed:
        """With only the shards of these rollouts."""
        used = set(rollouts["shard"].unique())
        return Addressed(
            *((folder, map(own.__getitem__, own.keys() & used)) for folder, own in self._sides)
        )

    def texts(self, rollouts: pl.DataFrame, *columns: str) -> pl.DataFrame:
        """`prompt`, `completion` and `pieces`, or the named columns of the text's files."""
        names = columns or TEXT_SCHEMA.names()
        if rollouts.is_empty():
            return STORED_SCHEMA.to_frame().select(names)

        def fetch(own: _Wanted) -> pl.DataFrame:
            is_wanted = pl.col("shard_row").is_in(pl.Series(np.unique(own.rows)).implode())
            found = read_matching(own.folder, own.shard.text, is_wanted, ["shard_row", *names])
            return found.select(names)[found["shard_row"].search_sorted(own.rows)]

        return self._gather(rollouts, fetch)

    def notes(self, rollouts: pl.DataFrame, key: str, *columns: str) -> pl.DataFrame:
        """All or some of the columns of the featurizer with this key, which may have none."""

        def fetch(own: _Wanted) -> pl.DataFrame:
            file = own.shard.outputs[key].columns
            found = read_frame(own.folder, file, list(columns) or None) if file else pl.DataFrame()
            return found.drop(ADDRESS, strict=False)[own.rows] if file else found

        if rollouts.is_empty():
            folder, shards = self._sides[0]
            none = np.zeros(0, np.uint32)
            return fetch(_Wanted(folder, next(iter(shards.values())), none, none))
        return self._gather(rollouts, fetch)

    def uncut(self, rollouts: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
        """The rollouts, with the whole text in the cells of `columns` that the index has cut."""
        for name in columns:
            cells = rollouts[name]
            if name.startswith(META_PREFIX) and cells.dtype == pl.String:
                rows = (cells.str.len_chars() == META_CHARACTERS).arg_true()
                kept = (
                    parse_json(text or "{}") for text in self.texts(rollouts[rows], WHOLE)[WHOLE]
                )
                whole = [
                    to_text(own.get(name, cells[at])) for at, own in zip(rows, kept, strict=True)
                ]
                rollouts = rollouts.with_columns(
                    cells.scatter(rows, pl.Series(whole, dtype=pl.String))
                )
        return rollouts

    def features(self, rollouts: pl.DataFrame) -> list[Source]:
        """The files of their features, to build an index of."""
        sources = []
        for folder, shard, rows, places in self._by_shard(rollouts):
            positions = np.full(shard.rollouts, -1, np.int32)
            positions[rows] = places
            sources += [
                Source(partial(read_frame, folder, f), positions) for f in shard.feature_files
            ]
        return sources

    def _by_shard(self, rollouts: pl.DataFrame) -> list[_Wanted]:
        keys = ["shard", "side"] if len(self._sides) > 1 else ["shard"]
        numbered = rollouts.select(keys).with_row_index("places")
        parts = numbered.group_by(keys, maintain_order=True).agg("places")
        rows, wanted = rollouts["shard_row"].to_numpy(), []
        for (shard, *side), places in zip(parts.select(keys).rows(), parts["places"], strict=True):
            folder, shards = self._sides[side[0] if side else 0]
            wanted.append(_Wanted(folder, shards[shard], rows[places], places.to_numpy()))
        return wanted

    def _gather(
        self, rollouts: pl.DataFrame, fetch: Callable[[_Wanted], pl.DataFrame]
    ) -> pl.DataFrame:
        wanted = self._by_shard(rollouts)
        found = pl.concat(in_threads(fetch, wanted))
        order = np.empty(rollouts.height, np.uint32)
        order[np.concatenate([own.places for own in wanted])] = np.arange(rollouts.height)
        return by_column(found, lambda column: column.gather(order))


def by_column(table: pl.DataFrame, change: Callable[[pl.Series], pl.Series]) -> pl.DataFrame:
    """A table with each column changed. The old one is emptied, so memory never holds both."""
    return pl.DataFrame([change(table.drop_in_place(name)) for name in table.columns])
