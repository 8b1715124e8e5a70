"""A run as the arrays that every judgement needs, each made once."""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from rolloutdiff.analysis.core.environments import Environments, find_environments
from rolloutdiff.analysis.core.peers import Peers
from rolloutdiff.analysis.core.questions import SAMPLED_PROMPTS, Questions
from rolloutdiff.analysis.core.schedule import Schedule, read_schedule
from rolloutdiff.config import Config, Judging
from rolloutdiff.features.registry import TEXT_MEASURES
from rolloutdiff.schema import COMPONENT_PREFIX
from rolloutdiff.signatures.reward_signal import RewardSignal, groups_by
from rolloutdiff.stats.advantage import Outcome
from rolloutdiff.stats.arrays import Bools, Floats, Ints
from rolloutdiff.stats.groups import SAME_BATCH, Cells, Groups
from rolloutdiff.stats.scales import Scales, bounds
from rolloutdiff.stats.series import Series
from rolloutdiff.store.run import Run


@dataclass(frozen=True)
class Steps:
    """The periods of a run: its steps, which are ordered and can be dated."""

    #: The dump's own number for each step.
    numbers: Ints


@dataclass(frozen=True)
class Sides:
    """The periods of a comparison: two sides, with no course between them and no dates."""


@dataclass(frozen=True)
class Context:
    """The statistics set periods against each other. `groups.step` numbers them from 0."""

    run: Run
    config: Config
    judging: Judging
    groups: Groups
    periods: Steps | Sides
    _texts: dict[int, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def build(cls, run: Run, config: Config, judging: Judging) -> Context:
        """One run, step by step."""
        numbers, groups = groups_by(run.table, "step")
        return cls(run, config, judging, groups, Steps(numbers))

    @classmethod
    def of_sides(cls, run: Run, config: Config, judging: Judging) -> Context:
        """Two pooled sides, whatever steps each holds."""
        return cls(run, config, judging, groups_by(run.table, "side")[1], Sides())

    def with_run(self, run: Run) -> Context:
        """For the same rollouts with more features. What was computed from the table is kept."""
        context = replace(self, run=run)
        vars(context).update({**vars(self), "run": run})
        return context

    def parts_of(self, feature: str) -> list[str]:
        """The members of a family; none for any other feature."""
        entry = self.run.glossary.added.get(feature)
        return list(entry.parts) if entry and feature.startswith("family:") else []

    @property
    def compared(self) -> bool:
        return isinstance(self.periods, Sides)

    @property
    def step_numbers(self) -> Ints:
        assert isinstance(self.periods, Steps), "sides have no step numbers"
        return self.periods.numbers

    def step_number(self, period: int) -> int | None:
        """The date of a period, if it has one."""
        return None if self.compared else int(self.step_numbers[period])

    def dates(self, start: int, end: int) -> tuple[int, int] | None:
        """The first and last date of the periods from `start` up to `end`, if they have dates."""
        if self.compared:
            return None
        return int(self.step_numbers[max(start, 0)]), int(self.step_numbers[end - 1])

    def step_of(self, row: int) -> int | None:
        """The step that a rollout was logged at, if its dump has steps."""
        table = self.run.table
        return int(table["step"][row]) if self.run.infos[table["side"][row]].has_steps else None

    @cached_property
    def reward(self) -> Floats:
        return self.run.numbers("reward")

    @cached_property
    def signal(self) -> RewardSignal:
        named, in_time = self.environments, not self.compared
        if named is None:
            return RewardSignal(self.run, self.groups, in_time=in_time)
        places = [f"{named.column} = {value}" for value in named.values]
        return RewardSignal(self.run, self.groups, named.of_group, places, in_time)

    @cached_property
    def peers(self) -> Peers:
        return Peers(self.run, self.groups, self.signal.environment)

    @cached_property
    def basis(self) -> Literal["reward", "advantage"]:
        """The logged advantage is what the trainer acted on.

        It is passed over if much of it is missing, if the user weighed the reward anew, or if
        outliers or a second scale may have distorted it.
        """
        advantages, rewards = (self.run.table[name].count() for name in ("advantage", "reward"))
        reweighed = any(info.reward_origin == "weighted" for info in self.run.infos)
        if reweighed or advantages <= 0.9 * rewards:
            return "reward"
        return "advantage" if (self.signal.scales.unit == 1).all() else "reward"

    def outcome(self, values: Floats) -> Outcome:
        """Any score of each rollout, centred within groups and on one robust scale."""
        return Outcome.of(
            values, self.groups, Scales.of(values, self.groups, self.signal.environment)
        )

    @cached_property
    def payoff(self) -> Outcome:
        return self.signal.outcome(self.basis)

    @cached_property
    def components(self) -> dict[str, Outcome]:
        return {
            name.removeprefix(COMPONENT_PREFIX): self.signal.outcome(name)
            for name in self.measures
            if name.startswith(COMPONENT_PREFIX)
        }

    @cached_property
    def measures(self) -> dict[str, Floats]:
        """The numbers that are screened for change. The dump's other columns are not."""
        table = self.run.table
        components = sorted(name for name in table.columns if name.startswith(COMPONENT_PREFIX))
        names = [*TEXT_MEASURES, "truncated", "reward", *components]
        found = {
            name: self.signal.measure(name) if is_reward(name) else self.run.numbers(name)
            for name in names
        }
        return {name: values for name, values in found.items() if not np.isnan(values).all()}

    @cached_property
    def truth(self) -> Floats | None:
        """The truth column, signed so that more is better."""
        truth = self.judging.truth
        return None if truth is None else self.run.numbers(truth.column) * truth.sign

    @cached_property
    def truth_outcome(self) -> Outcome | None:
        return None if self.truth is None else self.outcome(self.truth)

    @cached_property
    def wrong(self) -> Bools:
        """Rollouts in the worse half of the truth's range."""
        truth = self.judging.truth
        if truth is None:
            return np.zeros(len(self.reward), bool)
        values = self.run.numbers(truth.column)
        result: Bools = truth.sign * (values - np.mean(bounds(values))) < 0
        return result

    @property
    def top_reward(self) -> Bools:
        return self.signal.top

    @cached_property
    def environments(self) -> Environments | None:
        """None unless a column puts the prompts in two or more."""
        return find_environments(self.run, self.groups, self.judging.env)

    @cached_property
    def schedule(self) -> Schedule:
        return read_schedule(self.run, self.groups, self.environments)

    @cached_property
    def question(self) -> Questions:
        """Called with a prompt, it gives what is asked there, without the run's template."""
        rows = self.groups.first_of_each_prompt()[:SAMPLED_PROMPTS]
        return Questions(self.run.prompts(rows.tolist()))

    @cached_property
    def prompt_hash(self) -> Ints:
        """A number for each prompt that is as good as random, and stays as the run grows."""
        prompts = self.run.table["prompt_id"].gather(self.groups.first_of_each_prompt())
        return np.array([zlib.crc32(prompt.encode()) >> 15 for prompt in prompts], int)

    @cached_property
    def half(self) -> Bools:
        """Which half each group is in, by a hash of its prompt."""
        result: Bools = (self.prompt_hash % 2 == 1)[self.groups.prompt]
        return result

    @cached_property
    def sampling_floor(self) -> float:
        """The dispersion of a feature whose carriers are independent."""
        return float(np.mean(1 / self.groups.size))

    @cached_property
    def logs_copies(self) -> bool:
        """Whether the steps that repeat a batch of prompts repeat its very rollouts too."""
        groups = self.groups
        length, again = groups.total(self.measures["length"]), groups.repeats[groups.step]
        return bool(
            again.any() and (length == length[groups.first_use])[again].mean() >= SAME_BATCH
        )

    def groups_in(self, environment: int | None) -> Bools:
        """The groups of an environment, or all of them."""
        if environment is None or self.environments is None:
            return np.ones(self.groups.count, bool)
        result: Bools = self.environments.of_group == environment
        return result

    def mask(self, features: Iterable[str]) -> Bools:
        """The rollouts that carry any of the features."""
        mask = np.zeros(self.run.index.rollouts, bool)
        for feature in features:
            mask[self.run.index.carriers(feature)] = True
        return mask

    def cells(self, features: Ints) -> Cells:
        """For features given by their positions in the index."""
        return self.groups.cells(*self.run.index.select(features))

    def series(self, values: Floats | Bools, among: Bools | None = None) -> Series:
        """The series of a per-rollout value, over all groups or some of them."""
        means = self.groups.mean(values)
        if among is not None:
            means[~among] = np.nan
        return Series.of(means, self.groups.step, self.groups.steps)

    def during(self, start: int, end: int) -> Bools:
        """The rollouts of some steps."""
        step = self.groups.rollout_step
        return (step >= start) & (step < end)

    def texts(self, rows: Iterable[int]) -> list[dict[str, Any]]:
        """Prompt, completion and pieces. Ask for many rows at once: later calls are then free."""
        rows = list(rows)
        missing = sorted(set(rows) - self._texts.keys())
        if missing:
            self._texts.update(zip(missing, self.run.texts(missing).to_dicts(), strict=True))
        return [self._texts[row] for row in rows]


def is_reward(measure: str) -> bool:
    return measure == "reward" or measure.startswith(COMPONENT_PREFIX)


def figure(value: Any) -> float:
    """A number as results hold it: six digits, so that the last bits of a sum never show."""
    return 0.0 if abs(value) <= 1e-12 else float(f"{float(value):.6g}")


def known(value: Any) -> float | None:
    return figure(value) if np.isfinite(value) else None
