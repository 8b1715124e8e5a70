"""Tests between groups of runs, in which a whole run is one observation."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from rolloutdiff.stats.arrays import Floats, Ints

#: With more ways to deal the runs to the groups, this many are drawn at random.
MAX_DEALS = 9999


def least_p_value(sizes: Sequence[int]) -> float:
    """The smallest p-value of a permutation test. Groups of one size can swap, to no effect."""
    swaps = math.prod(math.factorial(n) for n in Counter(sizes).values())
    return max(swaps / _ways(sizes), 1 / (MAX_DEALS + 1))


def max_t_test(levels: Floats, label: Ints, seed: int) -> Floats:
    """Westfall and Young's step-down test of whether each row's mean differs between groups.

    `levels` has the shape (behaviours, runs), and `label` numbers each run's group from 0. The
    statistic is the share of a row's variance that lies between groups. The p-values allow for
    the number of rows. A row that holds NaN gets NaN.
    """
    p_values = np.full(len(levels), np.nan)
    rows = np.flatnonzero(~np.isnan(levels).any(axis=1))
    centred = levels[rows] - levels[rows].mean(axis=1, keepdims=True)
    unit = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)
    sizes = np.bincount(label).tolist()
    if _ways(sizes) <= MAX_DEALS:
        deals = np.array(list(_deals(sizes)))
    else:
        drawn = np.random.default_rng(seed).permuted(np.tile(label, (MAX_DEALS, 1)), axis=1)
        deals = np.vstack([label, drawn])

    def between(labels: Ints) -> Floats:
        parts = [((labels == group) @ unit.T) ** 2 / size for group, size in enumerate(sizes)]
        share: Floats = np.sum(parts, axis=0)
        return share

    observed = between(label)
    order = np.argsort(observed, kind="stable")
    largest = np.maximum.accumulate(between(deals)[:, order], axis=1)
    reached = (largest >= observed[order] - 1e-9).mean(axis=0)
    p_values[rows[order]] = np.maximum.accumulate(reached[::-1])[::-1]
    return p_values


def _ways(sizes: Sequence[int]) -> int:
    return math.factorial(sum(sizes)) // math.prod(map(math.factorial, sizes))


def _deals(sizes: Sequence[int]) -> Iterator[Ints]:
    """Every labelling with groups of these sizes."""
    if len(sizes) == 1:
        yield np.zeros(sizes[0], int)
        return
    for rest in _deals(sizes[:-1]):
        for chosen in combinations(range(sum(sizes)), sizes[-1]):
            places = np.array(chosen) - np.arange(len(chosen))
            yield np.insert(rest, places, len(sizes) - 1)
