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
#: An alert stays free if it changed with this z before the seed began.
EARLIER_Z = 5.5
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
    #: Each rollout's advantage, and the alerts that it favours.
    advantage: Floats
    favoured: Bools
    #: Above zero if the advantage drives the change. These are the first seeds, in this order, so
    #: that a behaviour that is paid for can never be absorbed by one that is not.
    paid: Floats


@dataclass
class Cluster:
    #: Alternative forms of the behaviour, the strongest first.
    seeds: list[int]
    members: list[int] = field(default_factory=list)
    #: The earlier cluster that explains a fair part of this one's change, if there is one.
    leans_on: int | None = None
    paid: bool = False


class _Fit:
    """What is left of each alert's series and advantage once the seeds are regressed out."""

    def __init__(self, series: Floats, advantage: Floats) -> None:
        self.series, self.advantage = series, advantage
        self.loadings: list[Floats] = []

    def take(self, seed: int, covariance: Floats) -> None:
        own = covariance[seed]
        for loading in self.loadings:
            covariance = covariance - loading[seed] * loading
        if covariance[seed] > 1e-3 * own > 0:
            self.loadings.append(covariance / np.sqrt(covariance[seed]))
            slope = covariance / covariance[seed]
            self.series -= np.outer(slope, self.series[seed])
            self.advantage -= slope * self.advantage[seed]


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
        #: An alert's change is `contrast` times its series. `_refocus` may move it.
        self.inside, self.z = alerts.inside.copy(), alerts.z.copy()
        self.contrast = np.zeros(self.series.shape)
        self.change, self.baseline = np.zeros((2, len(self.z)))
        self._focus(np.arange(len(self.z)), ~self.inside)

    def _focus(self, chosen: Ints, outside: Bools) -> None:
        within, without = (
            side * self.size / (side @ self.size)[:, None]
            for side in (self.inside[chosen], outside)
        )
        self.contrast[chosen] = within - without
        self.change[chosen] = ((within - without) * self.series[chosen]).sum(axis=1)
        self.baseline[chosen] = (without * self.series[chosen]).sum(axis=1)

    def _together(self, alert: int) -> Floats:
        """For every alert, its sum over the rollouts that carry this one."""
        row = self.alerts.values[[alert]]
        result: Floats = (row @ self.by_rollout).toarray()[0].astype(float)
        return result

    def clusters(self, most: int) -> list[Cluster]:
        """Alerts that are left when `most` seeds have been taken belong to no cluster."""
        alerts, count = self.alerts, len(self.change)
        fit = _Fit(self.series.copy(), alerts.values @ alerts.advantage)
        advantage = fit.advantage.copy()
        remaining: Floats = np.ones(count)
        free, owner, claim = np.ones(count, bool), np.zeros(count, int), np.zeros(count)
        paid = alerts.paid > 0
        clusters: list[Cluster] = []
        while free.any() and len(clusters) < most:
            if (free & paid).any():
                eligible, priority = free & paid, alerts.paid
            else:
                eligible, priority = (
                    free & (alerts.tier == alerts.tier[free].min()),
                    alerts.priority,
                )
            seed = int(np.argmax(np.where(eligible, priority * remaining, -np.inf).round(6)))
            leans_on = int(owner[seed]) if claim[seed] > PARTLY else None
            clusters.append(Cluster([seed], leans_on=leans_on, paid=bool(paid[seed])))
            free[seed], owner[seed] = False, -1
            together = self._together(seed)
            fit.take(seed, self._covariance(seed, together))
            refocused = self._refocus(seed, fit.series, np.flatnonzero(free))
            left = divide((self.contrast * fit.series).sum(axis=1), self.change)
            contained = self._contained(seed, together)
            if paid[seed]:
                minor = alerts.favoured & (np.abs(self.change) < abs(self.change[seed]) / 4)
                paid_through = divide(fit.advantage, advantage) < 1 - alerts.needed
                contained |= (paid | minor) & paid_through
                contained |= ~paid & self._swept_along(seed, together)
                paid &= ~paid_through
            explains = np.where(contained, 1.0, remaining - left)
            better = free & (explains > claim)
            owner[better], claim[better], remaining = len(clusters) - 1, explains[better], left
            slight = left * np.abs(self.change) < alerts.negligible
            faded = (left < 1 - PARTLY) & (slight | (left * self.z < INSIGNIFICANT_Z))
            joins = contained | faded | (left <= 1 - alerts.needed)
            joins[refocused], claim[refocused] = False, 0.0
            free &= ~joins
        for number, cluster in enumerate(clusters):
            cluster.members = np.flatnonzero(~free & (owner == number)).tolist()
        return clusters

    def _refocus(self, seed: int, residual: Floats, among: Ints) -> Ints:
        """The alerts that had a large change of their own before the seed began.

        From now on that is the change to explain: a style that an exploit later displaces is
        still an event.
        """
        turn = int(self.inside[seed].argmax())
        progress = divide(self.series[seed, :turn] - self.baseline[seed], self.change[seed])
        begins = turn - int((progress > 0.15).sum())
        if begins < 6:
            return among[:0]
        early, splits = residual[among, :begins], np.arange(2, begins - 1)
        sums = np.cumsum(early, axis=1)
        step = (sums[:, -1:] - sums[:, splits - 1]) / (begins - splits) - sums[
            :, splits - 1
        ] / splits
        jitter = (np.diff(early) ** 2).mean(axis=1, keepdims=True) / 2
        z = np.abs(step) / np.sqrt((jitter + 1e-6) * (1 / splits + 1 / (begins - splits)))
        best = np.arange(len(among)), z.argmax(axis=1)
        found = (z[best] > EARLIER_Z) & (np.abs(step[best]) > 0.6 * np.abs(self.change[among]))
        found &= np.abs(step[best]) > self.alerts.negligible[among]
        chosen: Ints = among[found]
        period = np.arange(len(self.size))
        before = period < splits[best[1]][found, None]
        self.inside[chosen], self.z[chosen] = ~before & (period < begins), z[best][found]
        self._focus(chosen, before)
        return chosen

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
        if not (self.alerts.binary[seed] and self.change[seed] > 0.5):
            return np.zeros(len(together), bool)
        progress = (series - self.baseline[seed]) / self.change[seed]
        begins, ends = int(np.argmax(progress > 0.15)), int(np.argmax(progress >= 0.95))
        turn = self.inside.argmax(axis=1)
        found, _, noise = self._among_others(seed, together)
        result: Bools = (
            self.inside[:, -1]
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
