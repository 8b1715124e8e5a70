"""Whether the rollouts with a behaviour score above their peers.

A rollout's peers are its siblings or, if it has none, the others of its step and environment. Every
slope in the package is taken here: what peers share is removed from both sides (Frisch, Waugh and
Lovell), and errors are clustered by prompt.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, even_bins, sum_by
from rolloutdiff.stats.groups import Cells, Groups
from rolloutdiff.stats.series import CONFIDENCE, FEW_PROMPTS

#: Siblings are the peers if this share of the rollouts have one.
MIN_WITH_SIBLINGS = 0.5
#: Otherwise neighbouring steps are pooled until they hold about this many rollouts.
MIN_PEERS = 12
#: Each prompt has an effect of its own if this share of the groups have a prompt that recurs.
MIN_RECURRING = 0.75
#: Rounds of removing two sets of effects in turn. A balanced design needs one.
_SWEEPS = 8


@dataclass(frozen=True)
class Outcome:
    """A per-rollout score, such as the reward, set against its peers. Missing values drop out."""

    #: The score, divided by its group's `unit`; NaN if it is missing.
    values: Floats
    #: What is left of that once the peers are allowed for; zero if it is missing.
    centred: Floats
    known: Bools
    #: Per group: see `Scales`. It is 1 throughout a run with one scale and no outlier.
    unit: Floats
    #: The standard deviation among peers, over the whole run.
    deviation: float


@dataclass(frozen=True)
class Association:
    """The slope of a score on one behaviour, among peers."""

    #: In the score's own units; NaN if no peers differ. Over several scales, each group weighs
    #: inversely to its unit.
    lift: float
    #: The 95% interval of `lift`, by Student's t; NaN with fewer than two clusters.
    low: float
    high: float
    #: A score test against no slope. It is at most the root of `clusters`.
    z: float
    #: `lift` on the outcome's common scale, and in standard deviations among peers.
    common_lift: float
    effect: float
    #: The standard deviation among peers, in the units of `lift`.
    deviation: float
    #: For each rollout, whether it and its peers differ in the behaviour.
    mixed: Bools
    #: How many sets of peers do, and how many independent prompts those are worth.
    sets: int
    clusters: int

    @property
    def strength(self) -> float:
        """Proportional to the correlation among peers: largest for what is itself rewarded."""
        return abs(self.effect) * float(np.sqrt(self.mixed.sum()))


class Peers:
    """Whom each rollout is compared with."""

    def __init__(
        self,
        groups: Groups,
        environment: Ints | None = None,
        topics: Callable[[], Floats] | None = None,
        in_time: bool = True,
    ) -> None:
        """`environment` numbers each group's. `topics` gives a row of numbers for each prompt,
        which stand in for it where prompts have no siblings and do not recur. Periods that are not
        `in_time`, such as the sides of a comparison, are never pooled."""
        self.groups, self._topics = groups, topics
        self.prompt = groups.prompt[groups.of_rollout]
        self.are_siblings = bool(np.mean(groups.size[groups.of_rollout] > 1) >= MIN_WITH_SIBLINGS)
        recurring = np.mean(np.bincount(groups.prompt)[groups.prompt] > 1) >= MIN_RECURRING
        #: Whether like is set against like: peers share their prompt, or it has its own effect.
        self.share_prompts = self.are_siblings or bool(recurring)
        most = max(len(self.prompt) // MIN_PEERS, 2) if in_time else groups.steps
        #: The step of each rollout, or its block of steps if they are small.
        self.block = even_bins(groups.steps, most)[groups.rollout_step]
        #: Rollouts with the same number are peers.
        self.label: Ints = groups.of_rollout
        if not self.are_siblings:
            place = 0 if environment is None else environment[groups.of_rollout]
            self.label = self.block * (np.max(place) + 1) + place

    def outcome(self, values: Floats, unit: Floats | None = None) -> Outcome:
        """`values` are already divided by `unit`, which has one number for each group."""
        known = ~np.isnan(values)
        centred = self.residual(values, known)
        sizes = np.bincount(self.label[known])
        deviation = np.sqrt(divide(centred @ centred, np.maximum(sizes - 1, 0).sum()))
        unit = np.ones(self.groups.count) if unit is None else unit
        return Outcome(values, centred, known, unit, float(deviation))

    def among(self, outcome: Outcome, rows: Bools) -> Outcome:
        """With every other rollout left out."""
        return self.outcome(np.where(rows, outcome.values, np.nan), outcome.unit)

    def without(self, outcome: Outcome, values: Floats | Bools) -> Outcome:
        """What is left of a score once a behaviour gives back what it earns."""
        earned = self.associate(values, outcome).common_lift * np.nan_to_num(values * 1.0)
        return self.outcome(outcome.values - earned, outcome.unit)

    def residual(self, values: Floats | Bools, known: Bools) -> Floats:
        """Each known value less what its peers share; zero for the others."""
        given = np.where(known, values, 0.0)
        left = _centred(given, self.label, known)
        slack = 1e-6 * np.abs(given).max(initial=0)
        if self.share_prompts and not self.are_siblings:
            for _ in range(_SWEEPS):
                within_prompts = _centred(left, self.prompt, known)
                left = _centred(within_prompts, self.label, known)
                if np.abs(left - within_prompts).max() <= slack / 10:
                    break
        elif not self.share_prompts and self._topics is not None:
            left = known * (left - self._basis @ (self._basis.T @ left))
        return np.where(np.abs(left) > slack, left, 0.0)  # Less than that is rounding.

    @cached_property
    def _basis(self) -> Floats:
        """Orthonormal columns that span the topics among peers."""
        assert self._topics is not None
        return orthonormal(self._topics()[self.prompt], self.label)

    def above(self, values: Floats) -> Bools:
        """The rollouts that have more of a measure than their peers."""
        known = ~np.isnan(values)
        slack = 1e-9 * np.abs(values[known]).max(initial=0)
        result: Bools = _centred(np.where(known, values, 0.0), self.label, known) > slack
        return result

    def associate(self, values: Floats | Bools, outcome: Outcome) -> Association:
        """The slope of the outcome on a yes-or-no behaviour, or on any number."""
        from scipy.special import stdtrit

        own, known = self.residual(values, outcome.known), outcome.known
        unit = outcome.unit[self.groups.of_rollout]
        differs = sum_by(self.label, np.abs(_centred(values * known * 1.0, self.label, known)), 0)
        mixed = known & (differs > 1e-9)[self.label]
        cluster = self._clusters(mixed)
        gain, weight, unit_weight = (
            sum_by(cluster, part, 0) for part in (own * outcome.centred, own**2, own**2 / unit)
        )
        # The rarer side limits what can be known.
        sides = [mixed & (values == 0), mixed & (values != 0)] if values.dtype == bool else [mixed]
        clusters = int(min(np.count_nonzero(sum_by(cluster, side, 0)) for side in sides))
        lift = float(divide(gain.sum(), unit_weight.sum(), np.nan)) if clusters else np.nan
        squares = ((gain - lift * unit_weight) ** 2).sum() * divide(clusters, clusters - 1, np.nan)
        # One typical cluster is added, or a few peers that happen to tie would prove a lift of
        # zero.
        squares += outcome.deviation**2 * divide(weight.sum(), clusters)
        reach = stdtrit(clusters - 1.0, (1 + CONFIDENCE) / 2) * np.sqrt(squares)
        reach = float(divide(reach, unit_weight.sum(), np.nan))
        common_lift = float(divide(gain.sum(), weight.sum())) if clusters else 0.0
        return Association(
            lift=lift,
            low=lift - reach,
            high=lift + reach,
            z=float(divide(gain.sum(), np.sqrt(gain @ gain))) if clusters else 0.0,
            common_lift=common_lift,
            effect=float(divide(common_lift, outcome.deviation)),
            deviation=float(divide(outcome.deviation * weight.sum(), unit_weight.sum())),
            mixed=mixed,
            sets=int(np.count_nonzero(differs > 1e-9)),
            clusters=clusters,
        )

    def _clusters(self, mixed: Bools) -> Ints:
        if np.count_nonzero(sum_by(self.prompt, mixed, 0)) >= FEW_PROMPTS:
            return self.prompt
        return self.groups.first_use[self.groups.of_rollout]


def orthonormal(columns: Floats, stratum: Ints | None = None) -> Floats:
    """Columns of length 1 that span the given ones, once each stratum's mean is removed."""
    from scipy import sparse

    stratum = np.zeros(len(columns), int) if stratum is None else stratum
    member = sparse.csr_array((np.ones(len(stratum)), (stratum, np.arange(len(stratum)))))
    means = member @ columns / np.maximum(np.bincount(stratum), 1)[:, None]
    centred = columns - means[stratum]
    size, axes = np.linalg.eigh(centred.T @ centred)
    kept = size > 1e-8 * max(size.max(initial=0), 1e-6)
    result: Floats = centred @ (axes[:, kept] / np.sqrt(size[kept]))
    return result


def _centred(values: Floats, label: Ints, known: Bools) -> Floats:
    """`values` are zero where they are not `known`, and stay so."""
    if known.all():
        return values - divide(sum_by(label, values, 0), np.bincount(label))[label]
    means = divide(sum_by(label, values, 0), sum_by(label, known, 0))
    return (values - means[label]) * known


class Siblings:
    """An outcome's spread in each group, for testing many features at once."""

    def __init__(self, groups: Groups, outcome: Outcome) -> None:
        self.groups, self.known = groups, outcome.known
        self.centred = _centred(np.nan_to_num(outcome.values), groups.of_rollout, outcome.known)
        self.centred[outcome.centred == 0] = 0.0
        #: Per group: the known scores, and their standard deviation (zero if they are tied).
        self.size = groups.total(self.known).astype(int)
        self.spread = np.sqrt(divide(groups.total(self.centred**2), self.size))
        self._complete = bool(self.known.all())

    def counts(self, cells: Cells) -> Ints:
        """The rollouts in each cell whose score is known."""
        return cells.count if self._complete else cells.total(self.known * 1.0).astype(int)

    def sums(self, cells: Cells) -> tuple[Floats, Floats]:
        """For each feature, what its rollouts get over their siblings in all, and for each cell
        the variance of its part of that if scores are shuffled within the group."""
        count, size = self.counts(cells), self.size[cells.group]
        of_pair = divide(self.spread**2, self.size - 1)[cells.group]
        return cells.by_feature(cells.total(self.centred)), count * (size - count) * of_pair

    def z(self, cells: Cells) -> Floats:
        """Each feature's z against such shuffles. Far cheaper than `Peers.associate`, and bolder,
        since it takes a recurring prompt's groups as independent."""
        gain, variance = self.sums(cells)
        return divide(gain, np.sqrt(cells.by_feature(variance)))
