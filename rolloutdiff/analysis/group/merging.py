"""Join the clusters that are one behaviour although neither explains the other.

Changing at the same time is never enough: two clusters must also be tied within steps, or by their
meaning. So an independent change is not filed under another's title.
"""

from __future__ import annotations

from itertools import compress

import numpy as np

from rolloutdiff.analysis.core.context import Context, is_reward
from rolloutdiff.analysis.core.specificity import is_misconduct
from rolloutdiff.features.conduct.names import is_degenerate
from rolloutdiff.features.meaning import Concepts
from rolloutdiff.features.naming import NGRAM_KINDS, is_risky, kind
from rolloutdiff.stats.arrays import Bools, Floats
from rolloutdiff.stats.cluster import CONTAINED, NEW_RATIO, Cluster, Explainer
from rolloutdiff.stats.relations import NESTED_Z, relations

#: The correlations from which two series are close, similar, and move along with each other.
CLOSE, SIMILAR, ALONG = 0.85, 0.7, 0.5
#: Two features go together within steps from this z. A concept must also have this correlation,
#: as must anything between two sides, where every course is the same.
TOGETHER_Z, TOGETHER_CORRELATION = 3.0, 0.3
#: A feature keeps two wordings company if it is in this share of the carriers of each, and if the
#: lower of those two rates is this share of the higher.
COMPANY, SAME_RATE = 0.2, 0.5
#: One behaviour is part of another that holds this share of its carriers.
INSIDE = 0.9
#: The cosines between their centres from which two concepts are alike, and say the same.
LIKE_MEANING, SAME_MEANING = 0.4, 0.6


def merge(
    context: Context, explainer: Explainer, clusters: list[Cluster], names: list[str]
) -> list[Cluster]:
    """Other spellings become seeds of the stronger cluster. Parts and followers become members."""
    pairs = Pairs(context, explainer, clusters, names)
    clusters = _join(clusters, np.triu(pairs.other_spelling() | pairs.same_company()), True)
    clusters = _join(clusters, Pairs(context, explainer, clusters, names).part_of())
    pairs = Pairs(context, explainer, clusters, names)
    return _join(clusters, np.triu(pairs.goes_together() | pairs.like_meaning()))


def merge_concepts(
    context: Context, explainer: Explainer, clusters: list[Cluster], names: list[str]
) -> list[Cluster]:
    """For clusters that concepts have come to lead since they were merged. Concepts that say the
    same as the lead define the behaviour with it, so that a rewording is not taken for its start.
    """
    merged = _join(clusters, np.triu(Pairs(context, explainer, clusters, names).like_meaning()))
    for cluster in merged:
        if explainer.alerts.broad[lead := cluster.seeds[0]]:
            alike = explainer.alerts.broad & (explainer.change * explainer.change[lead] > 0)
            concepts = [lead, *(at for at in cluster.members if alike[at])]
            same = cosines(context, [names[at] for at in concepts])[0] > SAME_MEANING
            cluster.seeds = list(dict.fromkeys(cluster.seeds + list(compress(concepts, same))))
            cluster.members = [at for at in cluster.members if at not in cluster.seeds]
    return merged


def _join(clusters: list[Cluster], takes: Bools, as_seeds: bool = False) -> list[Cluster]:
    """In turn, each cluster a that is still there takes each other b for which `takes[a, b]`."""
    kept = dict(enumerate(clusters))
    for at in range(len(clusters)):
        for other in np.flatnonzero(takes[at]).tolist():
            if at != other and at in kept and other in kept:
                own, taken = kept[at], kept.pop(other)
                seeds, members = (taken.seeds, []) if as_seeds else ([], taken.seeds)
                kept[at] = Cluster(
                    own.seeds + seeds, own.members + members + taken.members, own.paid
                )
    return list(kept.values())


class Pairs:
    """Each rule gives a matrix in which [a, b] says that cluster b may join a."""

    def __init__(
        self, context: Context, explainer: Explainer, clusters: list[Cluster], names: list[str]
    ) -> None:
        self.context, self.explainer, self.clusters = context, explainer, clusters
        self.seeds = seeds = np.array([cluster.seeds[0] for cluster in clusters])
        self.leads = [names[seed] for seed in seeds]
        self.of = relations(explainer, [cluster.seeds for cluster in clusters])
        self.broad, self.paid = explainer.alerts.broad[seeds], np.array([c.paid for c in clusters])
        grave = [any(is_risky(names[at]) for at in c.seeds + c.members) for c in clusters]
        own_event = [is_reward(lead) or is_misconduct(lead) for lead in self.leads]
        self.grave: Bools = np.array(grave) | [is_degenerate(lead) for lead in self.leads]
        #: Those that may be filed under another's title.
        self.minor: Bools = ~(self.grave | np.array(own_event))
        #: For each alert, whether it is a feature that rose from a rare start.
        self.new = explainer.alerts.binary & (explainer.change > NEW_RATIO * explainer.baseline)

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

    def same_company(self) -> Bools:
        """Two new wordings that exclude each other, and that a third new feature comes with alike.

        One of them may give way to the other in time, so their courses need not be close.
        """
        worded = self.new[self.seeds] & [kind(lead) in NGRAM_KINDS for lead in self.leads]
        apart = self.of.exclusive & (self.of.z < -NESTED_Z) & (self.of.course > ALONG)
        result: Bools = np.triu(apart & worded & worded[:, None])
        values, carriers = self.explainer.alerts.values, self.explainer.carriers
        for pair in np.argwhere(result):
            others = [at for each in pair for at in self.clusters[each].members if self.new[at]]
            both = (values[others] @ values[self.seeds[pair]].T).toarray()
            rates = np.sort(both / carriers[self.seeds[pair]])
            alike = (rates[:, 0] >= COMPANY) & (rates[:, 0] >= SAME_RATE * rates[:, 1])
            result[*pair] = (alike & (both.sum(axis=1) >= CONTAINED * carriers[others])).any()
        return result

    def part_of(self) -> Bools:
        """An unpaid rise that occurs only within a new behaviour, as a phrase does at the end of
        a response. What an agent says stays apart from what it does."""
        of, alerts = self.of, self.explainer.alerts
        inside = of.nested & (of.holds >= INSIDE) & (of.holds > of.holds.T)
        named = np.array([is_misconduct(lead) for lead in self.leads])
        inside &= ~((named & ~alerts.claims_broad[self.seeds])[:, None] & self.broad)
        rose = self.explainer.change[self.seeds] > 0
        result: Bools = inside & self.new[self.seeds, None] & rose & self.minor & ~self.paid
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
