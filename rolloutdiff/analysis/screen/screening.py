"""One pass over all features: which changed, and what the other tests need to know of each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rolloutdiff.analysis.core.blocks import in_blocks
from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.core.kinds import is_reward
from rolloutdiff.analysis.measure.behaviour import Change
from rolloutdiff.config import ScreenSettings
from rolloutdiff.stats import eprocess
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, sum_by, unit_ranks
from rolloutdiff.stats.association import Siblings
from rolloutdiff.stats.groups import Cells, Groups
from rolloutdiff.stats.likelihood import group_dispersion, is_practical
from rolloutdiff.stats.permutation import GRID, Columns, Timeline, screen
from rolloutdiff.stats.sequential import entry_steps

#: A feature with fewer independent occurrences cannot stand out from the maximum over thousands.
MIN_EVIDENCE = 7
#: The reward is why behaviours spread, so the few features that it favours are tested more
#: keenly: their z² starts at their advantage's z² less 9, up to this.
MAX_HEAD_START = 10
#: An environment is screened on its own if it has this many groups, and there a feature is
#: screened if its prevalence over the run is at least this.
MIN_ENVIRONMENT_GROUPS, MIN_ENVIRONMENT_PREVALENCE = 20, 0.02
#: A count, such as a length, changes by a practical size from this share of its mean.
MIN_RELATIVE_CHANGE = 0.1
#: A feature is common within this distance of 50%.
COMMON = 0.35
#: One test costs little, so it gets at least this many permutations.
PERMUTATIONS_ALONE = 999


class Survey(NamedTuple):
    """One entry for each feature of the index."""

    #: The step from which the sequential rule counts it, and the early-warning test.
    screened_from: Ints
    tested_from: Ints
    #: The z² of its best window; the z of its advantage over siblings, and that sum's variance.
    z2: Floats
    favour: Floats
    favour_variance: Floats
    #: The least of its prevalences over the whole run, its first tenth and its last.
    lasting: Floats
    #: Its dispersion if it is common, and otherwise NaN.
    dispersion: Floats


class _Stratum(NamedTuple):
    """Groups that are screened together: all of them, or those of one environment."""

    environment: int | None
    has: Bools
    #: A feature is screened from this prevalence.
    least: float


def screen_run(data: RunData) -> tuple[list[Change], Survey]:
    """The changes, the clearest first."""
    periods, names, settings = data.periods, data.run.index.names, data.config.screen
    timeline, strata = _timeline(data), _strata(data)
    examine = _Examine.of(data, timeline, strata)
    surveys, tested = zip(*in_blocks(data.run.index, periods.groups, examine), strict=True)
    survey = Survey(*map(np.concatenate, zip(*surveys, strict=True)))
    if len(periods) < settings.min_steps:
        return [], survey
    ranks = {name: periods.groups.mean(unit_ranks(v)) for name, v in data.measures.items()}
    labels, columns = [], []
    for stratum, *blocks in zip(strata, *tested, strict=True):
        varied = {name: means for name, means in ranks.items() if np.ptp(means[stratum.has]) > 1e-9}
        labels.append([*(names[at] for positions, _ in blocks for at in positions), *varied])
        measured = [_column(timeline, stratum, means, 0.0) for means in varied.values()]
        columns.append(Columns.join([*(own for _, own in blocks), *measured]))
    p_values = np.split(screen(columns, timeline, settings), np.cumsum(list(map(len, labels)))[:-1])
    found: dict[str, list[Change]] = {}
    for stratum, own, each, p_value in zip(strata, labels, columns, p_values, strict=True):
        practical = is_practical(each.inside, each.outside, settings)
        for at in np.flatnonzero(p_value <= settings.level).tolist():
            change = _change(own[at], p_value[at], each, at, timeline, stratum)
            values = data.measures.get(change.name)
            if practical[at] if values is None else is_sizeable(data, values, change):
                found.setdefault(change.name, []).append(change)
    return sorted(map(_widest, found.values()), key=lambda c: (-round(c.z, 4), c.name)), survey


def screen_alone(data: RunData, name: str, values: Floats | Bools) -> Change:
    """The test of one behaviour that was named in advance, whatever its outcome.

    It competes with no other feature, so no change is too weak or too small to be tested. As in
    the screen, the whole run and each environment are tested under one maximum.
    """
    periods, timeline, settings = data.periods, _timeline(data), data.config.screen
    means = periods.groups.mean(values if values.dtype == bool else unit_ranks(values * 1.0))
    strata = [stratum for stratum in _strata(data) if np.ptp(means[stratum.has]) > 1e-9]
    if not strata:
        return Change(name, 1.0, 0.0, (0, len(periods)))
    columns = [_column(timeline, each, means, periods.floor_of(values)) for each in strata]
    permutations = max(settings.permutations, PERMUTATIONS_ALONE)
    p_values = screen(columns, timeline, replace(settings, level=1.0, permutations=permutations), 0)
    changes = [
        _change(name, p_value, own, 0, timeline, stratum)
        for p_value, own, stratum in zip(p_values, columns, strata, strict=True)
    ]
    passed = [change for change in changes if change.p_value <= settings.level]
    return _widest(passed) if passed else min(changes, key=lambda change: change.p_value)


def is_sizeable(data: RunData, values: Floats | Bools, change: Change) -> bool:
    """Whether a change is large enough to matter, since a live policy always wanders."""
    settings, periods = data.config.screen, data.periods
    present = ~np.isnan(values) & periods.rollouts_in(change.within)
    inside, outside = (present & (periods.during(change.window) == way) for way in (True, False))
    if not (inside.any() and outside.any()):
        return False
    levels = float(values[inside].mean()), float(values[outside].mean())
    if values.dtype == bool:
        return bool(is_practical(*levels, settings))
    ranks = unit_ranks(np.where(present, values, np.nan))
    moved = abs(ranks[inside].mean() - ranks[outside].mean())
    if moved < settings.min_measure_change * ranks[present].std():
        return False
    if is_reward(change.name):
        return True
    if values[present].max() <= 1:
        return bool(is_practical(*levels, settings))
    return abs(levels[0] - levels[1]) >= MIN_RELATIVE_CHANGE * max(levels)


def _widest(changes: Sequence[Change]) -> Change:
    """Of one feature's changes, that of the whole run if it has one, else the clearest. It is one
    environment's only if no other shows it."""
    best = min(changes, key=lambda change: (change.within is not None, -change.z))
    p_value = min(change.p_value for change in changes)
    return replace(best, p_value=p_value, within=best.within if len(changes) == 1 else None)


def _change(
    name: str, p_value: float, columns: Columns, at: int, timeline: Timeline, stratum: _Stratum
) -> Change:
    start, end = timeline.first_step[timeline.windows[columns.window[at]]].tolist()
    return Change(name, float(p_value), columns.z2[at] ** 0.5, (start, end), stratum.environment)


def _timeline(data: RunData) -> Timeline:
    groups = data.periods.groups
    lot = (data.periods.lot[groups.prompt] * 40_503 + groups.step * 2_654_435_761) % 1_000_003
    return Timeline.of(groups, data.topics.drawn_alike, lot)


def _strata(data: RunData) -> list[_Stratum]:
    """The whole run first. A change in a small environment can be lost in it."""
    periods = data.periods
    # A rarer feature could not hold a practical prevalence for two parts of the grid.
    strata = [
        _Stratum(None, periods.groups_in(None), 2 * data.config.screen.min_rare_change / GRID)
    ]
    if periods.environment is not None:
        for at in np.flatnonzero(
            np.bincount(periods.environment) >= MIN_ENVIRONMENT_GROUPS
        ).tolist():
            strata.append(_Stratum(at, periods.groups_in(at), MIN_ENVIRONMENT_PREVALENCE))
    return strata


def _column(timeline: Timeline, stratum: _Stratum, means: Floats, floor: float) -> Columns:
    own = means * stratum.has
    by_stretch = sum_by(timeline.stretch_of_group, own, timeline.stretches)[:, None]
    by_unit = sum_by(timeline.unit_of_group, own, timeline.units)[:, None]
    return Columns.of(timeline, stratum.has, (by_stretch, by_unit, np.array([own @ own])), floor)


@dataclass(frozen=True)
class _Examine:
    """Reduces a block of features to its survey, and to the columns of each stratum."""

    groups: Groups
    timeline: Timeline
    strata: list[_Stratum]
    siblings: Siblings | None
    settings: ScreenSettings
    floor: float

    @classmethod
    def of(cls, data: RunData, timeline: Timeline, strata: list[_Stratum]) -> _Examine:
        groups, outcome = data.periods.groups, data.rewards.outcome
        judged = data.rewards.peers.are_siblings and outcome.deviation
        siblings = Siblings(groups, outcome) if judged else None
        return cls(
            groups, timeline, strata, siblings, data.config.screen, data.periods.sampling_floor
        )

    def __call__(self, first: int, cells: Cells) -> tuple[Survey, list[tuple[Ints, Columns]]]:
        groups, count = self.groups, cells.features
        step, steps = groups.step[cells.group], groups.steps
        favour: Floats = np.zeros(count)
        noise: Floats = np.zeros(count)
        tested_from: Ints = np.full(count, steps)
        if self.siblings is not None:
            gain, variance = self.siblings.sums(cells)
            noise, mixed = cells.by_feature(variance), variance > 0
            favour = divide(gain, np.sqrt(noise))
            tested_from = entry_steps(
                cells.feature[mixed], step[mixed], count, eprocess.MIN_GROUPS, steps
            )
        tested = [self._columns(cells, stratum, favour) for stratum in self.strata]
        z2, dispersion, (kept, whole) = np.zeros(count), np.full(count, np.nan), tested[0]
        level = cells.by_feature(cells.share) / groups.count
        z2[kept] = whole.z2
        dispersion[kept] = np.where(np.abs(level[kept] - 0.5) < COMMON, whole.dispersion, np.nan)
        tenth = max(1, steps // 10)
        ends = [
            cells.prevalence(groups, *window) for window in ((0, tenth), (steps - tenth, steps))
        ]
        survey = Survey(
            entry_steps(cells.feature, step, count, self.settings.min_groups, steps),
            tested_from,
            z2,
            favour,
            noise,
            np.min([level, *ends], axis=0),
            dispersion,
        )
        return survey, [(kept + first, columns) for kept, columns in tested]

    def _columns(self, cells: Cells, stratum: _Stratum, favour: Floats) -> tuple[Ints, Columns]:
        timeline, count = self.timeline, int(stratum.has.sum())
        if stratum.environment is not None:
            cells = cells.where(stratum.has[cells.group])
        total, squares = cells.by_feature(cells.share), cells.by_feature(cells.share**2)
        needed = MIN_EVIDENCE * group_dispersion(total, squares, count, self.floor)
        kept = np.minimum(total, count - total) >= np.maximum(stratum.least * count, needed)
        kept &= np.diff(cells.bounds) >= self.settings.min_groups
        by_stretch = cells.table(timeline.stretch_of_group, timeline.stretches, cells.share)[
            :, kept
        ]
        by_unit = by_stretch
        if not timeline.whole_batches:
            by_unit = cells.table(timeline.unit_of_group, timeline.units, cells.share)[:, kept]
        head_start = np.clip(np.maximum(favour[kept], 0) ** 2 - 9, 0, MAX_HEAD_START)
        sums = by_stretch, by_unit, squares[kept]
        return np.flatnonzero(kept), Columns.of(timeline, stratum.has, sums, self.floor, head_start)
