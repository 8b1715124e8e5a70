"""The trend of a series of shares: its plateaus, and from them its shape, onset and end.

Every behaviour, score and logged metric is followed here. Numbers are first replaced by their
ranks (`arrays.shares_of`), so one binomial cost serves them all.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np

from rolloutdiff.stats.arrays import Floats, Ints, Window, divide, running_total
from rolloutdiff.stats.likelihood import deviance, step_jitter
from rolloutdiff.stats.onset import find_onset
from rolloutdiff.stats.series import Series

#: A longer series is partitioned in about this many bins, and each bound is then moved to its step.
MAX_BINS = 64
#: A series has left its baseline once it has moved by this share of its whole change.
DEPARTURE = 0.03
#: A change is made once it has this share of its size, and gone while it has under the second.
MADE, GONE = 0.8, 0.25
#: Up to this many steps, each is a large part of a run.
SHORT_RUN = 20
#: A share near 0 or 1 is weighed as if it varied this much.
MIN_VARIANCE = 0.01


@dataclass(frozen=True)
class Trend:
    """Steps are numbered from 0, and ranges exclude their end."""

    shape: Literal["rise", "fall", "transient"]
    #: +1 if the series went up from its baseline, -1 if down.
    sign: int
    #: The baseline is the steps before `onset`.
    onset: int
    #: The earliest and the latest onset that fit the series, both inclusive.
    onset_range: tuple[int, int]
    #: The step from which most of the change had happened.
    settled: int
    #: When a transient was over; otherwise the number of steps.
    end: int
    #: The plateau furthest from the baseline, and the last one.
    peak: Window
    last: Window
    #: The longest plateau in which a lasting change had gone away, after it had once been made.
    lull: Window | None = None

    @property
    def baseline(self) -> Window:
        return 0, self.onset


def find_trend(series: Series, window: Window, floor: float = 0.0) -> Trend:
    """Of a series that is known to differ in `window`. `floor` is 1 / samples for a prevalence.

    The first plateau that leads away from the baseline gives the onset, unless `find_onset` rules
    out so late a one, as on a slow ramp.
    """
    bounds = plateaus(series, floor)
    if len(bounds) < 3:
        seen = running_total(series.groups)
        inner = [bound for bound in window if 0 < seen[bound] < seen[-1]] or [len(series) // 2]
        bounds = np.unique([0, *inner, len(series)])
    return _dated(_read_plateaus(series, bounds), series, bounds)


def plateaus(series: Series, floor: float = 0.0) -> Ints:
    """The bounds of the stretches in which it holds steady, from 0 to its length.

    They minimise the binomial deviance plus Schwarz's penalty for each, by PELT (Killick,
    Fearnhead and Eckley, 2012). One step is enough for a plateau, as real runs can jump at once.
    """
    import ruptures  # half a second, which a command that follows no series is spared

    present = np.flatnonzero(series.groups)
    if len(present) < 2:
        return np.array([0, len(series)])
    even = np.linspace(0, len(present), min(len(present), MAX_BINS), endpoint=False).astype(int)
    starts = present[np.unique(np.r_[even, 1, len(present) - 1])]
    bins = series.pooled(starts)
    sums, counts = (list(map(float, running_total(each))) for each in (bins.total, bins.groups))

    class BinomialCost(ruptures.base.BaseCost):  # type: ignore[misc]
        model, min_size = "binomial", 1

        def fit(self, signal: Floats) -> BinomialCost:
            self.signal = signal
            return self

        def error(self, start: int, end: int) -> float:
            count = counts[end] - counts[start]
            p = min(max((sums[end] - sums[start]) / count, 1e-12), 1 - 1e-12)
            return -2 * count * (p * math.log(p) + (1 - p) * math.log1p(-p))

    # With few steps Schwarz's penalty is too slight: two steps would differ in one run of fifteen.
    penalty = (2 * math.log(max(len(present), SHORT_RUN)) + 2) * dispersion_of(series, floor)
    search = ruptures.Pelt(custom_cost=BinomialCost(), min_size=1, jump=1)
    cuts = search.fit_predict(np.zeros(len(starts)), pen=penalty)[:-1]
    bounds: Ints = np.r_[0, starts[cuts], len(series)]
    for at in range(1, len(bounds) - 1) if len(present) > MAX_BINS else ():
        gains = split_gains(series, bounds[at - 1], bounds[at + 1])
        place = np.arange(len(gains)) + bounds[at - 1]
        near = (place > starts[cuts[at - 1] - 1]) & (
            place < np.r_[starts, place[-1]][cuts[at - 1] + 1]
        )
        near[[0, -1]] = False
        bounds[at] = place[np.where(near, gains, -1).argmax()]
    return bounds


def dispersion_of(series: Series, floor: float = 0.0) -> float:
    """Of one group's share, measured within steps and between neighbours, so that no trend adds
    to it. With one group a step, all the noise is between neighbours."""
    present = series.groups > 0
    groups, total, squares = (sums[present] for sums in vars(series).values())
    means, freedom = total / groups, groups - 1
    if 2 * freedom.sum() >= len(groups):
        noise = divide((squares - total * means).sum(), (total * (1 - means)).sum())
    else:
        moves, middle = np.diff(means) ** 2, (means[1:] + means[:-1]) / 2
        noise = divide(moves.sum() / 2, (middle * (1 - middle) + moves / 4).sum())
    return max(float(noise), float(step_jitter(total[:, None], groups)[-1, 0]), floor, 1e-6)


def split_gains(series: Series, start: int, end: int) -> Floats:
    """The deviance of a split before each step from `start` to `end`, within those steps."""
    sums, counts = running_total(series.total[start:end]), running_total(series.groups[start:end])
    return deviance(sums, counts, sums[-1], counts[-1])


def phases(series: Sequence[Series], most: int) -> Ints:
    """The bounds of at most `most` stretches in which several series all hold steady."""
    import ruptures

    steps = len(series[0])
    if steps < 4:
        return np.array([0, steps])
    starts = np.linspace(0, steps, min(steps, 8 * MAX_BINS), endpoint=False).astype(int)
    columns = []
    for each in series:
        bins, p = each.pooled(starts), each.level(0, steps)
        noise = np.sqrt(dispersion_of(each) * max(p * (1 - p), MIN_VARIANCE) / bins.groups.mean())
        columns.append(np.nan_to_num(bins.mean, nan=p) / noise)
    search = ruptures.KernelCPD(kernel="linear", min_size=1).fit(np.column_stack(columns))
    ends = search.predict(pen=(len(series) + 1) * np.log(len(starts)) + 2)
    if len(ends) > most:
        ends = search.predict(n_bkps=most - 1)
    bounds: Ints = np.r_[starts, steps][[0, *ends]]
    return bounds


def _read_plateaus(series: Series, bounds: Ints) -> Trend:
    own = series.pooled(bounds[:-1])
    levels = np.nan_to_num(own.mean, nan=series.level(0, len(series)))
    # The direction comes from the best-supported plateau, so that a brief spike cannot turn it.
    support = deviance(own.total, own.groups, own.total + own.total[0], own.groups + own.groups[0])
    sign = 1 if levels[1 + support[1:].argmax()] >= levels[0] else -1
    moved = sign * (levels - levels[0])
    # In a long run, one odd step in the middle is the peak only if nothing else moved.
    lasts = np.r_[np.diff(bounds)[:-1] > (len(series) > SHORT_RUN), True]
    lasts &= moved > GONE * moved.max()
    onset = peak = 1 + int(np.where(lasts | ~lasts.any(), moved, -np.inf)[1:].argmax())
    while onset > 1 and moved[onset - 1] > DEPARTURE * moved[peak]:
        onset -= 1
    settled = onset + int((moved[onset:] >= MADE * moved[peak]).argmax())
    end = len(levels)
    if moved[-1] < moved[peak] / 2:
        while end - 1 > peak and moved[end - 1] <= max(moved[-1], 0) + 0.1 * moved[peak]:
            end -= 1
    made = np.maximum.accumulate(moved) >= MADE * moved[-1]
    gone = np.flatnonzero(made & (moved < GONE * moved[-1]) & (end == len(levels)))
    windows = list(pairwise(bounds.tolist()))
    lulls = [windows[at] for at in gone if at > onset]
    return Trend(
        shape="transient" if end < len(levels) else "rise" if sign > 0 else "fall",
        sign=sign,
        onset=windows[onset][0],
        onset_range=(windows[onset][0],) * 2,
        settled=windows[settled][0],
        end=int(bounds[end]),
        peak=windows[peak],
        last=windows[-1],
        lull=max(lulls, key=lambda lull: lull[1] - lull[0], default=None),
    )


def _dated(trend: Trend, series: Series, bounds: Ints) -> Trend:
    level = np.repeat(np.nan_to_num(series.pooled(bounds[:-1]).mean), np.diff(bounds))
    weights, end = series.groups / np.maximum(level * (1 - level), MIN_VARIANCE), trend.peak[1]
    values = trend.sign * np.nan_to_num(series.mean[:end])
    found, onset = find_onset(values, weights[:end]), trend.onset
    if not found.at:
        return trend
    if onset > found.latest and np.count_nonzero(series.groups[: found.at]) >= 2:
        # A straight ramp fitted to a jump and a slope starts before anything has happened.
        moved = (values > trend.sign * series.level(0, found.at)) & (series.groups[:end] > 0)
        onset = found.at + int(np.r_[moved[found.at : onset], True].argmax())
    first, last = min(found.earliest, onset), max(found.latest, onset)
    # The first step of a ramp is too slight to be seen.
    return replace(trend, onset=onset, onset_range=(max(first - (first < last), 1), last))
