"""The smallest change that the screen could have found."""

from __future__ import annotations

from statistics import NormalDist

import numpy as np

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.stats.arrays import Floats, divide, sum_by
from rolloutdiff.stats.likelihood import deviance, group_dispersion, step_dispersion
from rolloutdiff.stats.permutation import MIN_Z, Timeline

POWER = 0.8
#: The run's own features between these prevalences show how much behaviours cling to prompts.
COMMON = (0.15, 0.85)
MAX_COMMON = 100
#: The changes that are tried: whole points of prevalence.
_CHANGES = np.arange(1, 101) / 100
_MARGIN = NormalDist().inv_cdf(POWER)


def detectable_change(context: Context) -> float | None:
    """The least change in prevalence that would be found four times in five, in whole points.

    It is for a behaviour in about half of the rollouts, where a change is hardest to see, that
    changes once, in mid-run or between the sides, and that clings to prompts as the run's common
    features do. None if not even a change from 0% to 100% would be found.
    """
    groups, settings = context.groups, context.config.screen
    least_steps = 2 if context.compared else settings.min_steps
    if groups.steps < least_steps or 1 / (settings.permutations + 1) > settings.level:
        return None
    z, error, windows = _between_sides(context) if context.compared else _over_steps(context)
    # Bonferroni's bound stands in for the permutations, most of which a quiet run never needs.
    tests = max(len(context.run.index.names), 1) * windows
    critical = max(-NormalDist().inv_cdf(max(settings.level, 1e-9) / (2 * tests)), MIN_Z)
    # Four times in five, the change that is seen is at least this.
    seen = _CHANGES - _MARGIN * error * np.sqrt(1 - _CHANGES**2)
    found = (np.interp(seen, _CHANGES, z) > critical) & (seen >= settings.min_change)
    return float(_CHANGES[found][0]) if found.any() else None


def _over_steps(context: Context) -> tuple[Floats, float, float]:
    """The screen's z for each change, a change's standard error, and the windows that it tries."""
    groups = context.groups
    count, dispersion = groups.count, usual_dispersion(context)
    gain = deviance(count * (1 + _CHANGES) / 4, count / 2, count / 2, count)
    # The screen measures the dispersion over the whole run, so a change adds to it.
    z = np.sqrt(gain / (dispersion * (1 - _CHANGES**2) + _CHANGES**2))
    return z, float(np.sqrt(dispersion / count)), len(Timeline.of(groups).starts)


def _between_sides(context: Context) -> tuple[Floats, float, float]:
    """As `_over_steps`. Shared prompts and the others each give an estimate, by its precision."""
    groups = context.groups
    samples = np.array(
        [sum_by(groups.prompt, groups.size * (groups.step == s), groups.prompts) for s in (0, 1)]
    )
    shared = samples.all(axis=0)
    pairs, own = int(shared.sum()), (samples[:, ~shared] > 0).sum(axis=1)
    # A prompt's difference has no part between prompts. Sizes are cut to the smaller one.
    paired = float(divide((0.5 / samples[:, shared].min(axis=0)).sum(), pairs, 1.0))
    unpaired, effective = usual_dispersion(context) / 4, float(divide(own.prod(), own.sum()))
    left = 1 - _CHANGES**2
    information = pairs / (paired * left + _CHANGES**2) + effective / (
        unpaired * left + _CHANGES**2 / 4
    )
    precision = pairs / paired + effective / unpaired
    return _CHANGES * np.sqrt(information), float(np.sqrt(divide(1, precision, 1e9))), 1.0


def usual_dispersion(context: Context) -> float:
    """The median over common features, or the most that there can be if none is common."""
    groups, index = context.groups, context.run.index
    prevalence = np.diff(index.indptr) / index.rollouts
    common = np.flatnonzero((prevalence >= COMMON[0]) & (prevalence <= COMMON[1]))
    if not len(common):
        return 1.0
    cells = context.cells(common[:: len(common) // MAX_COMMON + 1])
    total, squares = cells.by_feature(cells.share), cells.by_feature(cells.share**2)
    dispersion = group_dispersion(total, squares, groups.count, context.sampling_floor)
    if not context.compared:
        timeline = Timeline.of(groups)
        sums = cells.table(timeline.unit_of_group, len(timeline.groups), cells.share)
        dispersion = np.maximum(
            dispersion * groups.clumping[-1], step_dispersion(sums, timeline.groups)[-1]
        )
    return float(np.median(dispersion))
