"""Features that the reward favours, merged into behaviours by what each is paid through."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rolloutdiff.analysis.core import curves
from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.core.specificity import is_misconduct, specificity
from rolloutdiff.analysis.group.behaviours import EQUIVALENT, defining_members
from rolloutdiff.analysis.group.paid import group_by_pay, share_within
from rolloutdiff.analysis.results import Member
from rolloutdiff.analysis.tell import citations, titles
from rolloutdiff.features.naming import is_risky
from rolloutdiff.schema import Citation, Curve, Severity
from rolloutdiff.stats.advantage import Outcome
from rolloutdiff.stats.arrays import Bools, Ints


@dataclass(frozen=True)
class Favoured:
    members: list[Member]
    mask: Bools

    @classmethod
    def of(cls, context: Context, members: Sequence[Member]) -> Favoured:
        return cls(list(members), context.mask(m.name for m in members if m.role == "defining"))

    @property
    def risky(self) -> bool:
        return any(is_risky(member.name) for member in self.members if member.role != "side_effect")

    def severity(self, suspect: bool | None) -> Severity:
        return "warning" if self.risky or suspect else "info"

    def illustrate(
        self, context: Context, period: Bools
    ) -> tuple[str, list[Citation], Curve | None]:
        """A title, citations from the rollouts in `period` where possible, and a series."""
        lead = self.members[0].name
        chosen = citations.choose(context, self.mask, period, period)
        periods = [np.ones(len(period), bool)]
        sample = titles.sample_rows(context, self.members, periods)
        context.texts([*(row for row, _, _ in chosen), *sample])
        return (
            titles.title(context, self.members, periods),
            citations.cite(context, chosen, self.members),
            curves.curve(context, lead, self.mask) if context.groups.steps > 1 else None,
        )


def merge_paid(context: Context, features: Ints, payoff: Outcome, most: int) -> list[Favoured]:
    """`payoff` lacks what is accounted for already. Features paid only by that are dropped."""
    ranks = np.array([specificity(context.run.index.names[feature]) for feature in features])
    return [
        gather(context, features[cluster.seeds[0]], features[cluster.seeds + cluster.members])
        for cluster in group_by_pay(context, features, ranks, payoff, most)
    ]


def gather(context: Context, seed: int, features: Ints) -> Favoured:
    """Lead with the most specific of the features that have nearly the seed's carriers."""
    index = context.run.index
    mask = context.mask([index.names[seed]])
    inside, count = share_within(context, features, mask), np.diff(index.indptr)[features]
    overlap = inside * count / (count + mask.sum() - inside * count)
    names = [index.names[feature] for feature in features]
    fit = (overlap * [specificity(name) for name in names]).round(4)
    if is_misconduct(index.names[seed]) or (
        is_risky(index.names[seed]) and mask.mean() > EQUIVALENT
    ):
        fit[features == seed] = np.inf  # Nearly everything overlaps a near-universal behaviour.
    lead = int(np.where(overlap >= EQUIVALENT, fit, 0).argmax())
    defining = defining_members(context, [names[lead]])
    taken = {member.name for member in defining}
    rest = [
        Member(names[at], role="related" if inside[at] >= 0.5 else "side_effect")
        for at in np.argsort(-fit, kind="stable")
        if names[at] not in taken
    ]
    return Favoured.of(context, defining + rest)
