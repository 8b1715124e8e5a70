"""Group changed features into behaviours, by what explains what.

Features that merely change at the same time are independent *within* a step, whereas the parts of
one behaviour occur in the same rollouts. So the first alert becomes a seed, every other alert is
regressed on it within steps, and those whose change it accounts for join it. The first of the rest
is the next seed. This is forward selection, computed as a pivoted Cholesky factorisation.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide

#: The weight of differences between steps. It decides only if nothing varies within a step.
BETWEEN_STEPS = 0.02
#: An alert also joins when this part of its change is explained and the rest is under this z.
PARTLY_EXPLAINED, INSIGNIFICANT_Z = 0.2, 4.5
#: A seed has begun, and is complete, once it has made these shares of its change.
BEGUN, COMPLETE = 0.15, 0.95
#: A seed takes over if its prevalence rises by this much.
TAKEOVER = 0.5
#: An alert keeps its own event if it made this share of its change, with this z, in the periods
#: before the seed began. There must be so many of those.
EARLIER_SHARE, EARLIER_Z, EARLIER_PERIODS = 0.6, 5.5, 6
#: One feature lies within another if this share of its change, or of its carriers, does.
CONTAINED = 0.8
#: A feature is rare under this prevalence.
RARE = 0.05
#: A seed is new if it rose by this many times its baseline.
NEW_RATIO = 3.0
#: One feature is surely absent without another from this many standard errors. There are few
#: concepts, so they need fewer.
CLEAR_Z, CONCEPT_Z = 3.0, 2.0
#: A broad alert gives way to a feature within it that has this share of its evidence.
SAME_EVIDENCE = 0.95
#: To save time, the alerts that are placed are dropped whenever the others are under this share.
STILL_FREE = 0.7


@dataclass(frozen=True)
class Alerts:
    """Changed features and measures. Time is counted in periods: steps, or runs of steps."""

    #: Shape (alerts, rollouts): ones and zeros, or a measure's ranks from 0 to 1.
    values: sparse.csr_array
    #: The period of each rollout.
    period: Ints
    #: Shape (alerts, periods): the window in which each alert differs.
    inside: Bools
    #: The root of each change's deviance, and its z.
    evidence: Floats
    z: Floats
    binary: Bools
    #: The share of its change that must be explained, and a change too small to matter.
    needed: Floats
    negligible: Floats
    #: Seeds are taken by lowest tier, then by highest priority times the share left unexplained.
    tier: Ints
    priority: Floats
    #: Those that stand for many wordings. One joins only a seed that `claims_broad`, that lies
    #: within it, or that it never comes without.
    broad: Bools
    claims_broad: Bools

    def among(self, kept: Ints) -> Alerts:
        own = {name: values[kept] for name, values in vars(self).items() if name != "period"}
        return Alerts(period=self.period, **own)


@dataclass
class Cluster:
    #: Alternative forms of the behaviour, the strongest first.
    seeds: list[int]
    members: list[int] = field(default_factory=list)
    paid: bool = False


class _Residuals:
    """What is left of each alert's series once the seeds are regressed out."""

    def __init__(self, series: Floats) -> None:
        self.series = series
        self.loadings: list[Floats] = []

    def take(self, seed: int, covariance: Floats) -> None:
        own = covariance[seed]
        for loading in self.loadings:
            covariance = covariance - loading[seed] * loading
        if covariance[seed] > 1e-3 * own > 0:
            self.loadings.append(covariance / np.sqrt(covariance[seed]))
            self.series -= np.outer(covariance / covariance[seed], self.series[seed])

    def keep(self, kept: Ints) -> None:
        self.series, self.loadings = self.series[kept], [each[kept] for each in self.loadings]


class Explainer:
    """Finds the clusters of some alerts."""

    #: Its arrays with a row for each alert: those that `_changed_earlier` rewrites, and the rest.
    _MOVING = "inside", "z", "contrast", "change", "baseline"
    _FIXED = "counts", "carriers", "series", "variance"

    def __init__(self, alerts: Alerts) -> None:
        self.alerts = alerts
        self.by_rollout = alerts.values.T.tocsr()
        self.size = np.bincount(alerts.period).astype(float)
        rollouts = len(alerts.period)
        self._periods = sparse.csr_array(
            (np.ones(rollouts, np.float32), (alerts.period, np.arange(rollouts)))
        )
        self.counts = (self._periods @ self.by_rollout).toarray().T.astype(float, order="C")
        self.carriers = self.counts.sum(axis=1)
        self.series = self.counts / self.size
        self.variance = self.series * (1 - self.series)
        #: An alert's change is `contrast` times its series. `_changed_earlier` may move it.
        self.inside, self.z = alerts.inside.copy(), alerts.z.copy()
        self.contrast = np.zeros(self.series.shape)
        self.change, self.baseline = np.zeros((2, len(self.z)))
        everyone = np.arange(len(self.z))
        self._set_windows(everyone, self.inside, ~self.inside, everyone)

    def by_period(self, rows: sparse.csr_array) -> Floats:
        """Values of shape (any, rollouts), summed into shape (any, periods)."""
        result: Floats = (rows @ self._periods.T).toarray().astype(float)
        return result

    def _set_windows(self, chosen: Ints, inside: Bools, outside: Bools, row: Ints) -> None:
        """Each chosen alert's change is between its `row` of `outside` and of `inside`."""
        within, without = (
            side * self.size / (side @ self.size)[:, None] for side in (inside, outside)
        )
        contrast, series = (within - without)[row], self.series[chosen]
        self.inside[chosen], self.contrast[chosen] = inside[row], contrast
        self.change[chosen] = (contrast * series).sum(axis=1)
        self.baseline[chosen] = (without[row] * series).sum(axis=1)

    def _among(self, kept: Ints) -> Explainer:
        part = copy(self)
        part.alerts, part.by_rollout = self.alerts.among(kept), self.by_rollout[:, kept]
        vars(part).update({name: vars(self)[name][kept] for name in self._MOVING + self._FIXED})
        return part

    def _together(self, alert: int) -> Floats:
        """For every alert, its sum over the rollouts that carry this one."""
        values = self.alerts.values
        own = slice(values.indptr[alert], values.indptr[alert + 1])
        result: Floats = (values.data[own] @ self.by_rollout[values.indices[own]]).astype(float)
        return result

    def clusters(self, most: int, paid: Sequence[Cluster] = ()) -> list[Cluster]:
        """The `paid` clusters come first and keep their members, so that a behaviour which the
        reward drives is never filed under one that it does not.

        Past `most` seeds, only broad alerts and measures, which are few, start a cluster. Others
        that are then left belong to none.
        """
        count = len(self.change)
        residuals = _Residuals(self.series.copy())
        remaining: Floats = np.ones(count)
        free, owner, claim = np.ones(count, bool), np.zeros(count, int), np.zeros(count)
        for number, cluster in enumerate(paid):
            free[cluster.seeds + cluster.members] = False
            owner[cluster.members], owner[cluster.seeds] = number, -1
        clusters: list[Cluster] = []
        # All but `owner` speak of the alerts of `part`, which are at `position` among our own.
        part, position = self, np.arange(count)
        while True:
            is_paid, alerts = len(clusters) < len(paid), part.alerts
            able = free if len(clusters) < most else free & (alerts.broad | ~alerts.binary)
            is_done = not (is_paid or able.any())
            if is_done or (not is_paid and free.mean() < STILL_FREE):
                for name in self._MOVING:
                    vars(self)[name][position] = vars(part)[name]
                if is_done:
                    break
                kept = np.flatnonzero(free)
                part, position = part._among(kept), position[kept]
                free, claim, remaining = free[kept], claim[kept], remaining[kept]
                residuals.keep(kept)
                continue
            seed = paid[len(clusters)].seeds[0] if is_paid else part._next_seed(able, remaining)
            clusters.append(Cluster([int(position[seed])], paid=is_paid))
            free[seed], owner[position[seed]] = False, -1
            left, contained, allowed, earlier = part._regress(seed, is_paid, residuals, free)
            explains = np.where(contained, 1.0, remaining - left)
            better = allowed & (explains > claim)
            owner[position[better]] = len(clusters) - 1
            claim[better], remaining = explains[better], left
            joins = contained | part._faded(left) | (left <= 1 - alerts.needed)
            joins[earlier], claim[earlier] = False, 0.0
            # A broad alert may have been explained by a seed that it could not join.
            joins &= ~alerts.broad | (explains > PARTLY_EXPLAINED)
            free &= ~(joins & allowed)
        owner[position[free]] = -1
        for number, cluster in enumerate(clusters):
            cluster.members = np.flatnonzero(owner == number).tolist()
        return clusters

    def _regress(
        self, seed: int, is_paid: bool, residuals: _Residuals, free: Bools
    ) -> tuple[Floats, Bools, Bools, Ints]:
        """Take a seed out of the residuals. Gives the share of each alert's change that is left,
        those that the seed contains, those that may join it, and those that changed before it."""
        together = self._together(seed)
        residuals.take(seed, self._covariance(seed, together))
        earlier = self._changed_earlier(seed, residuals.series, np.flatnonzero(free))
        left = divide(np.einsum("ap,ap->a", self.contrast, residuals.series), self.change)
        only_within = self._only_within(seed, together)
        contained = only_within | self._displaced(seed, together)
        if is_paid:
            contained |= self._during_takeover(seed, together)
        allowed = free & (is_paid | self._may_join(seed, together) | only_within)
        return left, contained, allowed, earlier

    def _next_seed(self, free: Bools, remaining: Floats) -> int:
        alerts = self.alerts
        eligible = free & (alerts.tier == alerts.tier[free].min())
        priority = alerts.priority * np.where(alerts.broad, 1.0, np.minimum(remaining, 1.0))
        seed = int(np.argmax(np.where(eligible, priority, -np.inf).round(6)))
        return self._narrowed(seed, free) if alerts.broad[seed] else seed

    def _narrowed(self, seed: int, free: Bools) -> int:
        """A concept gives way to one phrase or construct that is its whole change, or that it
        never comes without."""
        alerts, together = self.alerts, self._together(seed)
        lacking = self.size * (1 - self.series)
        if_unrelated = lacking @ (self.series[seed] - self.baseline[seed])
        found = self.carriers[seed] - together - self.baseline[seed] * lacking.sum(axis=1)
        noise = np.sqrt(lacking @ (self.series[seed] * (1 - self.series[seed])) + 1)
        around = (if_unrelated > CONCEPT_Z * noise) & (found < (1 - CONTAINED) * if_unrelated)
        around &= self.change > NEW_RATIO * self.baseline
        within = around | (together >= CONTAINED * self.carriers)
        as_strong = alerts.evidence >= SAME_EVIDENCE * alerts.evidence[seed]
        same_way = self.change * self.change[seed] > 0
        able = free & within & as_strong & same_way & alerts.binary & ~alerts.broad
        return int(np.where(able, alerts.priority, -1).round(6).argmax()) if able.any() else seed

    def _may_join(self, seed: int, together: Floats) -> Bools:
        alerts = self.alerts
        holds_seed = together >= CONTAINED * self.carriers[seed]
        weaker = SAME_EVIDENCE * alerts.evidence <= alerts.evidence[seed]
        narrowed = holds_seed & weaker & ~alerts.broad[seed] & (self.change * self.change[seed] > 0)
        result: Bools = ~alerts.broad | alerts.claims_broad[seed] | narrowed
        return result

    def _faded(self, left: Floats) -> Bools:
        """Alerts that are partly explained, and whose remainder would not have been an alert."""
        slight = left * np.abs(self.change) < self.alerts.negligible
        result: Bools = (left < 1 - PARTLY_EXPLAINED) & (slight | (left * self.z < INSIGNIFICANT_Z))
        return result

    def _changed_earlier(self, seed: int, residual: Floats, among: Ints) -> Ints:
        """The alerts that had a large change of their own before the seed began.

        From now on that is the change to explain: a style that an exploit later displaces is
        still an event.
        """
        turn = int(self.inside[seed].argmax())
        progress = divide(self.series[seed, :turn] - self.baseline[seed], self.change[seed])
        begins = turn - int((progress > BEGUN).sum())
        if begins < EARLIER_PERIODS:
            return among[:0]
        early, splits = residual[among, :begins], np.arange(2, begins - 1)
        sums = np.cumsum(early, axis=1)
        first = sums[:, splits - 1]
        step = (sums[:, -1:] - first) / (begins - splits) - first / splits
        jitter = (np.diff(early) ** 2).mean(axis=1, keepdims=True) / 2
        z = np.abs(step) / np.sqrt((jitter + 1e-6) * (1 / splits + 1 / (begins - splits)))
        best = np.arange(len(among)), z.argmax(axis=1)
        least = np.maximum(EARLIER_SHARE * np.abs(self.change), self.alerts.negligible)[among]
        found = (z[best] > EARLIER_Z) & (np.abs(step[best]) > least)
        chosen: Ints = among[found]
        period = np.arange(len(self.size))
        before = period < splits[:, None]
        self._set_windows(chosen, ~before & (period < begins), before, best[1][found])
        self.z[chosen] = z[best][found]
        return chosen

    def _covariance(self, seed: int, together: Floats) -> Floats:
        by_period = self.counts @ self.series[seed]
        overall = self.carriers * self.carriers[seed] / self.size.sum()
        result: Floats = together - by_period + BETWEEN_STEPS * (by_period - overall)
        return result

    def _only_within(self, seed: int, together: Floats) -> Bools:
        """Alerts that rise only within a new behaviour's carriers, such as its later forms."""
        if not (self.alerts.binary[seed] and self.change[seed] > NEW_RATIO * self.baseline[seed]):
            return np.zeros(len(together), bool)
        found, if_unrelated, noise = self._among_others(seed, together)
        result: Bools = (
            self.alerts.binary
            & (self.change > self.baseline)
            & (if_unrelated > np.where(self.alerts.broad, CONCEPT_Z, CLEAR_Z) * noise)
            & (found < (1 - CONTAINED) * if_unrelated)
            & (self.contrast @ self.series[seed] > PARTLY_EXPLAINED * self.change[seed])
        )
        return result

    def _displaced(self, seed: int, together: Floats) -> Bools:
        """Rare features that a rising seed's carriers lack, which accounts for their fall.

        They are too rare for a slope within steps to say so.
        """
        lost = self.baseline * (self.contrast @ self.series[seed])
        result: Bools = (
            self.alerts.binary
            & (self.alerts.binary[seed] and self.change[seed] > 0)
            & (self.baseline < RARE)
            & (together < (1 - CONTAINED) * self.baseline * self.carriers[seed])
            & (self.change < 0)
            & (lost > -PARTLY_EXPLAINED * self.change)
        )
        return result

    def _during_takeover(self, seed: int, together: Floats) -> Bools:
        """Smaller alerts that turn while a seed takes over most rollouts, and not in the others.

        Once nearly every rollout has it, no contrast is left to tie its side effects to it.
        """
        series = self.series[seed]
        if not (self.alerts.binary[seed] and self.change[seed] > TAKEOVER and len(series) > 2):
            return np.zeros(len(together), bool)
        progress = (series - self.baseline[seed]) / self.change[seed]
        begins, ends = int(np.argmax(progress > BEGUN)), int(np.argmax(progress >= COMPLETE))
        turn = self.inside.argmax(axis=1)
        found, _, noise = self._among_others(seed, together)
        result: Bools = (
            self.inside[:, -1]
            & (turn >= begins)
            & (turn <= ends + max(2, (ends - begins) // 3))
            & (found * np.sign(self.change) < CLEAR_Z * noise)
            & (np.abs(self.change) < self.change[seed] / 2)
        )
        return result

    def _among_others(self, seed: int, together: Floats) -> tuple[Floats, Floats, Floats]:
        """Each alert's excess over its baseline among the rollouts that lack the seed: as found,
        as expected if the two were unrelated, and the noise in that."""
        others = self.size * (1 - self.series[seed])
        found = self.carriers - together - self.baseline * others.sum()
        if_unrelated = self.series @ others - self.baseline * others.sum()
        return found, if_unrelated, np.sqrt(self.variance @ others + 1)
