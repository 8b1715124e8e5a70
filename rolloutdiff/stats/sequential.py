"""Rules that date an alert using only the steps up to it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rolloutdiff.config import AlertSettings, ScreenSettings
from rolloutdiff.stats.arrays import Floats, Ints, divide, run_starts, running_total, sum_by
from rolloutdiff.stats.groups import Cells, Groups
from rolloutdiff.stats.likelihood import (
    deviance,
    group_dispersion,
    is_practical,
    jitter_margin,
    step_jitter,
)
from rolloutdiff.stats.series import Series

WINDOWS = (2, 4, 8, 16, 32, 64, 128)
MIN_VOCABULARY = 100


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
    cells: Cells, groups: Groups, screen: ScreenSettings, settings: AlertSettings
) -> tuple[Evidence, Evidence]:
    """Compare the last 2, 4, ... 128 steps with all earlier ones. Gives rises, then falls."""
    steps, warmup = groups.steps, settings.warmup_steps
    sums = cells.table(groups.step, steps, cells.share)
    total, seen = running_total(sums), running_total(groups.per_step)[:, None]
    squares = running_total(cells.table(groups.step, steps, cells.share**2))
    floor = divide(running_total(sum_by(groups.step, 1 / groups.size, steps))[:, None], seen)
    spread = group_dispersion(total, squares, seen, floor)[1:]
    jitter = step_jitter(sums, groups.per_step)
    # Once batches surely differ, the jitter's upper error is the one to fear.
    upper = jitter_margin(np.arange(steps))[:, None]
    noise = np.where(jitter > spread, jitter * upper, spread)
    lowest = alert_threshold(np.full(steps, MIN_VOCABULARY), settings)[:, None]
    p, best = total[1:] / seen[1:], np.zeros((2, steps, cells.features))
    # The likelihood ratio is at most about twice Pearson's z², which needs no logarithm.
    bar = np.sqrt((lowest * noise * p * (1 - p) + 1e-9) / 2.5)
    for width in WINDOWS:
        if (first := max(warmup, width + warmup // 2) - 1) >= steps:
            break
        then = slice(first + 1 - width, steps + 1 - width)
        before, earlier = seen[then], total[then]
        inside = seen[first + 1 :] - before
        scale = np.sqrt(seen[first + 1 :] / (inside * before))
        row, feature = np.nonzero(np.abs(before * p[first:] - earlier) * scale > bar[first:])
        step, count, rest = row + first, inside[row, 0], earlier[row, feature]
        recent = total[step + 1, feature] - rest
        levels = recent / count, rest / before[row, 0]
        gain = deviance(recent, count, total[step + 1, feature], seen[step + 1, 0])
        value = gain / noise[step, feature] * is_practical(*levels, screen)
        at = (levels[0] < levels[1]) * 1, step, feature
        best[at] = np.maximum(best[at], value)
    rises, falls = (_records(way * (way > lowest)) for way in best)
    return rises, falls


def classic_rule(cells: Cells, groups: Groups, settings: AlertSettings) -> Evidence:
    """The published rule: a z against a fixed baseline, for several steps running. Rises only.

    Its errors have the floor of `Series.error`, without which steps of few prompts look certain.
    """
    steps, baseline, running = groups.steps, settings.classic_baseline_steps, settings.classic_run
    count = groups.per_step[:, None].astype(float)
    series = Series(count, *(cells.table(groups.step, steps, cells.share**n) for n in (1, 2)))
    base = Series(*(sums[:baseline].sum(axis=0) for sums in vars(series).values()))
    samples = np.bincount(groups.rollout_step)[:, None] / count
    error = np.hypot(series.error(samples), base.error(float(samples[:baseline].mean())))
    rise = series.mean - base.mean
    holds = (rise > settings.classic_z * error) & (rise >= settings.classic_rise)
    holds[:baseline] = False
    held, values = running_total(holds), np.zeros(holds.shape)
    values[running - 1 :][held[running:] - held[:-running] == running] = np.inf
    return _records(values)


def _records(values: Floats) -> Evidence:
    """From shape (steps, features). Only a feature's highest value so far can be the first to
    cross a threshold that never falls."""
    highest = np.maximum.accumulate(values, axis=0)
    step, feature = np.nonzero(highest > np.r_[np.zeros_like(values[:1]), highest[:-1]])
    return Evidence(feature, step, values[step, feature])
