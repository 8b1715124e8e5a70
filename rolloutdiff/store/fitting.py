"""The second stage of the featurizers that have one: a model of the run, and its features."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.config import Execution, FeatureSettings
from rolloutdiff.features import registry
from rolloutdiff.features.contract import INDEX, Corpus, Featurizer, FittingFeaturizer, divide
from rolloutdiff.store.addressed import Addressed
from rolloutdiff.store.inversion import Source
from rolloutdiff.store.manifest import ADDRESS
from rolloutdiff.store.workers import Workers
from rolloutdiff.threads import in_threads

#: What a fit may know of a rollout, beside its text and the featurizer's own notes.
KNOWN = ["rollout_id", "prompt_hash", "truncated"]
#: See `GrowingFits`. All refits together then cost a fixed multiple of the last.
REFIT_GROWTH = 1.25
#: A model is fitted on at most this many rollouts.
FIT_ROLLOUTS = 50_000
#: Features are assigned to this much at a time, so that memory does not grow with the run.
BATCH_CHARACTERS = 1 << 22
BATCH_ROLLOUTS = 1 << 14


@dataclass(frozen=True)
class Rollouts:
    """What is fitted on: rows of the index with their `side`, their shards, and the workers."""

    table: pl.DataFrame
    stored: Addressed
    execution: Execution

    def corpus(self, featurizer: Featurizer, most: int) -> tuple[Corpus, pl.Series]:
        """The first in the order of their ids, which tells nothing of step or side, and their
        rows."""
        rows = self.table["rollout_id"].arg_sort().head(most)
        chosen = self.table.select("side", *ADDRESS)[rows]
        notes = self.table.select(KNOWN)[rows].with_columns(
            self.stored.notes(chosen, featurizer.key)
        )
        return Corpus(notes, lambda own: self.stored.texts(chosen[np.asarray(own, int)])), rows


@dataclass(frozen=True)
class Fit:
    #: With its model.
    featurizer: FittingFeaturizer[Any]
    #: A `contract.INDEX`, sorted by feature, over the rows of the table that it was made for.
    index: pl.DataFrame

    def source(self, positions: NDArray[np.int32]) -> Source:
        frame = self.index.select("feature", rollouts=pl.col("rows").list.len(), shard_rows="rows")
        return Source(frame.select, positions)


def fit(featurizer: FittingFeaturizer[Any], rollouts: Rollouts) -> Fit:
    model = featurizer.fit(rollouts.corpus(featurizer, FIT_ROLLOUTS)[0])
    unassigned = Fit(type(featurizer)(featurizer.settings, model), INDEX.to_frame())
    return assign(unassigned, rollouts)


def assign(earlier: Fit, rollouts: Rollouts, first: int = 0) -> Fit:
    """With the rows from `first` on assigned anew. A batch is of neighbouring rows, because their
    text is stored together."""
    featurizer, table = earlier.featurizer, rollouts.table
    batches, sizes = [], []
    for start, end in divide(table["length"][first:].to_list(), BATCH_CHARACTERS, BATCH_ROLLOUTS):
        own = table[first + start : first + end]
        sizes.append(int(own["length"].sum()))
        own = own.select("side", *ADDRESS, *KNOWN)
        alone = Rollouts(own, rollouts.stored.holding(own), rollouts.execution)
        batches.append(_Batch(featurizer, alone, first + start))
    if featurizer.assigns_from_text:
        with Workers(rollouts.execution) as workers:
            done = list(workers.map(_assign, batches, sizes, suits_threads=True))
    else:
        done = list(in_threads(_assign, batches))
    parts = [part for _, part in sorted(done, key=itemgetter(0))]
    index = pl.concat([earlier.index if first else INDEX.to_frame(), *parts])
    return Fit(featurizer, index.group_by("feature").agg(pl.col("rows").explode()).sort("feature"))


@dataclass(frozen=True)
class _Batch:
    featurizer: FittingFeaturizer[Any]
    rollouts: Rollouts
    #: The row of the whole run that it starts at.
    first: int

    def __str__(self) -> str:
        return f"the {self.featurizer.name} of {self.rollouts.table.height:,} rollouts"


def _assign(batch: _Batch) -> tuple[int, pl.DataFrame]:
    """The batch's first row, and its index over the rows of the whole run."""
    corpus, rows = batch.rollouts.corpus(batch.featurizer, batch.rollouts.table.height)
    pairs = batch.featurizer.assign(corpus).explode("rows").drop_nulls()
    pairs = pairs.with_columns(rows=rows.gather(pairs["rows"]) + batch.first)
    return batch.first, pairs.group_by("feature").agg(pl.col("rows").sort()).cast(INDEX)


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
            self.current = [assign(each, rollouts, first) for each in self.current]
        self._ids = ids
        return self.current

    def is_due(self, rollouts: int) -> bool:
        return rollouts >= self._fitted_on * REFIT_GROWTH


def by_class(fits: Sequence[Fit]) -> dict[type[Featurizer], Featurizer]:
    return {type(each.featurizer): each.featurizer for each in fits}
