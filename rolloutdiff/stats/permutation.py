"""The retrospective screen: each feature's best window of steps, calibrated by permutation.

The null distribution is that of the maximum over all features and windows, stepped down as in
Westfall and Young's method so that one large change does not hide smaller ones.

What is permuted depends on the prompts. If they are drawn alike at every step, groups are
exchangeable, and a change is found wherever it lies. If batches keep to topics, only whole batches
are. Shuffles often put any one batch at an end of the run, so a jump there is judged against the
scatter of the other batches instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from rolloutdiff.config import ScreenSettings
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, even_bins, running_total
from rolloutdiff.stats.groups import Groups
from rolloutdiff.stats.likelihood import deviance, group_dispersion, step_jitter
from rolloutdiff.threads import in_threads

MAX_UNITS = 256
#: Windows start and end on a grid of this many parts of the run, or so many batches from an end.
GRID, EDGES = 32, (1, 2, 4)
#: A z² among whole batches is at most about their number, and must pass that of the best of
#: thousands of features. So fewer batches than this are not permuted whole.
FEW_BATCHES = 30
#: A window's ratio counts as zero under about this z. The same holds in every permutation.
MIN_Z = 3.7
#: Among whole batches, a jump at an end needs this size. It gets this share of the level.
EDGE_JUMP, EDGE_SHARE = 0.3, 0.1
#: Room for rounding.
_SLACK = 0.999
#: So many that their windows' z fit the processor's cache.
_ORDERS_AT_ONCE, _FEATURES_AT_ONCE = 20, 96


@dataclass(frozen=True)
class Timeline:
    """The windows that are tried, and the units that are permuted."""

    #: Stretches of time: a batch each, or a run of batches if there are many.
    stretch_of_group: Ints
    #: The first step of each stretch, with the number of steps appended.
    first_step: Ints
    #: Shape (windows, 2): the first stretch of each window, and the first after it.
    windows: Ints
    #: A stretch, or if groups are exchangeable a random set of them.
    unit_of_group: Ints
    whole_batches: bool
    #: Whether some batch of prompts is used for several steps.
    reuses_batches: bool

    @classmethod
    def of(cls, groups: Groups, exchangeable: bool, lot: Ints) -> Timeline:
        """`lot` has a number for each group that is as good as random."""
        opening = np.flatnonzero(groups.opens_batch)
        batch = np.cumsum(groups.opens_batch)[groups.step] - 1
        of_batch = even_bins(len(opening), MAX_UNITS)
        first_step = np.r_[opening[np.unique(of_batch, return_index=True)[1]], groups.steps]
        unit, reuses = of_batch[batch], not groups.opens_batch.all()
        whole_batches = not exchangeable and len(opening) >= FEW_BATCHES
        if not whole_batches:
            # The uses of one prompt in one batch stay together.
            cluster = groups.first_use if reuses else np.arange(groups.count)
            rank = np.unique(lot[cluster] * groups.count + cluster, return_inverse=True)[1]
            unit = even_bins(int(rank.max()) + 1, MAX_UNITS)[rank]
        windows = windows_of(len(first_step) - 1)
        return cls(of_batch[batch], first_step, windows, unit, whole_batches, reuses)

    @property
    def stretches(self) -> int:
        return len(self.first_step) - 1

    @property
    def units(self) -> int:
        return int(self.unit_of_group.max()) + 1

    def windows_of_units(self) -> Ints:
        """Windows of the same sizes and places, counted in units."""
        if self.whole_batches:
            return self.windows
        place = running_total(np.bincount(self.stretch_of_group)) / len(self.stretch_of_group)
        bounds = np.clip((place * self.units).round().astype(int), 1, self.units - 1)
        bounds[[0, -1]] = 0, self.units
        windows = np.unique(bounds[self.windows], axis=0)
        result: Ints = windows[windows[:, 0] < windows[:, 1]]
        return result


def windows_of(last: int) -> Ints:
    """Rises and falls that last to the end, and transients of two stretches or more."""
    grid = np.linspace(0, last, min(last, GRID) + 1).round().astype(int)
    starts = np.unique(np.clip(np.r_[grid, EDGES, last - np.array(EDGES)], 1, max(last - 1, 1)))
    passing = [
        (grid[start], grid[start + length])
        for length in (1, 2, 4, 8, 16)
        for start in range(1, len(grid) - length - 1, max(1, length // 2))
    ]
    # With so few checkpoints, one alone is a large part of the run.
    shortest = 2 if last > GRID // 4 else 1
    return np.array([(a, last) for a in starts] + [(a, b) for a, b in passing if b - a >= shortest])


@dataclass(frozen=True)
class Columns:
    """Features or measures to test, all over the same groups: the run's, or an environment's."""

    #: How many of those groups each unit has.
    groups: Ints
    #: Shape (units, features): summed shares.
    sums: Floats
    dispersion: Floats
    #: Each feature's best window, its z², and its level inside and outside.
    window: Ints
    z2: Floats
    inside: Floats
    outside: Floats
    #: The same ratio against the scatter of the batches on the window's longer side.
    t2: Floats
    #: Added to a feature's z² in every permutation alike. The level stays exact as long as this
    #: does not depend on the order of the steps.
    head_start: Floats

    @classmethod
    def of(
        cls,
        timeline: Timeline,
        among: Bools,
        sums: tuple[Floats, Floats, Floats],
        floor: float,
        head_start: Floats | float = 0.0,
    ) -> Columns:
        """`sums` are the shares of the groups `among`, added up by stretch and by unit, and then
        their squares added up over the run. `floor` is 1 / samples for a feature."""
        by_stretch, by_unit, squares = sums
        in_stretch = np.bincount(timeline.stretch_of_group[among], minlength=timeline.stretches)
        in_unit = np.bincount(timeline.unit_of_group[among], minlength=timeline.units)
        total, seen = running_total(by_stretch), running_total(in_stretch)
        own = group_dispersion(total[-1], squares, seen[-1], max(floor, 1e-6))
        jitter = step_jitter(by_stretch[in_stretch > 0], in_stretch[in_stretch > 0])[-1]
        # Shuffles share the dispersion, so their level is exact only if no order changes it.
        dispersion = own if timeline.whole_batches else np.maximum(own, jitter)
        if timeline.whole_batches or timeline.reuses_batches:
            p = total[-1] / seen[-1]
            excess = (by_unit - np.outer(in_unit, p)) ** 2
            dispersion = np.maximum(dispersion, divide(excess.sum(axis=0), seen[-1] * p * (1 - p)))
        first, last = timeline.windows.T
        inside, count = total[last] - total[first], seen[last] - seen[first]
        gains = deviance(inside, count[:, None], total[-1], seen[-1])
        window = gains.round(9).argmax(axis=0)
        inside, count = inside[window, np.arange(len(window))], count[window]
        scatter = _scatter(by_stretch, in_stretch, first[window]) if timeline.whole_batches else 0.0
        return cls(
            groups=in_unit,
            sums=by_unit.astype(np.float32),
            dispersion=dispersion,
            window=window,
            z2=gains.max(axis=0) / dispersion,
            t2=gains.max(axis=0) / np.maximum(own, scatter),
            inside=divide(inside, count),
            outside=divide(total[-1] - inside, seen[-1] - count),
            head_start=np.broadcast_to(head_start, len(window)),
        )

    @classmethod
    def join(cls, parts: Sequence[Columns]) -> Columns:
        """Of parts that are over the same groups."""
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(next(fields)[0], *map(np.hstack, fields))


def _scatter(sums: Floats, groups: Ints, cut: Ints) -> Floats:
    """The dispersion of the stretches about their mean, on the longer side of each feature's
    `cut`."""
    side = (np.arange(len(groups))[:, None] < cut) == (2 * cut > len(groups))
    sums, counts = sums * side, groups[:, None] * side
    p = divide(sums.sum(axis=0), counts.sum(axis=0))
    squares = divide((sums - counts * p) ** 2, counts).sum(axis=0)
    return divide(squares, p * (1 - p) * ((counts > 0).sum(axis=0) - 1))


def step_down(observed: Floats, null: Floats) -> Floats:
    """Family-wise p-values for statistics sorted from the largest down.

    `null` has a row for each permutation and a column for each statistic, then one more that holds
    the maximum over all the features that are not listed.
    """
    weaker = np.maximum.accumulate(null[:, ::-1], axis=1)[:, :0:-1]
    as_strong = _as_strong(weaker, observed).sum(axis=0)
    result: Floats = np.maximum.accumulate((1 + as_strong) / (1 + len(null)))
    return result


def screen(
    strata: Sequence[Columns], timeline: Timeline, settings: ScreenSettings, min_z: float = MIN_Z
) -> Floats:
    """The p-value of each feature, numbered through all the strata. One maximum is taken over them
    all, so the level holds however many there are. A p-value above the level may be given as 1."""
    z2 = np.concatenate([columns.z2 for columns in strata])
    head_start = np.concatenate([columns.head_start for columns in strata])
    listed = np.flatnonzero(z2 > min_z**2)
    listed = listed[np.argsort(-(z2 + head_start)[listed], kind="stable")]
    p_value = np.ones(len(z2))
    if len(listed):
        null = _null(strata, timeline, settings, min_z, listed, z2, head_start)
        p_value[listed] = step_down((z2 + head_start)[listed], null)
    if timeline.whole_batches:
        bounds = np.concatenate([_edge_bound(own, timeline) for own in strata]) * len(z2)
        p_value = np.minimum(p_value, np.maximum(bounds, 1 / (settings.permutations + 1)))
    return p_value


def _edge_bound(columns: Columns, timeline: Timeline) -> Floats:
    """Bonferroni's bound for one feature's large jump near an end of the run; 1 for the others."""
    first, last = timeline.windows[columns.window].T
    at_edge = (last == timeline.stretches) & (np.minimum(first, last - first) <= max(EDGES))
    tail = 2 * special.stdtr(timeline.stretches - max(EDGES) - 1, -np.sqrt(columns.t2))
    large = np.abs(columns.inside - columns.outside) >= EDGE_JUMP
    return np.where(at_edge & large, tail * 2 * len(EDGES) / EDGE_SHARE, 1.0)


def _null(
    strata: Sequence[Columns],
    timeline: Timeline,
    settings: ScreenSettings,
    min_z: float,
    listed: Ints,
    z2: Floats,
    head_start: Floats,
) -> Floats:
    """The statistics under random orders of the units, as `step_down` takes them."""
    firsts = np.cumsum([0, *(len(columns.z2) for columns in strata)])
    column = np.full(len(z2), len(listed))
    column[listed] = np.arange(len(listed))
    # In the step-down, a feature is set only against statistics at least as large as its own.
    needed = np.where(column < len(listed), z2, 0.0)
    windows = timeline.windows_of_units()
    stacked = [
        _Shuffles(columns, windows, min_z, own)
        for columns, own in zip(strata, np.split(needed, firsts[1:-1]), strict=True)
    ]
    rng = np.random.default_rng(settings.seed)
    orders = rng.permuted(np.tile(np.arange(timeline.units), (settings.permutations, 1)), axis=1)
    null = np.zeros((len(orders), len(listed) + 1))
    batches = np.array_split(np.arange(len(orders)), len(orders) // _ORDERS_AT_ONCE + 1)
    found = in_threads(lambda batch: [each.ratios(orders[batch]) for each in stacked], batches)
    strongest, as_strong = (z2 + head_start)[listed[0]], 0
    for batch, by_stratum in zip(batches, found, strict=False):
        for first, (order, feature, ratio) in zip(firsts, by_stratum, strict=False):
            own = feature + first
            np.maximum.at(null, (batch[order], column[own]), ratio + head_start[own])
        as_strong += _as_strong(null[batch].max(axis=1), strongest).sum()
        if (1 + as_strong) / (1 + len(null)) > settings.level:
            return np.full_like(null, np.inf)  # Nothing can pass, which is how unchanged runs end.
    return null


def _as_strong(null: Floats, observed: Floats) -> Bools:
    """Rounding must not break a tie."""
    return null >= observed * (1 - 1e-5)


def _plain_z(z: float, way: int, size: Floats, count: float, p: Floats, spread: Floats) -> Floats:
    """How far a window's plain z can go one `way` while its likelihood ratio stays under z².

    `size` is a column of windows' groups, and `p` and `spread`, the dispersion, are rows of
    features. The ratio is convex, so a guess from the skew that goes too far is safe when scaled
    back by its excess.
    """
    scale = np.sqrt(np.maximum(size * (1 - size / count), 1e-9) * spread * p * (1 - p))
    skew = way * (1 - 2 * size / count) * (1 - 2 * p) * spread / scale
    guess = np.clip(0.97 * z + skew * z**2 / np.where(skew > 0, 8, 4), z / np.sqrt(2), 1.7 * z)
    # A window's sum can go no further than filling it, or emptying the rest.
    share = p if way > 0 else 1 - p
    reached = np.minimum(guess * scale, np.minimum(size * (1 - share), (count - size) * share))
    ratio = deviance(p * size + way * reached, size, p * count, count) / spread
    safe = np.where(ratio > z**2, divide(reached * z**2, scale * ratio), guess)
    result: Floats = np.maximum(safe, z / np.sqrt(2))
    return result


class _Shuffles:
    """Likelihood ratios of all windows and features, under any order of the units.

    A matrix product gives every z at once. Logarithms are taken only where the z, corrected for
    the skew of rare features, is large.
    """

    def __init__(self, columns: Columns, windows: Ints, min_z: float, least: Floats) -> None:
        """A feature's z² may be left out if it is under its `least`."""
        self.dispersion, self.groups = columns.dispersion, columns.groups
        self.count = float(self.groups.sum())
        self.p = np.clip(columns.sums.sum(axis=0, dtype=float) / self.count, 1e-9, 1 - 1e-9)
        self.deviation = np.sqrt(self.dispersion * self.p * (1 - self.p))
        self.windows, cuts = windows, np.unique(np.r_[0, windows.ravel(), len(self.groups)])
        self.bin = np.searchsorted(cuts, np.arange(len(self.groups)), "right") - 1
        self.covers = (cuts[:-1] >= windows[:, :1]) & (cuts[:-1] < windows[:, 1:])
        sizes, alike = np.unique(self._sizes(self.groups[None])[0].ravel(), return_inverse=True)
        # The likelihood ratio is never more than twice the square of the plain z.
        needed = np.sqrt(least / 2) * _SLACK
        #: The first feature of each block; its sums less their expectation, in standard deviations
        #: of a group; and for each window, the bounds outside which a z counts.
        self.blocks: list[tuple[int, Floats, Floats, Floats]] = []
        for first in range(0, len(self.p), _FEATURES_AT_ONCE):
            own = slice(first, first + _FEATURES_AT_ONCE)
            centred = columns.sums[:, own] - np.outer(self.groups, self.p[own])
            shape = sizes[:, None], self.count, self.p[own], self.dispersion[own]
            low, high = (
                way * np.maximum(_plain_z(min_z, way, *shape), needed[own])[alike]
                for way in (-1, 1)
            )
            standard = np.ascontiguousarray(centred / self.deviation[own], np.float32)
            self.blocks.append((first, standard, low.astype(np.float32), high.astype(np.float32)))

    def _sizes(self, groups: Ints) -> tuple[Floats, Floats]:
        edges = running_total(groups.T)
        size = (edges[self.windows[:, 1]] - edges[self.windows[:, 0]]).T
        return size, np.sqrt(size * (1 - size / self.count))

    def ratios(self, orders: Ints) -> tuple[Ints, Ints, Floats]:
        """(order, feature, z²) wherever the z² counts."""
        count, units = orders.shape
        bins = self.covers.shape[1]
        into = (np.arange(count)[:, None] * bins + self.bin).ravel()
        binning = sparse.csr_array(
            (np.ones(orders.size, np.float32), (into, orders.ravel())), (count * bins, units)
        )
        size, scale = self._sizes(self.groups[orders])
        weights = (self.covers * divide(1, scale)[:, :, None]).astype(np.float32)
        places, values = [np.zeros((3, 0), np.int64)], [np.zeros(0, np.float32)]
        for first, standard, low, high in self.blocks:
            z = weights @ (binning @ standard).reshape(count, bins, -1)
            # Few windows count in any order, and the extremes over all orders show which.
            window, feature = np.nonzero((z.min(axis=0) < low) | (z.max(axis=0) > high))
            z = z[:, window, feature]
            order, at = np.nonzero((z < low[window, feature]) | (z > high[window, feature]))
            places.append(np.array([order, window[at], feature[at] + first]))
            values.append(z[order, at])
        order, window, feature = np.concatenate(places, axis=1)
        p, inside_groups = self.p[feature], size[order, window]
        excess = np.concatenate(values) * scale[order, window] * self.deviation[feature]
        gain = deviance(p * inside_groups + excess, inside_groups, p * self.count, self.count)
        return order, feature, gain / self.dispersion[feature]
