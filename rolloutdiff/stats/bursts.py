"""Which rare features are worth a table of steps.

The sequential rule takes time in proportion to features x steps, and in a long run most features
are in few of the steps. These bounds on its statistic take time in proportion to their carriers.
They rule out no feature that the rule would keep.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rolloutdiff.stats.arrays import Bools, Ints, running_total
from rolloutdiff.stats.groups import Cells, Groups
from rolloutdiff.stats.likelihood import deviance

#: Room for rounding.
_SLACK = 0.999


def may_alert(
    cells: Cells,
    groups: Groups,
    entry: Ints,
    widths: Sequence[int],
    first_start: int,
    least_change: float,
    bar: float,
) -> Bools:
    """False for each feature whose z² stays under `bar` in every window of one of the `widths`
    that starts at `first_start` or later, ends after its `entry`, and shows `least_change`.

    `entry` is the step of one of a feature's cells, or past the last step. Each cell speaks for the
    windows in which it is the last cell, or the last before them.
    """
    steps, seen = groups.steps, running_total(groups.per_step)
    step, first = groups.step[cells.group], cells.bounds[cells.feature]
    shares, squares = running_total(cells.share), running_total(cells.share**2)
    total, squared = shares[1:] - shares[first], squares[1:] - squares[first]
    floor, found = 1 / groups.size.max(), np.zeros(cells.features, bool)

    # A fall is clearest if the window is empty, as wide as can be, and starts at once.
    before = seen[np.maximum(step + 1, min(first_start, steps))]
    at = np.flatnonzero(total >= _SLACK * least_change * before)
    most = np.minimum(groups.per_step.max() * max(widths), seen[-1] - before[at])
    gain = deviance(0.0, most, total[at], before[at] + most)
    found[cells.feature[at[gain > _SLACK * bar * floor]]] = True

    # A rise is clearest if the window holds all that it can, is small, and ends late.
    at = np.flatnonzero((step >= entry[cells.feature]) & ~found[cells.feature])
    spread = np.clip(squared[at] / total[at] - total[at] / seen[step[at] + 1], floor, 1.0)
    key = cells.feature * (steps + max(widths)) + step
    for width in (width for width in widths if width < steps):
        fewest = (seen[width:] - seen[:-width]).min()
        inside = shares[at + 1] - shares[np.searchsorted(key, key[at] - width, "right")]
        own = np.flatnonzero(inside >= _SLACK * least_change * fewest)
        count = seen[np.minimum(step[at[own]] + width, steps)]
        inside, whole = inside[own], total[at[own]]
        gain = deviance(inside, np.maximum(fewest, inside), whole, count)
        found[cells.feature[at[own[gain > _SLACK * bar * spread[own]]]]] = True
    return found
