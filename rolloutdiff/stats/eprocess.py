"""Early warning: an e-process for "the reward favours this feature".

Each prompt's first mixed group contributes a factor whose mean is at most 1 if advantages are
shuffled within the group. By Ville's inequality the product then passes 1 / level, at any time at
all, with a chance of at most `level`; the threshold divides that level among the features.
"""

from __future__ import annotations

import numpy as np
import polars as pl

from rolloutdiff.stats.advantage import Outcome
from rolloutdiff.stats.arrays import Floats, Ints, divide, running_total
from rolloutdiff.stats.groups import Cells, Groups
from rolloutdiff.stats.sequential import MIN_VOCABULARY, Evidence, entry_steps

BETS = (0.5, 1.0)
#: No prompt may more than double the evidence, so a few lucky ones cannot raise a warning.
MAX_FACTOR = 2.0
#: A feature counts towards the vocabulary once it has mixed groups for this many prompts.
MIN_PROMPTS = 5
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


def log_evidence(log_products: Floats) -> Floats:
    """The log of the mean product, from an array of shape (bets, features)."""
    result: Floats = np.logaddexp.reduce(log_products, axis=0) - np.log(len(BETS))
    return result


def warning_threshold(vocabulary: Ints, level: float) -> Floats:
    """The log evidence to exceed at each step."""
    result: Floats = np.log(vocabulary / level)
    return result


class EProcess:
    """The tables that depend on the advantages alone, made once for all features."""

    def __init__(self, groups: Groups, outcome: Outcome) -> None:
        self.groups, self.outcome = groups, outcome
        self.standard = divide(outcome.centred, outcome.spread[groups.of_rollout])
        #: For k carriers in group g, the log of the exact mean is at `offset[g] + k`.
        self.offset = running_total(outcome.size + 1).astype(int)
        self.log_means = np.zeros((len(BETS), self.offset[-1]))
        varied = outcome.spread > 0
        for size in np.unique(outcome.size[varied]):
            chosen = varied & (outcome.size == size)
            values = self.standard[chosen[groups.of_rollout] & outcome.known].reshape(-1, size)
            places = self.offset[:-1][chosen, None] + np.arange(size + 1)
            for table, bet in zip(self.log_means, BETS, strict=True):
                table[places] = log_mean_products(bet * values)

    def log_factors(self, cells: Cells) -> tuple[Ints, list[Floats]]:
        """The cells of mixed groups, and for each bet the log of the factor that each gives."""
        carriers = self.outcome.carriers(cells)
        room = np.where(self.outcome.spread > 0, self.outcome.size, 0)
        mixed = np.flatnonzero((carriers > 0) & (carriers < room[cells.group]))
        gain = cells.total(self.standard)[mixed]
        place = self.offset[cells.group[mixed]] + carriers[mixed]
        return mixed, [
            np.minimum(bet * gain - table[place], np.log(MAX_FACTOR))
            for table, bet in zip(self.log_means, BETS, strict=True)
        ]

    def run(self, cells: Cells, level: float, max_prevalence: float) -> tuple[Evidence, Ints]:
        """The log evidence of features while they are rare, and when each joined the vocabulary."""
        groups, (used, factors) = self.groups, self.log_factors(cells)
        if groups.prompts < groups.count:
            pair = cells.feature[used] * groups.prompts + groups.prompt[cells.group[used]]
            is_first = pl.Series(pair).is_first_distinct().to_numpy()
            used, factors = used[is_first], [each[is_first] for each in factors]
        feature, group = cells.feature[used], cells.group[used]
        step = groups.step[group]
        entry = entry_steps(feature, step, cells.features, MIN_PROMPTS, groups.steps)

        first = np.searchsorted(feature, np.arange(cells.features))[feature]
        products = [product[1:] - product[first] for product in map(running_total, factors)]
        # Evidence is read once a step is complete, so the order within a step has no say.
        closes = np.r_[(feature[1:] != feature[:-1]) | (step[1:] != step[:-1]), True][: len(used)]
        high = closes & (np.max(products, axis=0) > np.log(MIN_VOCABULARY / level))
        value = log_evidence(np.array([product[high] for product in products]))
        feature, step = feature[high], step[high]
        rare = self._prevalence(cells, feature, step) < max_prevalence
        return Evidence(feature[rare], step[rare], value[rare].round(6)), entry

    def _prevalence(self, cells: Cells, feature: Ints, step: Ints) -> Floats:
        """The higher of the prevalence so far and in the latest steps."""
        if not len(feature):
            return np.zeros(0)
        steps = self.groups.steps
        key = cells.feature * steps + self.groups.step[cells.group]
        shares, seen = running_total(cells.share), running_total(self.groups.per_step)
        total = shares[np.searchsorted(key, feature * steps + step, "right")]
        levels = [
            (total - shares[np.searchsorted(key, feature * steps + start)])
            / (seen[step + 1] - seen[start])
            for start in (0, np.maximum(step + 1 - RECENT_STEPS, 0))
        ]
        result: Floats = np.maximum(*levels).round(9)
        return result
