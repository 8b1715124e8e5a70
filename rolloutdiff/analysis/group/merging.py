"""Join the clusters that are one behaviour although neither explains the other.

Changing at the same time is never enough: two clusters must also be tied within steps, or by their
meaning. So an independent change is not filed under another's title.
"""

from __future__ import annotations

import numpy as np

from rolloutdiff.analysis.core.context import Context, is_reward
from rolloutdiff.analysis.core.specificity import is_misconduct
from rolloutdiff.features.conduct.names import is_degenerate
from rolloutdiff.features.meaning import Concepts
from rolloutdiff.features.naming import NGRAM_KINDS, is_risky, kind
from rolloutdiff.stats.arrays import Bools, Floats
from rolloutdiff.stats.cluster import Cluster, Explainer
from rolloutdiff.stats.relations import relations

#: The correlations from which two series are close, and similar.
CLOSE, SIMILAR = 0.85, 0.7
#: Two features go together within steps from this z. A concept must also have this correlation,
#: as must anything between two sides, where every course is the same.
TOGETHER_Z, TOGETHER_CORRELATION = 3.0, 0.3
#: Two concepts mean much the same from this cosine between their centres.
LIKE_MEANING = 0.4


def merge(
    context: Context, explainer: Explainer, clusters: list[Cluster], names: list[str]
) -> list[Cluster]:
    """Other spellings become seeds of the stronger cluster, and followers become its members."""
    pairs = Pairs(context, explainer, clusters, names)
    spellings = pairs.other_spelling()
    follows = pairs.goes_together() | pairs.like_meaning()
    free = np.ones(len(clusters), bool)
    merged = []
    for at, cluster in enumerate(clusters):
        if not free[at]:
            continue
        free[at] = False
        forms = np.flatnonzero(free & spellings[at])
        free[forms] = False
        followers = np.flatnonzero(free & follows[[at, *forms]].any(axis=0))
        free[followers] = False
        seeds = cluster.seeds + [clusters[other].seeds[0] for other in forms]
        members = [alert for other in (at, *forms) for alert in clusters[other].members]
        for other in followers:
            members += clusters[other].seeds + clusters[other].members
        merged.append(Cluster(seeds, members, paid=cluster.paid))
    return merged


class Pairs:
    """Each rule gives a matrix in which [a, b] says that cluster b may join the stronger a."""

    def __init__(
        self, context: Context, explainer: Explainer, clusters: list[Cluster], names: list[str]
    ) -> None:
        seeds = np.array([cluster.seeds[0] for cluster in clusters])
        self.context, self.leads = context, [names[seed] for seed in seeds]
        self.of = relations(explainer, seeds)
        self.broad, self.paid = explainer.alerts.broad[seeds], np.array([c.paid for c in clusters])
        grave = [any(is_risky(names[at]) for at in c.seeds + c.members) for c in clusters]
        own_event = [is_reward(lead) or is_misconduct(lead) for lead in self.leads]
        self.grave: Bools = np.array(grave) | [is_degenerate(lead) for lead in self.leads]
        #: Those that may be filed under another's title.
        self.minor: Bools = ~(self.grave | np.array(own_event))

    def other_spelling(self) -> Bools:
        """They share a course, and a rollout has one in place of the other, or within it."""
        of = self.of
        kinds = np.array([kind(lead) for lead in self.leads])
        classes = np.where(np.isin(kinds, NGRAM_KINDS), "word", kinds)
        # Wordings trade places as they spread, so their courses need only be close.
        reworded = (classes == "word") & (classes[:, None] == "word") & (of.course > CLOSE)
        same_course = (of.proportional & (of.course > 0)) | (reworded & (not self.context.compared))
        named = np.isin(classes, ("conduct", "family"))
        alike = ~named & ~named[:, None] & (self.broad == self.broad[:, None])
        # Any new first or last line excludes all other openings or endings.
        placed = np.isin(kinds, ("opens", "ends"))
        alike &= (kinds == kinds[:, None]) | ~(placed | placed[:, None])
        result: Bools = same_course & (of.exclusive | of.nested) & alike
        return result

    def goes_together(self) -> Bools:
        """Unpaid, with a similar course, in the same rollouts. Only degeneration is followed by
        other misconduct."""
        of = self.of
        tied = (of.z > TOGETHER_Z) & (of.course > SIMILAR)
        closely = of.correlation > TOGETHER_CORRELATION
        tied &= closely | ~(self.broad | self.context.compared)
        useless = np.array([is_degenerate(lead) for lead in self.leads])
        result: Bools = tied & ~self.paid & (self.minor | (useless[:, None] & ~self.grave))
        return result

    def like_meaning(self) -> Bools:
        """Concepts that mean much the same, and have a similar course."""
        alike = cosines(self.context, self.leads) > LIKE_MEANING
        result: Bools = alike & (self.of.course > SIMILAR) & ~self.paid
        return result


def cosines(context: Context, features: list[str]) -> Floats:
    """How alike each two concepts are in meaning; zero for other features."""
    concepts = context.run.glossary.featurizer(Concepts).concepts
    places = [at for at, name in enumerate(features) if name in concepts]
    found: Floats = np.zeros((len(features),) * 2)
    if places:
        centres = np.array([concepts[features[at]].centre for at in places])
        found[np.ix_(places, places)] = centres @ centres.T
    return found
