"""What an open store holds: rollouts, their text, and what featurizers made of them."""

from __future__ import annotations

import dataclasses
import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import polars as pl

from rolloutdiff.config import Execution, Selection
from rolloutdiff.errors import UsageError
from rolloutdiff.features import registry
from rolloutdiff.features.contract import Featurizer
from rolloutdiff.schema import DumpInfo
from rolloutdiff.store import added, scans
from rolloutdiff.store.addressed import Addressed
from rolloutdiff.store.cache import fit_once
from rolloutdiff.store.fitting import Fit, Rollouts
from rolloutdiff.store.folder import Folder
from rolloutdiff.store.inventory import read_whole
from rolloutdiff.store.manifest import ADDRESS, SOURCE, Manifest


class NoMatchError(UsageError):
    """No rollout meets a condition, though a later one may."""


class Contents:
    """The state of a store when it was opened. Later updates leave its files in place."""

    def __init__(
        self, folder: Folder, manifest: Manifest, dump: str | None, execution: Execution
    ) -> None:
        self.folder = folder
        self.manifest = manifest
        #: The path or URL that was read; None for a DataFrame, or a store opened by itself.
        self.dump = dump
        self.execution = execution
        self._stored = Addressed((folder, manifest.shards))
        if handle := folder.hold(manifest.index.name):
            weakref.finalize(self, handle.close)

    @property
    def path(self) -> str:
        return self.folder.location

    @property
    def content_hash(self) -> str:
        """Of the rows, wherever they were read from and however they are sharded."""
        return self.manifest.content_hash

    @property
    def aliases(self) -> dict[str, str]:
        """The dump's own name for a column -> ours."""
        return self.manifest.aliases

    @cached_property
    def info(self) -> DumpInfo:
        info, joined = self.manifest.info, self.manifest.joined
        return dataclasses.replace(info, notes=info.notes + joined.notes) if joined else info

    @cached_property
    def _index(self) -> pl.DataFrame:
        """Without `SOURCE`, which a scan has no use for."""
        return self._read_index(pl.DataFrame(), SOURCE)

    @cached_property
    def _whole_index(self) -> pl.DataFrame:
        return self._read_index(self._index)

    def _read_index(self, known: pl.DataFrame, without: Sequence[str] = ()) -> pl.DataFrame:
        """A column at a time, since the allocator is slow to give back what a second copy took."""
        content = read_whole(self.folder, self.manifest.index)
        return pl.DataFrame(
            [
                known[name]
                if name in known
                else _compact(pl.read_parquet(content, columns=[name])[name])
                for name in pl.read_parquet_schema(content)
                if name not in without
            ]
        )

    def table(self, selection: Selection = Selection(), sources: bool = True) -> pl.DataFrame:
        """The selected rollouts without their text, by step, group_id and rollout_id, and with or
        without the `sources` that say where each was found.

        Raises UsageError if the selection is wrong or leaves nothing.
        """
        table = self._select_steps(self._whole_index if sources else self._index, selection)
        if not selection.where:
            return table
        ids = self.holds(selection.where, "--where").filter("holds")
        selected = table.join(ids, on="rollout_id", how="semi", maintain_order="left")
        if selected.is_empty():
            raise NoMatchError(
                f"--where {selection.where!r} matches none of the {table.height:,} rollouts. "
                "Look at the values with: rolloutdiff sql DUMP 'summarize rollouts'"
            )
        return selected

    def holds(self, where: str, source: str) -> pl.DataFrame:
        """`where.condition_values`, for this store."""
        from rolloutdiff.store.where import condition_values  # late: it loads DuckDB

        return condition_values(self.folder, self.manifest, where, self.late_features, source)

    def texts(self, rollouts: pl.DataFrame, *columns: str) -> pl.DataFrame:
        """`prompt`, `completion` and `pieces`, or some of them, for rows of `table()`."""
        return self._stored.texts(rollouts, *columns)

    def notes(self, featurizer: Featurizer, rollouts: pl.DataFrame) -> pl.DataFrame:
        """A featurizer's own columns, for rows of `table()`."""
        return self._stored.notes(rollouts, featurizer.key)

    @cached_property
    def fits(self) -> list[Fit]:
        """Fitted on every rollout, so a feature means the same under any selection."""
        rollouts = Rollouts(self._index.with_columns(side=0), self._stored, self.execution)
        featurizers = registry.fitting(self.manifest.settings)
        return [fit_once(self.folder, self.content_hash, each, rollouts) for each in featurizers]

    def added(self) -> pl.DataFrame:
        """The features that the last scan of these rollouts added, as `added.SCHEMA`."""
        table = scans.read_table(self.folder, self.manifest, scans.ADDED)
        return added.SCHEMA.to_frame() if table is None else table

    def late_features(self) -> pl.DataFrame:
        """The fitted and the added features, which no shard holds, as a shard's file would:
        `shard`, `feature`, the number of `rollouts` and their `shard_rows`."""
        numbered = self._index.select("rollout_id", rows=pl.int_range(pl.len(), dtype=pl.UInt32))
        added_index = self.added().join(numbered, on="rollout_id").group_by("feature").agg("rows")
        index = pl.concat([added_index, *(each.index for each in self.fits)])
        # Numbers stand in for names, which are slow to repeat and to group by.
        shard = pl.col("shard").cast(pl.Enum([each.id for each in self.manifest.shards]))
        pairs = index.select("rows").with_row_index("feature").explode("rows").drop_nulls()
        pairs = pairs.hstack(self._index.select(shard, "shard_row")[pairs["rows"]])
        late = pairs.group_by("shard", "feature").agg(rollouts=pl.len(), shard_rows="shard_row")
        names = index["feature"].gather(late["feature"])
        return late.with_columns(names, pl.col("shard").cast(pl.String))

    def rollout(self, id_or_prefix: str) -> dict[str, Any]:
        """Every column of one rollout, with its text."""
        found = self.table()[row_of(self.table(), id_or_prefix)]
        found = self._stored.uncut(found, found.columns)
        return found.hstack(self.texts(found)).drop(ADDRESS).row(0, named=True)

    def _select_steps(self, table: pl.DataFrame, selection: Selection) -> pl.DataFrame:
        first, last = selection.first_step, selection.last_step
        if first is None and last is None:
            return table
        if not self.info.has_steps:
            raise UsageError(
                "Steps were selected, but this dump has none. Leave the range out, or name the "
                "column that holds them with --map step=COLUMN."
            )
        low, high = table["step"][0], table["step"][-1]
        # The steps are in order, and a slice copies nothing.
        start = 0 if first is None else bisect_left(table["step"], first)
        selected = table[start : None if last is None else bisect_right(table["step"], last)]
        if selected.is_empty():
            window = ":".join("" if step is None else str(step) for step in (first, last))
            raise UsageError(
                f"No rollout is in steps {window}. The dump has steps from {low} to {high}."
            )
        return selected


def row_of(table: pl.DataFrame, id_or_prefix: str) -> int:
    """The row of the one rollout whose id starts like this."""
    ids = table["rollout_id"]
    rows = ids.str.starts_with("r_" + id_or_prefix.lower().removeprefix("r_")).arg_true()
    if rows.is_empty():
        raise UsageError(
            f"No rollout's id starts with {id_or_prefix!r}. Copy one from a scan, or from: "
            "rolloutdiff sql DUMP 'select rollout_id from rollouts'"
        )
    if len(rows) > 1:
        raise UsageError(
            f"{len(rows):,} rollouts have an id that starts with {id_or_prefix!r}, such as "
            f"{' and '.join(ids.gather(rows[:2]))}. Give more of it."
        )
    return int(rows[0])


def _compact(column: pl.Series) -> pl.Series:
    """In one chunk, so that arrays can share its memory. One with no values takes none."""
    return column.rechunk() if column.count() else column.clear(len(column))
