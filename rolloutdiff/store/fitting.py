"""The second stage of the featurizers that have one: a model of the run, and its features."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.config import FeatureSettings
from rolloutdiff.features import naming, registry
from rolloutdiff.features.contract import INDEX, Corpus, Featurizer, FittingFeaturizer, divide
from rolloutdiff.store.run import Run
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
    """What is fitted on. `notes` and `texts` go by the rows of `table`."""

    table: pl.DataFrame
    #: A featurizer -> its columns for some rows.
    notes: Callable[[Featurizer, NDArray[np.integer]], pl.DataFrame]
    texts: Callable[[Sequence[int]], pl.DataFrame]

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
        self._fits: list[Fit] = []
        self._ids = pl.Series(dtype=pl.String)
        self._fitted_on = 0

    def update(self, rollouts: Rollouts, settings: FeatureSettings) -> list[Fit]:
        ids, known = rollouts.table["rollout_id"], len(self._ids)
        if len(ids) >= self._fitted_on * REFIT_GROWTH:
            earlier = [each.featurizer for each in self._fits] or registry.fitting(settings)
            self._fits, self._fitted_on = [fit(each, rollouts) for each in earlier], len(ids)
        elif not ids.equals(self._ids):
            first = known if ids.head(known).equals(self._ids) else 0
            self._fits = [_assigned_from(first, each, rollouts) for each in self._fits]
        self._ids = ids
        return self._fits


def _assigned_from(first: int, earlier: Fit, rollouts: Rollouts) -> Fit:
    """With the rows from `first` on assigned anew. A batch is of neighbouring rows, because their
    text is stored together."""
    featurizer = earlier.featurizer

    def assign(batch: tuple[int, int]) -> pl.DataFrame:
        rows = rollouts.by_id(first + batch[0], first + batch[1])
        return renumber(featurizer.assign(rollouts.corpus(featurizer, rows)), rows)

    lengths = rollouts.table["length"][first:].to_list()
    parts = in_threads(assign, list(divide(lengths, BATCH_CHARACTERS, BATCH_ROLLOUTS)))
    index = pl.concat([earlier.index if first else INDEX.to_frame(), *parts])
    return Fit(featurizer, index.group_by("feature").agg(pl.col("rows").explode()).sort("feature"))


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
            if (kind and kind.always_kept) or len(np.unique(groups[rows])) >= min_groups:
                carriers[name] = rows
    glossary = replace(run.glossary, fitted=by_class(fits))
    return replace(run, index=run.index.with_carriers(carriers), glossary=glossary)


def by_class(fits: Sequence[Fit]) -> dict[type[Featurizer], Featurizer]:
    return {type(each.featurizer): each.featurizer for each in fits}


def group_numbers(table: pl.DataFrame) -> NDArray[np.integer]:
    """Each row's group, from 0 and in order."""
    return table.select(pl.struct("side", "step", "group_id").rle_id()).to_series().to_numpy()
