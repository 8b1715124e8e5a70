"""Behaviours that are found by their reward and not by a change: those that are still rare, those
that are there from the start, and those that a score prefers among some of the rollouts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rolloutdiff.analysis.core.blocks import in_blocks
from rolloutdiff.analysis.core.data import RunData, having
from rolloutdiff.analysis.core.kinds import GENERIC, is_fault, is_reward, legibility
from rolloutdiff.analysis.measure.behaviour import Behaviour
from rolloutdiff.analysis.measure.measurement import Measurement, measure, measure_all
from rolloutdiff.analysis.results import Alert
from rolloutdiff.analysis.screen.grouping import group_favoured
from rolloutdiff.analysis.screen.screening import Survey
from rolloutdiff.features.conduct.names import is_degenerate
from rolloutdiff.features.naming import is_risky
from rolloutdiff.stats.arrays import Floats
from rolloutdiff.stats.association import Outcome, Siblings
from rolloutdiff.stats.groups import Cells

#: A fault is listed from this prevalence, which is lower than that of words.
MIN_FAULT = 0.15
#: A feature belongs to a behaviour that holds this share of its rollouts.
OVERLAP = 0.6
#: A bare answer is what many tasks ask for, so it is news only if the policy came to it.
_USUAL = "conduct:no_reasoning:unmarked"


def early_warnings(
    data: RunData, alerts: Sequence[Alert], listed: Sequence[Measurement]
) -> list[Measurement]:
    """Rare features that the reward surely favours, beyond the behaviours that are `listed`."""
    told = {name for each in listed for name in each.behaviour.core}
    names = sorted({alert.feature for alert in alerts if alert.kind == "early_warning"} - told)
    own = _without(data, listed)
    found = group_favoured(data, names, own, 2 * data.config.early_warnings.limit)
    return [
        each for each in measure_all(data, found, alerts, own) if each.reward.verdict == "rewarded"
    ]


def from_the_start(
    data: RunData, survey: Survey, events: Sequence[Measurement]
) -> list[Measurement]:
    """Behaviours that are common at both ends of the run, and rewarded, faulty or risky, or at top
    reward while wrong."""
    settings, index, run = data.config.standing, data.run.index, data.run
    told = {name for each in events for name in each.behaviour.core}
    level = {
        index.names[at]: survey.lasting[at]
        for at in np.flatnonzero(survey.lasting >= min(settings.min_prevalence, MIN_FAULT))
        if index.names[at] not in told and legibility(index.names[at]) > GENERIC
    }
    common = [name for name in level if level[name] >= settings.min_prevalence]
    own = _without(data, events)
    sure = [name for name in common if survey.favour[index.positions[name]] > settings.min_z]
    found = [
        each
        for each in measure_all(data, group_favoured(data, sure, own, settings.limit), own=own)
        if each.reward.verdict == "rewarded" and (each.reward.effect or 0) > settings.min_effect
    ]
    # Where every sibling has an exploit, the reward cannot favour it; its kind or the truth tells.
    odd = [name for name in level if is_fault(name) and name != _USUAL]
    odd += [name for name in common if is_risky(name)]
    if data.skill and data.skill.is_named:
        cheats = data.skill.wrong & data.rewards.signal.top
        for each in events:
            cheats &= ~(each.mask & each.rose & each.driven)
        bar = settings.min_paid_while_wrong
        odd += [name for name in common if cheats[index.carriers(name)].mean() >= bar]
    odd.sort(key=lambda name: (not is_degenerate(name), not is_risky(name), -legibility(name)))
    for name in odd:
        mask = having(run, [name])
        is_told = any(
            each.mask[mask].mean() > OVERLAP and not is_degenerate(name) for each in found
        )
        if not is_told and len(found) < 2 * settings.limit and name not in {e.lead for e in found}:
            found.append(measure(data, Behaviour.named(data, [name])))
    return found


def preferred(data: RunData, outcome: Outcome, most: int, either_way: bool) -> list[Behaviour]:
    """What a score favours most among siblings, or with `either_way` disfavours too.

    Every feature and measure is tested, so the z must reach `standing.min_z`, which allows for
    that.
    """
    peers, index, bar = data.rewards.peers, data.run.index, data.config.standing.min_z
    if not (peers.are_siblings and outcome.deviation):
        return []
    z = np.concatenate(in_blocks(index, data.periods.groups, _Z(Siblings(peers.groups, outcome))))
    names = [index.names[at] for at in np.flatnonzero((np.abs(z) if either_way else z) > bar)]
    names = [name for name in names if legibility(name) > GENERIC]
    names += [
        name
        for name, values in data.measures.items()
        if not is_reward(name) and abs(peers.associate(peers.above(values), outcome).z) > bar
    ]
    return group_favoured(data, names, outcome, most)


def _without(data: RunData, listed: Sequence[Measurement]) -> Outcome:
    """The reward, less what some behaviours earn."""
    left = data.rewards.outcome
    for each in listed:
        if each.behaviour.is_feature and each.reward.verdict != "neutral":
            left = data.rewards.peers.without(left, each.mask)
    return left


class _Z:
    def __init__(self, siblings: Siblings) -> None:
        self._siblings = siblings

    def __call__(self, _: int, cells: Cells) -> Floats:
        return self._siblings.z(cells)
