"""Steps at which a score that otherwise varies is missing, or is one constant."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, run_starts, running_total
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
#: Where only most rollouts have the constant, at most this share of those at other steps may.
RARE = 0.1
#: If it is the top score, which a passing exploit earns too, this share of rollouts must have it.
SHARE_AT_TOP = 0.9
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
    #: The share of those steps' rollouts that have the value.
    share: float = 1.0
    #: Set if it struck one environment alone. `share` is then of that one's rollouts.
    environment: int | None = None

    def covers(self, other: Outage) -> bool:
        return self.start <= other.start and other.end <= self.end

    def strikes(self, groups: Groups, environment: Ints | None = None) -> Bools:
        """Which groups are in it."""
        during = (groups.step >= self.start) & (groups.step < self.end)
        return during if self.environment is None else during & (environment == self.environment)


def find_outages(values: Floats, groups: Groups, environment: Ints | None = None) -> list[Outage]:
    """`values` has one for each rollout, NaN where it is missing. `environment` is per group."""
    whole = _in_all(values, groups)
    if environment is None:
        return whole
    own = [
        outage
        for at in np.unique(environment).tolist()
        for outage in _in_environment(values, groups, environment == at, at)
    ]
    # If the largest environment is out, so are most of the run's rollouts: name the environment.
    whole = [
        each
        for each in whole
        if each.share == 1 or sum(o.start < each.end and each.start < o.end for o in own) != 1
    ]
    own = [outage for outage in own if not any(each.covers(outage) for each in whole)]
    return sorted(whole + own, key=lambda outage: outage.start)


def _in_environment(values: Floats, groups: Groups, among: Bools, number: int) -> list[Outage]:
    steps, step = np.unique(groups.step[among], return_inverse=True)
    own = Groups(np.repeat(np.arange(len(step)), groups.size[among]), step, groups.prompt[among])
    return [
        replace(
            each, start=int(steps[each.start]), end=int(steps[each.end - 1]) + 1, environment=number
        )
        for each in _in_all(values[among[groups.of_rollout]], own)
    ]


def _in_all(values: Floats, groups: Groups) -> list[Outage]:
    # A score that begins late was added to the run, and did not fail.
    gaps = [each for each in _constants(np.isnan(values) * -1.0, groups, -1.0) if each.start]
    partial = _majorities(values, groups)
    total = [
        each for each in _constants(values, groups) if not any(p.covers(each) for p in partial)
    ]
    found = total + partial + [replace(each, value=np.nan) for each in gaps]
    return sorted(found, key=lambda outage: outage.start)


def _stretches(constant: Floats, groups: Groups) -> list[Outage]:
    """The runs of one value in `constant`, which has one for each step, or NaN."""
    bounds = np.r_[run_starts(constant), groups.steps].tolist()
    seen = running_total(groups.per_step)
    return [
        Outage(start, end, float(constant[start]))
        for start, end in pairwise(bounds)
        if not np.isnan(constant[start]) and seen[end] - seen[start] >= MIN_RECURRING
    ]


def _shares(values: Floats, groups: Groups, stretches: list[Outage]) -> dict[float, Floats]:
    """For each stretch's value, the share of each group that has it."""
    return {
        value: groups.mean(np.where(np.isnan(values), np.nan, values == value))
        for value in {stretch.value for stretch in stretches}
    }


def _constants(values: Floats, groups: Groups, only: float | None = None) -> list[Outage]:
    """Stretches in which every rollout has one value."""
    starts = run_starts(groups.rollout_step)
    low, high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    constant = np.where(low == high, low, np.nan)
    if only is not None:
        constant[constant != only] = np.nan
    if (np.isnan(low) | ~np.isnan(constant)).all():
        return []
    stretches = _stretches(constant, groups)
    shares = _shares(values, groups, stretches)
    return [
        stretch
        for stretch in stretches
        if np.delete(constant == stretch.value, np.s_[stretch.start : stretch.end]).mean()
        < HABITUAL
        and _is_abrupt(stretch, shares[stretch.value], groups, stretch.value == np.nanmax(high))
    ]


def _majorities(values: Floats, groups: Groups) -> list[Outage]:
    """Stretches in which most rollouts, but not all, have a value that is otherwise rare.

    That is what a judge gives that times out now and then. A stretch must have a start and an
    end, since a policy can come to such a value and stay there, or begin with it and improve.
    """
    by_step = np.split(values, run_starts(groups.rollout_step)[1:])
    middle = np.array([np.partition(own, len(own) // 2)[len(own) // 2] for own in by_step])
    step = groups.rollout_step
    counts, known = np.bincount(step, values == middle[step]), np.bincount(step, ~np.isnan(values))
    constant = np.where(2 * counts > known, middle, np.nan)
    stretches = [
        replace(each, share=float(counts[inside].sum() / known[inside].sum()))
        for each in _stretches(constant, groups)
        if each.start > 0 and each.start + 1 < each.end < groups.steps
        if (counts < known)[inside := slice(each.start, each.end)].any()
    ]
    shares = _shares(values, groups, stretches)
    return [
        stretch
        for stretch in stretches
        if (stretch.share >= SHARE_AT_TOP or stretch.value < np.nanmax(values))
        and _stands_out(stretch, shares[stretch.value], groups, constant != stretch.value)
    ]


def _stands_out(stretch: Outage, share: Floats, groups: Groups, sound: Bools) -> bool:
    """Whether the value is rare at the `sound` steps, and above all at those beside the stretch.

    The chance of the stretch is Chernoff's bound, with each prompt as one draw.
    """
    from scipy.special import rel_entr

    known = ~np.isnan(share)
    inside, outside = known & stretch.strikes(groups), known & sound[groups.step]
    # An outage may begin and end in the middle of a step.
    wider = replace(stretch, start=stretch.start - 1, end=stretch.end + 1)
    flanks = _flanks(wider, share, groups)
    if len(flanks) < 2 or max(each.mean() for each in (*flanks, share[outside])) > RARE:
        return False
    usual = (share[outside].sum() + 1) / (outside.sum() + 2)
    surprise = rel_entr([stretch.share, 1 - stretch.share], [usual, 1 - usual]).sum()
    others = np.where(wider.strikes(groups), np.nan, share)
    chance = groups.steps * np.exp(-_independent(inside, others, groups) * surprise)
    return bool(chance < LEVEL and not _prompts_explain(share, groups, inside, outside))


def _is_abrupt(stretch: Outage, share: Floats, groups: Groups, at_top: bool) -> bool:
    """`share` is, for each group, the share of its rollouts that have the constant."""
    known = ~np.isnan(share)
    inside, steps = known & stretch.strikes(groups), groups.step[known]
    starts, ends = steps[0] < stretch.start, steps[-1] >= stretch.end
    bar = SHARE_IF_IT_ENDS if ends else SHARE_IF_IT_LASTS
    if not starts or (at_top and not ends):
        bar = SHARE_AT_START_OR_TOP
    flanks = _flanks(stretch, share, groups)
    tied = max(((flank == 1).sum() + 1) / (len(flank) + 2) for flank in flanks)
    chance = groups.steps * tied ** _independent(inside, share, groups)
    return bool(
        chance < LEVEL
        and max(flank.mean() for flank in flanks) <= bar
        and not _prompts_explain(share, groups, inside, known & ~inside)
    )


def _flanks(stretch: Outage, share: Floats, groups: Groups) -> list[Floats]:
    """The shares of the groups just before a stretch and just after it, where there are any."""
    known = ~np.isnan(share)
    before = np.flatnonzero(known & (groups.step < stretch.start))
    after = np.flatnonzero(known & (groups.step >= stretch.end))
    return [
        share[side[np.isin(groups.step[side], groups.step[nearest])]]
        for side, nearest in ((before, before[-FLANK_GROUPS:]), (after, after[:FLANK_GROUPS]))
        if len(side)
    ]


def _independent(inside: Bools, share: Floats, groups: Groups) -> float:
    """How many independent prompts those of some groups are worth."""
    prompts = len(np.unique(groups.prompt[inside]))
    return prompts / (1 + (prompts - 1) * _likeness(share, groups))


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
