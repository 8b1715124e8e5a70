"""From many shifted features to a few behaviours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.core.specificity import VAGUE, specificity
from rolloutdiff.analysis.group.candidates import prepare
from rolloutdiff.analysis.group.consequences import file_consequences
from rolloutdiff.analysis.group.merging import LIKE_MEANING, cosines, merge, merge_concepts
from rolloutdiff.analysis.results import Member
from rolloutdiff.analysis.screen.screening import Shifts
from rolloutdiff.features.naming import NGRAM_KINDS, kind
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide
from rolloutdiff.stats.cluster import Cluster, Explainer

MAX_SEEDS = 200
#: A feature may stand in for a seed if this share of the carriers of either have both.
EQUIVALENT = 0.9
#: A member is related, and no mere side effect, if this share of its carriers have the behaviour.
RELATED = 0.7
#: A concept may lead a cluster if it has this share of the change of the cluster's seed.
CONCEPT_SHARE = 0.6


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


def find_behaviours(context: Context, shifts: Shifts) -> tuple[list[Behaviour], int]:
    """The behaviours, and the number of shifts that were too many to be placed in one."""
    found = prepare(context, shifts)
    if found is None:
        return [], 0
    explainer, names = Explainer(found.alerts), found.shifts.names
    clusters = explainer.clusters(MAX_SEEDS, found.paid)
    unplaced = len(names) - sum(1 + len(cluster.members) for cluster in clusters)
    clusters = file_consequences(found, explainer, clusters)
    clusters = merge(context, explainer, clusters, names)
    clusters = [_led_by_concept(context, explainer, each, names) for each in clusters]
    clusters = merge_concepts(context, explainer, clusters, names)
    return [_behaviour(context, found.shifts, explainer, each) for each in clusters], unplaced


def _led_by_concept(
    context: Context, explainer: Explainer, cluster: Cluster, names: list[str]
) -> Cluster:
    """An unpaid word or concept gives way to the concept of its cluster that says the most: the
    one with the most change in it and in those of like meaning."""
    seed, change = cluster.seeds[0], explainer.change
    if cluster.paid or kind(names[seed]) not in (*NGRAM_KINDS, "says") or cluster.seeds[1:]:
        return cluster
    everyone = cluster.seeds + cluster.members
    concepts = [
        at for at in everyone if explainer.alerts.broad[at] and change[at] * change[seed] > 0
    ]
    able = np.abs(change[concepts]) >= CONCEPT_SHARE * abs(change[seed])
    if not able.any():
        return cluster
    alike = cosines(context, [names[at] for at in concepts]) > LIKE_MEANING
    lead = concepts[int(np.where(able, alike @ np.abs(change[concepts]), 0).round(6).argmax())]
    if not explainer.alerts.broad[seed] and len(concepts) == 1 and change[seed] > 0:
        return cluster  # A new stock phrase is wording. A statement that is no longer made is news.
    return Cluster([lead], [at for at in everyone if at != lead])


def _behaviour(
    context: Context, shifts: Shifts, explainer: Explainer, cluster: Cluster
) -> Behaviour:
    names, seed, alerts = shifts.names, cluster.seeds[0], explainer.alerts
    everyone = np.array(cluster.seeds + cluster.members)
    rows, carriers = alerts.values[everyone], explainer.carriers[everyone]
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
        & (within >= np.maximum(RELATED * carriers, (carriers + by_chance) / 2))
    )

    rest = sorted(
        (not is_related, -round(alerts.evidence[at] * specificity(names[at]), 3), at)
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
    rows, carriers = values[features], explainer.carriers[features]
    if kind(names[seed]) in ("conduct", "family") or explainer.alerts.broad[seed]:
        return cluster.seeds
    specific = np.array([specificity(names[at]) * (kind(names[at]) != "says") for at in features])
    usable = (specific > VAGUE) | (specific >= specificity(names[seed]))
    for replaced in (len(cluster.seeds), 1):
        covered = np.asarray(values[cluster.seeds[:replaced]].sum(axis=0)) > 0
        both = rows @ covered.astype(np.float32)
        equivalent = usable & (both >= EQUIVALENT * (carriers + covered.sum() - both))
        fit = divide(specific * both, carriers).round(3).tolist()
        options = [
            (fit[at], features[at] == seed, names[features[at]], int(features[at]))
            for at in np.flatnonzero(equivalent)
        ]
        if options:
            return [max(options)[-1], *cluster.seeds[replaced:]]
    return cluster.seeds
