"""An independent score over the whole run: a column of the dump, or a metric of the trainer."""

from __future__ import annotations

import numpy as np
import polars as pl

from rolloutdiff.analysis.core import curves
from rolloutdiff.analysis.core.context import Context, figure
from rolloutdiff.analysis.results import BeforeAfter, TruthSummary
from rolloutdiff.config import Judging, Score
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.schema import Curve
from rolloutdiff.stats.series import Series
from rolloutdiff.store.run import Run


def among_metrics(
    run: Run, metrics: pl.DataFrame | None, truth: Score | None
) -> pl.DataFrame | None:
    """The steps and values of the truth if it is a metric; None if it is a column, or not given."""
    if truth is None:
        return None
    try:
        run.column(truth.column)
    except UsageError as error:
        if metrics is None:
            raise
        found = metrics.filter(pl.col("name") == truth.column, pl.col("value").is_finite())
        if found.is_empty():
            nearest = suggest(truth.column, metrics["name"].unique())
            raise UsageError(
                f"{error} It is not among the trainer's metrics either. {nearest}"
            ) from None
        return found.select("step", "value").sort("step")
    if np.isnan(run.numbers(truth.column)).all():
        raise UsageError(
            f"Column {truth.column!r} has no value in the selected rollouts. Name another."
        )
    return None


def metric_by_step(context: Context, metric: pl.DataFrame, judging: Judging) -> Series:
    """A metric on the run's steps, signed so that more is better. Each value is one observation."""
    numbers = context.step_numbers
    within = metric.filter(pl.col("step").is_between(numbers[0] - 1, numbers[-1] + 1))
    step = np.minimum(np.searchsorted(numbers, within["step"].to_numpy()), len(numbers) - 1)
    sign = judging.truth.sign if judging.truth else 1
    return Series.of(within["value"].to_numpy() * sign, step, len(numbers))


def summarise(
    context: Context, metric: pl.DataFrame | None, judging: Judging
) -> TruthSummary | None:
    if judging.truth is None:
        return None
    name, steps = judging.truth.column, context.groups.steps
    if metric is not None:
        values = [figure(value) for value in metric["value"]]
        series = Curve(name, "metrics", metric["step"].to_list(), values)
        return TruthSummary(name, BeforeAfter(None, None), series)
    truth, width = context.run.numbers(name), max(steps // 5, 1)
    shares = [
        curves.top_reward_share(context, context.wrong, period & ~np.isnan(truth))
        for period in (context.during(0, width), context.during(steps - width, steps))
    ]
    return TruthSummary(
        name, BeforeAfter(*shares), curves.curve(context, name, truth) if steps > 1 else None
    )
