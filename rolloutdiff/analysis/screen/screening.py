"""One pass over all features: live alerts, and the changes that stand in retrospect."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rolloutdiff.analysis.core.blocks import in_blocks
from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.core.parts import in_parts
from rolloutdiff.analysis.results import Alert
from rolloutdiff.analysis.screen.live import Monitor, Sighted
from rolloutdiff.stats.advantage import shuffle_z
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, running_total, sum_by, unit_ranks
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

#: An environment is screened on its own if it has this many groups, and there a feature is
#: screened if its prevalence over the run is at least this.
MIN_ENVIRONMENT_GROUPS = 20
MIN_ENVIRONMENT_PREVALENCE = 0.02

_Named = tuple[list[str], Columns]


@dataclass(frozen=True)
class _Stratum:
    """Groups that are screened together: all of them, or those of one environment."""

    has: Bools
    #: How many it has in each unit of the timeline.
    per_unit: Ints
    #: A feature is screened from this prevalence.
    least: float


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
    #: Whether an alert is waiting to pass the checks of `vouching`.
    holds_back: bool


def screen_run(context: Context) -> Screening:
    groups, settings = context.groups, context.config.screen
    timeline, monitor = Timeline.of(groups), Monitor(context)
    strata = _strata(context, timeline)

    parts = in_parts(context, partial(_examine, timeline, strata), needs=["payoff"])
    monitor.blocks = [block for sighted, _ in parts for block in sighted]
    features, lasting, screened = zip(*(each for _, own in parts for each in own), strict=True)
    shifts = Shifts([], np.zeros(0), np.zeros(0, int), np.zeros(0, int))
    if groups.steps >= settings.min_steps:
        ranks = {name: groups.mean(unit_ranks(v)) for name, v in context.measures.items()}
        columns = [
            _joined([*blocks, *_measure_columns(context, timeline, stratum, ranks)])
            for stratum, *blocks in zip(strata, *features, strict=True)
        ]
        if any(names for names, _ in columns):
            shifts = _shifts(context, timeline, strata, columns)
    alerts = monitor.alerts()
    return Screening(shifts, alerts, sum(screened), np.concatenate(lasting), monitor.holds_back)


def _examine(
    timeline: Timeline, strata: list[_Stratum], context: Context, offset: int
) -> tuple[list[tuple[int, Sighted]], list[tuple[list[_Named], Floats, int]]]:
    """Reduces one part of the index to what the live tests and the permutations need of it."""
    monitor, needed = Monitor(context), context.config.screen.min_groups

    def examine(first: int, cells: Cells) -> tuple[list[_Named], Floats, int]:
        monitor.add(offset + first, cells)
        seen = np.diff(cells.bounds) >= needed
        columns = [_feature_columns(context, timeline, each, first, cells) for each in strata]
        return columns, _lasting(context.groups, cells), int(seen.sum())

    found = in_blocks(context, examine)
    return monitor.blocks, found


def screen_alone(context: Context, mask: Bools | Floats) -> tuple[float, tuple[int, int]]:
    """The p-value and the best window of one behaviour that was named in advance.

    It competes with no other feature, so no change is too weak or too small to be tested. As in
    the screen, the whole run and each environment are tested under one maximum.
    """
    timeline, shares = Timeline.of(context.groups), context.groups.mean(mask)
    columns = []
    for stratum in _strata(context, timeline):
        own, unit = shares[stratum.has], timeline.unit_of_group[stratum.has]
        if np.ptp(own) > 0:
            sums, squares = sum_by(unit, own, len(timeline.groups))[:, None], np.array([own @ own])
            floor = context.sampling_floor
            columns.append(_columns(context, stratum.per_unit, sums, squares, floor))
    if columns:
        found = screen(columns, timeline, replace(context.config.screen, level=1.0), min_z=0.0)
        if len(found.feature):
            return float(found.p_value[0]), (int(found.start[0]), int(found.end[0]))
    return 1.0, (0, context.groups.steps)


def _lasting(groups: Groups, cells: Cells) -> Floats:
    steps, tenth = groups.steps, max(1, groups.steps // 10)
    windows = (0, steps), (0, tenth), (steps - tenth, steps)
    result: Floats = np.min([cells.prevalence(groups, *window) for window in windows], axis=0)
    return result


def _strata(context: Context, timeline: Timeline) -> list[_Stratum]:
    """The whole run first. A change in a small environment can be lost in it."""
    # A rarer feature could not hold a practical prevalence for two bins of the grid.
    least = 2 * context.config.screen.min_rare_change / GRID
    strata = [_Stratum(np.ones(context.groups.count, bool), timeline.groups, least)]
    if context.environments is not None:
        of_group = context.environments.of_group
        for number in np.flatnonzero(np.bincount(of_group) >= MIN_ENVIRONMENT_GROUPS):
            has = of_group == number
            per_unit = np.bincount(timeline.unit_of_group[has], minlength=len(timeline.groups))
            strata.append(_Stratum(has, per_unit, MIN_ENVIRONMENT_PREVALENCE))
    return strata


def _feature_columns(
    context: Context, timeline: Timeline, stratum: _Stratum, first: int, cells: Cells
) -> _Named:
    count, floor = int(stratum.per_unit.sum()), context.sampling_floor
    if count < context.groups.count:
        cells = cells.where(stratum.has[cells.group])
    total, squares = cells.by_feature(cells.share), cells.by_feature(cells.share**2)
    needed = MIN_EVIDENCE * group_dispersion(total, squares, count, floor)
    kept = np.minimum(total, count - total) >= np.maximum(stratum.least * count, needed)
    kept &= np.diff(cells.bounds) >= context.config.screen.min_groups
    sums = cells.table(timeline.unit_of_group, len(timeline.groups), cells.share)[:, kept]
    favour = np.maximum(shuffle_z(cells, context.payoff)[kept], 0)
    columns = _columns(context, stratum.per_unit, sums, squares[kept], floor)
    head_start = np.clip(favour**2 - 9, 0, MAX_HEAD_START)
    names = [context.run.index.names[first + feature] for feature in np.flatnonzero(kept)]
    return names, replace(columns, head_start=head_start)


def _measure_columns(
    context: Context, timeline: Timeline, stratum: _Stratum, ranks: dict[str, Floats]
) -> Iterator[_Named]:
    """`ranks` has each measure's mean rank in each group."""
    for name, of_group in ranks.items():
        means, unit = of_group[stratum.has], timeline.unit_of_group[stratum.has]
        if np.ptp(means) > 1e-9:
            sums = sum_by(unit, means, len(timeline.groups))[:, None]
            yield [name], _columns(context, stratum.per_unit, sums, np.array([means @ means]), 0.0)


def _columns(
    context: Context, per_unit: Ints, sums: Floats, squares: Floats, floor: float
) -> Columns:
    groups = context.groups
    used, sizes = sums[per_unit > 0], per_unit[per_unit > 0]
    spread = group_dispersion(sums.sum(axis=0), squares, sizes.sum(), max(floor, 1e-6))
    dispersion = np.maximum(spread, step_dispersion(used, sizes)[-1])
    inflation = np.ones(len(spread))
    if groups.clumping[-1] > 1:
        # Fresh samples average their own noise away, and copies do not.
        fresh = 0.0 if context.logs_copies else floor
        uses = groups.steps / np.count_nonzero(groups.opens_batch)
        excess = clumping_excess(used, squares, sizes, fresh, groups.clumping[-1], uses)
        clumped = spread + excess[-1]
        # Where whole batches are permuted, every order is clumped alike.
        if uses > 1:
            dispersion = np.maximum(dispersion, clumped)
        inflation = np.maximum(clumped / dispersion, 1)
    return Columns(per_unit, sums.astype(np.float32), dispersion, np.zeros(len(spread)), inflation)


def _joined(parts: list[_Named]) -> _Named:
    return [name for names, _ in parts for name in names], Columns.join([c for _, c in parts])


def _shifts(
    context: Context, timeline: Timeline, strata: list[_Stratum], parts: list[_Named]
) -> Shifts:
    """A feature that passes in several strata has the window of the one where it is clearest."""
    settings = context.config.screen
    found = screen([columns for _, columns in parts], timeline, settings)
    start, end = (np.searchsorted(timeline.first_step, side) for side in (found.start, found.end))
    names = np.array([name for names, _ in parts for name in names], object)[found.feature]
    kept, first = np.zeros(len(names), bool), 0
    for stratum, (own, columns) in zip(strata, parts, strict=True):
        here = np.flatnonzero((found.feature >= first) & (found.feature < first + len(own)))
        total = running_total(columns.sums[:, found.feature[here] - first])
        seen, column = running_total(columns.groups), np.arange(len(here))
        inside = total[end[here], column] - total[start[here], column]
        count = seen[end[here]] - seen[start[here]]
        outside = divide(total[-1] - inside, seen[-1] - count)
        kept[here] = is_practical(divide(inside, count), outside, settings)
        for at in here:
            if names[at] in context.measures:
                window = context.during(found.start[at], found.end[at])
                among = stratum.has[context.groups.of_rollout]
                kept[at] = measure_moved(context, names[at], window, among)
        first += len(own)
    best = np.flatnonzero(kept)
    best = best[np.sort(np.unique(names[best], return_index=True)[1])]
    return Shifts(names[best].tolist(), found.p_value[best], found.start[best], found.end[best])


def measure_moved(context: Context, name: str, inside: Bools, among: Bools | None = None) -> bool:
    """Whether a measure differs inside some rollouts by a practical size, judged on its ranks."""
    values = context.measures[name]
    if among is not None:
        values = np.where(among, values, np.nan)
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
