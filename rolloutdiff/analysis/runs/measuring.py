"""One behaviour in one run: its test, its levels and its pay."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from rolloutdiff.analysis.core import curves
from rolloutdiff.analysis.core.context import Context, figure, known
from rolloutdiff.analysis.core.levels import Window, level_in, outer_thirds
from rolloutdiff.analysis.core.payoff import pay_of
from rolloutdiff.analysis.judge.mix import MixJudge
from rolloutdiff.analysis.judge.spread import shares_of
from rolloutdiff.analysis.results import Event
from rolloutdiff.analysis.runs.results import InRun
from rolloutdiff.analysis.screen.screening import measure_moved, screen_alone
from rolloutdiff.features.naming import is_feature
from rolloutdiff.stats.arrays import Bools, Floats, unit_ranks
from rolloutdiff.stats.changepoint import trace
from rolloutdiff.stats.likelihood import is_practical
from rolloutdiff.stats.prevalence import newcombe

#: The members of a family that are named for each run.
COMMONEST = 3


class RunMeasurer:
    """Measures any behaviour in one run."""

    def __init__(self, name: str, context: Context) -> None:
        self.name, self.context = name, context

    @cached_property
    def _mix(self) -> MixJudge:
        return MixJudge(self.context)

    def values(self, features: list[str]) -> Floats | Bools | None:
        """Who has any of the features, or the values of a measure. None if the run lacks that."""
        if is_feature(features[0]):
            return self.context.mask(features)
        return self.context.measures.get(features[0])

    def measure(
        self, features: list[str], level: float, event: Event | None = None, is_family: bool = False
    ) -> InRun:
        """It has changed if its p-value is at most `level` and the change is of practical size.

        If this run's scan found it as an `event`, it has passed a harder test, and keeps its date.
        """
        context, values = self.context, self.values(features)
        if values is None:
            return InRun(self.name)
        steps, is_mask = context.groups.steps, values.dtype == bool
        found, (before, after) = InRun(self.name), outer_thirds(steps)
        if is_mask:
            found = replace(found, reward=pay_of(context, values.astype(bool)))
        if steps >= context.config.screen.min_steps:
            filled = values if is_mask else unit_ranks(values.astype(float))
            p_value, window = screen_alone(context, filled)
            found = replace(found, changed=False, p_value=figure(p_value))
            if event or (p_value <= level and self._is_practical(features[0], values, window)):
                found, before, after = self._with_change(found, values, window, event)
        found = self._with_levels(found, values, before, after)
        if steps > 1:
            found = replace(found, series=curves.curve(context, features[0], values))
        return replace(found, commonest=self._commonest(features, after) if is_family else [])

    def _is_practical(self, lead: str, values: Floats | Bools, window: Window) -> bool:
        inside = self.context.during(*window)
        if values.dtype != bool:
            return measure_moved(self.context, lead, inside)
        levels = values[inside].mean(), values[~inside].mean()
        return bool(is_practical(*levels, self.context.config.screen))

    def _with_change(
        self, found: InRun, values: Floats | Bools, window: Window, event: Event | None
    ) -> tuple[InRun, Window, Window]:
        context, groups, shares = self.context, self.context.groups, shares_of(values)
        if event:
            onset = int(np.searchsorted(context.step_numbers, event.onset_step or 0))
            window = (onset, groups.steps) if window == (0, groups.steps) else window
        floor = context.sampling_floor if values.dtype == bool else 0.0
        course = trace(context.series(shares), window, floor)
        if event:
            mix = event.prompt_mix.verdict
            course = replace(course, onset=min(onset, course.peak[1] - 1))
        else:
            paid = found.reward is not None and found.reward.verdict == "rewarded"
            mix = self._mix.judge(shares, window, paid, None).verdict
        found = replace(
            found,
            changed={"policy": True, "prompt_mix": False, "confounded": None}[mix],
            prompts_explain=mix != "policy",
            onset_step=context.step_number(course.onset),
            shape=course.shape,
            peak=known(context.series(values).level(*course.peak)),
            reward=event.reward if event else found.reward,
        )
        last = course.last
        if course.shape == "transient":  # `after` spans at least the last fifth of the steps.
            last = max(min(last, groups.steps - groups.steps // 5), course.onset)
        return found, (0, course.onset), (last, groups.steps)

    def _with_levels(
        self, found: InRun, values: Floats | Bools, before: Window, after: Window
    ) -> InRun:
        late, late_ci = level_in(self.context, values, after)
        found = replace(found, after=late, after_ci=late_ci)
        if self.context.groups.steps == 1:
            return found
        early, early_ci = level_in(self.context, values, before)
        if early is None or late is None or early_ci is None or late_ci is None:
            return replace(found, before=early)
        low, high = newcombe(early, early_ci, late, late_ci)
        return replace(found, before=early, change_ci=(figure(low), figure(high)))

    def _commonest(self, features: list[str], window: Window) -> list[str]:
        late, index = self.context.during(*window), self.context.run.index
        counts = {name: int(late[index.carriers(name)].sum()) for name in features}
        ranked = sorted(features, key=lambda name: (-counts[name], name))
        return [name for name in ranked[:COMMONEST] if counts[name]]


def above_siblings(context: Context, measure: Floats) -> Bools:
    """A measure's carriers: the rollouts above their group's mean."""
    result: Bools = measure > context.groups.mean(measure)[context.groups.of_rollout]
    return result
