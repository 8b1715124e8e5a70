"""Rewards on one scale, so that neither an outlier nor another environment drowns the rest."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from rolloutdiff.stats.arrays import Bools, Floats, Ints, run_starts
from rolloutdiff.stats.groups import Groups

#: The usual size of a score is one that this share of its non-zero values do not exceed.
USUAL_SHARE = 0.95
#: An outlier is more than this many times the usual size, the median of its own step, and 1. So
#: neither a reward that grew nor a rare success among tiny shaping rewards is one.
OUTLIER_FACTOR = 10.0
#: A negative value is a sentinel if it is this many times the usual size of the others.
SENTINEL_FACTOR = 50.0
#: Two environments have scales of their own when one's usual size is this many times the other's.
SCALE_FACTOR = 5.0
#: A scale needs this many groups with a non-zero value.
MIN_GROUPS = 10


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
        return len(self.ratio)

    @classmethod
    def of(cls, values: Floats, groups: Groups, environment: Ints | None = None) -> Scales:
        """`environment` numbers each group's. Only an environment can have a scale of its own."""
        label: Ints = np.zeros(groups.count, np.intp)
        if environment is not None:
            label = _by_environment(values, groups, environment)
        size, of_rollout = np.abs(np.nan_to_num(values)), label[groups.of_rollout]
        usual = np.array([usual_size(values[of_rollout == at]) for at in range(label.max() + 1)])
        outlier = size > OUTLIER_FACTOR * np.maximum(usual, 1.0)[of_rollout]
        if outlier.any():
            steps = pl.DataFrame({"size": size, "step": groups.rollout_step, "scale": of_rollout})
            typical = steps.select(pl.col("size").median().over("step", "scale")).to_series()
            outlier &= size > OUTLIER_FACTOR * typical.to_numpy()
        largest = np.maximum.reduceat(size * outlier, run_starts(groups.of_rollout))
        return cls(label, usual / usual[0], np.maximum(largest, usual[label]) / usual[0], outlier)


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


def _by_environment(values: Floats, groups: Groups, environment: Ints) -> Ints:
    """Environments share a scale until one's usual size is `SCALE_FACTOR` times the smallest's."""
    scored = np.bincount(environment, groups.total(np.nan_to_num(values) != 0) > 0)
    of_rollout = environment[groups.of_rollout]
    usual = {
        at: usual_size(values[of_rollout == at]) for at in np.flatnonzero(scored >= MIN_GROUPS)
    }
    label, smallest = np.zeros(len(scored), np.intp), min(usual.values(), default=0.0)
    for at in sorted(usual, key=usual.__getitem__):
        opens = usual[at] >= SCALE_FACTOR * smallest
        label[at], smallest = label.max() + opens, usual[at] if opens else smallest
    commonest_first: Ints = np.argsort(np.argsort(-np.bincount(label[environment]), kind="stable"))
    return commonest_first[label[environment]]
