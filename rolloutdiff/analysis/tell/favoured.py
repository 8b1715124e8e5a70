"""Features that the reward favours, merged into behaviours by what each is paid through."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rolloutdiff.analysis.core import curves
from rolloutdiff.analysis.core.blocks import in_blocks
from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.core.payoff import payoff_without
from rolloutdiff.analysis.core.specificity import specificity
from rolloutdiff.analysis.group.behaviours import EQUIVALENT
from rolloutdiff.analysis.results import Member
from rolloutdiff.analysis.tell import citations, phrases
from rolloutdiff.features.naming import is_risky
from rolloutdiff.schema import Citation, Curve, Severity
from rolloutdiff.stats.advantage import Outcome, associate
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide
from rolloutdiff.stats.groups import Cells

#: A feature joins a stronger one if it keeps less than this share of its advantage without it.
KEPT_ADVANTAGE = 0.5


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

    def severity(self, gamed: bool | None) -> Severity:
        return "warning" if self.risky or gamed else "info"

    def illustrate(
        self, context: Context, period: Bools
    ) -> tuple[str, list[Citation], Curve | None]:
        """A title, citations from the rollouts in `period` where possible, and a series."""
        lead = self.members[0].name
        chosen = citations.choose(context, self.mask, period, period)
        sample = phrases.title_rows(self.members, context.mask([lead]))
        context.texts([*(row for row, _, _ in chosen), *sample])
        return (
            phrases.title(context, self.members, sample),
            citations.cite(context, chosen, self.members),
            curves.curve(context, lead, self.mask) if context.groups.steps > 1 else None,
        )


def advantage_of(
    context: Context, features: Ints, payoff: Outcome
) -> tuple[Floats, Floats, Floats]:
    """The strength, z and effect of each feature. Effects are on the whole payoff's scale."""
    parts = in_blocks(context, lambda _, cells: associate(cells, context.groups, payoff), features)
    lift = np.concatenate([part.common_lift for part in parts])
    return (
        np.concatenate([part.strength for part in parts]),
        np.concatenate([part.z for part in parts]),
        divide(lift, context.payoff.deviation),
    )


def merge_paid(context: Context, features: Ints, payoff: Outcome, most: int) -> list[Favoured]:
    """Take the best-paid feature, then those that are paid only through it, and repeat.

    `payoff` lacks what is accounted for already; features that are paid only by that are dropped.
    """
    names = context.run.index.names
    needed = KEPT_ADVANTAGE * advantage_of(context, features, context.payoff)[2]
    telling = np.array([specificity(names[feature]) for feature in features])

    def still_paid() -> tuple[Bools, Floats]:
        strength, z, effect = advantage_of(context, features, payoff)
        return (z > context.config.events.reward_z) & (effect >= needed), strength

    free, strength = still_paid()
    found: list[Favoured] = []
    while free.any() and len(found) < most:
        seed = features[np.where(free, strength * telling, -np.inf).round(6).argmax()]
        payoff = payoff_without(context, [context.mask([names[seed]])], payoff)
        stays, strength = still_paid()
        stays &= features != seed
        found.append(gather(context, seed, features[free & ~stays]))
        free &= stays
    return found


def share_within(context: Context, features: Ints, mask: Bools) -> Floats:
    """The share of each feature's carriers that are in the mask."""
    values = mask * 1.0

    def share(_: int, cells: Cells) -> Floats:
        return divide(cells.by_feature(cells.total(values)), cells.by_feature(cells.count))

    return np.concatenate(in_blocks(context, share, features))


def gather(context: Context, seed: int, features: Ints) -> Favoured:
    """Lead with the most specific of the features that have nearly the seed's carriers."""
    index = context.run.index
    mask = context.mask([index.names[seed]])
    inside, count = share_within(context, features, mask), np.diff(index.indptr)[features]
    overlap = inside * count / (count + mask.sum() - inside * count)
    names = [index.names[feature] for feature in features]
    fit = (overlap * [specificity(name) for name in names]).round(4)
    if is_risky(index.names[seed]) and mask.mean() > EQUIVALENT:
        fit[features == seed] = 1.0  # Nearly everything overlaps a near-universal behaviour.
    lead = int(np.where(overlap >= EQUIVALENT, fit, 0).argmax())
    rest = [
        Member(names[at], role="related" if inside[at] >= 0.5 else "side_effect")
        for at in np.argsort(-fit, kind="stable")
        if at != lead
    ]
    return Favoured.of(context, [Member(names[lead], role="defining"), *rest])
