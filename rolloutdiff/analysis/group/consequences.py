"""Changes that follow from another by arithmetic: words from a length, and pairs from a word."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.screen.screening import Shifts
from rolloutdiff.features.naming import NGRAM_KINDS, kind, value
from rolloutdiff.stats.cluster import Cluster, Explainer

#: A pair of words follows from one of them if it has under this share of that word's change.
PAIR_SHARE = 0.25
#: The lengths that a kind of feature has room in.
_LENGTHS = {
    "reasoning": ("reasoning_length", "length"),
    "text": ("length", "answer_length"),
    "says": ("length", "reasoning_length"),
}


def file_consequences(
    context: Context, shifts: Shifts, explainer: Explainer, clusters: list[Cluster]
) -> list[Cluster]:
    """An unpaid cluster whose lead follows from another shift joins the cluster that holds that."""
    causes = Causes(context, shifts, explainer)
    holder = {at: each for each in clusters for at in each.seeds + each.members}
    kept = []
    for cluster in clusters:
        seed, alerts = cluster.seeds[0], cluster.seeds + cluster.members
        found = () if cluster.paid else (*causes.lengths(seed), *causes.words(seed))
        owner = next((holder[at] for at in found if holder.get(at, cluster) is not cluster), None)
        if owner is None:
            kept.append(cluster)
        else:
            owner.members += alerts
            holder.update(dict.fromkeys(alerts, owner))
    return kept


class Causes:
    """Each rule gives the shifts that an alert follows from."""

    def __init__(self, context: Context, shifts: Shifts, explainer: Explainer) -> None:
        self.context, self.shifts, self.explainer = context, shifts, explainer
        self.place = {name: at for at, name in enumerate(shifts.names)}

    def lengths(self, alert: int) -> Iterator[int]:
        """Those with which a steady rate for each character would give about its change."""
        context, shifts = self.context, self.shifts
        before, change = self.explainer.baseline[alert], self.explainer.change[alert]
        share = context.config.events.explained_share
        for name in _LENGTHS.get(kind(shifts.names[alert]), ()):
            if name in self.place:
                inside = context.during(shifts.start[alert], shifts.end[alert])
                now, then = (
                    np.nan_to_num(context.measures[name][m]).mean() for m in (inside, ~inside)
                )
                expected = 1 - max(1 - before, 0.0) ** (now / then) if then else before
                if change and share <= (expected - before) / change <= 1 / share:
                    yield self.place[name]

    def words(self, alert: int) -> Iterator[int]:
        """The words of a pair that changed far more in the same steps, in any company."""
        name, explainer = self.shifts.names[alert], self.explainer
        words = value(name).split(" ") if kind(name) in NGRAM_KINDS else []
        for word in words if len(words) > 1 else ():
            at = self.place.get(f"{kind(name)}:{word}")
            moved = 0.0 if at is None else explainer.contrast[alert] @ explainer.series[at]
            if at is not None and moved and 0 < explainer.change[alert] / moved < PAIR_SHARE:
                yield at
