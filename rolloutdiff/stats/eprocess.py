"""Early warning: an e-process for "the reward favours this feature".

Each prompt's first mixed group contributes a factor whose mean is at most 1 if advantages are
shuffled within the group. By Ville's inequality the product then passes 1 / level, at any time at
all, with a chance of at most `level`; the threshold divides that level among the features.
"""

from __future__ import annotations

import numpy as np
import polars as pl

from rolloutdiff.stats.arrays import Floats, Ints, divide, running_total
from rolloutdiff.stats.association import Siblings
from rolloutdiff.stats.groups import Cells
from rolloutdiff.stats.sequential import MIN_VOCABULARY, Evidence

BETS = (0.5, 1.0)
#: No prompt may more than double the evidence, so a few lucky ones cannot raise a warning.
MAX_FACTOR = 2.0
#: A feature counts towards the vocabulary once it has this many mixed groups.
MIN_GROUPS = 5
#: A feature must be rare in the run so far, and in this many latest steps.
RECENT_STEPS = 8


def log_mean_products(log_values: Floats) -> Floats:
    """For each row and each k, the log of the mean product over all subsets of k entries."""
    rows, size = log_values.shape
    means = np.full((rows, size + 1), -np.inf)
    means[:, 0] = 0.0
    for taken in range(1, size + 1):
        k = np.arange(1, taken + 1)
        with np.errstate(divide="ignore"):
            without = means[:, 1 : taken + 1] + np.log1p(-k / taken)
        including = means[:, :taken] + log_values[:, taken - 1, None] + np.log(k / taken)
        means[:, 1 : taken + 1] = np.logaddexp(without, including)
    return means


class EProcess:
    """The tables that depend on the advantages alone, made once for all features."""

    def __init__(self, siblings: Siblings) -> None:
        self.siblings, groups = siblings, siblings.groups
        self.standard = divide(siblings.centred, siblings.spread[groups.of_rollout])
        #: For k rollouts with a feature in group g, the log of the exact mean is at `offset[g] +
        #: k`.
        self.offset = running_total(siblings.size + 1).astype(int)
        self.log_means = np.zeros((len(BETS), self.offset[-1]))
        varied = siblings.spread > 0
        for size in np.unique(siblings.size[varied]):
            chosen = varied & (siblings.size == size)
            values = self.standard[chosen[groups.of_rollout] & siblings.known].reshape(-1, size)
            places = self.offset[:-1][chosen, None] + np.arange(size + 1)
            for table, bet in zip(self.log_means, BETS, strict=True):
                table[places] = log_mean_products(bet * values)

    def run(self, cells: Cells, level: float, max_prevalence: float) -> Evidence:
        """The log evidence of features, at the steps where it is high and they are still rare."""
        siblings, groups = self.siblings, self.siblings.groups
        count, room = siblings.counts(cells), np.where(siblings.spread > 0, siblings.size, 0)
        used = np.flatnonzero((count > 0) & (count < room[cells.group]))
        pair = cells.feature[used] * groups.prompts + groups.prompt[cells.group[used]]
        used = used[pl.Series(pair).is_first_distinct().to_numpy()]
        feature, group = cells.feature[used], cells.group[used]
        step, gain = groups.step[group], cells.total(self.standard)[used]
        log_means = self.log_means[:, self.offset[group] + count[used]]
        factors = np.minimum(np.outer(BETS, gain) - log_means, np.log(MAX_FACTOR))
        products = running_total(factors.T)
        products = products[1:] - products[np.searchsorted(feature, feature)]
        value = np.logaddexp.reduce(products, axis=1) - np.log(len(BETS))
        # Evidence is read once a step is complete, so the order within a step has no say.
        closes = np.r_[(feature[1:] != feature[:-1]) | (step[1:] != step[:-1]), True][: len(used)]
        high = closes & (value > np.log(MIN_VOCABULARY / level))
        feature, step, value = feature[high], step[high], value[high]
        rare = self._prevalence(cells, feature, step) < max_prevalence
        return Evidence(feature[rare], step[rare], value[rare].round(6))

    def _prevalence(self, cells: Cells, feature: Ints, step: Ints) -> Floats:
        """The higher of the prevalence so far and in the latest steps."""
        if not len(feature):
            return np.zeros(0)
        groups = self.siblings.groups
        steps = groups.steps
        key = cells.feature * steps + groups.step[cells.group]
        shares, seen = running_total(cells.share), running_total(groups.per_step)
        total = shares[np.searchsorted(key, feature * steps + step, "right")]
        levels = [
            (total - shares[np.searchsorted(key, feature * steps + start)])
            / (seen[step + 1] - seen[start])
            for start in (0, np.maximum(step + 1 - RECENT_STEPS, 0))
        ]
        result: Floats = np.maximum(*levels).round(9)
        return result
