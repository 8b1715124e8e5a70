"""Changes that follow from another by arithmetic: words from a length, and pairs from a word."""

from __future__ import annotations

from collections.abc import Iterator

from rolloutdiff.analysis.group.candidates import Candidates
from rolloutdiff.features.naming import NGRAM_KINDS, kind, value
from rolloutdiff.stats.cluster import Cluster, Explainer

#: A pair of words follows from one of them if it has under this share of that word's change.
PAIR_SHARE = 0.25


def file_consequences(
    found: Candidates, explainer: Explainer, clusters: list[Cluster]
) -> list[Cluster]:
    """An unpaid cluster whose lead follows from another shift joins the cluster that holds that."""
    causes = Causes(found, explainer)
    holder = {at: each for each in clusters for at in each.seeds + each.members}
    kept = []
    for cluster in clusters:
        seed, alerts = cluster.seeds[0], cluster.seeds + cluster.members
        shifts = () if cluster.paid else (*causes.lengths(seed), *causes.words(seed))
        owner = next((holder[at] for at in shifts if holder.get(at, cluster) is not cluster), None)
        if owner is None:
            kept.append(cluster)
        else:
            owner.members += alerts
            holder.update(dict.fromkeys(alerts, owner))
    return kept


class Causes:
    """Each rule gives the shifts that an alert follows from."""

    def __init__(self, found: Candidates, explainer: Explainer) -> None:
        self.names, self.by_length, self.explainer = found.shifts.names, found.by_length, explainer
        self.place = {name: at for at, name in enumerate(self.names)}

    def lengths(self, alert: int) -> Iterator[int]:
        if self.by_length[alert] >= 0:
            yield int(self.by_length[alert])

    def words(self, alert: int) -> Iterator[int]:
        """The words of a pair that changed far more in the same steps, in any company."""
        name, explainer = self.names[alert], self.explainer
        words = value(name).split(" ") if kind(name) in NGRAM_KINDS else []
        for word in words if len(words) > 1 else ():
            at = self.place.get(f"{kind(name)}:{word}")
            moved = 0.0 if at is None else explainer.contrast[alert] @ explainer.series[at]
            if at is not None and moved and 0 < explainer.change[alert] / moved < PAIR_SHARE:
                yield at
