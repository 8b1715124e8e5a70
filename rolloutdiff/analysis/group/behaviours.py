"""From many shifted features to a few behaviours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rolloutdiff.analysis.core.blocks import in_blocks
from rolloutdiff.analysis.core.context import Context, is_reward
from rolloutdiff.analysis.core.payoff import is_likely
from rolloutdiff.analysis.core.specificity import CONCRETE, GENERIC, VAGUE, specificity
from rolloutdiff.analysis.group.merging import merge
from rolloutdiff.analysis.results import Member
from rolloutdiff.analysis.screen.screening import Shifts
from rolloutdiff.stats.advantage import associate
from rolloutdiff.stats.arrays import (
    Bools,
    Floats,
    Ints,
    divide,
    even_bins,
    running_total,
    unit_ranks,
)
from rolloutdiff.stats.cluster import Alerts, Cluster, Explainer
from rolloutdiff.stats.groups import Cells
from rolloutdiff.stats.likelihood import deviance, group_dispersion
from rolloutdiff.stats.permutation import MAX_UNITS

MAX_SEEDS = 200
#: Co-occurrence is measured on at most this many (rollout, alert) pairs, from evenly spaced groups.
MAX_PAIRS = 8_000_000
#: A feature may stand in for a seed if this share of the carriers of either have both.
EQUIVALENT = 0.9

# After the paid ones, seeds are taken in this order, so that length explains common words and is
# explained by new phrases.
DISTINCT, MEASURE, COMMON, FILLER, REWARD = range(5)


@dataclass(frozen=True)
class Behaviour:
    #: The lead comes first.
    members: list[Member]
    #: Who carries it. For a measure, the rollouts above their group's mean.
    mask: Bools
    #: The measure's values, if the lead is one.
    measure: Floats | None
    window: tuple[int, int]
    p_value: float
    #: Whether the reward drives it in its own right, and not through a stronger behaviour.
    paid: bool
    #: The leads of the behaviours whose place it took.
    replaces: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, context: Context, feature: str, window: tuple[int, int], p_value: float
    ) -> Behaviour:
        """One feature of the run's index, taken alone."""
        members = [Member(feature, role="defining")]
        return cls(members, context.mask([feature]), None, window, p_value, paid=False)

    @property
    def lead(self) -> str:
        return self.members[0].name

    @property
    def values(self) -> Floats | Bools:
        return self.mask if self.measure is None else self.measure

    @property
    def core(self) -> list[str]:
        return [member.name for member in self.members if member.role != "side_effect"]


@dataclass(frozen=True)
class _Profile:
    """For each shift: its levels outside and inside its window, and the evidence on it."""

    outside: Floats
    inside: Floats
    #: The root of the deviance, which is largest for the feature that covers a behaviour best.
    weight: Floats
    z: Floats
    #: The strength of its association with the reward, if that is clear; negative if penalised.
    paid: Floats


def find_behaviours(context: Context, shifts: Shifts) -> tuple[list[Behaviour], int]:
    """The behaviours, and the number of shifts that were too many to be placed in one."""
    shifts = _without_family_members(context, shifts)
    if not shifts.names:
        return [], 0
    measured = np.array([name in context.measures for name in shifts.names])
    order = np.lexsort((np.array(shifts.names), measured))
    names = [shifts.names[at] for at in order]
    shifts = Shifts(names, shifts.p_value[order], shifts.start[order], shifts.end[order])
    features = np.array([context.run.index.positions[n] for n in names[: (~measured).sum()]], int)
    profile = _profile(context, shifts, features)
    explainer = Explainer(_alerts(context, shifts, features, profile))
    clusters = explainer.clusters(MAX_SEEDS)
    unplaced = len(names) - sum(1 + len(cluster.members) for cluster in clusters)
    clusters = merge(context, explainer, clusters, names)
    return [_behaviour(context, shifts, profile, explainer, c) for c in clusters], unplaced


def _without_family_members(context: Context, shifts: Shifts) -> Shifts:
    """A family that changed speaks for its members."""
    members = {part for name in shifts.names for part in context.parts_of(name)}
    kept = np.array([at for at, name in enumerate(shifts.names) if name not in members], int)
    names = [shifts.names[at] for at in kept]
    return Shifts(names, shifts.p_value[kept], shifts.start[kept], shifts.end[kept])


def _profile(context: Context, shifts: Shifts, features: Ints) -> _Profile:
    groups, settings = context.groups, context.config.events
    seen = running_total(groups.per_step)
    count = seen[shifts.end] - seen[shifts.start]
    inside, total, squares, paid = np.zeros((4, len(count)))

    def examine(first: int, cells: Cells) -> None:
        block, step = slice(first, first + cells.features), groups.step[cells.group]
        shift = cells.feature + first
        within = (step >= shifts.start[shift]) & (step < shifts.end[shift])
        inside[block] = cells.by_feature(cells.share * within)
        total[block], squares[block] = (cells.by_feature(cells.share**n) for n in (1, 2))
        found = associate(cells, groups, context.payoff)
        clear = (np.abs(found.z) > settings.reward_z) & (np.abs(found.effect) > 0.25)
        paid[block] = found.strength * (clear | is_likely(abs(found.z), abs(found.effect)))

    in_blocks(context, examine, features)
    for at in range(len(features), len(count)):
        means = groups.mean(unit_ranks(context.measures[shifts.names[at]]))
        within = (groups.step >= shifts.start[at]) & (groups.step < shifts.end[at])
        inside[at], total[at], squares[at] = means[within].sum(), means.sum(), means @ means
    dispersion = group_dispersion(total, squares, groups.count, 1e-6)
    gain = deviance(inside, count, total, groups.count)
    outside = (total - inside) / (groups.count - count)
    return _Profile(outside, inside / count, np.sqrt(gain), np.sqrt(gain / dispersion), paid)


def _alerts(context: Context, shifts: Shifts, features: Ints, profile: _Profile) -> Alerts:
    groups, index = context.groups, context.run.index
    stride = int(np.diff(index.indptr)[features].sum()) // MAX_PAIRS + 1
    rows = np.flatnonzero(groups.of_rollout % stride == 0)
    parts = [
        index.matrix(part)[:, rows] if stride > 1 else index.matrix(part)
        for part in np.array_split(features, 4 * stride)
    ]
    for name in shifts.names[len(features) :]:
        ranks = unit_ranks(context.measures[name])[rows].astype(np.float32)
        parts.append(sparse.csr_array(ranks[None]))
    period_of_step = even_bins(groups.steps, MAX_UNITS)
    periods, period = np.unique(period_of_step[groups.rollout_step[rows]], return_inverse=True)
    inside = (periods >= period_of_step[shifts.start, None]) & (
        periods <= period_of_step[shifts.end - 1, None]
    )

    binary = np.arange(len(shifts.names)) < len(features)
    telling = np.array([specificity(name) for name in shifts.names])
    low, high = np.sort([profile.inside, profile.outside], axis=0)
    purity = 1 - divide(low, high)
    paid = profile.paid * np.sign(profile.inside - profile.outside)
    tier = np.select(
        [
            np.array([is_reward(name) for name in shifts.names]),
            ~binary,
            telling <= GENERIC,
            (purity > 0.6) | (telling >= CONCRETE),
        ],
        [REWARD, MEASURE, FILLER, DISTINCT],
        COMMON,
    )
    preference = telling * (1 + purity)
    # Where one habit replaces another, the new one makes the better title.
    preference *= np.where(profile.inside > profile.outside, 1.2, 1.0)
    screen = context.config.screen
    manifold = np.maximum(screen.min_rare_change, (screen.min_ratio - 1) * low)
    return Alerts(
        values=sparse.vstack(parts, format="csr"),
        period=period,
        inside=inside,
        z=profile.z,
        binary=binary,
        # A common word is no behaviour of its own if a fair part of its change has a cause.
        needed=context.config.events.explained_share * np.where(telling <= VAGUE, 0.5, 1.0),
        negligible=np.where(binary, np.minimum(screen.min_change, manifold), screen.min_change),
        tier=tier,
        priority=profile.weight * preference,
        advantage=context.payoff.centred[rows],
        favoured=profile.paid > 0,
        paid=np.where(binary & (telling > GENERIC), paid * preference, 0.0),
    )


def _behaviour(
    context: Context, shifts: Shifts, profile: _Profile, explainer: Explainer, cluster: Cluster
) -> Behaviour:
    names, seed, alerts = shifts.names, cluster.seeds[0], explainer.alerts
    everyone = np.array(cluster.seeds + cluster.members)
    rows, carriers = alerts.values[everyone], explainer.counts[everyone].sum(axis=1)
    alike = alerts.binary[everyone] & (explainer.change[everyone] * explainer.change[seed] > 0)
    union = np.asarray(alerts.values[cluster.seeds].sum(axis=0)) > 0
    defining = (
        _defining(explainer, cluster, names, everyone[alike]) if alerts.binary[seed] else [seed]
    )
    covered = np.bincount(alerts.period, union) / explainer.size
    by_chance = explainer.counts[everyone] @ covered
    within = rows @ union.astype(np.float32) + 0.01 * carriers
    related = (
        alike
        & alerts.binary[seed]
        & (within >= np.maximum(0.7 * carriers, (carriers + by_chance) / 2))
    )

    rest = sorted(
        (not is_related, -round(profile.weight[at] * specificity(names[at]), 3), at)
        for at, is_related in zip(everyone.tolist(), related.tolist(), strict=True)
        if at not in defining
    )
    members = defining_members(context, [names[at] for at in defining]) + [
        Member(names[at], role="side_effect" if side else "related") for side, _, at in rest
    ]
    measure = context.measures.get(names[seed])
    if measure is None:
        mask = context.mask(names[at] for at in defining)
    else:
        mask = measure > context.groups.mean(measure)[context.groups.of_rollout]
    window = int(shifts.start[seed]), int(shifts.end[seed])
    return Behaviour(
        members,
        mask,
        measure,
        window,
        float(shifts.p_value[everyone[related | (everyone == seed)]].min()),
        cluster.paid,
    )


def defining_members(context: Context, features: Sequence[str]) -> list[Member]:
    """The features, then the members of any family among them."""
    parts = [part for feature in features for part in context.parts_of(feature)]
    return [Member(name, role="defining") for name in dict.fromkeys([*features, *parts])]


def _defining(
    explainer: Explainer, cluster: Cluster, names: list[str], features: Ints
) -> list[int]:
    """One feature that covers every spelling; otherwise the seeds, the first by its best name."""
    values, seed = explainer.alerts.values, cluster.seeds[0]
    rows, carriers = values[features], explainer.counts[features].sum(axis=1)
    telling = np.array([specificity(names[at]) for at in features])
    usable = (telling > VAGUE) | (telling >= specificity(names[seed]))
    for replaced in (len(cluster.seeds), 1):
        covered = np.asarray(values[cluster.seeds[:replaced]].sum(axis=0)) > 0
        both = rows @ covered.astype(np.float32)
        equivalent = usable & (both >= EQUIVALENT * (carriers + covered.sum() - both))
        fit = divide(telling * both, carriers).round(3).tolist()
        options = [
            (fit[at], features[at] == seed, names[features[at]], int(features[at]))
            for at in np.flatnonzero(equivalent)
        ]
        if options:
            return [max(options)[-1], *cluster.seeds[replaced:]]
    return cluster.seeds
