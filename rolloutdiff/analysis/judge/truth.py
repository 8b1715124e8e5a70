"""An independent score over the whole run: a column of the dump, or a metric of the trainer."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
import polars as pl

from rolloutdiff.analysis.core import curves
from rolloutdiff.analysis.core.context import Context, figure
from rolloutdiff.analysis.core.payoff import top_reward_from
from rolloutdiff.analysis.results import BeforeAfter, TruthSummary
from rolloutdiff.config import Judging, Score
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.schema import COMPONENT_PREFIX, Curve
from rolloutdiff.stats.arrays import run_starts
from rolloutdiff.stats.series import Series
from rolloutdiff.store.run import Run
from rolloutdiff.words import listing, steps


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
    name = judging.truth.column
    if metric is not None:
        values = [figure(value) for value in metric["value"]]
        series = Curve(name, "metrics", metric["step"].to_list(), values)
        return TruthSummary(name, BeforeAfter(None, None), series)
    truth, timed = context.run.numbers(name), context.groups.steps > 1
    ends = context.series(truth).fifths()
    shares = [
        curves.top_reward_share(context, context.wrong, context.during(*end) & ~np.isnan(truth))
        for end in ends
    ]
    first, last = (context.dates(*end) if timed else None for end in ends)
    return TruthSummary(
        column=name,
        top_reward_wrong=BeforeAfter(*shares),
        series=curves.curve(context, name, truth) if timed else None,
        first_steps=first,
        last_steps=last,
        top_from=top_reward_from(context),
        warnings=[*filter(None, [part_of_reward(context.run, name), _missing(context, name)])],
    )


def part_of_reward(run: Run, name: str) -> str | None:
    """A warning, if the truth is the reward or has a weight in it."""
    column, harm = run.column(name), "so it is no independent check"
    weights = [
        info.components.get(column.removeprefix(COMPONENT_PREFIX), 0.0) for info in run.infos
    ]
    if column.startswith(COMPONENT_PREFIX) and any(weight != 0 for weight in weights):
        verb = "is" if any(weights) else "may be"
        return f"The truth `{name}` {verb} part of the reward, {harm}."
    truth, reward = run.numbers(name), run.numbers("reward")
    both = ~np.isnan(truth + reward)
    if both.any() and np.allclose(truth[both], reward[both]):
        return f"The truth `{name}` equals the reward wherever both are known, {harm}."
    return None


def _missing(context: Context, name: str) -> str | None:
    absent = context.series(context.run.numbers(name)).groups == 0
    if not absent.any():
        return None
    numbers, starts = context.step_numbers, run_starts(absent).tolist()
    spans = [
        steps(int(numbers[start]), int(numbers[end - 1]))
        for start, end in pairwise([*starts, len(absent)])
        if absent[start]
    ]
    return (
        f"The truth `{name}` is missing at {absent.sum():,} of {len(absent):,} steps "
        f"({listing(spans, 2)}), so it says nothing of those."
    )
