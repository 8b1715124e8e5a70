"""Split-half replication: do two disjoint sets of prompts each show the change?"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rolloutdiff.stats.changepoint import Course, dispersion_of, split_gains
from rolloutdiff.stats.series import Series

MIN_GROUPS = 3
MIN_Z = 2.0
#: A half dates the change "near the same step" if a split during the whole run's ramp has at
#: least this share of the deviance of its own best split.
NEAR = 0.5


def replicates(halves: Sequence[Series], course: Course, floor: float) -> bool | None:
    """None if a half has too few groups on one side of the onset to tell."""
    verdicts = []
    for half in halves:
        before, after = half.groups[: course.onset], half.groups[course.settled : course.end]
        if min(before.sum(), after.sum()) < MIN_GROUPS:
            return None
        change = half.level(course.settled, course.end) - half.level(0, course.onset)
        gains = split_gains(half, 0, course.end)
        shared = gains[course.onset : course.settled + 1].max()
        bounds = np.unique([0, course.onset, course.settled, course.end, len(half.total)])
        clear = shared > MIN_Z**2 * dispersion_of(half, bounds, floor)
        verdicts.append(change * course.sign > 0 and clear and shared >= NEAR * gains.max())
    return all(verdicts)
