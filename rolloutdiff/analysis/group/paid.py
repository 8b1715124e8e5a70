"""Group the features that the reward favours, by what each is paid through."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rolloutdiff.analysis.core.blocks import in_blocks
from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.core.payoff import OWN_SHARE, is_likely, payoff_without
from rolloutdiff.stats.advantage import Outcome, associate
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide
from rolloutdiff.stats.cluster import Cluster
from rolloutdiff.stats.groups import Cells


@dataclass(frozen=True)
class Advantages:
    """For each of some features, how its carriers fare against their siblings."""

    #: Largest for the feature that is really paid.
    strength: Floats
    z: Floats
    #: In standard deviations of the run's whole payoff.
    effect: Floats

    @classmethod
    def of(cls, context: Context, features: Ints, payoff: Outcome) -> Advantages:
        parts = in_blocks(context, lambda _, c: associate(c, context.groups, payoff), features)
        strength, z, lift = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("strength", "z", "common_lift")
        )
        return cls(strength, z, divide(lift, context.payoff.deviation))


def group_by_pay(
    context: Context,
    features: Ints,
    preference: Floats,
    payoff: Outcome,
    most: int,
    sign: Floats | float = 1.0,
) -> list[Cluster]:
    """Take the best-paid feature, then those that are paid only through it, and repeat.

    Clusters hold positions in `features`. `payoff` lacks what is accounted for already, and a
    feature that is paid only by that is in none. `sign` is -1 where a penalty is what counts.
    """
    names, bar = context.run.index.names, context.config.events.reward_z
    now = Advantages.of(context, features, context.payoff)
    needed = OWN_SHARE * sign * now.effect
    if payoff is not context.payoff:
        now = Advantages.of(context, features, payoff)
    free = sign * now.effect >= needed
    found: list[Cluster] = []
    while len(found) < most:
        paid = free & ((sign * now.z > bar) | is_likely(sign * now.z, sign * now.effect))
        if not paid.any():
            break
        seed = int(np.where(paid, sign * now.strength * preference, -np.inf).round(6).argmax())
        payoff = payoff_without(context, [context.mask([names[features[seed]]])], payoff)
        now = Advantages.of(context, features, payoff)
        free[seed] = False
        through = free & (sign * now.effect < needed)
        found.append(Cluster([seed], np.flatnonzero(through).tolist(), paid=True))
        free &= ~through
    return found


def share_within(context: Context, features: Ints, mask: Bools) -> Floats:
    """The share of each feature's carriers that are in the mask."""
    values = mask * 1.0

    def share(_: int, cells: Cells) -> Floats:
        return divide(cells.by_feature(cells.total(values)), cells.by_feature(cells.count))

    return np.concatenate(in_blocks(context, share, features))
