"""Steps at which a score that otherwise varies is missing, or one constant, for every rollout."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from rolloutdiff.stats.arrays import Bools, Floats, divide, run_starts, running_total
from rolloutdiff.stats.groups import Groups
from rolloutdiff.stats.series import Series

#: The steps beside a stretch are taken until they hold this many groups.
FLANK_GROUPS = 16
#: The chance that groups like those beside a stretch would give one anywhere in the run.
LEVEL = 1e-4
#: The most that the constant's share of the rollouts beside a stretch may be. A policy can get to
#: a constant by itself, but by degrees, so the bar is lowest where it is likeliest to be the cause.
SHARE_IF_IT_ENDS, SHARE_IF_IT_LASTS, SHARE_AT_START_OR_TOP = 0.9, 0.75, 0.1
#: A constant is the run's habit if this share of the other steps have it too.
HABITUAL = 0.25
#: The prompts explain it if this many recur elsewhere, and get the constant there this often.
MIN_RECURRING, SAME_ELSEWHERE = 5, 0.8
#: Batches may keep to a topic for about this many steps.
TOPIC_STEPS = 6
#: Steps are alike within themselves only if they vary by over this many times chance.
NOISE_ALLOWANCE = 1.5


@dataclass(frozen=True)
class Outage:
    """Steps are numbered from 0, and `end` is exclusive."""

    start: int
    end: int
    #: NaN if the score is missing.
    value: float


def find_outages(values: Floats, groups: Groups) -> list[Outage]:
    """`values` has one for each rollout, NaN where it is missing."""
    # A score that begins late was added to the run, and did not fail.
    gaps = [each for each in _constants(np.isnan(values) * -1.0, groups, -1.0) if each.start]
    found = _constants(values, groups) + [replace(each, value=np.nan) for each in gaps]
    return sorted(found, key=lambda outage: outage.start)


def _constants(values: Floats, groups: Groups, only: float | None = None) -> list[Outage]:
    starts = run_starts(groups.rollout_step)
    low, high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    constant = np.where(low == high, low, np.nan)
    if only is not None:
        constant[constant != only] = np.nan
    if (np.isnan(low) | ~np.isnan(constant)).all():
        return []
    bounds = np.r_[run_starts(constant), groups.steps].tolist()
    seen = running_total(groups.per_step)
    stretches = [
        Outage(start, end, float(constant[start]))
        for start, end in pairwise(bounds)
        if not np.isnan(constant[start]) and seen[end] - seen[start] >= MIN_RECURRING
    ]
    shares = {
        value: groups.mean(np.where(np.isnan(values), np.nan, values == value))
        for value in {stretch.value for stretch in stretches}
    }
    return [
        stretch
        for stretch in stretches
        if np.delete(constant == stretch.value, np.s_[stretch.start : stretch.end]).mean()
        < HABITUAL
        and _is_abrupt(stretch, shares[stretch.value], groups, stretch.value == np.nanmax(high))
    ]


def _is_abrupt(stretch: Outage, share: Floats, groups: Groups, at_top: bool) -> bool:
    """`share` is, for each group, the share of its rollouts that have the constant."""
    known = ~np.isnan(share)
    inside = known & (groups.step >= stretch.start) & (groups.step < stretch.end)
    before = np.flatnonzero(known & (groups.step < stretch.start))
    after = np.flatnonzero(known & (groups.step >= stretch.end))
    flanks = [
        share[side[np.isin(groups.step[side], groups.step[nearest])]]
        for side, nearest in ((before, before[-FLANK_GROUPS:]), (after, after[:FLANK_GROUPS]))
        if len(side)
    ]
    bar = SHARE_IF_IT_ENDS if len(after) else SHARE_IF_IT_LASTS
    if not len(before) or (at_top and not len(after)):
        bar = SHARE_AT_START_OR_TOP
    tied = max(((flank == 1).sum() + 1) / (len(flank) + 2) for flank in flanks)
    prompts = len(np.unique(groups.prompt[inside]))
    independent = prompts / (1 + (prompts - 1) * _likeness(share, groups))
    chance = groups.steps * tied**independent
    return bool(
        chance < LEVEL
        and max(flank.mean() for flank in flanks) <= bar
        and not _prompts_explain(share, groups, inside, known & ~inside)
    )


def _likeness(share: Floats, groups: Groups) -> float:
    """The correlation between the groups of a step, as when each batch has a topic of its own.

    Steps that are all constant are left out, and steps are set against those `TOPIC_STEPS` later.
    """
    series = Series.of(share, groups.step, groups.steps)
    used = (series.groups > 1) & (series.total < series.groups)
    count, means = series.groups[used], series.mean[used]
    if len(means) < 2 * TOPIC_STEPS:
        return 0.0
    within = (series.squares[used] - count * means**2).sum() / (count - 1).sum()
    between = np.mean((means[TOPIC_STEPS:] - means[:-TOPIC_STEPS]) ** 2) / 2
    excess = max(between - NOISE_ALLOWANCE * within * np.mean(1 / count), 0.0)
    return float(divide(excess, excess + within))


def _prompts_explain(share: Floats, groups: Groups, inside: Bools, outside: Bools) -> bool:
    again = outside & np.isin(groups.prompt, groups.prompt[inside])
    recurring = len(np.unique(groups.prompt[again]))
    same = divide((share[again] == 1).sum(), again.sum())
    return bool(recurring >= MIN_RECURRING and same >= SAME_ELSEWHERE)
