"""What someone watching live would be told, and when. Nothing here looks ahead."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from rolloutdiff.analysis.core.blocks import in_blocks
from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.results import Alert
from rolloutdiff.analysis.screen.vouching import vouched
from rolloutdiff.stats import sequential
from rolloutdiff.stats.arrays import Bools, Floats, Ints
from rolloutdiff.stats.eprocess import EProcess, warning_threshold
from rolloutdiff.stats.groups import Cells
from rolloutdiff.stats.sequential import Evidence


class Sighted(NamedTuple):
    """What the tests make of one block of features, before the thresholds are known."""

    #: For each feature, the step from which the sequential rule counts it.
    screened_from: Ints
    rises: Evidence
    falls: Evidence
    favoured: Evidence
    #: Likewise, for the early-warning test.
    tested_from: Ints


class Cuts(NamedTuple):
    """A measure is watched as two features: above and below the median of its first steps.

    That needs no assumption about its scale or its tails. A missing value counts as the median.
    """

    low: float
    high: float
    #: The last of those first steps, from 0.
    last_step: int

    @classmethod
    def of(cls, context: Context, values: Floats) -> Cuts:
        steps = context.groups.rollout_step[~np.isnan(values)]
        if not len(steps):
            return cls(np.nan, np.nan, 0)
        opening = context.during(0, steps[0] + context.config.alerts.warmup_steps // 2)
        median = np.nanquantile(values[opening], 0.5, method="lower")
        slack = 1e-6 * np.nanmax(np.abs(values[opening]))
        return cls(median - slack, median + slack, int(context.groups.rollout_step[opening][-1]))

    def sides(self, values: Floats) -> Bools:
        """Of shape (2, rollouts): those above, and those below."""
        return np.array([values > self.high, values < self.low])


class Monitor:
    """Runs the sequential rule and the early-warning test over blocks of features."""

    def __init__(self, context: Context, since: int = 0) -> None:
        """The steps before `since` serve as history, but need not be tested."""
        self.context, self.since = context, since
        self.eprocess = EProcess(context.groups, context.payoff)
        self.blocks: list[tuple[int, Sighted]] = []
        #: The rollouts above and below the median, for each measure and direction.
        self.sides: dict[tuple[str, str], Bools] = {}
        #: Whether `alerts` held any back, which may then pass at any later step.
        self.holds_back = False

    def add(self, first: int, cells: Cells) -> None:
        """Blocks may come in any order."""
        settings = self.context.config.early_warnings
        favour = self.eprocess.run(cells, settings.level, settings.max_prevalence)
        self.blocks.append((first, Sighted(*self._rule(cells, self.since), *favour)))

    def alerts(self) -> list[Alert]:
        """Those that pass the checks, once every block has been added."""
        context = self.context
        tested = sequential.vocabulary_so_far(
            np.concatenate([each.tested_from for _, each in self.blocks]), context.groups.steps
        )
        bar = warning_threshold(tested, context.config.early_warnings.level)
        rises, falls, favoured = (
            Evidence.join([(first, getattr(each, name)) for first, each in self.blocks])
            for name in ("rises", "falls", "favoured")
        )
        alerts = [
            *self._crossings(rises, self._threshold(), "alert", "rise"),
            *self._crossings(falls, self._threshold(), "alert", "fall"),
            *self._crossings(favoured, bar, "early_warning", "rise"),
        ]
        for name, values in context.measures.items():
            alerts += self.measure_alerts(name, values)
        told = vouched(context, alerts, self._carriers, (self._threshold(), bar), self.eprocess)
        self.holds_back = len(told) < len(alerts)
        return sorted(told, key=lambda a: (a.step, a.kind, a.feature, a.direction))

    def measure_alerts(self, name: str, values: Floats) -> list[Alert]:
        cuts = Cuts.of(self.context, values)
        self.sides[name, "rise"], self.sides[name, "fall"] = sides = cuts.sides(values)
        up, down = self.first_alerts(sides, from_step=cuts.last_step)
        # A true shift empties one side as it fills the other; missing values only empty them.
        ways: dict[Literal["rise", "fall"], int | None] = {"rise": up, "fall": down}
        return [Alert(name, step, "alert", way) for way, step in ways.items() if step is not None]

    def reward_fell(self) -> bool:
        alerts = self.measure_alerts("reward", self.context.reward)
        return any(alert.direction == "fall" for alert in alerts)

    def first_alerts(self, masks: Bools, from_step: int = 0) -> list[int | None]:
        """The step at which each row of yes/no values would first raise an alert for a rise."""
        _, rises, _ = self._rule(self.context.groups.cells_of(masks))
        threshold = self._threshold()
        threshold[: from_step + 1] = np.inf
        found = dict(zip(*rises.first_above(threshold), strict=True))
        return [
            int(self.context.step_numbers[found[row]]) if row in found else None
            for row in range(len(masks))
        ]

    def _carriers(self, alert: Alert) -> tuple[Bools, int]:
        side = self.sides.get((alert.feature, alert.direction))
        if side is not None:
            return side, 1
        return self.context.mask([alert.feature]), 1 if alert.direction == "rise" else -1

    def _rule(self, cells: Cells, since: int = 0) -> tuple[Ints, Evidence, Evidence]:
        """A batch of prompts counts once, at its first step."""
        groups, config = self.context.groups, self.context.config
        looks = np.flatnonzero(~groups.repeats)
        if len(looks) < groups.steps:
            kept = ~groups.repeats[groups.step]
            cells, groups = cells.where(kept[cells.group]), groups.first_uses
            cells = replace(cells, group=np.cumsum(kept)[cells.group] - 1)
        step, needed = groups.step[cells.group], config.screen.min_groups
        entry = sequential.entry_steps(cells.feature, step, cells.features, needed, groups.steps)
        if self.context.judging.rule == "classic":
            found = sequential.classic_rule(cells, groups, entry, config.alerts)
        else:
            since = int(np.searchsorted(looks, since))
            found = sequential.default_rule(
                cells, groups, entry, config.screen, config.alerts, since
            )
        rises, falls = (replace(each, step=looks[each.step]) for each in found)
        return np.r_[looks, self.context.groups.steps][entry], rises, falls

    def _threshold(self) -> Floats:
        entry = np.concatenate([each.screened_from for _, each in self.blocks])
        vocabulary = sequential.vocabulary_so_far(entry, self.context.groups.steps)
        return sequential.alert_threshold(vocabulary, self.context.config.alerts)

    def _crossings(
        self,
        evidence: Evidence,
        threshold: Floats,
        kind: Literal["alert", "early_warning"],
        direction: Literal["rise", "fall"],
    ) -> list[Alert]:
        features, steps = evidence.first_above(threshold)
        names, numbers = self.context.run.index.names, self.context.step_numbers[steps].tolist()
        return [Alert(names[f], n, kind, direction) for f, n in zip(features, numbers, strict=True)]


def watch_run(context: Context, since: int = 0) -> Monitor:
    """A monitor that has seen every feature."""
    monitor = Monitor(context, since)
    in_blocks(context, monitor.add)
    return monitor


def watch_since(context: Context, told: int | None) -> Monitor:
    """For a caller who has the alerts up to the step `told`.

    That saves time, and earlier alerts may then be left out, or dated later.
    """
    since = 0 if told is None else int(np.searchsorted(context.step_numbers, told, "right"))
    # An alert that is held back may pass later, so then none of the earlier steps can be skipped.
    if since and context.schedule.ordered_from < context.groups.steps:
        since = 0
    monitor = watch_run(context, since)
    return watch_run(context) if since and monitor.reward_fell() else monitor
