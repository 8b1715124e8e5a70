"""The course of the reward and of the trainer's scores, as the few levels that each passed."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
import polars as pl

from rolloutdiff.analysis.core.context import Context, figure
from rolloutdiff.analysis.core.levels import Window
from rolloutdiff.analysis.results import BeforeAfter, ScoreCourse, Stage
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide
from rolloutdiff.stats.changepoint import normal_likelihood, partition
from rolloutdiff.stats.series import Series

#: A turn is told if the score goes back by this share of the distance between its extremes.
MIN_TURN = 0.3
MAX_STAGES = 4
#: The least z at which two fifths of the run differ.
MIN_Z = 3.0
#: The first and last fifths are quoted for a rise or a fall if they show this share of it.
FIFTHS_SHOW = 0.7
#: With fewer logged values, noise cannot be told from change, and each is quoted as it is.
FEW_POINTS = 30
MAX_HELD_OUT = 3


def score_courses(context: Context, metrics: pl.DataFrame | None) -> list[ScoreCourse]:
    """The dump's reward on each of its scales, the commonest first, and then the logged scores."""
    courses = [_of_reward(context, rows) for rows in _scales(context)]
    if metrics is None:
        return courses
    logged = metrics.filter(pl.col("value").is_finite()).sort("name", "step")
    for quantity in ("reward", "eval"):
        parts = logged.filter(pl.col("quantity") == quantity).partition_by("name")
        courses += [_of_metric(part) for part in parts if part.height > 1][:MAX_HELD_OUT]
    return courses


def reward_at_ends(context: Context) -> BeforeAfter:
    """The mean in the first and the last fifth; both the run's mean if it did not clearly move."""
    rows = next(iter(_scales(context)), None)
    if rows is None:
        return BeforeAfter(None, None)
    series = context.series(_reliable(context, rows))
    windows = _windows_of_batches(context, series)
    windows = windows * 2 if len(windows) == 1 else series.fifths()
    return BeforeAfter(*(figure(series.level(*window)) for window in windows))


def _scales(context: Context) -> list[Bools]:
    scales = context.signal.scales
    label = scales.label[context.groups.of_rollout]
    rows = [(label == at) & ~np.isnan(context.reward) for at in range(scales.count)]
    return [each for each in rows if not np.isnan(_reliable(context, each)).all()]


def _reliable(context: Context, rows: Bools) -> Floats:
    return np.where(rows & ~context.signal.scales.outlier, context.signal.graded("reward"), np.nan)


def _of_reward(context: Context, rows: Bools) -> ScoreCourse:
    values = _reliable(context, rows)
    series = context.series(values)
    limits = figure(np.nanmin(values)), figure(np.nanmax(values))
    return ScoreCourse(
        name="reward",
        source="dump",
        role="reward",
        stages=_stages(series, context.step_numbers, _windows_of_batches(context, series)),
        scale=limits if context.signal.scales.count > 1 else None,
        left_out=int(np.isnan(values[rows]).sum()),
    )


def _of_metric(logged: pl.DataFrame) -> ScoreCourse:
    numbers, step = np.unique(logged["step"].to_numpy(), return_inverse=True)
    series = Series.of(logged["value"].to_numpy(), step, len(numbers))
    if len(numbers) >= FEW_POINTS:
        windows = _windows(series)
    elif np.ptp(series.mean):
        windows = [(at, at + 1) for at in _turning_points(series.mean)]
    else:
        windows = [(0, len(numbers))]
    stages = _stages(series, numbers, windows)
    if logged["quantity"][0] == "reward":
        return ScoreCourse(logged["name"][0], "metrics", "reward", stages)
    return ScoreCourse(logged["name"][0], "metrics", "held_out", stages)


def _stages(series: Series, numbers: Ints, windows: list[Window]) -> list[Stage]:
    return [
        Stage(int(numbers[start]), int(numbers[end - 1]), figure(series.level(start, end)))
        for start, end in windows
    ]


def _windows_of_batches(context: Context, series: Series) -> list[Window]:
    """As `_windows`, with the steps that use one batch of prompts counting as one."""
    bounds = np.r_[np.flatnonzero(context.groups.opens_batch), context.groups.steps]
    sums = (np.add.reduceat(each, bounds[:-1]) / np.diff(bounds) for each in vars(series).values())
    return [(int(bounds[start]), int(bounds[end])) for start, end in _windows(Series(*sums))]


def _windows(series: Series) -> list[Window]:
    """The first plateau, the peaks and troughs, and the last; or the run, if it is level."""
    plateaus, (first, last) = _plateaus(series), series.fifths()
    levels = np.array([series.level(*window) for window in plateaus])
    kept = _turning_points(levels)
    if len(kept) < 3 and (turns := _turning_fifths(series)):
        return turns
    change, error = series.change(first, last)
    if len(kept) == 1:
        moved = abs(change) > MIN_Z * error + 1e-9 * abs(levels[0])
        return [first, last] if moved else plateaus
    if len(kept) == 2 and divide(change, levels[-1] - levels[0]) >= FIFTHS_SHOW:
        return [first, last]
    return [plateaus[at] for at in kept]


def _turning_fifths(series: Series) -> list[Window]:
    """A turn that is too gradual to make a plateau, if each move to it and from it is clear."""
    present = np.flatnonzero(series.groups)
    if len(present) < FEW_POINTS:
        return []
    fifths = [(int(part[0]), int(part[-1]) + 1) for part in np.array_split(present, 5)]
    turns = [fifths[at] for at in _turning_points(np.array([series.level(*f) for f in fifths]))]
    moves = [series.change(*pair) for pair in pairwise(turns)]
    clear = all(abs(change) > MIN_Z * error for change, error in moves)
    return turns if clear and len(turns) > 2 else []


def _plateaus(series: Series) -> list[Window]:
    """By optimal partitioning, with the noise of a group taken from step-to-step differences."""
    present = np.flatnonzero(series.groups)
    total, groups = series.total[present], series.groups[present]
    bounds: Ints = np.array([0, len(present)])
    means = total / groups
    if len(present) >= 4 and np.ptp(means) > 1e-9 * np.abs(means).max():
        noise = np.mean(np.diff(means) ** 2 / (1 / groups[1:] + 1 / groups[:-1]))
        within = (series.squares[present] - total * means).sum() / max((groups - 1).sum(), 1)
        penalty = (3 * np.log(len(present)) + 4) * max(noise, within)
        bounds = partition(total - groups * means.mean(), groups, penalty, 2, normal_likelihood)
    return [(int(present[start]), int(present[end - 1]) + 1) for start, end in pairwise(bounds)]


def _turning_points(levels: Floats) -> list[int]:
    """The first level, the last, and the peaks and troughs between them that matter."""
    kept = list(range(len(levels)))
    while len(kept) > 2:
        moves = np.diff(levels[kept])
        is_turn, least = moves[:-1] * moves[1:] < 0, int(np.abs(moves).argmin())
        if not is_turn.all():
            del kept[1 + int(is_turn.argmin())]
        elif abs(moves[least]) < MIN_TURN * np.ptp(levels) or len(kept) > MAX_STAGES:
            # Drop both ends of the smallest move, but never the run's first or last level.
            del kept[max(least, 1) : min(least + 2, len(kept) - 1)]
        else:
            break
    return kept
