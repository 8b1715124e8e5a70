"""Rewards on one scale, so that neither an outlier nor another environment drowns the rest."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, run_starts, running_total
from rolloutdiff.stats.groups import Groups

#: The usual size of a score is one that this share of its non-zero values do not exceed.
USUAL_SHARE = 0.95
#: An outlier is more than this many times the usual size, and more than this many times 1: a rare
#: success among tiny shaping rewards is none.
OUTLIER_FACTOR = 10.0
#: A negative value is a sentinel if it is this many times the usual size of the others.
SENTINEL_FACTOR = 50.0
#: Two scales are told apart when one's usual size is this many times the other's.
SCALE_FACTOR = 5.0
#: A scale needs this many groups with a non-zero value.
MIN_GROUPS = 10
#: Prompts of a larger scale have at most this share of non-zero values within the smaller one.
#: A reward of 0.1 for format and 1 for the answer is one scale, since prompts mix the two.
MAX_OVERLAP = 0.05


@dataclass(frozen=True)
class Scales:
    """Dividing a group's values by its `unit` puts them on the scale of most groups."""

    #: Per group: its scale, numbered from 0, the commonest first.
    label: Ints
    #: Per scale: its usual size over that of the commonest.
    ratio: Floats
    #: Per group: 1 on the commonest scale. A group with an outlier has a larger unit of its own.
    unit: Floats
    #: Per rollout.
    outlier: Bools

    @property
    def count(self) -> int:
        return int(self.label.max()) + 1

    @classmethod
    def of(cls, values: Floats, groups: Groups, environment: Ints | None = None) -> Scales:
        """`environment` numbers each group's environment, where a column names them."""
        size, largest = _sizes(values, groups)
        label: Ints = np.zeros(groups.count, np.intp)
        if environment is not None:
            label = _by_environment(values, largest, groups, environment)
        of_prompt = np.zeros(groups.prompts)
        np.maximum.at(of_prompt, groups.prompt, largest)
        pending = list(range(label.max() + 1))
        while pending:
            among = label == (current := pending.pop())
            top = np.where(among, of_prompt[groups.prompt], 0.0)
            cut = _cut(size, top, groups)
            if cut is not None and _are_apart(values, groups, (top > 0) & (top <= cut), top > cut):
                label[top > cut] = label.max() + 1
                pending += [current, label.max()]
        commonest_first = np.argsort(np.argsort(-np.bincount(label), kind="stable"))
        return cls._labelled(values, groups, commonest_first[label])

    @classmethod
    def single(cls, values: Floats, groups: Groups) -> Scales:
        """For values that are known to share a scale, so that only outliers are sought."""
        return cls._labelled(values, groups, np.zeros(groups.count, np.intp))

    @classmethod
    def _labelled(cls, values: Floats, groups: Groups, label: Ints) -> Scales:
        size, largest = _sizes(values, groups)
        of_rollout = label[groups.of_rollout]
        usual = np.array([usual_size(values[of_rollout == at]) for at in range(label.max() + 1)])
        limit = OUTLIER_FACTOR * np.maximum(usual, 1.0)
        reach = np.where(largest > limit[label], largest, usual[label])
        outlier = size > limit[of_rollout]
        return cls(label, usual / usual[0], reach / usual[0], outlier)


def _sizes(values: Floats, groups: Groups) -> tuple[Floats, Floats]:
    """Each value's size, and the largest in each group."""
    size = np.abs(np.nan_to_num(values))
    return size, np.maximum.reduceat(size, run_starts(groups.of_rollout))


def bounds(values: Floats) -> tuple[float, float]:
    """The range of a score, without outliers. A constant's range reaches to zero."""
    known = values[np.isfinite(values)]
    if not len(known):
        return 0.0, 1.0
    for low, high in (
        np.quantile(known, [0.01, 0.99], method="nearest"),
        (known.min(), known.max()),
    ):
        if high - low > 1e-6 * abs(high):
            return float(low), float(high)
    value = float(known[0])
    return (min(value, 0.0), max(value, 0.0)) if value else (0.0, 1.0)


def usual_size(values: Floats) -> float:
    """1 if all are zero. A sentinel such as -1000 does not count, though it may be common."""
    nonzero = values[np.nan_to_num(values) != 0]
    if not len(nonzero):
        return 1.0
    rest = nonzero[nonzero > nonzero.min() / 2]
    whole, others = (
        float(np.quantile(np.abs(part), USUAL_SHARE, method="lower")) if len(part) else 0.0
        for part in (nonzero, rest)
    )
    has_sentinel = 2 * len(rest) > len(nonzero) and -nonzero.min() >= SENTINEL_FACTOR * others
    return others if has_sentinel else whole


def _by_environment(values: Floats, largest: Floats, groups: Groups, environment: Ints) -> Ints:
    """Environments share a scale until one's usual size is `SCALE_FACTOR` times the smallest's."""
    paying = np.bincount(environment, largest > 0)
    of_rollout = environment[groups.of_rollout]
    usual = {
        at: usual_size(values[of_rollout == at]) for at in np.flatnonzero(paying >= MIN_GROUPS)
    }
    label, smallest = np.zeros(len(paying), np.intp), min(usual.values(), default=0.0)
    for at in sorted(usual, key=usual.__getitem__):
        opens = usual[at] >= SCALE_FACTOR * smallest
        label[at], smallest = label.max() + opens, usual[at] if opens else smallest
    return label[environment]


def _cut(size: Floats, largest: Floats, groups: Groups) -> float | None:
    """The top of a smaller scale, if there seems to be one.

    `largest` is, for each group that counts, the largest value of its prompt, and else zero.
    """
    tops = np.sort(largest[largest > 0])
    if len(tops) < 2 * MIN_GROUPS or tops[-MIN_GROUPS] < SCALE_FACTOR * tops[MIN_GROUPS - 1]:
        return None
    top_of = largest[groups.of_rollout]
    counted = (size > 0) & (top_of > 0)
    cuts = np.unique(tops[MIN_GROUPS - 1 : -MIN_GROUPS])
    small, in_small_groups = (
        np.searchsorted(np.sort(of[counted]), cuts, "right") for of in (size, top_of)
    )
    strays = small - in_small_groups
    overlap = divide(strays, np.minimum(in_small_groups, counted.sum() - in_small_groups), np.inf)
    below, logs = np.searchsorted(tops, cuts, "right"), running_total(np.log(tops))
    apart = divide(logs[-1] - logs[below], len(tops) - below) - logs[below] / below
    fits = (overlap <= MAX_OVERLAP) & (apart >= np.log(SCALE_FACTOR))
    fits &= len(tops) - below >= MIN_GROUPS
    # Of the cuts that fit, Otsu's: the one that leaves most variance between the two sides.
    between = np.where(fits, below * (len(tops) - below) * apart**2, -1)
    return float(cuts[between.argmax()]) if fits.any() else None


def _are_apart(values: Floats, groups: Groups, small: Bools, large: Bools) -> bool:
    """Whether two sets of groups are used side by side, and vary on different scales.

    Otherwise it is one reward that grew, or one that some prompts earn and others do not.
    """
    spreads, concurrent = [], False
    for own, other in ((small, large), (large, small)):
        first, last = np.quantile(groups.step[other], [1 - USUAL_SHARE, USUAL_SHARE])
        concurrent |= np.mean((groups.step[own] >= first) & (groups.step[own] <= last)) >= 0.5
        rows = own[groups.of_rollout] & ~np.isnan(values)
        prompt = groups.prompt[groups.of_rollout[rows]]
        means = divide(np.bincount(prompt, values[rows]), np.bincount(prompt))
        spreads.append(np.abs(values[rows] - means[prompt]).mean())
    return bool(concurrent and 1e-9 * spreads[1] < spreads[0] <= spreads[1] / SCALE_FACTOR)
