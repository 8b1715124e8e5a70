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
#: An alert also joins when this part of its change is explained and the rest is under this z.
PARTLY = 0.2
INSIGNIFICANT_Z = 4.5
#: An alert is contained in a seed if this share of its change lies within the seed's carriers.
CONTAINED = 0.8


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
    #: The share of its change that must be explained, and a change too small to matter.
    needed: Floats
    negligible: Floats
    #: Seeds are taken by lowest tier, then by highest priority times the share left unexplained.
    tier: Ints
    priority: Floats
    #: Each rollout's advantage; the alerts that it favours; those whose change it drives.
    advantage: Floats
    favoured: Bools
    paid: Bools


@dataclass
class Cluster:
    #: Alternative forms of the behaviour, the strongest first.
    seeds: list[int]
    members: list[int] = field(default_factory=list)
    #: The earlier cluster that explains a fair part of this one's change, if there is one.
    leans_on: int | None = None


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

    def clusters(self, most: int) -> list[Cluster]:
        """Alerts that are left when `most` seeds have been taken belong to no cluster."""
        alerts, count = self.alerts, len(self.change)
        residual, remaining = self.series.copy(), np.ones(count)
        loadings = np.zeros((min(most, count), count))
        free, owner, claim = np.ones(count, bool), np.zeros(count, int), np.zeros(count)
        advantage = alerts.values @ alerts.advantage
        own_advantage = advantage.copy()
        seeds: list[int] = []
        leans_on: list[int | None] = []
        while free.any() and len(seeds) < most:
            eligible = free & (alerts.tier == alerts.tier[free].min())
            seed = int(np.argmax(np.where(eligible, alerts.priority * remaining, -np.inf).round(6)))
            leans_on.append(int(owner[seed]) if claim[seed] > PARTLY else None)
            together = self.together(seed)
            covariance = self._covariance(seed, together)
            own = covariance[seed]
            covariance -= loadings[: len(seeds), seed] @ loadings[: len(seeds)]
            if covariance[seed] > 1e-3 * own > 0:
                loadings[len(seeds)] = covariance / np.sqrt(covariance[seed])
                residual -= np.outer(covariance / covariance[seed], residual[seed])
                own_advantage -= covariance / covariance[seed] * own_advantage[seed]
            left = divide((self.contrast * residual).sum(axis=1), self.change)
            contained = self._contained(seed, together) | self._swept_along(seed, together)
            if alerts.paid[seed]:
                minor = alerts.favoured & (np.abs(self.change) < abs(self.change[seed]) / 4)
                paid_through = divide(own_advantage, advantage) < 1 - alerts.needed
                contained |= (alerts.paid | minor) & paid_through
            explains = np.where(contained, 1.0, remaining - left)
            better = free & (explains > claim)
            owner[better], claim[better], remaining = len(seeds), explains[better], left
            slight = remaining * np.abs(self.change) < alerts.negligible
            faded = (remaining < 1 - PARTLY) & (slight | (remaining * alerts.z < INSIGNIFICANT_Z))
            free &= ~(contained | faded | (remaining <= 1 - alerts.needed))
            free[seed], owner[seed] = False, len(seeds)
            seeds.append(seed)
        owner[free], owner[seeds] = -1, -1
        return [
            Cluster([seed], np.flatnonzero(owner == number).tolist(), leans_on[number])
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
        found, if_unrelated, noise = self._among_others(seed, together)
        result: Bools = (
            self.alerts.binary
            & (self.change > self.baseline)
            & (if_unrelated > 3 * noise)
            & (found < (1 - CONTAINED) * if_unrelated)
            & (self.contrast @ series > 0.25 * self.change[seed])
        )
        return result

    def _swept_along(self, seed: int, together: Floats) -> Bools:
        """Alerts that turn while a paid behaviour takes over, and not among those who lack it.

        Once nearly every rollout has it, no contrast is left to tie its side effects to it.
        """
        series = self.series[seed]
        if not (self.alerts.paid[seed] and self.alerts.binary[seed] and self.change[seed] > 0.5):
            return np.zeros(len(together), bool)
        progress = (series - self.baseline[seed]) / self.change[seed]
        begins, ends = np.argmax(progress > 0.15), np.argmax(progress >= 0.95)
        turn = self.alerts.inside.argmax(axis=1)
        found, _, noise = self._among_others(seed, together)
        result: Bools = (
            ~self.alerts.paid
            & self.alerts.inside[:, -1]
            & (turn >= begins)
            & (turn <= ends + max(2, (ends - begins) // 3))
            & (found * np.sign(self.change) < 3 * noise)
            & (np.abs(self.change) < 0.5 * self.change[seed])
            & (len(series) > 2)
        )
        return result

    def _among_others(self, seed: int, together: Floats) -> tuple[Floats, Floats, Floats]:
        """Each alert's excess over its baseline among the rollouts that lack the seed: as found,
        as expected if the two were unrelated, and the noise in that."""
        others = self.size * (1 - self.series[seed])
        found = self.counts.sum(axis=1) - together - self.baseline * others.sum()
        if_unrelated = (self.series - self.baseline[:, None]) @ others
        return found, if_unrelated, np.sqrt((self.series * (1 - self.series)) @ others + 1)
