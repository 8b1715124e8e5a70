"""A behaviour's level in some periods of a run, with its interval."""

from __future__ import annotations

import numpy as np

from rolloutdiff.analysis.core.context import Context, figure
from rolloutdiff.numbers import Interval
from rolloutdiff.stats.arrays import Bools, Floats
from rolloutdiff.stats.prevalence import korn_graubard

#: Periods, numbered from 0, with the end excluded.
Window = tuple[int, int]

CONFIDENCE, Z = 0.95, 1.96


def outer_thirds(periods: int) -> tuple[Window, Window]:
    """The first and last third, which stand for before and after where nothing changed."""
    third = max(periods // 3, 1)
    return (0, third), (periods - third, periods)


def prevalence_in(
    context: Context, mask: Bools, window: Window, among: Bools | bool = True
) -> tuple[float, Interval]:
    """The mean over groups of the share that is in `mask`. Only the groups `among` count."""
    groups = context.groups
    inside = _groups_in(context, window) & among
    shares = groups.mean(mask)[inside]
    low, high = korn_graubard(shares, groups.size[inside], groups.prompt[inside], CONFIDENCE)
    return figure(shares.mean()), (figure(low), figure(high))


def level_in(
    context: Context, values: Floats | Bools, window: Window
) -> tuple[float | None, Interval | None]:
    """A prevalence, or a measure's mean over groups. None where there are too few groups."""
    means = context.groups.mean(values)[_groups_in(context, window)]
    means = means[~np.isnan(means)]
    if not len(means):
        return None, None
    if values.dtype == bool:
        return prevalence_in(context, values.astype(bool), window)
    if len(means) == 1:
        return figure(means[0]), None
    mean, reach = means.mean(), Z * means.std(ddof=1) / np.sqrt(len(means))
    return figure(mean), (figure(mean - reach), figure(mean + reach))


def _groups_in(context: Context, window: Window) -> Bools:
    return (context.groups.step >= window[0]) & (context.groups.step < window[1])
