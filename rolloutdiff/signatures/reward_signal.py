"""The reward as it can be relied on: on one scale, and without its outliers and outages."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from rolloutdiff.schema import COMPONENT_PREFIX
from rolloutdiff.stats.arrays import Bools, Floats, Ints, run_starts
from rolloutdiff.stats.groups import Groups
from rolloutdiff.stats.outages import Outage, find_outages
from rolloutdiff.stats.scales import Scales, bounds
from rolloutdiff.stats.stages import Observed

if TYPE_CHECKING:
    from rolloutdiff.store.run import Run

#: From this many steps, a single one is a small part of a run.
LONG_RUN = 20
TOP_QUANTILE = 0.75
#: The least top reward is rounded down to this many digits of the rewards' range.
TOP_DIGITS = 3


class RewardSignal:
    """Arrays have a value for each rollout, and NaN where there is none to rely on."""

    def __init__(
        self,
        run: Run,
        groups: Groups,
        environment: Ints | None = None,
        places: Sequence[str] = (),
        in_time: bool = True,
    ) -> None:
        """`environment` numbers each group's, and `places` names them: `env = code`.

        Only periods that follow each other `in_time` can hold an outage.
        """
        self.run, self.groups, self.in_time = run, groups, in_time
        self.environment, self.places = environment, places

    @cached_property
    def outages(self) -> dict[str, list[Outage]]:
        """Column -> its outages, for the reward and for each component that may count in it."""
        table, weights = self.run.table, self.run.info.components
        parts = [COMPONENT_PREFIX + name for name in sorted(weights) if weights[name] != 0]
        columns = [name for name in ("reward", *parts) if self.in_time and name in table.columns]
        found = {
            name: find_outages(self.run.numbers(name), self.groups, self.environment)
            for name in columns
        }
        # A score that ends where another begins was replaced, as when the task changes.
        handovers = {self._first_scored(name) for name in columns}
        found = {
            name: [
                each for each in outages if not (np.isnan(each.value) and each.start in handovers)
            ]
            for name, outages in found.items()
        }
        return {name: outages for name, outages in found.items() if outages}

    def _first_scored(self, column: str) -> int:
        """The first step with a value, counted from 0."""
        scored = ~np.isnan(self.run.numbers(column))
        return int(self.groups.rollout_step[scored.argmax()])

    def out(self, column: str, lasting: bool = False) -> Bools:
        """The rollouts whose value an outage spoilt. One of a component spoils the total too.

        An outage that is `lasting` to the end may be the policy's doing, so it counts if asked.
        """
        whole = column in ("reward", "advantage")
        spoilt = np.zeros(self.groups.count, bool)
        for name, outages in self.outages.items():
            for outage in outages if whole or name == column else []:
                if lasting or outage.end < self.groups.steps or self._is_blip(name, outage):
                    spoilt |= outage.strikes(self.groups, self.environment)
        return spoilt[self.groups.of_rollout]

    def _is_blip(self, column: str, outage: Outage) -> bool:
        """One failed step at the end of a long run is no collapse, until a second follows it."""
        brief = outage.end - outage.start == 1 and self.groups.steps >= LONG_RUN
        return brief and outage.value < float(np.nanmax(self.run.numbers(column)))

    def graded(self, column: str) -> Floats:
        """A column as logged, but for its outages."""
        values = self.run.numbers(column)
        return np.where(self.out(column), np.nan, values) if self.outages else values

    def measure(self, column: str) -> Floats:
        """A column as it is screened for change: no outage, outlier or second scale is one."""
        spoilt = self.out(column, lasting=True) | self.scales.outlier
        return np.where(spoilt, np.nan, self.common(column))

    @cached_property
    def scales(self) -> Scales:
        return Scales.of(self.run.numbers("reward"), self.groups, self.environment)

    def scales_of(self, column: str) -> Scales:
        """Advantages and components that vary less on some prompts are not on another scale."""
        if column == "reward":
            return self.scales
        by = self.environment if self.scales.count > 1 else None
        return Scales.of(self.graded(column), self.groups, by)

    def common(self, column: str) -> Floats:
        """As `graded`, on the scale of most groups, and without outliers."""
        scales = self.scales_of(column)
        ratio = scales.ratio[scales.label[self.groups.of_rollout]]
        return np.where(scales.outlier, np.nan, self.graded(column) / ratio)

    @cached_property
    def by_scale(self) -> dict[int, tuple[Floats, Observed]]:
        """Scale -> its rewards, as a scan and the signatures both follow them."""
        label = np.where(self.scales.outlier, -1, self.scales.label[self.groups.of_rollout])
        own = (
            np.where(label == at, self.graded("reward"), np.nan) for at in range(self.scales.count)
        )
        return {
            at: (values, Observed.of(values, self.groups))
            for at, values in enumerate(own)
            if not np.isnan(values).all()
        }

    @cached_property
    def top_from(self) -> list[float]:
        """For each scale, the least top reward; infinite if none is.

        A top reward is in the best quarter of the run's rewards, with all that tie with it, and in
        the upper half of their range. The bar is rounded down, so that it can be quoted.
        """
        reward, scales = self.graded("reward"), self.scales
        usable = ~np.isnan(reward) & ~scales.outlier
        label = scales.label[self.groups.of_rollout]
        return [_least_top(reward[usable & (label == at)]) for at in range(scales.count)]

    @cached_property
    def top(self) -> Bools:
        bar = np.array(self.top_from)[self.scales.label[self.groups.of_rollout]]
        result: Bools = self.graded("reward") >= bar - 1e-6 * np.abs(np.nan_to_num(bar, posinf=0))
        return result


def groups_by(table: pl.DataFrame, period: str) -> tuple[Ints, Groups]:
    """The values of the column that tells periods apart, and the groups numbered by it."""
    of_rollout = table.select(pl.struct(*sorted({period, "step", "group_id"})).rle_id()).to_series()
    firsts = table[run_starts(of_rollout.to_numpy())]
    numbers, position = np.unique(firsts[period], return_inverse=True)
    prompt = firsts["prompt_id"].rank("dense").to_numpy().astype(np.intp) - 1
    return numbers, Groups(of_rollout.to_numpy().astype(np.int32), position, prompt)


def _least_top(rewards: Floats) -> float:
    if not len(rewards):
        return np.inf
    low, high = bounds(rewards)
    bar = max(float(np.quantile(rewards, TOP_QUANTILE, method="higher")), (low + high) / 2)
    least = rewards[rewards >= bar - 1e-6 * abs(bar)].min(initial=np.inf)
    unit = 10 ** (np.floor(np.log10(high - low)) + 1 - TOP_DIGITS)
    return float(np.floor((least + 1e-6 * abs(least)) / unit) * unit)
