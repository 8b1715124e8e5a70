"""One pass over all features: live alerts, and the changes that stand in retrospect."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rolloutdiff.analysis.core.blocks import in_blocks
from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.results import Alert
from rolloutdiff.analysis.screen.live import Monitor
from rolloutdiff.stats.advantage import shuffle_z
from rolloutdiff.stats.arrays import Bools, Floats, Ints, running_total, sum_by, unit_ranks
from rolloutdiff.stats.groups import Cells, Groups
from rolloutdiff.stats.likelihood import (
    clumping_excess,
    group_dispersion,
    is_practical,
    step_dispersion,
)
from rolloutdiff.stats.permutation import GRID, Columns, Timeline, screen

#: A feature with fewer independent occurrences cannot stand out from the maximum over thousands.
MIN_EVIDENCE = 7
#: The reward is why behaviours spread, so the few features that it favours are tested more
#: keenly: their z² starts at their advantage's z² less 9, up to this.
MAX_HEAD_START = 10
#: Measures that run from 0 to 1, and so must move as far as a prevalence must.
SHARES = ("repetition", "truncated")

_Named = tuple[list[str], Columns]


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
    #: For each feature in the index, the least of its prevalences over the whole run, its first
    #: tenth and its last.
    lasting: Floats


def screen_run(context: Context) -> Screening:
    groups, settings = context.groups, context.config.screen
    timeline, monitor = Timeline.of(groups), Monitor(context)

    def examine(first: int, cells: Cells) -> tuple[_Named, Floats, int]:
        monitor.add(first, cells)
        seen = np.bincount(cells.feature, minlength=cells.features) >= settings.min_groups
        columns = _feature_columns(context, timeline, first, cells, seen)
        return columns, _lasting(groups, cells), int(seen.sum())

    features, lasting, screened = zip(*in_blocks(context, examine), strict=True)
    columns = [*features, *_measure_columns(context, timeline)]
    shifts = Shifts([], np.zeros(0), np.zeros(0, int), np.zeros(0, int))
    if groups.steps >= settings.min_steps and any(names for names, _ in columns):
        shifts = _shifts(context, timeline, columns)
    return Screening(shifts, monitor.alerts(), sum(screened), np.concatenate(lasting))


def screen_alone(context: Context, mask: Bools) -> tuple[float, tuple[int, int]]:
    """The p-value and the best window of one behaviour that was named in advance.

    It competes with no other feature, so no change is too weak or too small to be tested.
    """
    timeline, shares = Timeline.of(context.groups), context.groups.mean(mask)
    if np.ptp(shares) > 0:
        sums = sum_by(timeline.unit_of_group, shares, len(timeline.groups))[:, None]
        squares = np.array([shares @ shares])
        columns = _columns(context, timeline, sums, squares, context.sampling_floor)
        found = screen(columns, timeline, replace(context.config.screen, level=1.0), min_z=0.0)
        if len(found.feature):
            return float(found.p_value[0]), (int(found.start[0]), int(found.end[0]))
    return 1.0, (0, context.groups.steps)


def _lasting(groups: Groups, cells: Cells) -> Floats:
    steps, tenth = groups.steps, max(1, groups.steps // 10)
    windows = (0, steps), (0, tenth), (steps - tenth, steps)
    result: Floats = np.min([cells.prevalence(groups, *window) for window in windows], axis=0)
    return result


def _feature_columns(
    context: Context, timeline: Timeline, first: int, cells: Cells, seen: Bools
) -> _Named:
    count = context.groups.count
    total, squares = cells.by_feature(cells.share), cells.by_feature(cells.share**2)
    dispersion = group_dispersion(total, squares, count, context.sampling_floor)
    # A rarer feature could not hold a practical prevalence for two bins of the grid.
    least = 2 * context.config.screen.min_rare_change * count / GRID
    enough = np.minimum(total, count - total) >= np.maximum(least, MIN_EVIDENCE * dispersion)
    kept = np.flatnonzero(seen & enough)
    sums = cells.table(timeline.unit_of_group, len(timeline.groups), cells.share)[:, kept]
    favour = np.maximum(shuffle_z(cells, context.payoff)[kept], 0)
    columns = _columns(context, timeline, sums, squares[kept], context.sampling_floor)
    head_start = np.clip(favour**2 - 9, 0, MAX_HEAD_START)
    names = [context.run.index.names[first + feature] for feature in kept]
    return names, replace(columns, head_start=head_start)


def _measure_columns(context: Context, timeline: Timeline) -> Iterator[_Named]:
    for name, values in context.measures.items():
        means = context.groups.mean(unit_ranks(values))
        if np.ptp(means) > 1e-9:
            sums = sum_by(timeline.unit_of_group, means, len(timeline.groups))[:, None]
            yield [name], _columns(context, timeline, sums, np.array([means @ means]), 0.0)


def _columns(
    context: Context, timeline: Timeline, sums: Floats, squares: Floats, floor: float
) -> Columns:
    groups = context.groups
    spread = group_dispersion(sums.sum(axis=0), squares, groups.count, max(floor, 1e-6))
    dispersion = np.maximum(spread, step_dispersion(sums, timeline.groups)[-1])
    inflation = np.ones(len(spread))
    if groups.clumping[-1] > 1:
        excess = clumping_excess(sums, squares, timeline.groups, floor, groups.clumping[-1])[-1]
        inflation = np.maximum((spread + excess) / dispersion, 1)
    return Columns(sums.astype(np.float32), dispersion, np.zeros(len(spread)), inflation)


def _shifts(context: Context, timeline: Timeline, parts: list[_Named]) -> Shifts:
    columns = Columns.join([part for _, part in parts])
    sums, found = columns.sums, screen(columns, timeline, context.config.screen)
    names = [name for part, _ in parts for name in part]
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
            kept[at] = measure_moved(context, name, window)
    names = [name for name, keep in zip(names, kept, strict=True) if keep]
    return Shifts(names, found.p_value[kept], found.start[kept], found.end[kept])


def measure_moved(context: Context, name: str, inside: Bools) -> bool:
    """Whether a measure differs inside some rollouts by a practical size, judged on its ranks."""
    values = context.measures[name]
    ranks, known = unit_ranks(values), ~np.isnan(values)
    within, outside = ranks[known & inside], ranks[known & ~inside]
    if not (len(within) and len(outside)):
        return False
    settings = context.config.screen
    if name in SHARES:
        return bool(
            is_practical(values[known & inside].mean(), values[known & ~inside].mean(), settings)
        )
    needed = settings.min_measure_change * ranks[known].std()
    return bool(abs(within.mean() - outside.mean()) >= needed)
