"""Live alerts get the checks that events have, from the steps up to their own.

While prompts are drawn alike, a change in the text is the policy's. Once they are in some order, an
alert is held back until the change shows on the same prompts, or within environments whose prompts
are drawn alike, or until it is a rise from rarity that the reward surely pays for.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from rolloutdiff.analysis.core.context import Context, is_reward
from rolloutdiff.analysis.results import Alert
from rolloutdiff.stats.arrays import Bools, Floats, Ints
from rolloutdiff.stats.eprocess import EProcess
from rolloutdiff.stats.groups import Cells
from rolloutdiff.stats.sequential import stratified_z2

#: Groups times alerts that are checked at once.
_BLOCK = 1_000_000


def doubted_from(context: Context, alerts: Sequence[Alert]) -> int:
    """The first step, from 0, whose alerts the prompts could explain.

    Prompts can get harder without their words showing it, so they are also in doubt once the
    reward has fallen before anything else changed.
    """
    first = context.schedule.ordered_from
    changes = [alert for alert in alerts if alert.kind == "alert"]
    fell = [a.step for a in changes if a.feature == "reward" and a.direction == "fall"]
    if fell and all(a.step > fell[0] for a in changes if not is_reward(a.feature)):
        first = min(first, int(np.searchsorted(context.step_numbers, fell[0])))
    return first


def vouched(
    context: Context,
    alerts: Sequence[Alert],
    carriers: Callable[[Alert], tuple[Bools, int]],
    bars: tuple[Floats, Floats],
    pay: EProcess,
) -> list[Alert]:
    """The alerts to tell of, each at the step at which it passed.

    `carriers` gives an alert's rollouts, and 1 if they became commoner or -1 if rarer. `bars` are
    the thresholds of alerts and of early warnings at each step.
    """
    if not any(alert.kind == "alert" for alert in alerts):
        return list(alerts)
    groups, numbers = context.groups, context.step_numbers
    doubted = np.r_[numbers, np.inf][doubted_from(context, alerts)]
    held = [alert for alert in alerts if alert.kind == "alert" and alert.step >= doubted]
    told = [alert for alert in alerts if alert.kind != "alert" or alert.step < doubted]
    size = max(_BLOCK // groups.count, 1)
    for block in (held[at : at + size] for at in range(0, len(held), size)):
        masks, signs = zip(*map(carriers, block), strict=True)
        cells = groups.cells_of(np.array(masks))
        shares = cells.table(np.arange(groups.count), groups.count, cells.share) * signs
        passes = _on_like_prompts(context, shares) > bars[0][:, None]
        paid = _paid_from(context, cells, pay, bars[1])
        for at, alert in enumerate(block):
            if signs[at] > 0 and alert.feature not in context.measures:
                passes[paid[at] :, at] = True
            later = numbers[passes[:, at] & (numbers >= alert.step)]
            if len(later):
                told.append(replace(alert, step=int(later[0])))
    return told


def _on_like_prompts(context: Context, shares: Floats) -> Floats:
    """Of shape (steps, alerts): the z² of a rise within prompts, or within steady environments."""
    groups, environments = context.groups, context.environments
    used = ~groups.repeats[groups.step]
    jump = np.sqrt(context.sampling_floor)
    z2 = stratified_z2(shares[used], groups.prompt[used], groups.step[used], groups.steps, jump)
    if environments is not None:
        own = environments.of_group
        used = used & (groups.step < context.schedule.by_environment[own])
        within = stratified_z2(shares[used], own[used], groups.step[used], groups.steps, 1.0)
        z2 = np.maximum(z2, within)
    return z2


def _paid_from(context: Context, cells: Cells, pay: EProcess, bar: Floats) -> Ints:
    """For each feature that starts rare, the step from which the reward has surely favoured it."""
    groups, config = context.groups, context.config
    evidence, _ = pay.run(cells, config.early_warnings.level, max_prevalence=np.inf)
    feature, step = evidence.first_above(bar)
    first = np.full(cells.features, groups.steps)
    first[feature] = step
    rare = cells.prevalence(groups, 0, config.alerts.warmup_steps // 2) < config.events.rare_start
    return np.where(rare, first, groups.steps)
