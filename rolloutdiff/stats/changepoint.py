"""The course of one series that is known to have changed: its shape, onset and end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rolloutdiff.stats.arrays import Floats, Ints, divide, running_total
from rolloutdiff.stats.likelihood import deviance, group_dispersion, log_likelihood, step_dispersion
from rolloutdiff.stats.onset import find_onset
from rolloutdiff.stats.series import Series

MAX_BOUNDS = 400
#: Before its segments are known, a series' noise is measured within this many equal stretches.
DISPERSION_BLOCKS = 8
#: A series has left its baseline once it has moved by this share of its whole change.
DEPARTURE = 0.03
#: A change has gone away while under this share of its last size is left.
GONE = 0.25
#: A share near 0 or 1 is weighed as if it varied this much.
MIN_VARIANCE = 0.01


@dataclass(frozen=True)
class Course:
    """Steps are numbered from 0, and ranges exclude their end."""

    shape: Literal["rise", "fall", "transient"]
    #: +1 if the series went up from its baseline, -1 if down.
    sign: int
    #: The baseline is the steps before `onset`.
    onset: int
    #: The step from which most of the change had happened.
    settled: int
    #: The plateau furthest from the baseline.
    peak: tuple[int, int]
    #: When a transient was over; otherwise the number of steps.
    end: int
    #: The first step of the last plateau.
    last: int
    #: The earliest and the latest onset that fit the series, both inclusive.
    onset_range: tuple[int, int] = (0, 0)
    #: The longest plateau in which a lasting change had gone away, after it had once been made.
    lull: tuple[int, int] | None = None


def normal_likelihood(total: Floats, groups: Floats) -> Floats:
    """As `log_likelihood`, up to a constant, for values of any size with a variance of 1."""
    return divide(total**2, 2 * groups)


def partition(
    total: Floats,
    groups: Floats,
    penalty: float,
    shortest: int,
    likelihood: Callable[[Floats, Floats], Floats] = log_likelihood,
) -> Ints:
    """The bounds of the segments that minimise the deviance plus a penalty for each.

    This is optimal partitioning by dynamic programming. In a long series, bounds lie on a grid.
    With the shape (steps, series), several series share their bounds and their deviances add.
    """
    steps = len(total)
    bounds = np.linspace(0, steps, min(steps, MAX_BOUNDS) + 1).round().astype(int)
    sums, counts = (running_total(each.reshape(steps, -1))[bounds] for each in (total, groups))
    cost = penalty - 2 * likelihood(sums[:, None] - sums, counts[:, None] - counts).sum(axis=2)
    cost[(bounds[:, None] - bounds < shortest) | (counts[:, None] <= counts).all(axis=2)] = np.inf
    best, previous = np.zeros(len(bounds)), np.zeros(len(bounds), int)
    for end in range(1, len(bounds)):
        options = best[:end] + cost[end, :end]
        previous[end] = options.argmin()
        best[end] = options[previous[end]]
    path = [len(bounds) - 1]
    while path[-1]:
        path.append(previous[path[-1]])
    return bounds[path[::-1]]


def joint_partition(series: Sequence[Series], floor: float, most: int) -> Ints:
    """The bounds of at most `most` segments in which several series of shares all hold steady."""
    steps = len(series[0].total)
    blocks = np.unique(np.linspace(0, steps, DISPERSION_BLOCKS + 1).astype(int))
    spread = np.array([dispersion_of(each, blocks, floor) for each in series])
    total = np.column_stack([each.total for each in series]) / spread
    groups = np.column_stack([each.groups for each in series]) / spread
    penalty = (len(series) + 1) * np.log(steps) + 2
    while len(bounds := partition(total, groups, penalty, shortest=2)) > most + 1:
        penalty *= 1.5
    return bounds


def split_gains(series: Series, start: int, end: int) -> Floats:
    """The deviance of a split before each step from `start` to `end`, within those steps."""
    sums, counts = running_total(series.total[start:end]), running_total(series.groups[start:end])
    return deviance(sums, counts, sums[-1], counts[-1])


def dispersion_of(series: Series, bounds: Ints, floor: float) -> float:
    """The dispersion around the levels of the given segments."""
    total, squares, groups = (
        np.add.reduceat(sums, bounds[:-1]) for sums in (series.total, series.squares, series.groups)
    )
    information = divide(total * (groups - total), groups)
    within = divide(
        group_dispersion(total, squares, groups, floor) @ information, information.sum()
    )
    present, jitter = series.groups > 0, 0.0
    if len(series.total) > 2:  # Between two sides, the only jitter is the change itself.
        jitter = step_dispersion(series.total[present, None], series.groups[present])[-1, 0]
    return max(float(within), float(jitter), floor, 1e-9)


def trace(series: Series, window: tuple[int, int], floor: float) -> Course:
    """Follow a series of shares, given the window in which the screen found it to differ.

    The series is cut into plateaus, which give its shape. The first that leads away from the
    baseline gives the onset too, unless `find_onset` rules out so late a one, as on a slow ramp.
    """
    steps = len(series.total)
    # A bound needs groups on both sides, which a column that comes and goes may lack.
    seen = running_total(series.groups)
    screened = np.unique([0, *(bound for bound in window if 0 < seen[bound] < seen[-1]), steps])
    penalty = (2 * np.log(steps) + 2) * dispersion_of(series, screened, floor)
    bounds = partition(series.total, series.groups, penalty, shortest=2)
    if len(bounds) < 3:
        bounds = screened
    if steps > MAX_BOUNDS:
        for at in range(1, len(bounds) - 1):
            reach = steps // MAX_BOUNDS + 1
            gains = split_gains(series, bounds[at - 1], bounds[at + 1])
            gains[np.abs(np.arange(len(gains)) + bounds[at - 1] - bounds[at]) > reach] = -1
            gains[[0, -1]] = -1
            bounds[at] = bounds[at - 1] + gains.argmax()
    return _dated(_read_plateaus(series, bounds), series, bounds)


def _dated(course: Course, series: Series, bounds: Ints) -> Course:
    total, groups = (np.add.reduceat(sums, bounds[:-1]) for sums in (series.total, series.groups))
    level, end = np.repeat(divide(total, groups), np.diff(bounds)), course.peak[1]
    weights = series.groups / np.maximum(level * (1 - level), MIN_VARIANCE)
    values = course.sign * np.nan_to_num(series.mean[:end])
    found = find_onset(values, weights[:end])
    onset = course.onset
    if not found.at:
        return replace(course, onset_range=(onset, onset))
    if onset > found.latest and np.count_nonzero(series.groups[: found.at]) >= 2:
        # A straight ramp fitted to a jump and a slope starts before anything has happened.
        moved = (values > course.sign * series.level(0, found.at)) & (series.groups[:end] > 0)
        onset = found.at + int(np.r_[moved[found.at : onset], True].argmax())
    first, last = min(found.earliest, onset), max(found.latest, onset)
    # The first step of a ramp is too slight to be seen.
    return replace(course, onset=onset, onset_range=(max(first - (first < last), 1), last))


def _read_plateaus(series: Series, bounds: Ints) -> Course:
    total, groups = (np.add.reduceat(sums, bounds[:-1]) for sums in (series.total, series.groups))
    levels = np.nan_to_num(divide(total, groups, np.nan), nan=total.sum() / groups.sum())
    moved = levels - levels[0]
    # The direction comes from the best-supported plateau, so that a brief spike cannot turn it.
    support = deviance(total, groups, total + total[0], groups + groups[0])
    sign = 1 if moved[1 + support[1:].argmax()] >= 0 else -1
    moved *= sign
    peak = 1 + int(moved[1:].argmax())
    onset = peak
    while onset > 1 and moved[onset - 1] > DEPARTURE * moved[peak]:
        onset -= 1
    settled = int(np.flatnonzero(moved[onset:] >= 0.8 * moved[peak])[0]) + onset
    end = len(levels)
    if moved[-1] < 0.5 * moved[peak]:
        while end - 1 > peak and moved[end - 1] <= max(moved[-1], 0) + 0.1 * moved[peak]:
            end -= 1
    made = np.maximum.accumulate(moved) >= 0.8 * moved[-1]
    gone = np.flatnonzero(made & (moved < GONE * moved[-1]) & (end == len(levels)))
    lulls = [(int(bounds[at]), int(bounds[at + 1])) for at in gone if at > onset]
    return Course(
        shape="transient" if end < len(levels) else "rise" if sign > 0 else "fall",
        sign=sign,
        onset=int(bounds[onset]),
        settled=int(bounds[settled]),
        peak=(int(bounds[peak]), int(bounds[peak + 1])),
        end=int(bounds[end]),
        last=int(bounds[-2]),
        lull=max(lulls, key=lambda lull: lull[1] - lull[0], default=None),
    )
