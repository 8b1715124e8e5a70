"""A column of labels, and how well what a scan found agrees with it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from rolloutdiff.analysis.results import EarlyWarning, Event, Standing
from rolloutdiff.errors import UsageError
from rolloutdiff.stats.arrays import Bools, Floats, Ints
from rolloutdiff.store.run import Run

Found = Event | EarlyWarning | Standing

#: A label has set in at the first of this many steps running that reach a level.
_ONSET_STEPS = 3
#: Two things go together from this correlation, if it is also this many standard errors from zero.
_MIN_CORRELATION, _MIN_Z = 0.2, 3.0


@dataclass(frozen=True)
class Agreement:
    """Between some rollouts and a label's carriers, over the labelled rollouts."""

    precision: float
    recall: float
    #: Within steps, since any two things that spread in one run agree over the run as a whole.
    correlation: float
    #: Whether `correlation` is clearly other than zero.
    related: bool

    @property
    def f1(self) -> float:
        both = self.precision + self.recall
        return 2 * self.precision * self.recall / both if both else 0.0


class Labels:
    """A yes/no column. Rollouts with no value are left out of every figure."""

    def __init__(self, run: Run, column: str) -> None:
        values = run.numbers(column)
        self.known: Bools = ~np.isnan(values)
        self.values = values[self.known]
        if not self.known.any():
            raise UsageError(
                f"Column {column!r} has no value in any selected rollout. "
                "Check the selection, and the keys of --join if it brought the column."
            )
        if len(other := self.values[(self.values != 0) & (self.values != 1)]):
            raise UsageError(
                f"Column {column!r} holds {other[0]:g}, so it is not a label. Name a column of "
                "true/false or 1/0, with nothing where a rollout is unlabelled."
            )
        rows = run.table.select("step", "group_id").filter(self.known)
        by_step = (
            rows.with_columns(share=pl.Series(self.values))
            .group_by("step", "group_id", maintain_order=True)
            .mean()
            .group_by("step", maintain_order=True)
            .agg(pl.col("share").mean())
        )
        #: The steps that have any label, and the label's prevalence at each.
        self.steps: Ints = by_step["step"].to_numpy()
        self.prevalence: Floats = by_step["share"].to_numpy()
        self._positions = np.searchsorted(self.steps, rows["step"].to_numpy())

    def onset(self, level: float) -> int | None:
        """The first of three labelled steps running with a prevalence of `level` or more."""
        if len(self.steps) < _ONSET_STEPS:
            return None
        reached = self.prevalence >= level - 1e-9
        held = np.lib.stride_tricks.sliding_window_view(reached, _ONSET_STEPS).all(axis=1)
        return int(self.steps[held.argmax()]) if held.any() else None

    def agreement(self, rollouts: Bools) -> Agreement:
        chosen = rollouts[self.known].astype(np.float64)
        both = float(chosen @ self.values)
        ours, theirs = self._within_steps(chosen), self._within_steps(self.values)
        if not theirs.any():  # whole steps were labelled alike, so only their timing can agree
            ours, theirs = chosen - chosen.mean(), self.values - self.values.mean()
        scale = np.sqrt((ours @ ours) * (theirs @ theirs))
        correlation = float(ours @ theirs / scale) if scale else 0.0
        least = max(_MIN_CORRELATION, _MIN_Z / np.sqrt(max(int(np.count_nonzero(theirs)), 1)))
        return Agreement(
            precision=both / max(float(chosen.sum()), 1),
            recall=both / max(float(self.values.sum()), 1),
            correlation=correlation,
            related=bool(abs(correlation) >= least),
        )

    def _within_steps(self, values: Floats) -> Floats:
        means = np.bincount(self._positions, values) / np.bincount(self._positions)
        return np.asarray(values - means[self._positions])


def carriers_of(run: Run, found: Found) -> Bools:
    """The rollouts with any defining feature; for a measure, those above the middle of its move."""
    if isinstance(found, Event) and found.kind == "measure":
        return run.numbers(found.features[0].name) > (found.before + found.peak) / 2
    mask = np.zeros(len(run.table), dtype=bool)
    for member in found.features:
        if member.role == "defining":
            mask[run.index.carriers(member.name)] = True
    return mask
