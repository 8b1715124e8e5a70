"""Intervals for a prevalence that is measured on groups, and for a change in it."""

from __future__ import annotations

import numpy as np
from scipy import special

from rolloutdiff.numbers import Interval
from rolloutdiff.stats.advantage import FEW_PROMPTS
from rolloutdiff.stats.arrays import Floats, Ints


def korn_graubard(shares: Floats, sizes: Ints, prompt: Ints, confidence: float) -> Interval:
    """For the mean of the groups' `shares`: Clopper and Pearson's interval at the effective size.

    The variance is clustered by prompt, or by group if there are few prompts. Where it cannot be
    measured, as when no rollout has the behaviour, each cluster counts as one observation.
    """
    mean, tail = float(shares.mean()), (1 - confidence) / 2
    cluster = np.unique(prompt, return_inverse=True)[1]
    if cluster.max() + 1 < FEW_PROMPTS:
        cluster = np.arange(len(shares))
    clusters = int(cluster.max()) + 1
    effective = float(clusters)
    if clusters > 1 and 0 < mean < 1:
        squares = (np.bincount(cluster, shares - mean) ** 2).sum()
        variance = squares / len(shares) ** 2 * clusters / (clusters - 1)
        widening = (special.ndtri(tail) / special.stdtrit(clusters - 1, tail)) ** 2
        independent = len(shares) ** 2 / (1 / sizes).sum()
        effective = min(mean * (1 - mean) / max(variance, 1e-300) * widening, independent)
    yes, no = mean * effective, (1 - mean) * effective
    low = special.betaincinv(yes, no + 1, tail) if mean > 0 else 0.0
    high = special.betaincinv(yes + 1, no, 1 - tail) if mean < 1 else 1.0
    return float(low), float(high)


def newcombe(before: float, before_ci: Interval, after: float, after_ci: Interval) -> Interval:
    """For `after - before`, from the interval of each. It is cautious where prompts recur."""
    change = after - before
    return (
        change - float(np.hypot(after - after_ci[0], before_ci[1] - before)),
        change + float(np.hypot(after_ci[1] - after, before - before_ci[0])),
    )
