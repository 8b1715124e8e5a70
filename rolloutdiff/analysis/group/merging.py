"""Join the clusters that are one behaviour although neither explains the other."""

from __future__ import annotations

import numpy as np

from rolloutdiff.analysis.core.context import Context, is_reward
from rolloutdiff.analysis.core.specificity import VAGUE, specificity
from rolloutdiff.features.naming import NGRAM_KINDS, is_risky, kind
from rolloutdiff.stats.arrays import Bools
from rolloutdiff.stats.cluster import Cluster, Explainer
from rolloutdiff.stats.kinship import kinship

#: This many unrewarded behaviours with one course are one drift in style, not a coincidence.
DRIFT = 4
#: The correlations from which two series are close, similar and loosely alike.
CLOSE, SIMILAR, ALIKE = 0.85, 0.7, 0.5
#: A small change coincides with one that makes this share of its own move across the same window.
COINCIDING = 0.6
#: Two features go together within steps from this z.
TOGETHER_Z = 3.0
#: A change in common words alone is an event of its own only from this size.
LARGE = 0.25


def merge(
    context: Context, explainer: Explainer, clusters: list[Cluster], names: list[str]
) -> list[Cluster]:
    """Other spellings become seeds of the stronger cluster, and followers become its members.

    A risky cluster is never a follower, and a paid one only of what it plainly goes with, so that
    nothing which matters is hidden under another title.
    """
    spellings, follows, together, drift = _relations(context, explainer, clusters, names)
    free = np.ones(len(clusters), bool)
    merged = []
    for at, cluster in enumerate(clusters):
        if not free[at]:
            continue
        free[at] = False
        forms = np.flatnonzero(free & spellings[at])
        free[forms] = False
        joining = free & follows[[at, *forms]].any(axis=0)
        alike = free & drift[at]
        if (alike & ~np.triu(spellings, 1)[alike].any(axis=0)).sum() + 1 >= DRIFT:
            joining |= alike
        family = joining & drift[at] | (free & together[at])
        joining |= family | (free & together[family].any(axis=0))
        free &= ~joining
        seeds = cluster.seeds + [clusters[other].seeds[0] for other in forms]
        members = [a for other in (at, *forms) for a in clusters[other].members]
        for other in np.flatnonzero(joining):
            members += clusters[other].seeds + clusters[other].members
        merged.append(Cluster(seeds, members, paid=cluster.paid))
    return merged


def _relations(
    context: Context, explainer: Explainer, clusters: list[Cluster], names: list[str]
) -> tuple[Bools, Bools, Bools, Bools]:
    """Four matrices in which [a, b] says that cluster b may join the stronger cluster a."""
    seeds = np.array([cluster.seeds[0] for cluster in clusters])
    leads = [names[seed] for seed in seeds]
    held = [[names[alert] for alert in c.seeds + c.members] for c in clusters]
    kin, size = kinship(explainer, seeds), np.abs(explainer.change[seeds])
    # Between two sides every course is the same, and says nothing.
    timed = not context.compared
    same_course = kin.proportional & (kin.course > 0)
    harmless = np.array(
        [not (is_reward(all_of[0]) or any(map(is_risky, all_of))) for all_of in held]
    )
    plain = harmless & [not cluster.paid for cluster in clusters]
    both_plain = plain & plain[:, None]

    leans = np.array([c.leans_on for c in clusters]) == np.arange(len(clusters))[:, None]
    # The best window of a rare feature overstates its change.
    size = np.minimum(size, kin.swing)
    small = (size < context.config.screen.min_change) & (size < size[:, None] / 4)
    vague = (size < LARGE) & [max(map(specificity, all_of)) <= VAGUE for all_of in held]
    # A rare feature's series is too noisy to correlate, but its window still tells when it turned.
    moved = np.abs(explainer.series[seeds] @ explainer.contrast[seeds].T)
    coincides = moved > COINCIDING * size[:, None]
    linked = kin.z * np.sign(kin.course)
    follows = plain & (
        (leans & kin.proportional)
        | (small & ((np.abs(kin.course) > ALIKE) | coincides) & timed)
        | (vague & (np.abs(kin.course) > ALIKE) & (linked > 1))
        | (_quotes(leads) & (kin.course > ALIKE) & (kin.z > -2))
    )
    wording = np.array([kind(lead) if kind(lead) in NGRAM_KINDS else lead for lead in leads])
    same_kind = wording == wording[:, None]
    similar = same_course | (kin.course > SIMILAR)
    together = both_plain & (
        (similar & (kin.z > TOGETHER_Z) & (timed | (kin.correlation > 0.3)))
        | (same_course & (kin.z > 1) & same_kind & timed)
    )
    # Wordings trade places as they spread, so their courses need only be close.
    gains = explainer.alerts.values[seeds] @ explainer.alerts.advantage > 0
    reworded = same_kind & (kin.course > CLOSE) & ((gains & gains[:, None]) | both_plain) & timed
    replaced = (kin.course < -CLOSE) & (kin.correlation < -0.5)
    inside = small & ((kin.course > ALIKE) | coincides) & ((kin.z > 2) | vague) & timed
    follows |= harmless & ((reworded & leans) | replaced | inside)
    spellings = (same_course | reworded) & (kin.exclusive | kin.nested)
    return spellings, follows, together, same_course & both_plain & ~small & timed


def _quotes(leads: list[str]) -> Bools:
    """[a, b]: n-gram b holds the name that code feature a is about, as `ends:f (` does `call:f`."""
    values = [lead.partition(":")[2].lower() for lead in leads]
    words = [
        v.split(" ") if kind(n) in NGRAM_KINDS else [] for n, v in zip(leads, values, strict=True)
    ]
    named = [v if kind(n) not in NGRAM_KINDS else None for n, v in zip(leads, values, strict=True)]
    return np.array([[name in parts for parts in words] for name in named])
