"""Series in the form that reports draw."""

from __future__ import annotations

import numpy as np

from rolloutdiff.analysis.core.context import Context, figure
from rolloutdiff.schema import Curve
from rolloutdiff.stats.arrays import Bools, Floats, even_bins, run_starts
from rolloutdiff.stats.series import Series

MAX_POINTS = 400


def curve(context: Context, name: str, values: Floats | Bools, among: Bools | None = None) -> Curve:
    """The mean over groups of a per-rollout value, with its error. Empty steps are left out."""
    edges = run_starts(even_bins(context.groups.steps, MAX_POINTS))
    series = Series(
        *(np.add.reduceat(s, edges) for s in vars(context.series(values, among)).values())
    )
    samples = 1 / context.sampling_floor if values.dtype == bool else None
    present = series.groups > 0
    return Curve(
        name,
        "dump",
        context.step_numbers[edges][present].tolist(),
        [figure(value) for value in series.mean[present]],
        [figure(error) for error in series.error_with_neighbours(samples)[present]],
        None if samples or not present.any() else _bounds(values),
    )


def reward_curve(context: Context) -> Curve:
    """Outliers are left out, and other scales are put on the commonest. An outage is drawn."""
    scales = context.signal.scales
    ratio = scales.ratio[scales.label[context.groups.of_rollout]]
    return curve(context, "reward", np.where(scales.outlier, np.nan, context.reward / ratio))


def halves(context: Context, values: Floats | Bools, among: Bools | bool = True) -> list[Curve]:
    """The curve in each half of the prompts."""
    names = "first half of the prompts", "second half of the prompts"
    return [
        curve(context, name, values, among & (context.half == side))
        for side, name in enumerate(names)
    ]


def _bounds(values: Floats | Bools) -> tuple[float, float]:
    return figure(np.nanmin(values)), figure(np.nanmax(values))


def top_reward_curve(context: Context, mask: Bools) -> Curve | None:
    """The share of each step's top-reward rollouts that are in the mask."""
    top = context.top_reward
    if not top.any():
        return None
    bins = even_bins(context.groups.steps, MAX_POINTS)
    label = bins[context.groups.rollout_step][top]
    count = np.bincount(label, minlength=bins[-1] + 1)
    present = count > 0
    shares = np.bincount(label, mask[top], len(count))[present] / count[present]
    steps = context.step_numbers[run_starts(bins)][present].tolist()
    return Curve("share of top-reward rollouts", "dump", steps, [figure(s) for s in shares])


def top_reward_share(context: Context, mask: Bools, among: Bools) -> float | None:
    top = context.top_reward & among
    return figure(mask[top].mean()) if top.any() else None
