"""An open store."""

from __future__ import annotations

import weakref
from contextlib import suppress
from typing import TYPE_CHECKING

import polars as pl

from rolloutdiff.config import Selection
from rolloutdiff.errors import StoreError
from rolloutdiff.features import Glossary
from rolloutdiff.store import added, scans
from rolloutdiff.store.access import restrict
from rolloutdiff.store.contents import Contents
from rolloutdiff.store.fitting import by_class
from rolloutdiff.store.folder import File, log, parquet_bytes
from rolloutdiff.store.inventory import PARQUET_ERRORS, read_frame, read_matching
from rolloutdiff.store.loading import load
from rolloutdiff.store.manifest import ADDRESS, METRICS
from rolloutdiff.store.run import Run
from rolloutdiff.threads import in_threads

if TYPE_CHECKING:
    import duckdb

    from rolloutdiff.readers import Plan


class Store(Contents):
    """The ways to use a store: by feature, as a `Run`, through SQL, and by its last scan."""

    #: The parts of the dump that were read. None for a DataFrame, or a store opened by itself.
    plan: Plan | None = None

    def glossary(self) -> Glossary:
        """The wording and spans of its features, those of the last scan included."""
        return Glossary(self.manifest.settings, by_class(self.fits), added.to_entries(self.added()))

    def carriers(self, feature: str, selection: Selection = Selection()) -> pl.DataFrame:
        """The rows of `table()` that carry a feature, however rare it is."""
        is_it, columns = pl.col("feature") == feature, ["shard", "shard_rows"]
        found = in_threads(
            lambda file: read_matching(self.folder, file, is_it, columns), self._feature_files()
        )
        addresses = pl.concat([*found, self.late_features().filter(is_it).select(columns)])
        addresses = addresses.select("shard", shard_row="shard_rows").explode("shard_row")
        return self.table(selection).join(addresses, on=ADDRESS, how="semi", maintain_order="left")

    def feature_names(self) -> pl.Series:
        """Every feature that any rollout has, sorted."""
        stored = (read_frame(self.folder, file, ["feature"]) for file in self._feature_files())
        names = pl.concat([*stored, self.late_features().select("feature")])
        return names["feature"].unique().sort()

    def _feature_files(self) -> list[File]:
        return [file for shard in self.manifest.shards for file in shard.feature_files]

    def load(self, selection: Selection = Selection(), min_groups: int = 5) -> Run:
        return load([(self, selection)], min_groups)

    def metrics(self, path: str | None = None) -> pl.DataFrame | None:
        """The trainer's metrics: from `path`, else from beside the dump, else as last read."""
        from rolloutdiff.readers.metrics import find_metrics, read_metrics

        path = path or (find_metrics(self.dump) if self.dump else None)
        if path:
            metrics = read_metrics(path)
            copy = parquet_bytes(metrics)
            with suppress(StoreError):
                if self.folder.read(METRICS) != copy:
                    restrict(self.folder, [path])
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
        connection = views.connect(self.folder, self.manifest, self.late_features(), selected)
        views.add_results(connection, self.folder, self.manifest, metrics)
        if handle := self.folder.hold(self.manifest.index.name):
            weakref.finalize(connection, handle.close)
        return connection

    def last_scan(self) -> scans.LastScan | None:
        record = scans.read_record(self.folder)
        result = scans.read_file(self.folder, record.result) if record else None
        if record is None or result is None:
            return None
        same_features = record.featurizers == self.manifest.featurizers
        current = same_features and record.describes(self.manifest)
        return scans.LastScan(record.options, result, current, record.key)
