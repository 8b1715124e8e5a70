"""What a check can look at: quantities from the dump or the trainer's metrics, and the rollouts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from rolloutdiff.config import Score
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.numbers import number
from rolloutdiff.schema import COMPONENT_PREFIX
from rolloutdiff.signatures.finding import Missing
from rolloutdiff.signatures.gold import Gold, read_gold
from rolloutdiff.signatures.levels import Episode, is_share, shares_in
from rolloutdiff.signatures.quantity import GROUPS_PER_POINT, Quantity
from rolloutdiff.signatures.reward_signal import RewardSignal
from rolloutdiff.signatures.roles import named_for
from rolloutdiff.signatures.rollouts import Rollouts
from rolloutdiff.stats.arrays import Floats, Window

if TYPE_CHECKING:
    from rolloutdiff.store.run import Run

#: Whether a score from 0 to 1 for each rollout differs in a window by the policy's doing.
PromptCheck = Callable[[Floats, Window], bool]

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
    "value_loss": "a critic's explained variance or value loss in the trainer's metrics",
}
LOOP = "conduct:loop"
_TIMINGS = ("step_time", "total_ms", "timing.total_ms", "timing_total_ms", "timing.total")


class Inputs:
    """A run, a trainer's metrics, or both. Whatever is absent raises `Missing` when asked for.

    Without a `prompt_check`, every change is taken for the policy's.
    """

    def __init__(
        self,
        run: Run | None,
        metrics: pl.DataFrame | None,
        truth: Score | None,
        signal: RewardSignal | None = None,
        gold: Callable[[Run], Gold | None] = read_gold,
        prompt_check: PromptCheck = lambda shares, window: True,
    ) -> None:
        self._rollouts = Rollouts(run, signal) if run is not None and run.table.height else None
        self._metrics, self._gold, self._prompt_check = metrics, gold, prompt_check
        self._sources: dict[str, list[Quantity]] = {}
        self.truth = truth
        if truth is not None and self.truth_values is None and self.logged(truth.column) is None:
            names = [] if metrics is None else metrics["name"].unique().to_list()
            names += [] if self._rollouts is None else list(self._rollouts.scores)
            raise UsageError(
                f"No column or metric is named {truth.column!r}. {suggest(truth.column, names)}"
            )

    @property
    def rollouts(self) -> Rollouts:
        if self._rollouts is None:
            raise Missing("a dump of rollouts")
        return self._rollouts

    @cached_property
    def gold(self) -> Gold | None:
        """Which rollouts give their gold answer, or None if the dump has none."""
        return self._gold(self.rollouts.run)

    def series(self, quantity: str, points: int = 16) -> Quantity:
        """A quantity with at least this many points: from the dump if it can, else the metrics."""
        found = self.optional(quantity, points) or max(
            self.sources(quantity), key=len, default=None
        )
        if found is None:
            raise Missing(NEEDS.get(quantity, f"{quantity} in the trainer's metrics"))
        return at_least(found, points)

    def optional(self, quantity: str, points: int = 4) -> Quantity | None:
        """As `series`, but None where that raises."""
        return next((series for series in self.sources(quantity) if len(series) >= points), None)

    def sources(self, quantity: str) -> list[Quantity]:
        """The dump's own, and then the logged ones."""
        if quantity not in self._sources:
            own = self._rollouts and _of_dump(self._rollouts, quantity)
            logged = [series.finite() for series in self.logged_all(quantity)]
            self._sources[quantity] = [series for series in (own, *logged) if series]
        return self._sources[quantity]

    def logged(self, name: str) -> Quantity | None:
        """A metric by the trainer's own name for it, with any NaN and infinity that it logged."""
        return next(iter(self.logged_all(name, by="name")), None)

    def logged_all(self, quantity: str, by: str = "quantity") -> list[Quantity]:
        """Every metric of a quantity, with any NaN and infinity that it logged."""
        if self._metrics is None:
            return []
        rows = self._metrics.filter(pl.col(by) == quantity, pl.col("value").is_not_null())
        return [
            Quantity.logged(part["name"][0], part["step"].to_numpy(), part["value"].to_numpy())
            for part in rows.sort("name", "step").partition_by("name")
        ]

    @cached_property
    def truth_values(self) -> Floats | None:
        """`--truth` for each rollout, signed so that more is better, if it is a column."""
        if self.truth is None or self._rollouts is None:
            return None
        try:
            column = self._rollouts.run.column(self.truth.column)
        except UsageError:
            return None
        values = self._rollouts.run.numbers(column)
        return _signed(self.truth, np.where(np.isfinite(values), values, np.nan))[1]

    @cached_property
    def held_out(self) -> Quantity | None:
        """The score that training does not see: `--truth`, else the mean of the evaluations."""
        score = self._held_out()
        # Beside a logged reward, whose range is unknown, each runs from zero to its own best.
        if score and score.source == "metrics" and self._rollouts and is_share(score):
            return replace(score, is_rate=True)
        return score

    def _held_out(self) -> Quantity | None:
        if self.truth is None:
            parts = self.sources("eval")
            if len(parts) < 2:
                return next(iter(parts), None)
            steps = max(parts, key=len).steps
            mean = np.mean([part.at(steps) for part in parts], axis=0)
            return Quantity.logged(f"the mean of {len(parts)} evaluations", steps, mean)
        if self.truth_values is not None:
            name = _signed(self.truth, self.rollouts.run.numbers(self.truth.column))[0]
            return self.rollouts.series(name, self.truth_values) or None
        logged = self.logged_all(self.truth.column, by="name")[0].finite()
        name, values = _signed(self.truth, logged.values)
        return Quantity.logged(name, logged.steps, values) or None

    @cached_property
    def components(self) -> list[Quantity]:
        """The reward's components: those of the dump that may carry weight, else the logged."""
        found = []
        for name, column in self._rollouts.scores.items() if self._rollouts else ():
            weight = self.rollouts.run.info.components.get(name)
            if column.startswith(COMPONENT_PREFIX) and (weight is None or weight > 0):
                found.append(self.rollouts.series(name, self.rollouts.signal.measure(column)))
        found = [part for part in found if len(part) > 1]
        return found if found[1:] else self.sources("component") or found

    def correctness(self, column: str | None = None) -> tuple[str, Floats] | None:
        """What says that a rollout is right: `column`, `--truth`, or a score that is named so."""
        rollouts = self.rollouts
        if column is not None:
            return column, rollouts.numbers(column)
        if self.truth is not None and self.truth_values is not None:
            return self.truth.column, self.truth_values
        for name in named_for(rollouts, "correctness"):
            values = rollouts.numbers(rollouts.scores[name])
            # Some trainers copy a graded reward to `acc`, which then says nothing of its own.
            copied = np.array_equal(values, rollouts.numbers("reward"), equal_nan=True)
            if np.isfinite(values).any() and not (copied and len(np.unique(values)) > 3):
                return name, values
        return None

    def prompts_may_explain(self, found: Episode) -> bool:
        """Whether a quantity of the dump changed, and the prompt check does not put that down to
        the policy."""
        if found.series.source == "metrics" or found.from_start:
            return False
        shares = shares_in(found.series, (found.early[0], found.spell[1]))
        # Prompts can get harder without their words showing it, so it is judged as a fall is.
        falling = 1 - shares if found.level > found.before else shares
        return not self._prompt_check(falling, found.spell)


def at_least(series: Quantity, points: int) -> Quantity:
    if len(series) >= points:
        return series
    unit = "logged steps" if series.source == "metrics" else f"steps of {GROUPS_PER_POINT} groups"
    raise Missing(f"{points} {unit} with {series.name} (this run has {len(series)})")


def _signed(truth: Score, values: Floats) -> tuple[str, Floats]:
    """A score for which lower is better is mirrored, and so is its name: `(1 - errors)`."""
    if not truth.lower_is_better:
        return truth.column, values
    top = float(values[np.isfinite(values)].max(initial=1.0))
    return f"({number(top)} - {truth.column})", top - values


def _of_dump(rollouts: Rollouts, quantity: str) -> Quantity | None:
    """One of the quantities that trainers log, worked out from the dump, if it can be."""
    series, numbers, groups = rollouts.series, rollouts.numbers, rollouts.groups
    grouped = rollouts.has_reward and rollouts.peers.are_siblings
    match quantity:
        case "reward" if 0 in rollouts.signal.by_scale:
            values, observed = rollouts.signal.by_scale[0]
            return Quantity("reward", observed, rollouts.steps, values, groups)
        case "length":
            return series("length", numbers("length"))
        case "truncation":
            return series("the truncated share", numbers("truncated"))
        case "repetition":
            return series("the looping share", rollouts.having(LOOP))
        case "tied_groups" if grouped:
            return series("the share of tied groups", 1 - np.sign(rollouts.spread))
        case "reward_std" if rollouts.has_reward:
            return series("the reward's spread" + " within groups" * grouped, rollouts.spread)
        # Logged advantages belong to the old reward if the user weighed it anew.
        case "advantage_std" if (
            rollouts.run.info.reward_origin != "weighted"
            and rollouts.run.table["advantage"].count()
        ):
            return series("the size of advantages", np.abs(numbers("advantage")))
        case "advantage_std" if grouped:
            return series("the reward's spread within groups", rollouts.spread)
        case "step_time" if timed := [name for name in _TIMINGS if name in rollouts.scores]:
            return series(timed[0], numbers(rollouts.scores[timed[0]]))
    return None
