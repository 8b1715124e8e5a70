"""The reward, the dump's other scores and the trainer's own, each followed over the run."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.results import ScoreCourse, Stage
from rolloutdiff.config import Score
from rolloutdiff.schema import META_PREFIX, holds_numbers, own_name
from rolloutdiff.signatures.roles import role
from rolloutdiff.stats.arrays import Floats, Ints, Window, figure
from rolloutdiff.stats.scales import bounds
from rolloutdiff.stats.stages import Observed, turning_points

#: With fewer logged values, noise cannot be told from change, and each is quoted as it is.
FEW_POINTS = 30
#: Of the trainer's scores of one kind, and of the dump's other columns, so many are followed.
MAX_SCORES = 3
#: Another column is told of if it moved by this share of its standard deviation.
MIN_MOVE = 0.25


@dataclass(frozen=True)
class Followed:
    name: str
    source: Literal["dump", "metrics"]
    role: Literal["reward", "held_out", "score"]
    #: Signed so that more is better, and the step of each of its periods.
    observed: Observed
    numbers: Ints
    sign: int = 1
    #: Of each rollout; None for a trainer's metric.
    values: Floats | None = None
    scale: tuple[float, float] | None = None
    left_out: int = 0

    @property
    def is_sparse(self) -> bool:
        """Whether it is a few logged values, such as the evaluations of checkpoints."""
        return self.values is None and len(self.numbers) < FEW_POINTS

    @cached_property
    def stages(self) -> list[Window]:
        means = self.observed.series.mean
        if self.is_sparse and np.ptp(means):
            return [(at, at + 1) for at in turning_points(means)]
        return self.observed.stages

    @property
    def rose(self) -> bool:
        """Whether its last stage is better than its first."""
        first, last = (self.observed.series.level(*self.stages[at]) for at in (0, -1))
        return last > first

    def collapse(self) -> Window | None:
        """Its best stage, if it fell far from there and stayed down. A column of unknown meaning
        may be one that should fall."""
        if self.values is None or (self.role == "score" and role(self.name) != "correctness"):
            return None
        return self.observed.collapse(float(np.nanstd(self.values)), bounds(self.values)[0])

    def stage(self, window: Window) -> Stage:
        level = figure(self.sign * self.observed.series.level(*window))
        return Stage(int(self.numbers[window[0]]), int(self.numbers[window[1] - 1]), level)

    def course(self) -> ScoreCourse:
        stages = list(map(self.stage, self.stages))
        return ScoreCourse(self.name, self.source, self.role, stages, self.scale, self.left_out)


def follow_scores(
    data: RunData, metrics: pl.DataFrame | None, truth: Score | None
) -> list[Followed]:
    """The reward on each of its scales, the commonest first; the truth and any other column that
    moved; and then the trainer's reward and held-out scores."""
    found = [*_rewards(data), *_columns(data, truth)]
    if metrics is None:
        return found
    logged = metrics.filter(pl.col("value").is_finite()).sort("name", "step")
    is_truth = pl.col("name") == (truth.column if truth else "")
    held_out = logged.filter(is_truth), logged.filter(~is_truth, quantity="eval")
    for rows in (logged.filter(quantity="reward"), *held_out):
        parts = [part for part in rows.partition_by("name") if part.height > 1]
        found += [_metric(part, truth) for part in parts[:MAX_SCORES]]
    return list({(each.name, each.source, each.scale): each for each in found}.values())


def _numbers(data: RunData) -> Ints:
    numbers = data.periods.numbers
    return np.arange(len(data.periods)) if numbers is None else numbers


def _rewards(data: RunData) -> Iterator[Followed]:
    signal, groups = data.rewards.signal, data.periods.groups
    scales, logged = signal.scales, ~np.isnan(data.run.numbers("reward"))
    for at, (values, observed) in signal.by_scale.items():
        rows = (scales.label[groups.of_rollout] == at) & logged
        limits = figure(np.nanmin(values)), figure(np.nanmax(values))
        scale, left_out = limits if scales.count > 1 else None, int(np.isnan(values[rows]).sum())
        yield Followed(
            "reward", "dump", "reward", observed, _numbers(data), 1, values, scale, left_out
        )


def _columns(data: RunData, truth: Score | None) -> list[Followed]:
    """A column is a score if it runs from 0 to 1 and is not the reward under another name."""
    run, groups, skill = data.run, data.periods.groups, data.skill
    named, found = [], []
    if skill is not None and skill.is_named and truth is not None:
        observed = Observed.of(skill.values, groups)
        named = [
            Followed(
                skill.name, "dump", "held_out", observed, _numbers(data), truth.sign, skill.values
            )
        ]
    seen = [run.numbers("reward"), *([skill.values] if named and skill else [])]
    for column in run.table.iter_columns():
        if not (column.name.startswith(META_PREFIX) and holds_numbers(column) and column.count()):
            continue
        values = run.numbers(column.name)
        is_share = (
            0 <= np.nanmin(values) < np.nanmax(values) <= 1
            and column.name not in run.info.summaries
        )
        if not is_share or any(np.array_equal(values, other, equal_nan=True) for other in seen):
            continue
        seen.append(values)
        each = Followed(
            own_name(column.name),
            "dump",
            "score",
            Observed.of(values, groups),
            _numbers(data),
            1,
            values,
        )
        move = np.ptp([each.observed.series.level(*window) for window in each.stages]) / np.nanstd(
            values
        )
        if move >= MIN_MOVE:
            found.append((role(each.name) != "correctness", -round(move, 6), each.name, each))
    return named + [each for *_, each in sorted(found, key=lambda item: item[:3])[:MAX_SCORES]]


def _metric(logged: pl.DataFrame, truth: Score | None) -> Followed:
    name, (numbers, step) = (
        logged["name"][0],
        np.unique(logged["step"].to_numpy(), return_inverse=True),
    )
    is_truth = truth is not None and truth.column == name
    sign = truth.sign if truth and is_truth else 1
    observed = Observed(logged["value"].to_numpy() * sign, step, np.arange(len(step)), len(numbers))
    is_reward = logged["quantity"][0] == "reward" and not is_truth
    return Followed(name, "metrics", "reward" if is_reward else "held_out", observed, numbers, sign)
