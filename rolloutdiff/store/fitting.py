"""The second stage of the featurizers that have one: a model of the run, and its features."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.config import Execution, FeatureSettings
from rolloutdiff.features import naming, registry
from rolloutdiff.features.contract import INDEX, Corpus, Featurizer, FittingFeaturizer, divide
from rolloutdiff.store.addressed import Addressed
from rolloutdiff.store.engines import start_executor, uses_ray
from rolloutdiff.store.executors import worker_count
from rolloutdiff.store.run import Run
from rolloutdiff.threads import THREADS, in_threads

#: What a fit may know of a rollout, beside its text and the featurizer's own notes.
KNOWN = ["rollout_id", "prompt_hash", "truncated"]
#: See `GrowingFits`. All refits together then cost a fixed multiple of the last.
REFIT_GROWTH = 1.25
#: A model is fitted on at most this many rollouts.
FIT_ROLLOUTS = 50_000
#: Features are assigned to this much at a time, so that memory does not grow with the run.
BATCH_CHARACTERS = 1 << 22
BATCH_ROLLOUTS = 1 << 14
#: From this much text on, the batches go to workers.
WORKER_CHARACTERS = 1 << 25


@dataclass(frozen=True)
class Rollouts:
    """What is fitted on. `notes` and `texts` go by the rows of `table`."""

    table: pl.DataFrame
    #: A featurizer -> its columns for some rows.
    notes: Callable[[Featurizer, NDArray[np.integer]], pl.DataFrame]
    texts: Callable[[Sequence[int]], pl.DataFrame]
    #: None unless they are in stores, where workers can read them.
    stored: Addressed | None = None

    @classmethod
    def of_stored(cls, table: pl.DataFrame, stored: Addressed) -> Rollouts:
        return cls(table, stored.notes, stored.texts, stored)

    def corpus(self, featurizer: Featurizer, rows: NDArray[np.integer]) -> Corpus:
        notes = self.table.select(KNOWN)[rows].with_columns(self.notes(featurizer, rows))
        return Corpus(notes, lambda own: self.texts(rows[np.asarray(own, np.int64)].tolist()))

    def by_id(self, first: int = 0, last: int | None = None) -> NDArray[np.integer]:
        """A range of rows in the order of their ids, which tells nothing of step or side."""
        return np.asarray(self.table["rollout_id"][first:last].arg_sort().to_numpy() + first)


@dataclass(frozen=True)
class Fit:
    #: With its model.
    featurizer: FittingFeaturizer[Any]
    #: A `contract.INDEX`, over the rows of the table that it was made for.
    index: pl.DataFrame


def fit(featurizer: FittingFeaturizer[Any], rollouts: Rollouts) -> Fit:
    model = featurizer.fit(rollouts.corpus(featurizer, rollouts.by_id()[:FIT_ROLLOUTS]))
    unassigned = Fit(type(featurizer)(featurizer.settings, model), INDEX.to_frame())
    return _assigned_from(0, unassigned, rollouts)


class GrowingFits:
    """The fits of a live run. New rollouts get their features from the last model, which is
    brought up to date only when the run has grown by `REFIT_GROWTH`."""

    def __init__(self) -> None:
        self.current: list[Fit] = []
        self._ids = pl.Series(dtype=pl.String)
        self._fitted_on = 0

    def update(self, rollouts: Rollouts, settings: FeatureSettings) -> list[Fit]:
        ids, known = rollouts.table["rollout_id"], len(self._ids)
        if self.is_due(len(ids)):
            earlier = [each.featurizer for each in self.current] or registry.fitting(settings)
            self.current, self._fitted_on = [fit(each, rollouts) for each in earlier], len(ids)
        elif not ids.equals(self._ids):
            first = known if ids.head(known).equals(self._ids) else 0
            self.current = [_assigned_from(first, each, rollouts) for each in self.current]
        self._ids = ids
        return self.current

    def is_due(self, rollouts: int) -> bool:
        return rollouts >= self._fitted_on * REFIT_GROWTH

    def assign(self, rollouts: Rollouts) -> list[Fit]:
        """The features of some other rollouts, by the current models."""
        return [_assigned_from(0, each, rollouts) for each in self.current]


def _assigned_from(first: int, earlier: Fit, rollouts: Rollouts) -> Fit:
    """With the rows from `first` on assigned anew. A batch is of neighbouring rows, because their
    text is stored together."""
    featurizer = earlier.featurizer

    lengths = rollouts.table["length"][first:]
    ranges = divide(lengths.to_list(), BATCH_CHARACTERS, BATCH_ROLLOUTS)
    batches = [_Batch(featurizer, rollouts, first + start, first + end) for start, end in ranges]
    size, stored = int(lengths.sum()), rollouts.stored
    if stored and featurizer.assigns_from_text and _needs_workers(stored.execution, size):
        with start_executor(stored.execution) as executor:
            done = executor.map(_assign, [batch.alone(stored) for batch in batches], size)
            parts = [part for _, part in sorted(done, key=itemgetter(0))]
    else:
        parts = [part for _, part in in_threads(_assign, batches)]
    index = pl.concat([earlier.index if first else INDEX.to_frame(), *parts])
    return Fit(featurizer, index.group_by("feature").agg(pl.col("rows").explode()).sort("feature"))


@dataclass(frozen=True)
class _Batch:
    featurizer: FittingFeaturizer[Any]
    rollouts: Rollouts
    first: int
    last: int
    #: The row of the whole run that `rollouts` starts at.
    offset: int = 0

    def alone(self, stored: Addressed) -> _Batch:
        """With no more than its own rows, to send to a worker."""
        table = self.rollouts.table.select(KNOWN)[self.first : self.last]
        own = Rollouts.of_stored(table, stored.slice(self.first, self.last))
        return _Batch(self.featurizer, own, 0, table.height, self.first)

    def __str__(self) -> str:
        return f"the {self.featurizer.name} of {self.last - self.first:,} rollouts"


def _assign(batch: _Batch) -> tuple[int, pl.DataFrame]:
    """The batch's offset, and its index over the rows of the whole run."""
    rows = batch.rollouts.by_id(batch.first, batch.last)
    index = batch.featurizer.assign(batch.rollouts.corpus(batch.featurizer, rows))
    return batch.offset, renumber(index, rows + batch.offset)


def _needs_workers(execution: Execution, characters: int) -> bool:
    """Each worker loads the model anew, so threads are quicker for little text or few cores."""
    has_more_cores = uses_ray(execution) or worker_count(execution) > THREADS
    return has_more_cores and characters >= WORKER_CHARACTERS


def renumber(index: pl.DataFrame, positions: NDArray[np.integer]) -> pl.DataFrame:
    """An index with `positions[row]` for each row, and without those where that is -1."""
    pairs = index.explode("rows").drop_nulls()
    rows = positions[pairs["rows"].to_numpy()]
    pairs = pairs.with_columns(rows=rows).filter(rows >= 0).sort("feature", "rows")
    return pairs.group_by("feature", maintain_order=True).agg("rows").cast(INDEX)


def with_fits(run: Run, fits: Sequence[Fit], min_groups: int) -> Run:
    """The run with the fits' features that are seen in enough groups, and with their wording."""
    groups = group_numbers(run.table)
    carriers = {}
    for each in fits:
        for name, listed in zip(each.index["feature"], each.index["rows"], strict=True):
            rows, kind = listed.to_numpy(), naming.kind_of(name)
            seen_in = np.count_nonzero(np.diff(groups[rows], prepend=-1))
            if (kind and kind.always_kept) or seen_in >= min_groups:
                carriers[name] = rows
    glossary = replace(run.glossary, fitted=by_class(fits))
    return replace(run, index=run.index.with_carriers(carriers), glossary=glossary)


def by_class(fits: Sequence[Fit]) -> dict[type[Featurizer], Featurizer]:
    return {type(each.featurizer): each.featurizer for each in fits}


def group_numbers(table: pl.DataFrame) -> NDArray[np.integer]:
    """Each row's group, from 0 and in order."""
    return table.select(pl.struct("side", "step", "group_id").rle_id()).to_series().to_numpy()
