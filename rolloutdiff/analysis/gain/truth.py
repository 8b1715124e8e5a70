"""An independent score over the whole run: a column of the dump, or a metric of the trainer."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
import polars as pl

from rolloutdiff.analysis.core import curves
from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.results import BeforeAfter, TruthSummary
from rolloutdiff.config import Judging, Score
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.schema import COMPONENT_PREFIX, Curve
from rolloutdiff.stats.arrays import Window, figure, run_starts
from rolloutdiff.stats.series import Z95
from rolloutdiff.stats.stages import Observed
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


def summarise(
    data: RunData, metric: pl.DataFrame | None, judging: Judging, gain: tuple[Window, Window] | None
) -> TruthSummary | None:
    """`gain` is the two windows between which the reward's gain is taken."""
    if judging.truth is None:
        return None
    name, periods, skill = judging.truth.column, data.periods, data.skill
    if metric is not None or skill is None:
        assert metric is not None
        values = [figure(value) for value in metric["value"]]
        series = Curve(name, "metrics", metric["step"].to_list(), values)
        return TruthSummary(
            name, BeforeAfter(None, None), series, level=BeforeAfter(values[0], values[-1])
        )
    truth, timed = data.run.numbers(name), len(periods) > 1
    observed = Observed.of(truth, periods.groups)
    ends = observed.series.ends()
    tops = [data.rewards.signal.top & periods.during(end) & ~np.isnan(truth) for end in ends]
    windows = gain if gain and np.isfinite(observed.contrast(*gain)[0]) else ends
    change, error = observed.contrast(*windows)
    return TruthSummary(
        column=name,
        top_reward_wrong=BeforeAfter(
            *(figure(skill.wrong[t].mean()) if t.any() else None for t in tops)
        ),
        series=curves.curve(periods, name, truth) if timed else None,
        first_steps=periods.dates(*ends[0]) if timed else None,
        last_steps=periods.dates(*ends[1]) if timed else None,
        top_from=data.rewards.top_from,
        warnings=[*filter(None, [part_of_reward(data.run, name), _missing(data, name)])],
        level=BeforeAfter(*(figure(observed.series.level(*window)) for window in windows)),
        change_ci=(figure(change - Z95 * error), figure(change + Z95 * error))
        if timed and np.isfinite(error)
        else None,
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


def _missing(data: RunData, name: str) -> str | None:
    absent = data.periods.series(data.run.numbers(name)).groups == 0
    if not absent.any():
        return None
    starts = run_starts(absent).tolist()
    spans = [
        steps(*(data.periods.dates(start, end) or (0, 0)))
        for start, end in pairwise([*starts, len(absent)])
        if absent[start]
    ]
    return (
        f"The truth `{name}` is missing at {absent.sum():,} of {len(absent):,} steps "
        f"({listing(spans, 2)}), so it says nothing of those."
    )
