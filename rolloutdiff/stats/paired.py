"""The screen of `compare`: which features differ between two sides, by permutation.

A unit is one prompt on one side. The two units of a shared prompt swap sides at random, which
flips the sign of their difference, and the other units have their sides shuffled. Both parts add up
to one z for each feature. The null distribution is that of the maximum over all features, stepped
down as in Westfall and Young's method.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, run_starts
from rolloutdiff.stats.permutation import step_down

#: The variance of paired differences is pulled towards the unpaired one by this many prompts.
_PRIOR_PROMPTS = 10
#: The most entries in one block of features, as carriers and as (feature, permutation) pairs.
_BLOCK = 2_000_000


@dataclass(frozen=True)
class Layout:
    """Units are numbered: shared prompts on side a, the same on side b, a's own, then b's own."""

    shared: int
    only_a: int
    only_b: int
    #: The unit of each rollout.
    unit: Ints

    @classmethod
    def of(cls, prompt: Ints, on_b: Bools) -> Layout:
        """From the prompt of each rollout, numbered from 0, and whether it is on side b."""
        has_a, has_b = (np.bincount(prompt, side) > 0 for side in (~on_b, on_b))
        both, own_a, own_b = has_a & has_b, has_a & ~has_b, has_b & ~has_a
        shared, only_a, only_b = (int(kind.sum()) for kind in (both, own_a, own_b))
        own = 2 * shared + np.where(own_a, np.cumsum(own_a), only_a + np.cumsum(own_b))
        unit = np.where(both[prompt], np.cumsum(both)[prompt] + shared * on_b, own[prompt]) - 1
        return cls(shared, only_a, only_b, unit)

    @property
    def units(self) -> int:
        return 2 * self.shared + self.only_a + self.only_b

    @property
    def on_b(self) -> Bools:
        counts = [self.shared, self.shared, self.only_a, self.only_b]
        return np.repeat([False, True, False, True], counts)

    def smallest_p(self) -> float:
        """The p-value of a perfect separation, which is as small as these prompts allow."""
        shuffles = math.comb(self.only_a + self.only_b, min(self.only_a, self.only_b, 30))
        mirrored = shuffles == 1 or self.only_a == self.only_b
        return min(1.0, (1 + mirrored) / (shuffles << min(self.shared, 60)))

    def averaging(self, kept: Bools) -> sparse.csr_array:
        """Of shape (rollouts, units): turns the values of the kept rollouts into unit means."""
        rows = np.flatnonzero(kept)
        unit = self.unit[rows]
        weights = 1 / np.bincount(unit, minlength=self.units)[unit]
        return sparse.csr_array((weights, (rows, unit)), (len(kept), self.units))

    def balanced(self, random: np.random.Generator) -> Bools:
        """A random choice of rollouts that leaves the two sides with units of the same sizes.

        A mean of eight rollouts is not exchangeable with a single one: rare features would seem
        to differ between two sides of one policy.
        """
        size = np.bincount(self.unit, minlength=self.units)
        paired = np.minimum(size[: self.shared], size[self.shared : 2 * self.shared])
        own_a, own_b = np.split(size[2 * self.shared :], [self.only_a])
        limit = np.concatenate([paired, paired, _capped(own_a, own_b), _capped(own_b, own_a)])
        order = np.lexsort((random.random(len(self.unit)), self.unit))
        unit = self.unit[order]
        kept = np.empty(len(order), bool)
        kept[order] = np.arange(len(order)) - run_starts(unit)[unit] < limit[unit]
        return kept


def _capped(sizes: Ints, others: Ints) -> Ints:
    """Each size, cut down to the one at the same quantile of the others."""
    if not len(others):
        return sizes
    quantile = (np.argsort(np.argsort(sizes, kind="stable")) + 0.5) / max(len(sizes), 1)
    capped: Ints = np.minimum(sizes, np.sort(others)[(quantile * len(others)).astype(int)])
    return capped


class PermutationTest:
    """The true arrangement of the units and random ones, the same for every feature."""

    def __init__(self, layout: Layout, permutations: int, seed: int) -> None:
        random = np.random.default_rng(seed)
        self.layout, self.permutations = layout, permutations
        self._averaging = layout.averaging(layout.balanced(random))
        flips = random.integers(0, 2, (layout.shared, permutations), np.int8) * 2 - 1
        self._signs = np.hstack([np.ones((layout.shared, 1), np.int8), flips]).astype(np.float32)
        own = layout.on_b[2 * layout.shared :, None]
        labels = np.hstack([own, random.permuted(np.tile(own, permutations), axis=0)])
        self._labels = (labels - np.float32(own.mean() if own.size else 0)).astype(np.float32)

    def scores(self, values: sparse.csr_array, arrangements: slice = slice(None)) -> Floats:
        """Signed z of shape (features, arrangements), from values of shape (features, rollouts).

        The first arrangement is the true one. Above zero, side b has more.
        """
        layout = self.layout
        means = values @ self._averaging
        shared = layout.shared
        differences = means[:, shared : 2 * shared] - means[:, :shared]
        own = means[:, 2 * shared :]
        paired_variance = _row_sums(differences.power(2))
        own_variance, own_skew = _shuffle_cumulants(own, layout.only_a, layout.only_b)

        # Each part is weighted by its precision. No arrangement changes these weights.
        spread = _central_sums(means)[0] / layout.units
        weight = divide(
            paired_variance + 2 * _PRIOR_PROMPTS * spread, (shared + _PRIOR_PROMPTS) * spread
        )
        deviation = np.sqrt(paired_variance + weight**2 * own_variance)
        deviation[deviation < 1e-6] = np.inf
        total = differences.astype(np.float32) @ self._signs[:, arrangements]
        total = total + weight[:, None] * (own.astype(np.float32) @ self._labels[:, arrangements])
        return _without_skew(total / deviation[:, None], own_skew * (weight / deviation) ** 3)

    def run(
        self, values: Callable[[Ints], sparse.csr_array], entries: Ints
    ) -> tuple[Floats, Floats]:
        """The family-wise p-value of each feature, and its z.

        `values` gives the rows of some features, and `entries` the size of each one's row.
        """
        z = np.zeros(len(entries))
        for block in blocks_of(np.arange(len(entries)), entries):
            z[block] = self.scores(values(block), slice(1))[:, 0]
        weakest_first = np.argsort(np.abs(z), kind="stable")
        p_value, weaker = np.ones(len(z)), np.zeros(self.permutations)
        for block in blocks_of(weakest_first, entries + self.permutations):
            block = block[::-1]
            null = np.abs(self.scores(values(block), slice(1, None))).T
            null = np.column_stack([null, weaker])
            p_value[block], weaker = step_down(np.abs(z[block]), null), null.max(axis=1)
        strongest_first = weakest_first[::-1]
        p_value[strongest_first] = np.maximum.accumulate(p_value[strongest_first])
        return p_value, z


def blocks_of(features: Ints, entries: Ints) -> list[Ints]:
    """`features` in consecutive blocks of bounded size. `entries` has the size of every feature."""
    return np.split(features, run_starts(np.cumsum(entries[features]) // _BLOCK))[1:]


def _row_sums(matrix: sparse.csr_array) -> Floats:
    return np.asarray(matrix.sum(axis=1), np.float64)


def _central_sums(matrix: sparse.csr_array) -> tuple[Floats, Floats]:
    """The sums of squared and of cubed deviations from each row's mean."""
    first, second, third = (_row_sums(matrix.power(power)) for power in (1, 2, 3))
    mean = first / matrix.shape[1]
    return np.maximum(second - first * mean, 0), third - 3 * mean * second + 2 * mean**2 * first


def _shuffle_cumulants(own: sparse.csr_array, a: int, b: int) -> tuple[Floats, Floats]:
    """The variance and third cumulant of the sum over `b` of the `a + b` units, drawn at random."""
    if not (a and b):
        return np.zeros(own.shape[0]), np.zeros(own.shape[0])
    squares, cubes = _central_sums(own)
    share = a * b / ((a + b) * (a + b - 1))
    return share * squares, share * (a - b) / max(a + b - 2, 1) * cubes


def _without_skew(z: Floats, skew: Floats) -> Floats:
    """In the long tail, the signed root of the deviance of a Poisson count with this skew.

    Between a small side and a large one, rare features would otherwise set the maximum.
    """
    excess = z * skew[:, None]
    tail = excess > 1e-3
    far = excess[tail]
    z[tail] *= np.sqrt(2 * ((1 + far) * np.log1p(far) - far)) / far
    return z
