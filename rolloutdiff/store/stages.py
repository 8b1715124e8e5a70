"""The work of an ingest, for an update of the whole store and for the end of a live dump alike."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import polars as pl

from rolloutdiff import readers
from rolloutdiff.config import FeatureSettings
from rolloutdiff.features import registry
from rolloutdiff.store import packs, shards
from rolloutdiff.store.addressed import Addressed, by_column
from rolloutdiff.store.folder import Folder
from rolloutdiff.store.manifest import ORDER, Shard
from rolloutdiff.store.packs import Pack
from rolloutdiff.store.pool import Result, Task
from rolloutdiff.store.workers import Workers

Progress = Callable[[int, int], None]

#: Progress counts thousandths, of which reading takes about this many and featurizing the rest.
READING, TOTAL = 150, 1000


class Stages:
    """Made by the holder of the store's lock. Each stage does only what is missing."""

    def __init__(
        self,
        folder: Folder,
        workers: Workers,
        settings: FeatureSettings,
        progress: Progress | None = None,
    ) -> None:
        self._folder, self._workers, self._progress = folder, workers, progress
        self._reported: int | None = None
        self.settings, self._featurizers = settings, registry.featurizers(settings)
        self.keys = [each.key for each in self._featurizers]

    def read(self, dump: str | None, plan: readers.Plan, done: Sequence[Pack]) -> list[Pack]:
        """The packs of the parts that those which are `done` lack."""
        covered = {part.key for pack in done for part in pack.parts}
        missing = {part.key: part for part in plan.parts if part.key not in covered}
        divided = packs.divide(list(missing.values()), self._workers.count)
        tasks = {
            packs.pack_id(dump, parts): packs.PackTask(self._folder, dump, plan.spec, parts)
            for parts in divided
        }
        sizes = [sum(part.size for part in parts) for parts in divided]
        return [
            packs.read_pack(tasks[pack.id])
            if packs.reads_better(pack, plan.spec, missing)
            else pack
            for pack in self._run(packs.read_pack, list(tasks.values()), sizes, 0, READING)
        ]

    def featurize(self, wanted: Sequence[Shard]) -> list[Shard]:
        """The same shards, with the output of every featurizer."""
        tasks = [
            shards.FeaturizeTask(self._folder, shard, self.settings, missing)
            for shard in sorted(wanted, key=lambda shard: -shard.size)
            if (missing := [key for key in self.keys if key not in shard.outputs])
        ]
        for each in self._featurizers if tasks else ():
            each.check()
        sizes = [task.shard.size for task in tasks]
        done = {s.id: s for s in self._run(shards.featurize_shard, tasks, sizes, READING, TOTAL)}
        if self._reported is not None:
            self._report(TOTAL)
        return [done.get(shard.id, shard) for shard in wanted]

    def index(self, table: pl.DataFrame, featurized: Sequence[Shard]) -> pl.DataFrame:
        """The rollouts in the order of the index, with their measures. `table` is emptied."""
        for name in registry.MEASURES.keys() & table.columns:
            table.drop_in_place(name)
        order = table.select(pl.arg_sort_by(ORDER)).to_series()
        table = by_column(table, lambda column: column.gather(order))
        stored = Addressed((self._folder, featurized))
        for each in self._featurizers:
            if each.measures:
                table = table.hstack(stored.notes(table, each.key, *each.measures))
        return table

    def _run(
        self,
        function: Callable[[Task], Result],
        tasks: Sequence[Task],
        sizes: Sequence[int],
        first: int,
        last: int,
    ) -> Iterator[Result]:
        """Run tasks while progress goes from `first` to `last`."""
        if tasks:
            self._report(first)
        for count, result in enumerate(self._workers.map(function, tasks, sizes), 1):
            self._report(first + (last - first) * count // len(tasks))
            yield result

    def _report(self, done: int) -> None:
        if self._progress and done != self._reported:
            self._progress(done, TOTAL)
        self._reported = done
