"""Words that changed only because there is more text, or less, belong to that change of length."""

from __future__ import annotations

import numpy as np

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.screen.screening import Shifts
from rolloutdiff.features.naming import kind
from rolloutdiff.stats.cluster import Cluster, Explainer

#: The lengths that a kind of feature has room in.
_LENGTHS = {
    "reasoning": ("reasoning_length", "length"),
    "text": ("length", "answer_length"),
    "says": ("length", "reasoning_length"),
}


def file_under_length(
    context: Context, shifts: Shifts, explainer: Explainer, clusters: list[Cluster]
) -> list[Cluster]:
    """An unpaid cluster joins the one that holds a length, if a steady rate of its lead for each
    character would have given most of its change."""
    holder = {shifts.names[at]: each for each in clusters for at in each.seeds + each.members}
    kept = []
    for cluster in clusters:
        seed = cluster.seeds[0]
        owners = [
            holder[length]
            for length in _LENGTHS.get(kind(shifts.names[seed]), ())
            if length in holder and _is_explained(context, shifts, explainer, seed, length)
        ]
        if owners and not cluster.paid and not _holds_length(shifts, cluster):
            owners[0].members += cluster.seeds + cluster.members
        else:
            kept.append(cluster)
    return kept


def _holds_length(shifts: Shifts, cluster: Cluster) -> bool:
    return any(
        shifts.names[at] in ("length", "reasoning_length", "answer_length")
        for at in cluster.members
    )


def _is_explained(
    context: Context, shifts: Shifts, explainer: Explainer, alert: int, length: str
) -> bool:
    inside = context.during(shifts.start[alert], shifts.end[alert])
    within, without = (
        np.nansum(context.measures[length][rows]) / rows.sum() for rows in (inside, ~inside)
    )
    before, change = explainer.baseline[alert], explainer.change[alert]
    if not (without > 0 and change):
        return False
    expected = 1 - max(1 - before, 0.0) ** (within / without)
    share = context.config.events.explained_share
    return bool(share <= (expected - before) / change <= 1 / share)
