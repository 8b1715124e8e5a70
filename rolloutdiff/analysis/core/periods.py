"""A run's rollouts in groups, and the groups in periods: its steps, or the sides of a
comparison."""

from __future__ import annotations

import zlib
from dataclasses import dataclass

import numpy as np

from rolloutdiff.analysis.core.environments import Environments, find_environments
from rolloutdiff.signatures.reward_signal import groups_by
from rolloutdiff.stats.arrays import Bools, Floats, Ints, Window
from rolloutdiff.stats.groups import Groups
from rolloutdiff.stats.series import Series
from rolloutdiff.store.run import Run


@dataclass(frozen=True)
class Periods:
    """`groups.step` numbers the periods from 0."""

    groups: Groups
    #: The dump's own number for each step. None for sides, which have no order in time.
    numbers: Ints | None
    #: None unless a column puts the prompts in two or more.
    environments: Environments | None
    #: A number for each prompt that is as good as random, and stays as the run grows.
    lot: Ints

    @classmethod
    def of(cls, run: Run, env: str | None = None, sides: bool = False) -> Periods:
        """`env` names the column of environments, if it is not found by its name."""
        numbers, groups = groups_by(run.table, "side" if sides else "step")
        prompts = run.table["prompt_id"].gather(groups.first_of_each_prompt())
        lot = np.array([zlib.crc32(prompt.encode()) >> 15 for prompt in prompts], int)
        return cls(groups, None if sides else numbers, find_environments(run, groups, env), lot)

    def __len__(self) -> int:
        return self.groups.steps

    @property
    def are_sides(self) -> bool:
        return self.numbers is None

    @property
    def environment(self) -> Ints | None:
        """Of each group."""
        return None if self.environments is None else self.environments.of_group

    @property
    def sampling_floor(self) -> float:
        """The dispersion of a feature that siblings have independently of each other."""
        return float(np.mean(1 / self.groups.size))

    def floor_of(self, values: Floats | Bools) -> float:
        """The least dispersion of a yes-or-no value; a number has none."""
        return self.sampling_floor if values.dtype == bool else 0.0

    def date(self, period: int) -> int | None:
        return None if self.numbers is None else int(self.numbers[period])

    def dates(self, start: int, end: int) -> tuple[int, int] | None:
        """The first and last step of the periods from `start` up to `end`; None for sides."""
        if self.numbers is None:
            return None
        return int(self.numbers[max(start, 0)]), int(self.numbers[end - 1])

    def during(self, window: Window) -> Bools:
        """The rollouts of some periods."""
        step = self.groups.rollout_step
        return (step >= window[0]) & (step < window[1])

    def groups_during(self, window: Window) -> Bools:
        return (self.groups.step >= window[0]) & (self.groups.step < window[1])

    def groups_in(self, environment: int | None) -> Bools:
        """The groups of an environment, or all of them."""
        if environment is None or self.environment is None:
            return np.ones(self.groups.count, bool)
        result: Bools = self.environment == environment
        return result

    def rollouts_in(self, environment: int | None) -> Bools:
        return self.groups_in(environment)[self.groups.of_rollout]

    def halves(self) -> list[Bools]:
        """The groups in each half of the prompts."""
        return [self.lot[self.groups.prompt] % 2 == side for side in (0, 1)]

    def series(self, values: Floats | Bools, among: Bools | None = None) -> Series:
        """The series of a per-rollout value, over all groups or some of them."""
        means = self.groups.mean(values)
        if among is not None:
            means[~among] = np.nan
        return Series.of(means, self.groups.step, len(self))
