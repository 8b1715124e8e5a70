"""What rollouts earn against their siblings, as more than one stage needs it."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.stats.advantage import Outcome, associate
from rolloutdiff.stats.arrays import Bools


def is_likely(z: ArrayLike, effect: ArrayLike) -> Bools:
    """A large lift on too few prompts to be proved. It is enough to keep a behaviour in view."""
    result: Bools = np.greater(z, 2.3) & np.greater(effect, 0.5)
    return result


def payoff_without(
    context: Context, masks: Iterable[Bools], payoff: Outcome | None = None
) -> Outcome:
    """The payoff, less what each of some behaviours earns."""
    groups, left = context.groups, payoff or context.payoff
    for mask in masks:
        lift = np.nan_to_num(associate(groups.cells_of(mask), groups, left).lift[0])
        left = Outcome.of(np.where(left.known, left.centred - lift * mask, np.nan), groups)
    return left
