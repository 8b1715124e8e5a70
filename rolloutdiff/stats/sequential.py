"""Rules that date an alert using only the steps up to it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from rolloutdiff.config import AlertSettings, ScreenSettings
from rolloutdiff.stats.arrays import Floats, Ints, divide, run_starts, running_total, sum_by
from rolloutdiff.stats.bursts import may_alert
from rolloutdiff.stats.groups import Cells, Groups
from rolloutdiff.stats.likelihood import (
    clumping_excess,
    deviance,
    group_dispersion,
    is_practical,
    least_practical,
    step_dispersion,
)
from rolloutdiff.stats.series import Series

WINDOWS = (2, 4, 8, 16, 32, 64, 128)
MIN_VOCABULARY = 100
#: A word counts from the prompt that is this many-th to have it.
MIN_OCCURRENCES = 4
#: A feature with fewer cells than one in this many steps is first tried by `may_alert`.
SPARSE = 8
#: Steps times features that are tested at once.
_BLOCK = 300_000
#: Room for the rounding of 32-bit floats.
_SLACK = 0.9


@dataclass(frozen=True)
class Evidence:
    """Steps at which a feature's statistic was high enough that it might cross its threshold.

    A threshold depends on the size of the whole vocabulary, so it is applied after every block of
    features has been seen.
    """

    feature: Ints
    step: Ints
    value: Floats

    @classmethod
    def join(cls, blocks: Sequence[tuple[int, Evidence]]) -> Evidence:
        """From blocks, each with the number of its first feature."""
        return cls(
            np.concatenate([block.feature + first for first, block in blocks]),
            np.concatenate([block.step for _, block in blocks]),
            np.concatenate([block.value for _, block in blocks]),
        )

    def first_above(self, threshold: Floats) -> tuple[Ints, Ints]:
        """The features that ever exceed the step's threshold, and when each first does."""
        above = self.value > threshold[self.step]
        feature, step = self.feature[above], self.step[above]
        order = np.lexsort((step, feature))
        first = order[run_starts(feature[order])]
        return feature[first], step[first]


def entry_steps(feature: Ints, step: Ints, features: int, needed: int, never: int) -> Ints:
    """The step of each feature's `needed`-th cell, or `never`. Cells are sorted."""
    bounds = np.searchsorted(feature, np.arange(features + 1))
    reached = np.diff(bounds) >= needed
    entry = np.full(features, never)
    entry[reached] = step[bounds[:-1][reached] + needed - 1]
    return entry


def vocabulary_so_far(entry: Ints, steps: int) -> Ints:
    """How many features have entered by each step, and at least `MIN_VOCABULARY`."""
    return np.maximum(np.cumsum(np.bincount(entry, minlength=steps)[:steps]), MIN_VOCABULARY)


def alert_threshold(vocabulary: Ints, settings: AlertSettings) -> Floats:
    """The z² to exceed at each step. It grows with the features screened and the looks taken."""
    looks = np.arange(1, len(vocabulary) + 1)
    result: Floats = (
        2 * np.log(vocabulary) + settings.margin + 4 * np.log(np.maximum(1, looks / 200))
    )
    return result


def default_rule(
    cells: Cells,
    groups: Groups,
    entry: Ints,
    screen: ScreenSettings,
    settings: AlertSettings,
    since: int = 0,
) -> tuple[Evidence, Evidence]:
    """Compare the last 2, 4, ... 128 steps with all earlier ones. Gives rises, then falls.

    Steps before `since` are not tested.
    """
    tested, sparse_cells = entry < groups.steps, np.diff(cells.bounds) * SPARSE < groups.steps
    if (tested & sparse_cells).any():
        tested[sparse_cells] &= may_alert(
            cells.of_features(sparse_cells),
            groups,
            entry[sparse_cells],
            WINDOWS,
            settings.warmup_steps // 2,
            min(screen.min_change, screen.min_rare_change),
            alert_threshold(np.array([MIN_VOCABULARY]), settings)[0],
        )
    rule = partial(_default_rule, groups, screen, settings, since)
    # Leaving features out costs a copy of the cells, which pays only if it spares much table.
    if np.count_nonzero(~tested) * groups.steps < len(cells.group):
        return _in_tables(rule, cells, entry, groups.steps)
    kept = np.flatnonzero(tested)
    rises, falls = _in_tables(rule, cells.of_features(tested), entry[kept], groups.steps)
    return replace(rises, feature=kept[rises.feature]), replace(falls, feature=kept[falls.feature])


def _in_tables(
    rule: Callable[[Cells, Ints], tuple[Evidence, Evidence]], cells: Cells, entry: Ints, steps: int
) -> tuple[Evidence, Evidence]:
    """Apply a rule to so few features at a time that their tables of steps stay small."""
    size = max(_BLOCK // steps, 1)
    firsts = range(0, max(cells.features, 1), size)
    found = [
        rule(cells.between(first, min(first + size, cells.features)), entry[first : first + size])
        for first in firsts
    ]
    rises, falls = (list(zip(firsts, way, strict=True)) for way in zip(*found, strict=True))
    return Evidence.join(rises), Evidence.join(falls)


def _default_rule(
    groups: Groups,
    screen: ScreenSettings,
    settings: AlertSettings,
    since: int,
    cells: Cells,
    entry: Ints,
) -> tuple[Evidence, Evidence]:
    steps = groups.steps
    lowest = alert_threshold(np.full(steps, MIN_VOCABULARY), settings)
    sums = cells.table(groups.step, steps, cells.share)
    total = running_total(sums)
    squares = total  # as long as every share is 1
    if (cells.share < 1).any():
        squares = running_total(cells.table(groups.step, steps, cells.share**2))
    seen = running_total(groups.per_step)
    floor = divide(running_total(sum_by(groups.step, 1 / groups.size, steps)), seen)

    end, feature, start = _promising_windows(
        total, squares, seen, floor, lowest[0], settings.warmup_steps, since, screen
    )
    whole, before = total[end, feature], total[start, feature]
    now, earlier = (whole - before) / (seen[end] - seen[start]), before / seen[start]
    kept = np.flatnonzero((end > entry[feature]) & is_practical(now, earlier, screen))
    end, feature, start, whole = end[kept], feature[kept], start[kept], whole[kept]
    rising, count, step = (now > earlier)[kept], seen[end], end - 1
    spread = group_dispersion(whole, squares[end, feature], count, floor[end])
    gain = deviance(whole - before[kept], count - seen[start], whole, count)
    kept = np.flatnonzero(gain > lowest[step] * spread)

    feature, step, rising = feature[kept], step[kept], rising[kept]
    present, column = np.unique(feature, return_inverse=True)
    jitter = step_dispersion(sums[:, present], groups.per_step)[step, column]
    spread = spread[kept]
    if (groups.clumping > 1).any():
        own = sums[:, present], squares[1:, present]
        excess = clumping_excess(*own, groups.per_step, floor[1:, None], groups.clumping[:, None])
        spread += excess[step, column]
    value = over_noise(gain[kept], spread, jitter, step)
    rises, falls = (_records(feature[way], step[way], value[way]) for way in (rising, ~rising))
    return rises, falls


def over_noise(gain: Floats, spread: Floats, jitter: Floats, step: Ints | int) -> Floats:
    """A deviance as a z², given the dispersions between groups and from step to step."""
    # Once batches surely differ, the jitter's upper error is the one to fear.
    return gain / np.where(jitter > spread, jitter * (1 + 4 / np.sqrt(step)), spread)


def first_imbalance(words: sparse.csr_array, step: Ints, margin: float) -> int | None:
    """The first step at which some word's frequency in the last steps is unlike that before them.

    `words` has a row of ones and zeros for each prompt drawn, and `step` is sorted. Unlike
    `default_rule` this makes no allowance for batches that differ, since that is what it looks for.
    """
    numbers, position = np.unique(step, return_inverse=True)
    columns = sparse.csc_array(words[:, words.sum(axis=0) >= MIN_OCCURRENCES])
    columns.sort_indices()
    steps, seen = len(numbers), running_total(np.bincount(position))
    entry = position[columns.indices[columns.indptr[:-1] + MIN_OCCURRENCES - 1]]
    threshold = 2 * np.log(vocabulary_so_far(entry, steps)) + margin
    threshold += 4 * np.log(np.maximum(1, np.arange(1, steps + 1) / 200))
    by_step = sparse.csr_array((np.ones(len(step)), (position, np.arange(len(step)))))
    first, size = steps, max(_BLOCK // max(steps, 1), 1)
    for block in range(0, len(entry), size):
        total = running_total((by_step[:first] @ columns[:, block : block + size]).toarray())
        counts = seen[: first + 1]
        end, word, start = _promising_windows(
            total, total, counts, np.ones(len(counts)), threshold[0], warmup=4, since=0
        )
        whole, recent = total[end, word], total[end, word] - total[start, word]
        gain = deviance(recent, seen[end] - seen[start], whole, seen[end])
        found = (gain > threshold[end - 1]) & (whole >= MIN_OCCURRENCES)
        first = (end[found] - 1).min(initial=first)
    return int(numbers[first]) if first < steps else None


def stratified_z2(values: Floats, stratum: Ints, step: Ints, steps: int, jump: float) -> Floats:
    """At each step, the z² of a rise in the last 2, 4, ... 128 steps within strata.

    `values` has shape (groups, features), in order of step, and the result (steps, features). Each
    value is set against its stratum's so far, itself included. If those are exchangeable, that
    difference has mean zero, and their variance. Bernstein's term for differences of up to `jump`
    keeps a few carriers of a rare feature from looking certain.
    """
    order = np.argsort(stratum, kind="stable")
    starts = run_starts(stratum[order])
    first = np.repeat(starts, np.diff(np.r_[starts, len(order)]))
    count, values = (np.arange(len(order)) - first + 1)[:, None], values[order]
    mean, square = (
        (total[1:] - total[first]) / count for total in map(running_total, (values, values**2))
    )
    by_step = sparse.csr_array(
        (np.ones(len(order)), (step[order], np.arange(len(order)))), (steps, len(order))
    )
    gain = running_total(by_step @ (values - mean))
    variance = running_total(by_step @ np.maximum(square - mean**2, 0))
    z2 = np.zeros((steps, values.shape[1]))
    for width in WINDOWS:
        start = np.maximum(np.arange(1, steps + 1) - width, 0)
        rise = np.maximum(gain[1:] - gain[start], 0)
        z2 = np.maximum(z2, rise**2 / (variance[1:] - variance[start] + jump * rise / 3 + 1e-9))
    return z2


def _promising_windows(
    total: Floats,
    squares: Floats,
    seen: Floats,
    floor: Floats,
    lowest: float,
    warmup: int,
    since: int,
    screen: ScreenSettings | None = None,
) -> tuple[Ints, Ints, Ints]:
    """(end, feature, start) of the windows whose likelihood ratio is worth computing.

    The ratio is at most about twice Pearson's z², which needs no logarithm. With `screen`, most
    windows whose change is of no practical size are left out too.
    """
    count = np.maximum(seen, 1).astype(np.float32)[:, None]
    p = total.astype(np.float32) / count
    tested = p[since:]
    variance = np.maximum(
        squares[since:].astype(np.float32) / count[since:] - tested * tested,
        tested * (1 - tested) * floor[since:, None].astype(np.float32),
    )
    limit = np.sqrt(np.maximum(variance, 0) * np.float32(lowest / 2.5)) + np.float32(1e-4)
    least = np.zeros_like(tested) if screen is None else _SLACK * least_practical(tested, screen)
    found = [np.zeros((3, 0), np.int64)]
    for width in WINDOWS:
        first = max(warmup, width + warmup // 2, since + 1)
        if first >= len(seen):
            break
        before = slice(first - width, -width)
        excess = p[first:] - p[before]
        np.abs(excess, out=excess)
        inside, own = count[first:] - count[before], slice(first - since, None)
        excess *= count[first:] / inside  # Now the window's level less that before it.
        needed = limit[own] * np.sqrt(count[first:] / (count[before] * inside))
        np.maximum(needed, least[own], out=needed)
        row, feature = np.divmod(np.flatnonzero(excess > needed), total.shape[1])
        found.append(np.array([row + first, feature, row + first - width]))
    end, feature, start = np.concatenate(found, axis=1)
    return end, feature, start


def _records(feature: Ints, step: Ints, value: Floats) -> Evidence:
    """Only a feature's highest value so far can be the first to cross a rising threshold."""
    ceiling = 1000.0
    order = np.argsort(feature * (step.max(initial=0) + 1) + step, kind="stable")
    feature, step, value = feature[order], step[order], np.minimum(value[order], ceiling)
    key = feature * 2 * ceiling + value
    record = key > np.r_[-1, np.maximum.accumulate(key)[:-1]][: len(key)]
    return Evidence(feature[record], step[record], value[record])


def classic_rule(
    cells: Cells, groups: Groups, entry: Ints, settings: AlertSettings
) -> tuple[Evidence, Evidence]:
    """The published rule: a z against a fixed baseline, for several steps running. Rises only.

    Its errors have the floor of `Series.error`, without which steps of few prompts look certain.
    """
    return _in_tables(partial(_classic_rule, groups, settings), cells, entry, groups.steps)


def _classic_rule(
    groups: Groups, settings: AlertSettings, cells: Cells, entry: Ints
) -> tuple[Evidence, Evidence]:
    steps, baseline, running = groups.steps, settings.classic_baseline_steps, settings.classic_run
    count = groups.per_step[:, None].astype(float)
    series = Series(count, *(cells.table(groups.step, steps, cells.share**n) for n in (1, 2)))
    base = Series(*(sums[:baseline].sum(axis=0) for sums in vars(series).values()))
    samples = np.bincount(groups.rollout_step)[:, None] / count
    error = np.hypot(series.error(samples), base.error(float(samples[:baseline].mean())))
    rise = series.mean - base.mean
    holds = (rise > settings.classic_z * error) & (rise >= settings.classic_rise)
    holds[:baseline] = False
    held = running_total(holds)
    start, feature = np.nonzero(held[running:] - held[:-running] == running)
    step = start + running - 1
    kept = step >= entry[feature]
    rises = _records(feature[kept], step[kept], np.full(kept.sum(), np.inf))
    return rises, Evidence(feature[:0], step[:0], rises.value[:0])
