"""Group changed features into behaviours, by what explains what.

Features that merely change at the same time are independent *within* a step, whereas the parts of
one behaviour occur in the same rollouts. So the strongest alert becomes a seed, every other alert
is regressed on it within steps, and those whose change it accounts for join it. The strongest of
the rest is the next seed. This is forward selection, computed as a pivoted Cholesky factorisation.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide

#: The weight of differences between steps. It decides only if nothing varies within a step.
BETWEEN_STEPS = 0.02
#: An alert also joins when part of its change is explained and the rest is under this z.
INSIGNIFICANT_Z = 4.5
#: An alert is contained in a seed if this share of its change lies within the seed's carriers.
CONTAINED = 0.8
#: Two series have one course if no more than this share of their variation is left unshared.
OTHER_COURSE = 0.02
COURSE_BINS = 16


@dataclass(frozen=True)
class Alerts:
    """Changed features and measures. Time is counted in periods: steps, or runs of steps."""

    #: Shape (alerts, rollouts): ones and zeros, or a measure's ranks from 0 to 1.
    values: sparse.csr_array
    #: The period of each rollout.
    period: Ints
    #: Shape (alerts, periods): the window in which each alert differs.
    inside: Bools
    #: The z of each change.
    z: Floats
    binary: Bools
    #: Seeds are taken by lowest tier, then by highest priority times the share left unexplained.
    tier: Ints
    priority: Floats


@dataclass
class Cluster:
    #: Alternative forms of the behaviour, the strongest first.
    seeds: list[int]
    members: list[int] = field(default_factory=list)


class Explainer:
    """Finds the clusters of some alerts."""

    def __init__(self, alerts: Alerts) -> None:
        self.alerts = alerts
        self.by_rollout = alerts.values.T.tocsr()
        self.size = np.bincount(alerts.period).astype(float)
        rollouts = len(alerts.period)
        periods = sparse.csr_array(
            (np.ones(rollouts, np.float32), (alerts.period, np.arange(rollouts)))
        )
        self.counts = (periods @ self.by_rollout).toarray().T.astype(float)
        self.series = self.counts / self.size
        within, outside = alerts.inside * self.size, ~alerts.inside * self.size
        within, outside = (w / w.sum(axis=1, keepdims=True) for w in (within, outside))
        self.contrast = within - outside
        self.change = (self.contrast * self.series).sum(axis=1)
        self.baseline = (outside * self.series).sum(axis=1)

    def together(self, alert: int) -> Floats:
        """For every alert, its sum over the rollouts that carry this one."""
        row = self.alerts.values[[alert]]
        result: Floats = (row @ self.by_rollout).toarray()[0].astype(float)
        return result

    def clusters(self, explained_share: float, most: int) -> list[Cluster]:
        """Alerts that are left when `most` seeds have been taken belong to no cluster."""
        alerts, count = self.alerts, len(self.change)
        residual, remaining = self.series.copy(), np.ones(count)
        loadings = np.zeros((min(most, count), count))
        free, owner, claim = np.ones(count, bool), np.zeros(count, int), np.zeros(count)
        seeds: list[int] = []
        while free.any() and len(seeds) < most:
            eligible = free & (alerts.tier == alerts.tier[free].min())
            seed = int(np.argmax(np.where(eligible, alerts.priority * remaining, -np.inf).round(6)))
            together = self.together(seed)
            covariance = self._covariance(seed, together)
            own = covariance[seed]
            covariance -= loadings[: len(seeds), seed] @ loadings[: len(seeds)]
            if covariance[seed] > 1e-3 * own > 0:
                loadings[len(seeds)] = covariance / np.sqrt(covariance[seed])
                residual -= np.outer(covariance / covariance[seed], residual[seed])
            left = divide((self.contrast * residual).sum(axis=1), self.change)
            contained = self._contained(seed, together)
            explains = np.where(contained, 1.0, remaining - left)
            better = free & (explains > claim)
            owner[better], claim[better], remaining = len(seeds), explains[better], left
            faded = (remaining < 0.75) & (remaining * alerts.z < INSIGNIFICANT_Z)
            free &= ~(contained | faded | (remaining <= 1 - explained_share))
            free[seed], owner[seed] = False, len(seeds)
            seeds.append(seed)
        return [
            Cluster(
                [seed], [a for a in np.flatnonzero(~free & (owner == number)).tolist() if a != seed]
            )
            for number, seed in enumerate(seeds)
        ]

    def _covariance(self, seed: int, together: Floats) -> Floats:
        by_period = self.counts @ self.series[seed]
        overall = self.counts.sum(axis=1) * self.counts[seed].sum() / self.size.sum()
        result: Floats = together - by_period + BETWEEN_STEPS * (by_period - overall)
        return result

    def _contained(self, seed: int, together: Floats) -> Bools:
        """Alerts that change only within a new behaviour's carriers, such as its later forms."""
        series = self.series[seed]
        novel = self.change[seed] > 3 * self.baseline[seed]
        if not (self.alerts.binary[seed] and novel):
            return np.zeros(len(together), bool)
        others = self.size * (1 - series)
        if_unrelated = (self.series - self.baseline[:, None]) @ others
        found = self.counts.sum(axis=1) - together - self.baseline * others.sum()
        noise = np.sqrt((self.series * (1 - self.series)) @ others + 1)
        result: Bools = (
            self.alerts.binary
            & (self.change > self.baseline)
            & (if_unrelated > 3 * noise)
            & (found < (1 - CONTAINED) * if_unrelated)
            & (self.contrast @ series > 0.25 * self.change[seed])
        )
        return result

    def same_course(self, seeds: Ints) -> Bools:
        """For each pair of seeds, whether their series are proportional, up to sampling noise."""
        periods = len(self.size)
        edges = np.unique(np.arange(COURSE_BINS) * periods // COURSE_BINS)
        size = np.add.reduceat(self.size, edges)
        series = np.add.reduceat(self.counts[seeds], edges, axis=1) / size
        centred = series - series.mean(axis=1, keepdims=True)
        variation = (centred**2).sum(axis=1)
        # Twice the binomial variance, since siblings are alike.
        noise = divide(2 * (series * (1 - series) / size).sum(axis=1), variation)
        correlation = divide(centred @ centred.T, np.sqrt(np.outer(variation, variation)))
        allowed = np.minimum(OTHER_COURSE + noise[:, None] + noise, 0.5)
        result: Bools = (correlation > 0) & (1 - correlation**2 <= allowed)
        return result

    def dependent(self, seeds: Ints) -> Bools:
        """For each pair of seeds, whether within steps they exclude or contain each other."""
        rows, series = self.alerts.values[seeds], self.series[seeds]
        together = (rows @ rows.T).toarray()
        by_chance = self.counts[seeds] @ series.T
        variance = series * (1 - series)
        z = (together - by_chance) / np.sqrt((variance * self.size) @ variance.T + 1)
        least = np.maximum(series[:, None] + series - 1, 0) @ self.size
        most = np.minimum(series[:, None], series) @ self.size
        exclusive = (z < -2) & (together - least < 0.25 * (by_chance - least))
        nested = (z > 5) & (together - by_chance > 0.5 * (most - by_chance))
        binary = self.alerts.binary[seeds]
        result: Bools = (exclusive | nested) & binary[:, None] & binary
        return result
