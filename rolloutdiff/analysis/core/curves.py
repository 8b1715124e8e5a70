"""Series in the form that reports draw."""

from __future__ import annotations

import numpy as np

from rolloutdiff.analysis.core.periods import Periods
from rolloutdiff.schema import Curve
from rolloutdiff.stats.arrays import Bools, Floats, even_bins, figure, run_starts

MAX_POINTS = 400


def curve(periods: Periods, name: str, values: Floats | Bools, among: Bools | None = None) -> Curve:
    """The mean over groups of a per-rollout value, with its error. Empty steps are left out."""
    assert periods.numbers is not None, "sides have no curve"
    starts = run_starts(even_bins(len(periods), MAX_POINTS))
    series = periods.series(values, among).pooled(starts)
    samples = 1 / periods.sampling_floor if values.dtype == bool else None
    present = series.groups > 0
    bounds = None
    if present.any() and not samples:
        bounds = figure(np.nanmin(values)), figure(np.nanmax(values))
    return Curve(
        name,
        "dump",
        periods.numbers[starts][present].tolist(),
        [figure(value) for value in series.mean[present]],
        [figure(error) for error in series.error_with_neighbours(samples)[present]],
        bounds,
    )


def share_of_top(periods: Periods, top: Bools, mask: Bools) -> Curve | None:
    """The share of each step's top-reward rollouts that are in the mask."""
    if periods.numbers is None or not top.any():
        return None
    bins = even_bins(len(periods), MAX_POINTS)
    label = bins[periods.groups.rollout_step][top]
    count = np.bincount(label, minlength=bins[-1] + 1)
    shares = np.bincount(label, mask[top], len(count))[count > 0] / count[count > 0]
    steps = periods.numbers[run_starts(bins)][count > 0].tolist()
    return Curve("share of top-reward rollouts", "dump", steps, [figure(s) for s in shares])
