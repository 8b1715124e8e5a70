"""Gathers the evidence on each behaviour: its course, its reward, its prompts and its dates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rolloutdiff.analysis.core import curves
from rolloutdiff.analysis.core.blocks import in_blocks
from rolloutdiff.analysis.core.context import Context, figure, is_reward, known
from rolloutdiff.analysis.core.payoff import is_likely, payoff_without
from rolloutdiff.analysis.group.behaviours import Behaviour
from rolloutdiff.analysis.judge.collapse import mark_collapse
from rolloutdiff.analysis.judge.concentration import Places
from rolloutdiff.analysis.judge.evidence import Evidence
from rolloutdiff.analysis.judge.mix import MixJudge
from rolloutdiff.analysis.judge.ranking import RISKY_Z
from rolloutdiff.analysis.judge.rewards import Carriers
from rolloutdiff.analysis.judge.spread import only_within, shares_of, spread_of
from rolloutdiff.analysis.results import (
    Alert,
    BeforeAfter,
    Member,
    PromptMix,
    RewardEvidence,
)
from rolloutdiff.features.naming import is_risky
from rolloutdiff.stats.arrays import Bools, Floats
from rolloutdiff.stats.changepoint import Course, trace
from rolloutdiff.stats.groups import Cells
from rolloutdiff.stats.replication import replicates
from rolloutdiff.stats.series import Series


def judge_behaviours(
    context: Context,
    behaviours: Sequence[Behaviour],
    alerts: Sequence[Alert] = (),
    truth_metric: Series | None = None,
) -> list[Evidence]:
    """Paid behaviours come first, the strongest first.

    `alerts` date them. `truth_metric` is a truth that is known only step by step.
    """
    judge = Judge(context, alerts, truth_metric)
    judge.mix.suspect_difficulty([(b.values, b.window) for b in behaviours if b.lead == "reward"])
    if context.peers.kind == "same_step":
        behaviours = sorted(behaviours, key=lambda each: -_strength(context, each))
    found = [judge.evidence(behaviour) for behaviour in behaviours]
    # That reward rose is what the dashboard already shows; it is no behaviour.
    found = [each for each in found if not (is_reward(each.behaviour.lead) and each.rose)]
    return mark_collapse(context, judge.mix, found)


def _strength(context: Context, behaviour: Behaviour) -> float:
    return abs(round(float(context.peers.compare(behaviour.mask, context.payoff).strength[0]), 6))


class Judge:
    """Gathers the evidence on one behaviour after another."""

    def __init__(
        self, context: Context, alerts: Sequence[Alert], truth_metric: Series | None
    ) -> None:
        self.context, self.truth_metric = context, truth_metric
        #: The payoff, less what the paid behaviours so far earn. They come first, strongest first.
        self.unexplained = context.payoff
        self.mix, self.places = MixJudge(context), Places(context)
        self.dates: dict[tuple[str, str, str], int] = {
            (a.feature, a.kind, a.direction): a.step for a in alerts
        }

    def evidence(self, behaviour: Behaviour) -> Evidence:
        context, steps = self.context, self.context.groups.steps
        is_feature, shares = behaviour.measure is None, shares_of(behaviour.values)
        within = only_within(context, behaviour.values, behaviour.window)
        among = context.groups_in(within)
        floor = context.sampling_floor if is_feature else 0.0
        series = context.series(shares, among)
        course = trace(series, behaviour.window, floor)
        spread = spread_of(context, behaviour.values, behaviour.mask, course)
        course = spread.course or course
        mask = behaviour.mask & among[context.groups.of_rollout]
        levels = series if is_feature else context.series(behaviour.values, among)
        halves = [context.series(shares, among & (context.half == side)) for side in (False, True)]
        # The reward is measured while the behaviour spreads, and from a little before.
        spread_end = course.peak[1] if course.shape == "transient" else steps
        spreading = course.onset - max(10, steps // 10), spread_end
        carriers = Carriers(context, mask, spreading, self.unexplained, sign=course.sign)
        if behaviour.paid or (context.peers.kind == "same_step" and is_feature and carriers.driven):
            self.unexplained = payoff_without(context, [mask], self.unexplained)
        reward = carriers.reward()
        if is_reward(behaviour.lead):
            reward = RewardEvidence("unknown", None, context.basis)
        common = (course.onset, course.end) if course.sign > 0 else (0, course.onset)
        rare = series.level(0, course.onset) < context.config.early_warnings.max_prevalence
        members = _with_levels(context, behaviour.members, course, among)
        behaviour = replace(behaviour, members=members, mask=mask)
        return Evidence(
            behaviour=behaviour,
            course=course,
            before=figure(levels.level(0, course.onset)),
            peak=figure(levels.level(*course.peak)),
            after=figure(levels.level(course.last, steps)),
            size=abs(series.level(*course.peak) - series.level(0, course.onset)),
            breadth=self._breadth(mask, common),
            alert_step=self._first(behaviour, "alert", course),
            warning_step=self._first(behaviour, "early_warning", course) if rare else None,
            replicated=replicates(halves, course, floor),
            gamed=None if is_reward(behaviour.lead) else self._gamed(carriers, course),
            risky=any(map(is_risky, behaviour.core)),
            top_reward_share=self._top_reward_share(mask, course)
            if is_feature
            else BeforeAfter(None, None),
            reward=reward,
            truth=carriers.truth() if is_feature else None,
            prompt_mix=self._prompt_mix(behaviour, shares, reward, within),
            spread=spread,
            within=within,
            concentrated_in=self.places.of(mask, common) if is_feature else [],
        )

    def _prompt_mix(
        self,
        behaviour: Behaviour,
        shares: Floats | Bools,
        reward: RewardEvidence,
        within: int | None,
    ) -> PromptMix:
        if is_reward(behaviour.lead):
            return self.mix.judge_score(shares, behaviour.window, within)
        paid = reward.verdict == "rewarded" or bool(is_likely(reward.z or 0, reward.effect or 0))
        paid |= any(map(is_risky, behaviour.core)) and (reward.z or 0) > RISKY_Z
        return self.mix.judge(shares, behaviour.window, paid, within)

    def _first(self, behaviour: Behaviour, kind: str, course: Course) -> int | None:
        """The step of its first alert or warning. A related feature's alert counts only from the
        behaviour's onset."""
        if not self.dates:
            return None
        way = "rise" if course.sign > 0 else "fall"
        begun = self.context.step_numbers[course.onset] if kind == "alert" else -np.inf
        found = [(m.role, self.dates.get((m.name, kind, way))) for m in behaviour.members]
        return min(
            (
                step
                for role, step in found
                if step is not None
                and (role == "defining" or (role == "related" and step >= begun))
            ),
            default=None,
        )

    def _gamed(self, carriers: Carriers, course: Course) -> bool | None:
        if self.truth_metric is None:
            return carriers.gamed()
        return carriers.gamed_over(course, self.truth_metric)

    def _top_reward_share(self, mask: Bools, course: Course) -> BeforeAfter:
        context = self.context
        periods = context.during(0, course.onset), context.during(course.last, context.groups.steps)
        return BeforeAfter(*(curves.top_reward_share(context, mask, p) for p in periods))

    def _breadth(self, mask: Bools, steps: tuple[int, int]) -> float:
        groups, during = self.context.groups, self.context.during(*steps)
        prompt = groups.prompt[groups.of_rollout]
        showing, used = (np.count_nonzero(np.bincount(prompt[m])) for m in (mask & during, during))
        return float(showing / used)


def _with_levels(
    context: Context, members: list[Member], course: Course, among: Bools
) -> list[Member]:
    """Each member's level over the event's own baseline and peak, `among` some groups."""
    index, groups = context.run.index, context.groups
    windows = (0, course.onset), course.peak
    levels = {
        m.name: [
            context.series(context.measures[m.name], among).level(*window) for window in windows
        ]
        for m in members
        if m.name in context.measures
    }
    features = np.array([index.positions[m.name] for m in members if m.name not in levels], int)

    def measure(first: int, cells: Cells) -> None:
        found = zip(*(cells.prevalence(groups, *window, among) for window in windows), strict=True)
        levels.update(
            zip((index.names[f] for f in features[first:]), map(list, found), strict=False)
        )

    in_blocks(context, measure, features)
    result = []
    for member in members:
        before, after = levels[member.name]
        contrary = member.role == "related" and (after - before) * course.sign < 0
        result.append(
            Member(
                member.name, known(before), known(after), "side_effect" if contrary else member.role
            )
        )
    return result
