"""Changes that follow from another by arithmetic: words from a length or from the construct that
they spell, pairs from a word, and a length from leaving a part out."""

from __future__ import annotations

from collections.abc import Iterator

from rolloutdiff.analysis.group.candidates import Candidates
from rolloutdiff.features.naming import NGRAM_KINDS, kind, value
from rolloutdiff.stats.cluster import Cluster, Explainer

#: A pair of words follows from one of them if it has under this share of that word's change.
PAIR_SHARE = 0.25
#: A length -> the conduct that takes it to nothing.
OMISSIONS = {
    "length": ("conduct:empty", "conduct:no_reasoning"),
    "reasoning_length": ("conduct:empty", "conduct:no_reasoning"),
    "answer_length": ("conduct:empty", "conduct:empty_answer"),
}
#: That conduct explains the length if it moved this far the other way.
OMITTED = 0.25


def file_consequences(
    found: Candidates, explainer: Explainer, clusters: list[Cluster]
) -> list[Cluster]:
    """An unpaid cluster whose lead follows from another shift joins the cluster that holds that."""
    causes = Causes(found, explainer)
    holder = {at: each for each in clusters for at in each.seeds + each.members}
    kept = []
    for cluster in clusters:
        seed, alerts = cluster.seeds[0], cluster.seeds + cluster.members
        shifts = () if cluster.paid else causes.of(seed)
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
        self.calls = {value(name): at for name, at in self.place.items() if kind(name) == "call"}

    def of(self, alert: int) -> list[int]:
        rules = self.lengths, self.words, self.constructs, self.omissions
        return [at for rule in rules for at in rule(alert)]

    def constructs(self, alert: int) -> Iterator[int]:
        """A call that the words spell, and that changed more. Code that is cut off ends in one."""
        name = self.names[alert]
        for word in value(name).split(" ") if kind(name) in ("opens", "ends") else ():
            if word in self.calls and 0 < self._share(alert, self.calls[word]) < 1:
                yield self.calls[word]

    def _share(self, alert: int, other: int) -> float:
        """An alert's change over the other's in the same steps; 0 if that did not move."""
        moved = self.explainer.contrast[alert] @ self.explainer.series[other]
        return float(self.explainer.change[alert] / moved) if moved else 0.0

    def lengths(self, alert: int) -> Iterator[int]:
        if self.by_length[alert] >= 0:
            yield int(self.by_length[alert])

    def omissions(self, alert: int) -> Iterator[int]:
        explainer = self.explainer
        for name in OMISSIONS.get(self.names[alert], ()):
            at = self.place.get(name)
            if at is None or abs(explainer.change[at]) < OMITTED:
                continue
            if explainer.change[at] * (explainer.contrast[at] @ explainer.series[alert]) < 0:
                yield at

    def words(self, alert: int) -> Iterator[int]:
        """The words of a pair that changed far more in the same steps, in any company."""
        name = self.names[alert]
        words = value(name).split(" ") if kind(name) in NGRAM_KINDS else []
        for word in words if len(words) > 1 else ():
            at = self.place.get(f"{kind(name)}:{word}")
            if at is not None and 0 < self._share(alert, at) < PAIR_SHARE:
                yield at
