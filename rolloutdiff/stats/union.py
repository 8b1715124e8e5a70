"""Which features earn one and the same bonus: a regression on their union, within groups.

The model is `score = group's level + bonus × (the rollout has any member) + noise`. A second member
in a rollout earns nothing more, and a feature earns the whole bonus or none. So a rare wording can
be recognised from a few rollouts, which a regression with a weight for each feature cannot do.
Members are chosen by stepwise selection on the penalised likelihood.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, run_starts, sum_by

#: The bonuses from which the search starts, in standard deviations within groups.
FIRST_BONUSES = (0.8, 1.6)
#: The noise is taken to be at least this share of the score's variance. A grader is rarely exact
#: for a model of it, and without a floor one lucky rollout would admit a feature.
LEAST_NOISE = 0.15
MAX_MEMBERS = 80
_ROUNDS = 4
#: (rollout, feature) pairs that are weighed at once.
_BLOCK = 500_000


@dataclass(frozen=True)
class Union:
    #: Rows of the matrix, in the order in which they were chosen.
    members: list[int]
    bonus: float
    #: The log-likelihood ratio against no bonus, less the members' cost.
    evidence: float


def best_union(
    features: sparse.csr_array, cost: Floats, centred: Floats, group: Ints, used: Bools
) -> Union:
    """`features` has shape (features, rollouts). `centred` is the score less its group's mean.

    A member must add its `cost` to the log-likelihood: the log of the odds against it beforehand.
    `group` is sorted, and so is each feature's row of the matrix. Only the rollouts in `used`
    have a say.
    """
    search = _Search(features, cost, np.where(used, centred, 0.0), group, used)
    found = [search.start_from(bonus) for bonus in FIRST_BONUSES if search.variance > 0]
    return max([Union([], 0.0, 0.0), *found], key=lambda union: union.evidence)


class _Search:
    def __init__(
        self, features: sparse.csr_array, cost: Floats, score: Floats, group: Ints, used: Bools
    ) -> None:
        self.cost, self.score, self.group = cost, score, group
        self.size = sum_by(group, used, int(group[-1]) + 1)
        self.freedom = max(float(np.maximum(self.size - 1, 0).sum()), 1.0)
        self.variance = float(score @ score) / self.freedom
        kept = used[features.indices]
        self.rows = features.indices[kept]
        counts = [np.count_nonzero(kept[a:b]) for a, b in pairwise(features.indptr.tolist())]
        self.bounds = np.cumsum([0, *counts])
        self.blocks = np.r_[run_starts(self.bounds[:-1] // _BLOCK), len(counts)].tolist()

    def start_from(self, deviations: float) -> Union:
        #: How many members each rollout has, and how many rollouts of each group have any.
        self.held, self.covered = np.zeros(len(self.score), int), np.zeros(len(self.size))
        self.bonus, self.noise = deviations * np.sqrt(self.variance), self.variance
        members: list[int] = []
        explained = 0.0
        for _ in range(_ROUNDS):
            earlier = list(members)
            gains = np.concatenate([self._gains(*block) for block in pairwise(self.blocks)])
            for feature in np.argsort(-gains.round(6), kind="stable")[: 4 * MAX_MEMBERS].tolist():
                if gains[feature] <= 0 or len(members) == MAX_MEMBERS:
                    break
                if self._is_worth_adding(feature):
                    self._change(feature, 1)
                    members.append(feature)
            explained = self._fit()
            for feature in members[::-1]:
                self._change(feature, -1)
                if self._is_worth_adding(feature):
                    self._change(feature, 1)
                else:
                    members.remove(feature)
            explained = self._fit()
            if not members or members == earlier:
                break
        return Union(members, self.bonus, explained - float(self.cost[members].sum()))

    def _fit(self) -> float:
        """Estimates the bonus and the noise, and returns the log-likelihood ratio."""
        gain = float(self.score @ (self.held > 0))
        weight = float(divide(self.covered * (self.size - self.covered), self.size).sum())
        if gain <= 0 or weight <= 0:
            return 0.0
        self.bonus = gain / weight
        left = self.variance - gain * self.bonus / self.freedom
        self.noise = max(left, LEAST_NOISE * self.variance)
        return float(self.freedom / 2 * np.log(self.variance / max(left, 1e-6 * self.variance)))

    def _is_worth_adding(self, feature: int) -> bool:
        return bool(self._gains(feature, feature + 1)[0] > 0)

    def _gains(self, first: int, last: int) -> Floats:
        """What each of some features would add to the log-likelihood at this bonus, less cost."""
        bounds, count = self.bounds[first : last + 1], last - first
        rows = self.rows[bounds[0] : bounds[-1]]
        fresh = self.held[rows] == 0
        rows, owner = rows[fresh], np.arange(count).repeat(bounds[1:] - bounds[:-1])[fresh]
        group = self.group[rows]
        opens = np.ones(len(rows) + 1, bool)
        opens[1:-1] = (owner[1:] != owner[:-1]) | (group[1:] != group[:-1])
        (edges,) = opens.nonzero()
        starts, added = edges[:-1], edges[1:] - edges[:-1]
        size, covered = self.size[group[starts]], self.covered[group[starts]]
        weight = sum_by(owner[starts], added * (size - 2 * covered - added) / size, count)
        gain = sum_by(owner, self.score[rows], count)
        result: Floats = self.bonus * (gain - self.bonus * weight / 2) / self.noise
        return result - self.cost[first:last]

    def _change(self, feature: int, by: int) -> None:
        rows = self.rows[self.bounds[feature] : self.bounds[feature + 1]]
        turning = rows[self.held[rows] == (0 if by > 0 else 1)]
        np.add.at(self.covered, self.group[turning], by)
        self.held[rows] += by
