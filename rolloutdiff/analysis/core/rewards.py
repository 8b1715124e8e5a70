"""A run's reward, its components and any independent score, ready to be set against behaviours."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from rolloutdiff.analysis.core.periods import Periods
from rolloutdiff.analysis.core.topics import Topics
from rolloutdiff.config import Score
from rolloutdiff.schema import COMPONENT_PREFIX
from rolloutdiff.signatures.gold import Gold
from rolloutdiff.signatures.reward_signal import RewardSignal
from rolloutdiff.stats.arrays import Bools, Floats, known, shares_of
from rolloutdiff.stats.association import Outcome, Peers
from rolloutdiff.stats.scales import Scales, bounds
from rolloutdiff.store.run import Run


class Rewards:
    def __init__(self, run: Run, periods: Periods, topics: Topics) -> None:
        self._run, self._periods = run, periods
        named, in_time = periods.environments, not periods.are_sides
        places = [f"{named.column} = {value}" for value in named.values] if named else []
        self.signal = RewardSignal(run, periods.groups, periods.environment, places, in_time)
        self.peers = Peers(periods.groups, periods.environment, lambda: topics.coordinates, in_time)
        #: Component -> its weight in the total, or None if that is unknown.
        self.weights = {name: w for info in run.infos for name, w in info.components.items()}
        self.are_logged = bool(run.table["reward"].count())

    @cached_property
    def total(self) -> Floats:
        """Of each rollout, on one scale, with NaN for an outlier or in a grader's outage."""
        return self.signal.common("reward")

    @cached_property
    def basis(self) -> Literal["reward", "advantage"]:
        """The logged advantage is what the trainer acted on.

        It is passed over without siblings, if much of it is missing, if the user weighed the reward
        anew, or if outliers or a second scale may have distorted it.
        """
        advantages, rewards = (self._run.table[name].count() for name in ("advantage", "reward"))
        reweighed = any(info.reward_origin == "weighted" for info in self._run.infos)
        if reweighed or advantages <= 0.9 * rewards or not (self.peers.are_siblings or not rewards):
            return "reward"
        return "advantage" if (self.signal.scales.unit == 1).all() else "reward"

    @cached_property
    def outcome(self) -> Outcome:
        """What the trainer acted on."""
        return self._logged(self.basis)

    @cached_property
    def ranked(self) -> Outcome:
        """The ranks of that. A judge's score near its ceiling hides differences that they keep."""
        return self.peers.outcome(shares_of(self.outcome.values) * 1.0)

    @cached_property
    def components(self) -> dict[str, Outcome]:
        columns = sorted(c for c in self._run.table.columns if c.startswith(COMPONENT_PREFIX))
        found = {c.removeprefix(COMPONENT_PREFIX): self._logged(c) for c in columns}
        return {name: outcome for name, outcome in found.items() if outcome.known.any()}

    @property
    def top_from(self) -> float | None:
        """The least top reward; None if there are several scales, or no reward is a top one."""
        first, *others = self.signal.top_from
        return None if others else known(first)

    def outcome_of(self, values: Floats, scales: Scales | None = None) -> Outcome:
        """Any score of each rollout, among peers and on one robust scale."""
        groups = self._periods.groups
        unit = (scales or Scales.of(values, groups, self._periods.environment)).unit
        return self.peers.outcome(values / unit[groups.of_rollout], unit)

    def _logged(self, column: str) -> Outcome:
        return self.outcome_of(self.signal.graded(column), self.signal.scales_of(column))


@dataclass(frozen=True)
class Skill:
    """A score that the reward does not control: `--truth`, or our own reading of the answers."""

    name: str
    #: Of each rollout, signed so that more is better.
    values: Floats
    #: Whether the user named it. Only then can it call a behaviour gamed.
    is_named: bool

    @classmethod
    def find(cls, run: Run, truth: Score | None, gold: Gold | None) -> Skill | None:
        if truth is not None:
            values = run.numbers(truth.column) * truth.sign
            return cls(truth.column, np.where(np.isfinite(values), values, np.nan), True)
        if gold is not None and gold.reliable:
            return cls(f"agreement with the gold answers (`{gold.column}`)", gold.right, False)
        return None

    @cached_property
    def wrong(self) -> Bools:
        """The rollouts in the worse half of its range."""
        result: Bools = self.values < np.mean(bounds(self.values))
        return result
