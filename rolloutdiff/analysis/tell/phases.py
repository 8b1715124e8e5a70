"""Phases: the stretches of steps in which the headlines all hold steady."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from rolloutdiff.analysis.core.context import Context, known
from rolloutdiff.analysis.judge.evidence import Evidence
from rolloutdiff.analysis.results import Phase
from rolloutdiff.stats.arrays import unit_ranks
from rolloutdiff.stats.changepoint import joint_partition

MAX_PHASES = 4


def find_phases(context: Context, headlines: Sequence[Evidence]) -> list[Phase]:
    """One phase if nothing changed, and none if the dump has no steps."""
    if context.compared or not context.run.info.has_steps:
        return []
    bounds = np.array([0, context.groups.steps])
    if headlines:
        behaviours = [each.behaviour for each in headlines]
        shares = [b.mask if b.measure is None else unit_ranks(b.measure) for b in behaviours]
        bounds = joint_partition(
            list(map(context.series, shares)), context.sampling_floor, MAX_PHASES
        )
    reward, numbers = context.series(context.signal.common("reward")), context.step_numbers
    return [
        Phase(int(numbers[start]), int(numbers[end - 1]), known(reward.level(start, end)))
        for start, end in pairwise(bounds)
    ]
