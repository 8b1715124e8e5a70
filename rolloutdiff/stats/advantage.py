"""Whether the carriers of a feature beat their siblings in the same group."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide
from rolloutdiff.stats.groups import Cells, Groups
from rolloutdiff.stats.scales import Scales

#: A score test's z is at most the root of its clusters. So a feature with mixed groups for fewer
#: prompts is clustered by group, and its verdict speaks of those prompts alone.
FEW_PROMPTS = 20
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Outcome:
    """A per-rollout score, such as the reward, centred within groups. Missing values drop out.

    Everything is on one scale: each group's values are divided by its `unit`.
    """

    #: Per rollout: the score (NaN if missing), and the score minus its group's mean (zero then).
    values: Floats
    centred: Floats
    known: Bools
    complete: bool
    #: Per group: the known scores, and their standard deviation (zero if they are tied).
    size: Ints
    spread: Floats
    #: Per group: see `Scales`. It is 1 throughout a run with one scale and no outlier.
    unit: Floats
    #: The standard deviation within groups, over the whole run.
    deviation: float

    @classmethod
    def of(cls, values: Floats, groups: Groups, scales: Scales | None = None) -> Outcome:
        """The values' own `scales` are sought, unless they are given."""
        unit = (scales or Scales.of(values, groups)).unit
        return cls._on_scale(values / unit[groups.of_rollout], groups, unit)

    def among(self, rows: Bools, groups: Groups) -> Outcome:
        """With every other rollout left out."""
        return self._on_scale(np.where(rows, self.values, np.nan), groups, self.unit)

    def less(self, earned: Floats, groups: Groups) -> Outcome:
        """What is left once each rollout gives back an amount, on the common scale."""
        return self._on_scale(self.values - earned, groups, self.unit)

    @classmethod
    def _on_scale(cls, values: Floats, groups: Groups, unit: Floats) -> Outcome:
        known = ~np.isnan(values)
        mean = groups.mean(values)
        centred = np.where(known, values - mean[groups.of_rollout], 0.0)
        size = groups.total(known).astype(int)
        spread = np.sqrt(divide(groups.total(centred**2), size))
        spread[spread <= 1e-6 * np.abs(np.nan_to_num(mean))] = 0.0  # Rounding, not variation.
        centred[spread[groups.of_rollout] == 0] = 0.0
        freedom = np.maximum(size - 1, 0).sum()
        deviation = float(np.sqrt(divide((centred**2).sum(), freedom)))
        return cls(values, centred, known, bool(known.all()), size, spread, unit, deviation)

    @cached_property
    def pair_variance(self) -> Floats:
        """Per group: what each pair of a carrier and another adds to a shuffled sum's variance."""
        return divide(self.spread**2, self.size - 1)

    def carriers(self, cells: Cells) -> Ints:
        """The carriers in each cell whose score is known."""
        return cells.count if self.complete else cells.total(self.known * 1.0).astype(int)


@dataclass(frozen=True)
class Association:
    """One entry for each feature."""

    #: Carriers minus their siblings: the slope within groups, in the score's own units. NaN without
    #: a mixed group. Over several scales, each group weighs inversely to its unit.
    lift: Floats
    #: Its standard error, and a score test's z. Both are clustered by prompt.
    error: Floats
    z: Floats
    #: `lift` on the outcome's common scale, and in standard deviations within groups.
    common_lift: Floats
    effect: Floats
    #: Proportional to the correlation within groups: largest for the feature that is really paid.
    strength: Floats
    #: Groups with both carriers and others, and the clusters that they fall in.
    groups: Ints
    clusters: Ints
    #: The standard deviation within groups, in the units of `lift`.
    deviation: Floats

    def interval(self) -> tuple[float, float]:
        """For the first feature's lift, by Student's t. NaN with fewer than two clusters."""
        from scipy.special import stdtrit

        reach = stdtrit(self.clusters[0] - 1.0, (1 + CONFIDENCE) / 2) * self.error[0]
        return float(self.lift[0] - reach), float(self.lift[0] + reach)


def shuffle_z(cells: Cells, outcome: Outcome) -> Floats:
    """Each feature's z against shuffling scores within groups. Cheaper than `associate`, and
    bolder, since it takes a recurring prompt's groups as independent."""
    if not outcome.deviation:
        return np.zeros(cells.features)
    carriers, size = outcome.carriers(cells), outcome.size[cells.group]
    variance = carriers * (size - carriers) * outcome.pair_variance[cells.group]
    return divide(
        cells.by_feature(cells.total(outcome.centred)), np.sqrt(cells.by_feature(variance))
    )


def associate(
    cells: Cells, groups: Groups, outcome: Outcome, used: Bools | None = None
) -> Association:
    """Regress the outcome on each feature within groups. `used` limits it to some cells."""
    from scipy import sparse  # slow to import, and every command loads this module

    carriers, size = outcome.carriers(cells), outcome.size[cells.group]
    mixed = (carriers > 0) & (carriers < size)
    if used is not None:
        mixed &= used
    feature, group = cells.feature[mixed], cells.group[mixed]
    gain = cells.total(outcome.centred)[mixed]
    weight = (carriers * (size - carriers))[mixed] / size[mixed]
    common_weights = np.bincount(feature, weight, cells.features)
    weight = weight / outcome.unit[group]

    def summed(cluster: Ints) -> sparse.csr_array:
        """The two parts of a complex number let one pass sum both over each cluster."""
        shape = cells.features, groups.count
        return sparse.csr_array((gain + 1j * weight, (feature, cluster)), shape)

    sums = summed(groups.prompt[group])
    few = np.diff(sums.indptr) < FEW_PROMPTS
    if few.any() and groups.prompts < groups.count:
        sums = summed(np.where(few[feature], groups.first_use[group], groups.prompt[group]))
    clusters = np.diff(sums.indptr)
    owner = np.repeat(np.arange(cells.features), clusters)

    def total(values: Floats) -> Floats:
        return np.bincount(owner, values, cells.features).astype(float)

    gain, weight = sums.data.real, sums.data.imag
    gains, weights = total(gain), total(weight)
    lift = divide(gains, weights, np.nan)
    residual = total((gain - lift[owner] * weight) ** 2) * divide(clusters, clusters - 1, np.nan)
    # One typical cluster is added, or a few groups that happen to tie would prove a lift of zero.
    residual += outcome.deviation**2 * divide(common_weights, clusters)
    return Association(
        lift=lift,
        error=divide(np.sqrt(np.abs(residual)), weights, np.nan),
        z=divide(gains, np.sqrt(total(gain**2))),
        common_lift=divide(gains, common_weights),
        effect=divide(gains, common_weights * outcome.deviation),
        strength=divide(gains, np.sqrt(common_weights) * outcome.deviation),
        groups=np.bincount(feature, minlength=cells.features),
        clusters=clusters,
        deviation=divide(outcome.deviation * common_weights, weights),
    )
