"""A dump that is still being written, seen whole or by its newest steps."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rolloutdiff.config import Execution, FeatureSettings, ReadOptions, Selection
from rolloutdiff.store.fitting import GrowingFits, assign
from rolloutdiff.store.ingestion import ingest
from rolloutdiff.store.inversion import is_always_kept
from rolloutdiff.store.loading import load_bare, with_features
from rolloutdiff.store.run import Run
from rolloutdiff.store.store import Store
from rolloutdiff.store.tail import Tail


@dataclass(frozen=True)
class Glimpse:
    """What can be had of a run at a cost that does not depend on its length."""

    #: Its first and latest steps, with the features of the `always_kept` kinds.
    excerpt: Run
    #: The new steps, if any, with every feature however rare, by the models of the last `load`.
    new: Run | None


class LiveRun:
    """`ingest` and `load` give the whole run. After `follow`, `tail` reads on and `glimpse` gives
    what it found, until the next `ingest`."""

    def __init__(
        self, dump: str, reading: ReadOptions, execution: Execution, settings: FeatureSettings
    ) -> None:
        self._dump, self._reading, self._execution = dump, reading, execution
        self._settings = settings
        self._fits = GrowingFits()
        self._store: Store
        self._selection, self._rollouts = Selection(), 0
        #: `feature` and `rollout_id`, for the excerpt.
        self._kept = pl.DataFrame()
        self.tail: Tail | None = None

    @property
    def needs_refit(self) -> bool:
        return self._fits.is_due(self._rollouts)

    def ingest(self) -> Store:
        self.tail = None
        self._store = ingest(self._dump, self._reading, self._execution, settings=self._settings)
        return self._store

    def load(self, selection: Selection, min_groups: int) -> Run:
        run, rollouts = load_bare([(self._store, selection)])
        fits = self._fits.update(rollouts, self._settings)
        run = with_features(run, rollouts, fits, min_groups, self._store.folder.scratch)
        self._selection, self._rollouts, self._kept = selection, run.table.height, _kept(run)
        return run

    def follow(self, last_step: int) -> bool:
        """Starts the tail after this step, unless there is no dump, or a table is joined to it."""
        if self._store.plan is not None and self._reading.join is None:
            self.tail = Tail(self._store, self._reading, last_step)
        return self.tail is not None

    def glimpse(self, last_step: int) -> Glimpse:
        """Up to a step that the tail has read, which counts as judged from now on."""
        assert self.tail is not None
        store, new = self.tail.excerpt(), None
        if last_step > self.tail.last_step:
            new, rollouts = load_bare([(store, Selection(self.tail.last_step + 1, last_step))])
            fits = [assign(each, rollouts) for each in self._fits.current]
            new = with_features(new, rollouts, fits, 1, store.folder.scratch)
            self._kept = pl.concat([self._kept, _kept(new)])
            self._rollouts += new.table.height
            self.tail.settle(last_step)
        excerpt, _ = load_bare([(store, replace(self._selection, last_step=last_step))])
        pairs = self._kept.join(excerpt.table.select("rollout_id").with_row_index(), "rollout_id")
        self._kept = pairs.drop("index")
        carriers = pairs.group_by("feature").agg(pl.col("index").sort())
        index = excerpt.index.with_carriers(
            {name: np.array(rows) for name, rows in carriers.rows()}
        )
        return Glimpse(replace(excerpt, index=index), new)


def _kept(run: Run) -> pl.DataFrame:
    names = pl.DataFrame({"feature": run.index.names}, {"feature": pl.String})
    positions = is_always_kept(names["feature"]).arg_true().to_numpy()
    indptr, rows = run.index.select(positions)
    features = names[np.repeat(positions, np.diff(indptr))]
    return features.with_columns(run.table["rollout_id"].gather(rows))
