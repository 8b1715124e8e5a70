"""What a check can look at: series from the dump or the trainer's metrics, and the rollouts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.config import Score
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.numbers import number
from rolloutdiff.signatures.finding import Missing
from rolloutdiff.signatures.gold import Gold, read_gold
from rolloutdiff.signatures.reward_signal import RewardSignal
from rolloutdiff.signatures.rollouts import GROUPS_PER_POINT, Rollouts
from rolloutdiff.signatures.series import Series

if TYPE_CHECKING:
    from rolloutdiff.store.run import Run

#: Quantity -> what a skipped check says that it needs.
NEEDS = {
    "reward": "rewards, in the dump or the trainer's metrics",
    "reward_std": "rewards in the dump, or their standard deviation in the trainer's metrics",
    "tied_groups": "groups of two or more rewarded rollouts, or the logged share of tied groups",
    "advantage_std": "advantages or rewarded groups in the dump, or their logged spread",
    "length": "completions, or their mean length in the trainer's metrics",
    "truncation": "a truncation flag in the dump, or the truncated share in the trainer's metrics",
    "repetition": "completions, or a repetition rate in the trainer's metrics",
    "step_time": "step times in the trainer's metrics, or rollout timings in the dump",
    "kl": "the KL to the reference policy in the trainer's metrics",
    "entropy": "the policy's entropy in the trainer's metrics",
    "grad_norm": "the gradient norm in the trainer's metrics",
    "clip_fraction": "the policy's clip fraction in the trainer's metrics",
}


class Inputs:
    """A run, a trainer's metrics, or both. Whatever is absent raises `Missing` when asked for."""

    def __init__(
        self,
        run: Run | None,
        metrics: pl.DataFrame | None,
        truth: Score | None,
        signal: RewardSignal | None = None,
        gold: Gold | None = None,
    ) -> None:
        self._gold = gold
        self._rollouts = Rollouts(run, signal) if run is not None and run.table.height else None
        self._metrics = metrics
        self._series: dict[str, list[Series]] = {}
        self.truth = truth
        if truth is not None and self.truth_values is None and self.logged(truth.column) is None:
            names = [] if metrics is None else metrics["name"].unique().to_list()
            names += [] if self._rollouts is None else list(self._rollouts.scores)
            raise UsageError(
                f"No column or metric is named {truth.column!r}. {suggest(truth.column, names)}"
            )

    @property
    def has_rollouts(self) -> bool:
        return self._rollouts is not None

    @property
    def rollouts(self) -> Rollouts:
        if self._rollouts is None:
            raise Missing("a dump of rollouts")
        return self._rollouts

    @cached_property
    def gold(self) -> Gold | None:
        """Which rollouts give their gold answer, or None if the dump has none."""
        return self._gold or read_gold(self.rollouts.run)

    def series(self, quantity: str, points: int = 16) -> Series:
        """A quantity with at least this many points: from the dump if it can, else the metrics."""
        found = self._sources(quantity)
        for series in found:
            if len(series) >= points:
                return series
        if not found:
            raise Missing(NEEDS.get(quantity, f"{quantity} in the trainer's metrics"))
        raise too_short(max(found, key=len), points)

    def optional(self, quantity: str, points: int = 4) -> Series | None:
        """As `series`, but None where that raises."""
        return next((series for series in self._sources(quantity) if len(series) >= points), None)

    def logged(self, name: str) -> Series | None:
        """A metric by the trainer's own name for it, with any NaN and infinity that it logged."""
        return next(iter(self._select("name", name)), None)

    def logged_all(self, quantity: str) -> list[Series]:
        """Every metric of a quantity, with any NaN and infinity that it logged."""
        return self._select("quantity", quantity)

    @cached_property
    def truth_values(self) -> NDArray[np.float64] | None:
        """The truth of each rollout, signed so that more is better, if the truth is a column."""
        if self.truth is None or self._rollouts is None:
            return None
        try:
            column = self._rollouts.run.column(self.truth.column)
        except UsageError:
            return None
        return self._signed(self._rollouts.run.numbers(column))

    @cached_property
    def held_out(self) -> Series | None:
        """The score that training does not see: the truth, else the mean of the evaluations."""
        if self.truth is None:
            return mean_of([series.finite() for series in self.logged_all("eval")])
        name = self.truth.column
        if self.truth_values is not None:
            values = self.rollouts.run.numbers(name)
            series = self.rollouts.series(name, self.truth_values)
        else:
            logged = self._select("name", name)[0].finite()
            values, series = logged.values, replace(logged, values=self._signed(logged.values))
        if self.truth.lower_is_better:  # Its figures are mirrored, so its name must be too.
            series = replace(series, name=f"({number(_mirror(values))} - {name})")
        return series if len(series) else None

    def _signed(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """A score for which lower is better is mirrored, so that 0 to 1 becomes 1 to 0."""
        finite = np.where(np.isfinite(values), values, np.nan)
        if self.truth is None or not self.truth.lower_is_better:
            return finite
        return _mirror(finite) - finite

    def _sources(self, quantity: str) -> list[Series]:
        if quantity not in self._series:
            own = self._rollouts.quantity(quantity) if self._rollouts else None
            logged = [series.finite() for series in self.logged_all(quantity)]
            self._series[quantity] = logged if own is None else [own, *logged]
        return self._series[quantity]

    def _select(self, column: str, value: str) -> list[Series]:
        if self._metrics is None:
            return []
        rows = self._metrics.filter(pl.col(column) == value, pl.col("value").is_not_null())
        return [
            Series(part["name"][0], "metrics", part["step"].to_numpy(), part["value"].to_numpy())
            for part in rows.sort("name", "step").partition_by("name")
        ]


def _mirror(values: NDArray[np.float64]) -> float:
    return float(values[np.isfinite(values)].max(initial=1.0))


def too_short(series: Series, points: int) -> Missing:
    unit = "logged steps" if series.source == "metrics" else "steps"
    pooled = f" of {GROUPS_PER_POINT} groups" if series.source == "dump" else ""
    return Missing(f"{points} {unit}{pooled} with {series.name} (this run has {len(series)})")


def mean_of(parts: Sequence[Series]) -> Series | None:
    """The mean of several series, at the steps of the longest."""
    parts = [part for part in parts if len(part)]
    if len(parts) < 2:
        return next(iter(parts), None)
    steps = max(parts, key=len).steps
    values = np.mean([part.at(steps) for part in parts], axis=0)
    return Series(f"the mean of {len(parts)} evaluations", "metrics", steps, values)
