"""An open store."""

from __future__ import annotations

import dataclasses
import weakref
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from rolloutdiff.config import Execution, Selection
from rolloutdiff.errors import StoreError, UsageError
from rolloutdiff.schema import DumpInfo
from rolloutdiff.store import scans, shards
from rolloutdiff.store.folder import Folder, log, parquet_bytes
from rolloutdiff.store.inventory import PARQUET_ERRORS, read_frame
from rolloutdiff.store.manifest import ADDRESS, METRICS, Manifest
from rolloutdiff.store.packs import TEXT_SCHEMA
from rolloutdiff.threads import THREADS, in_threads

if TYPE_CHECKING:
    import duckdb

    from rolloutdiff.store.growth import GrowingIndex
    from rolloutdiff.store.run import Run


class Store:
    """The state of a store when it was opened. Later updates leave its files in place."""

    def __init__(
        self, folder: Folder, manifest: Manifest, dump: str | None, execution: Execution
    ) -> None:
        self.folder = folder
        self.manifest = manifest
        #: The path or URL that was read; None for a DataFrame, or a store opened by itself.
        self.dump = dump
        self.execution = execution
        self._texts = shards.Texts(folder, manifest.shards)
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
        return read_frame(self.folder, self.manifest.index)

    def table(self, selection: Selection = Selection()) -> pl.DataFrame:
        """The selected rollouts without their text, by step, group_id and rollout_id.

        Raises UsageError if the selection is wrong or leaves nothing.
        """
        table = self._select_steps(selection)
        if not selection.where:
            return table
        from rolloutdiff.store.where import matching_ids

        ids = matching_ids(self.folder, self.manifest, selection.where)
        selected = table.join(ids, on="rollout_id", how="semi", maintain_order="left")
        if selected.is_empty():
            raise UsageError(
                f"--where {selection.where!r} matches none of the {table.height:,} rollouts. "
                "Look at the values with: rolloutdiff sql DUMP 'summarize rollouts'"
            )
        return selected

    def texts(self, rollouts: pl.DataFrame, *columns: str) -> pl.DataFrame:
        """`prompt`, `completion` and `pieces`, or some of them, for rows of `table()`."""
        return self._texts(rollouts, columns or TEXT_SCHEMA.names())

    def rollout(self, id_or_prefix: str) -> dict[str, Any]:
        """Every column of one rollout, with its text."""
        prefix = "r_" + id_or_prefix.lower().removeprefix("r_")
        found = self._index.filter(pl.col("rollout_id").str.starts_with(prefix))
        if found.is_empty():
            raise UsageError(
                f"No rollout's id starts with {id_or_prefix!r}. Copy one from a scan, or from: "
                "rolloutdiff sql DUMP 'select rollout_id from rollouts'"
            )
        if found.height > 1:
            raise UsageError(
                f"{found.height:,} rollouts have an id that starts with {id_or_prefix!r}, such as "
                f"{' and '.join(found['rollout_id'].head(2))}. Give more of it."
            )
        return found.hstack(self.texts(found)).drop(ADDRESS).row(0, named=True)

    def carriers(self, feature: str, selection: Selection = Selection()) -> pl.DataFrame:
        """The rows of `table()` that carry a feature, however rare it is."""
        found = in_threads(
            lambda shard: shards.read_carriers(self.folder, shard, feature),
            self.manifest.shards,
            THREADS,
        )
        addresses = pl.concat(found)
        return self.table(selection).join(addresses, on=ADDRESS, how="semi", maintain_order="left")

    def feature_names(self, min_rollouts: int = 1) -> pl.Series:
        """The features that this many rollouts of some shard carry, sorted."""
        files = [shard.features for shard in self.manifest.shards if shard.features]
        frames = (read_frame(self.folder, file, ["feature", "rollouts"]) for file in files)
        names = pl.concat(frame.filter(pl.col("rollouts") >= min_rollouts) for frame in frames)
        return names["feature"].unique().sort()

    def load(
        self,
        selection: Selection = Selection(),
        min_groups: int = 5,
        growing: GrowingIndex | None = None,
    ) -> Run:
        from rolloutdiff.store.loading import load_run

        return load_run([(self, selection)], min_groups, growing)

    def metrics(self, path: str | None = None) -> pl.DataFrame | None:
        """The trainer's metrics: from `path`, else from beside the dump, else as last read."""
        from rolloutdiff.readers.metrics import find_metrics, read_metrics

        path = path or (find_metrics(self.dump) if self.dump else None)
        if path:
            metrics = read_metrics(path)
            copy = parquet_bytes(metrics)
            with suppress(StoreError):
                if self.folder.read(METRICS) != copy:
                    self.folder.put(METRICS, copy)
            return metrics
        if self.dump is None and (content := self.folder.read(METRICS)):
            try:
                return pl.read_parquet(content)
            except PARQUET_ERRORS:
                log.warning("The store's copy of the metrics is damaged. Give --metrics FILE.")
        return None

    def connect(
        self, selection: Selection = Selection(), metrics: pl.DataFrame | None = None
    ) -> duckdb.DuckDBPyConnection:
        """An in-memory DuckDB with the views, over the selected rollouts."""
        from rolloutdiff.store import views

        selected = None if selection == Selection() else self.table(selection)
        connection = views.connect(self.folder, self.manifest, selected)
        views.add_results(connection, self.folder, self.manifest, metrics)
        if handle := self.folder.hold(self.manifest.index.name):
            weakref.finalize(connection, handle.close)
        return connection

    def save_scan(
        self,
        options: dict[str, Any],
        events: pl.DataFrame,
        event_features: pl.DataFrame,
        citations: pl.DataFrame,
        result_json: bytes,
    ) -> None:
        """Keep a scan for `show` and `sql`. A store that cannot take it does not fail the scan."""
        tables = dict(zip(scans.TABLES, (events, event_features, citations), strict=True))
        try:
            scans.save(self.folder, self.manifest, options, tables, result_json)
        except StoreError as error:
            self.folder.delete(scans.RECORD)
            log.warning("This scan is not kept for `show` and `sql`. %s", error)

    def last_scan(self) -> scans.LastScan | None:
        record = scans.read_record(self.folder)
        result = scans.read_file(self.folder, record.result) if record else None
        if record is None or result is None:
            return None
        return scans.LastScan(record.options, result, record.describes(self.manifest))

    def _select_steps(self, selection: Selection) -> pl.DataFrame:
        table, first, last = self._index, selection.first_step, selection.last_step
        if first is None and last is None:
            return table
        if not self.info.has_steps:
            raise UsageError(
                "Steps were selected, but this dump has none. Leave the range out, or name the "
                "column that holds them with --map step=COLUMN."
            )
        low, high = table["step"][0], table["step"][-1]
        bounds = (low if first is None else first, high if last is None else last)
        selected = table.filter(pl.col("step").is_between(*bounds))
        if selected.is_empty():
            window = ":".join("" if step is None else str(step) for step in (first, last))
            raise UsageError(
                f"No rollout is in steps {window}. The dump has steps from {low} to {high}."
            )
        return selected
