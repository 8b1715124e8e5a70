"""One pass over all features: live alerts, and the changes that stand in retrospect."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rolloutdiff.analysis.context import Context
from rolloutdiff.analysis.live import Monitor, blocks
from rolloutdiff.analysis.results import Alert
from rolloutdiff.stats.advantage import shuffle_z
from rolloutdiff.stats.arrays import Bools, Floats, Ints, running_total, sum_by, unit_ranks
from rolloutdiff.stats.likelihood import group_dispersion, is_practical, step_dispersion
from rolloutdiff.stats.permutation import GRID, Timeline, screen

#: A feature with fewer independent occurrences cannot stand out from the maximum over thousands.
MIN_EVIDENCE = 7
#: The reward is why behaviours spread, so the few features that it favours are tested more
#: keenly: their z² starts at their advantage's z² less 9, up to this.
MAX_HEAD_START = 10
#: Measures that run from 0 to 1, and so must move as far as a prevalence must.
SHARES = ("repetition", "truncated")


@dataclass(frozen=True)
class Shifts:
    """Features and measures that changed, each with the steps in which it differs from the rest.

    Steps are numbered from 0 and `end` is exclusive. In a comparison, every window is (1, 2).
    """

    names: list[str]
    p_value: Floats
    start: Ints
    end: Ints

    @classmethod
    def between_sides(cls, names: list[str], p_value: Floats) -> Shifts:
        return cls(names, p_value, np.full(len(names), 1), np.full(len(names), 2))


@dataclass(frozen=True)
class Screening:
    shifts: Shifts
    alerts: list[Alert]
    #: How many features were seen in enough groups.
    features: int
    #: For each feature in the index, its prevalence in the first tenth of the run and in the last.
    opening: Floats
    closing: Floats


def screen_run(context: Context) -> Screening:
    groups, settings = context.groups, context.config.screen
    judged = groups.steps >= settings.min_steps
    timeline = Timeline.of(groups)
    units, tenth = len(timeline.groups), max(1, groups.steps // 10)
    # A rarer feature could not hold a practical prevalence for two bins of the grid.
    least = 2 * settings.min_rare_change * groups.count / GRID
    monitor = Monitor(context)
    names: list[str] = []
    sums, squares, favour, opening, closing, screened = [], [], [], [], [], 0
    for first, cells in blocks(context):
        monitor.add(first, cells)
        step = groups.step[cells.group]
        opening.append(cells.by_feature(cells.share * (step < tenth)))
        closing.append(cells.by_feature(cells.share * (step >= groups.steps - tenth)))
        seen = np.bincount(cells.feature, minlength=cells.features) >= settings.min_groups
        screened += int(seen.sum())
        table = cells.table(timeline.unit_of_group, units, cells.share)
        total = table.sum(axis=0)
        square = cells.by_feature(cells.share**2)
        spread = group_dispersion(total, square, groups.count, context.sampling_floor)
        rarer_side = np.minimum(total, groups.count - total)
        kept = np.flatnonzero(seen & (rarer_side >= np.maximum(least, MIN_EVIDENCE * spread)))
        names += [context.run.index.names[first + feature] for feature in kept]
        sums.append(table[:, kept].astype(np.float32))
        squares.append(square[kept])
        favour.append(shuffle_z(cells, context.payoff)[kept])

    floor = [context.sampling_floor] * len(names)
    for name, values in context.measures.items():
        means = groups.mean(unit_ranks(values))
        if np.ptp(means) > 0:
            names.append(name)
            sums.append(sum_by(timeline.unit_of_group, means, units)[:, None].astype(np.float32))
            squares.append(np.array([means @ means]))
            favour.append(np.zeros(1))
            floor.append(1e-6)
    shifts = Shifts([], np.zeros(0), np.zeros(0, int), np.zeros(0, int))
    if judged and names:
        table = np.hstack(sums)
        total = table.sum(axis=0, dtype=float)
        dispersion = group_dispersion(total, np.concatenate(squares), groups.count, floor)
        head_start = np.clip(np.maximum(np.concatenate(favour), 0) ** 2 - 9, 0, MAX_HEAD_START)
        shifts = _shifts(context, timeline, names, table, dispersion, head_start)
    return Screening(
        shifts,
        monitor.alerts(),
        screened,
        np.concatenate(opening) / groups.per_step[:tenth].sum(),
        np.concatenate(closing) / groups.per_step[-tenth:].sum(),
    )


def _shifts(
    context: Context,
    timeline: Timeline,
    names: list[str],
    sums: Floats,
    dispersion: Floats,
    head_start: Floats,
) -> Shifts:
    jitter = [
        step_dispersion(part, timeline.groups)[-1]
        for part in np.array_split(sums, len(names) // 1000 + 1, axis=1)
    ]
    dispersion = np.maximum(dispersion, np.concatenate(jitter))
    found = screen(sums, dispersion, head_start, timeline, context.config.screen)
    names = [names[feature] for feature in found.feature]

    start, end = (np.searchsorted(timeline.first_step, side) for side in (found.start, found.end))
    total, seen = running_total(sums[:, found.feature]), running_total(timeline.groups)
    column = np.arange(len(names))
    inside, count = total[end, column] - total[start, column], seen[end] - seen[start]
    outside = (total[-1] - inside) / (seen[-1] - count)
    kept = is_practical(inside / count, outside, context.config.screen)
    for at, name in enumerate(names):
        if name in context.measures:
            window = context.during(found.start[at], found.end[at])
            kept[at] = measure_moved(context, context.measures[name], window)
    names = [name for name, keep in zip(names, kept, strict=True) if keep]
    return Shifts(names, found.p_value[kept], found.start[kept], found.end[kept])


def measure_moved(context: Context, values: Floats, inside: Bools) -> bool:
    """Whether a measure differs inside some rollouts by a practical size, judged on its ranks."""
    ranks, known = unit_ranks(values), ~np.isnan(values)
    within, outside = ranks[known & inside], ranks[known & ~inside]
    if not (len(within) and len(outside)):
        return False
    settings = context.config.screen
    if any(values is context.measures.get(name) for name in SHARES):
        return bool(
            is_practical(values[known & inside].mean(), values[known & ~inside].mean(), settings)
        )
    needed = settings.min_measure_change * ranks[known].std()
    return bool(abs(within.mean() - outside.mean()) >= needed)
