"""The retrospective screen: each feature's best window, calibrated by permuting time.

The null distribution is that of the maximum over all features and windows, stepped down as in
Westfall and Young's method so that one large change does not hide smaller ones.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rolloutdiff.config import ScreenSettings
from rolloutdiff.stats.arrays import (
    Bools,
    Floats,
    Ints,
    divide,
    even_bins,
    run_starts,
    running_total,
)
from rolloutdiff.stats.groups import Groups
from rolloutdiff.stats.likelihood import deviance
from rolloutdiff.threads import in_threads

MAX_UNITS = 256
GRID = 32
#: Fewer batches have too few orders, so parts of batches are permuted.
FEW_BATCHES = 20
#: A window's ratio counts as zero under about this z. The same holds in every permutation.
MIN_Z = 3.7
#: Room for rounding.
_SLACK = 0.999
#: So many that their windows' z fit the processor's cache.
_ORDERS_AT_ONCE, _FEATURES_AT_ONCE = 20, 96


@dataclass(frozen=True)
class Timeline:
    """The units that are permuted, in their true order, and the windows that are tried."""

    unit_of_group: Ints
    #: The number of groups in each unit, and its first step, with the number of steps appended.
    groups: Ints
    first_step: Ints
    #: Window `w` covers the units from `cuts[starts[w]]` up to `cuts[ends[w]]`.
    cuts: Ints
    starts: Ints
    ends: Ints

    @classmethod
    def of(cls, groups: Groups) -> Timeline:
        """Units are batches of prompts, runs of batches if there are many, or parts of batches if
        there are few. A batch is one step, unless the next steps use the same prompts."""
        opening = np.flatnonzero(groups.opens_batch)
        batch = np.cumsum(groups.opens_batch)[groups.step] - 1
        if len(opening) >= FEW_BATCHES:
            unit = even_bins(len(opening), MAX_UNITS)[batch]
        else:
            parts = np.minimum(groups.per_step[opening], MAX_UNITS // len(opening))[batch]
            within = np.arange(groups.count) - run_starts(groups.step)[groups.step]
            part = within * parts // groups.per_step[groups.step]
            if not groups.opens_batch.all():
                part = groups.prompt % parts
            unit = np.unique(batch * MAX_UNITS + part, return_inverse=True)[1]
        first_step = np.r_[opening[batch[np.unique(unit, return_index=True)[1]]], groups.steps]
        bounds = run_starts(first_step)
        last = len(bounds) - 1
        grid = np.linspace(0, last, min(last, GRID) + 1).round().astype(int)
        chosen = np.unique(np.clip(np.r_[grid, 2, 4, last - 4, last - 2], 0, last))
        windows = [(start, last) for start in chosen[1:-1]] + [
            (grid[start], grid[start + length])
            for length in (1, 2, 4, 8, 16)
            for start in range(1, len(grid) - length - 1, max(1, length // 2))
        ]
        # One step alone is never a change, whether inside a window or outside it.
        windows = [(a, b) for a, b in windows if 2 <= b - a <= last - 2] or [(last - 1, last)]
        starts, ends = np.searchsorted(chosen, np.array(windows)).T
        return cls(unit, np.bincount(unit), first_step, bounds[chosen], starts, ends)


@dataclass(frozen=True)
class Screened:
    """The features that passed, each with its best window of steps (`end` is exclusive)."""

    feature: Ints
    p_value: Floats
    start: Ints
    end: Ints


def step_down(observed: Floats, null: Floats) -> Floats:
    """Family-wise p-values for statistics sorted from the largest down.

    `null` has a row for each permutation and a column for each statistic, then one more that holds
    the maximum over all the features that are not listed.
    """
    weaker = np.maximum.accumulate(null[:, ::-1], axis=1)[:, :0:-1]
    as_strong = _as_strong(weaker, observed).sum(axis=0)
    result: Floats = np.maximum.accumulate((1 + as_strong) / (1 + len(null)))
    return result


@dataclass(frozen=True)
class Columns:
    """Features or measures to test, all over the same groups: the run's, or an environment's."""

    #: How many of those groups each unit has.
    groups: Ints
    #: Shape (units, features): summed shares.
    sums: Floats
    dispersion: Floats
    #: Added to a feature's z² in every permutation alike. The level stays exact as long as this
    #: does not depend on the order of the steps.
    head_start: Floats
    #: How much a feature's z² is inflated by prompts that recur in neighbouring steps. Permuting
    #: scatters those, so only the true order is corrected.
    inflation: Floats

    @classmethod
    def join(cls, parts: Sequence[Columns]) -> Columns:
        """Of parts that are over the same groups."""
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(next(fields)[0], *map(np.hstack, fields))


def screen(
    strata: Sequence[Columns], timeline: Timeline, settings: ScreenSettings, min_z: float = MIN_Z
) -> Screened:
    """Features are numbered through all the strata. One maximum is taken over them all, so the
    level holds however many there are."""
    stacked = [_Windows(columns, timeline, min_z) for columns in strata]
    firsts = np.cumsum([0, *(len(columns.dispersion) for columns in strata)])
    head_start = np.concatenate([columns.head_start for columns in strata])
    inflation = np.concatenate([columns.inflation for columns in strata])
    units, features = len(timeline.groups), firsts[-1]

    def ratios(orders: Ints) -> tuple[Ints, Ints, Ints, Floats]:
        order, window, feature, value = zip(*(w.ratios(orders) for w in stacked), strict=True)
        numbered = np.concatenate(
            [own + first for own, first in zip(feature, firsts, strict=False)]
        )
        return np.concatenate(order), np.concatenate(window), numbered, np.concatenate(value)

    _, window, feature, value = ratios(np.arange(units)[None])
    value = value / inflation[feature] + head_start[feature]
    highest = np.full(features, -np.inf)
    np.maximum.at(highest, feature, value)
    order = np.flatnonzero(value == highest[feature])
    order = order[np.lexsort((feature[order], -value[order]))]
    best = order[np.sort(np.unique(feature[order], return_index=True)[1])]
    window, feature, observed = window[best], feature[best], value[best]

    column = np.full(features, len(feature))
    column[feature] = np.arange(len(feature))
    rng = np.random.default_rng(settings.seed)
    orders = rng.permuted(np.tile(np.arange(units), (settings.permutations, 1)), axis=1)
    null = np.zeros((len(orders), len(feature) + 1))
    # In the step-down, a feature is set only against statistics at least as large as its own.
    needed = np.zeros(features)
    needed[feature] = observed - head_start[feature]
    for windows, own in zip(stacked, np.split(needed, firsts[1:-1]), strict=True):
        windows.ignore_under(own)
    batches = np.array_split(np.arange(len(orders)), len(orders) // _ORDERS_AT_ONCE + 1)
    found = in_threads(lambda batch: ratios(orders[batch]), batches if len(feature) else [])
    as_strong = 0
    for batch, (permutation, _, which, ratio) in zip(batches, found, strict=False):
        np.maximum.at(null, (batch[permutation], column[which]), ratio + head_start[which])
        as_strong += _as_strong(null[batch].max(axis=1), observed[0]).sum()
        if (1 + as_strong) / (1 + len(null)) > settings.level:
            break  # Nothing can pass any more, which is how most unchanged runs end.
    p_value = step_down(observed, null)
    passed = p_value <= settings.level
    start, end = (
        timeline.first_step[timeline.cuts[side[window[passed]]]]
        for side in (timeline.starts, timeline.ends)
    )
    return Screened(feature[passed], p_value[passed], start, end)


def _as_strong(null: Floats, observed: Floats) -> Bools:
    """Rounding must not break a tie."""
    return null >= observed * (1 - 1e-5)


@dataclass(frozen=True)
class _Block:
    features: slice
    #: Shape (units, features): sums less their expectation, in standard deviations of a group.
    standard: Floats
    #: Shape (windows, features): a z counts if it is outside these.
    low: Floats
    high: Floats


class _Windows:
    """Likelihood ratios of all windows and features, under any order of the units.

    A matrix product gives every z at once. Logarithms are taken only where the z, corrected for
    the skew of rare features, is large.
    """

    def __init__(self, columns: Columns, timeline: Timeline, min_z: float) -> None:
        sums, dispersion = columns.sums, columns.dispersion
        self.timeline, self.dispersion = timeline, dispersion
        self.groups, self.count = columns.groups, float(columns.groups.sum())
        self.p = np.clip(sums.sum(axis=0, dtype=float) / self.count, 1e-9, 1 - 1e-9)
        self.deviation = np.sqrt(dispersion * self.p * (1 - self.p))
        self.bin = np.searchsorted(timeline.cuts, np.arange(len(sums)), "right") - 1
        bins = np.arange(len(timeline.cuts) - 1)
        self.covers = (bins >= timeline.starts[:, None]) & (bins < timeline.ends[:, None])
        size, scale = self._sizes(self.groups[None])
        window_skew = divide(1 - 2 * size / self.count, scale)
        feature_skew = (1 - 2 * self.p) * dispersion / self.deviation
        self.blocks = []
        for first in range(0, sums.shape[1], _FEATURES_AT_ONCE):
            own = slice(first, first + _FEATURES_AT_ONCE)
            centred = sums[:, own] - np.outer(self.groups, self.p[own])
            standard = np.ascontiguousarray(centred / self.deviation[own], np.float32)
            skew = np.outer(window_skew, feature_skew[own])
            shift = np.clip(skew * min_z**2 / 8, -0.7 * min_z, 0.7 * min_z).astype(np.float32)
            self.blocks.append(_Block(own, standard, shift - min_z, shift + min_z))

    def ignore_under(self, least: Floats) -> None:
        """From now on, a feature's z² may be left out if it is under its `least`.

        The likelihood ratio is never more than twice the square of the plain z.
        """
        z = (np.sqrt(np.maximum(least, 0) / 2) * _SLACK).astype(np.float32)
        for block in self.blocks:
            np.minimum(block.low, -z[block.features], out=block.low)
            np.maximum(block.high, z[block.features], out=block.high)

    def _sizes(self, groups: Ints) -> tuple[Floats, Floats]:
        edges = running_total(groups.T)[self.timeline.cuts]
        size = (edges[self.timeline.ends] - edges[self.timeline.starts]).T
        return size, np.sqrt(size * (1 - size / self.count))

    def ratios(self, orders: Ints) -> tuple[Ints, Ints, Ints, Floats]:
        """(order, window, feature, z²) wherever the z² counts."""
        count, units = orders.shape
        bins = self.covers.shape[1]
        into = (np.arange(count)[:, None] * bins + self.bin).ravel()
        binning = sparse.csr_array(
            (np.ones(orders.size, np.float32), (into, orders.ravel())), (count * bins, units)
        )
        size, scale = self._sizes(self.groups[orders])
        weights = (self.covers * divide(1, scale)[:, :, None]).astype(np.float32)
        places, values = [np.zeros((3, 0), np.int64)], [np.zeros(0, np.float32)]
        for block in self.blocks:
            z = weights @ (binning @ block.standard).reshape(count, bins, -1)
            # Few windows count in any order, and the extremes over all orders show which.
            window, feature = np.nonzero((z.min(axis=0) < block.low) | (z.max(axis=0) > block.high))
            z = z[:, window, feature]
            order, at = np.nonzero(
                (z < block.low[window, feature]) | (z > block.high[window, feature])
            )
            places.append(np.array([order, window[at], feature[at] + block.features.start]))
            values.append(z[order, at])
        order, window, feature = np.concatenate(places, axis=1)
        p, inside_groups = self.p[feature], size[order, window]
        excess = np.concatenate(values) * scale[order, window] * self.deviation[feature]
        gain = deviance(p * inside_groups + excess, inside_groups, p * self.count, self.count)
        return order, window, feature, gain / self.dispersion[feature]
