"""When a series left its first level. Events, findings and the proxy's gap are all dated here."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rolloutdiff.stats.arrays import Floats, divide, running_total

#: This many lengths of ramp are tried, each longer than the last by one factor.
LENGTHS = 64
#: The 95% point of the likelihood ratio for a change point (Siegmund, 1988), above chi-squared's.
RANGE_DEVIANCE = 7.35


@dataclass(frozen=True)
class Onset:
    """Positions in the series. All are 0 if it does not rise."""

    #: The first raised point.
    at: int = 0
    #: The z of the rise.
    z: float = 0.0
    #: The earliest and the latest onsets that fit nearly as well.
    earliest: int = 0
    latest: int = 0


def find_onset(values: Floats, weights: Floats | None = None) -> Onset:
    """For a series that ends higher. `weights` are proportional to the inverse variances.

    Fits a level, a straight ramp and another level by least squares, for every start of the ramp
    and for lengths from one point up. On a slow ramp, the best single split would be its middle.
    """
    count = len(values)
    weight = np.ones(count) if weights is None else weights
    if count < 3 or not weight.any():
        return Onset()
    centred = values - np.average(values, weights=weight)
    first = np.arange(1, count)[:, None]
    length = np.unique(np.geomspace(1, count, LENGTHS).round()).astype(np.int64)
    last, foot, time = np.minimum(first + length, count), first - 1.0, np.arange(float(count))

    def ramp(terms: Floats) -> Floats:
        sums = running_total(terms)
        result: Floats = sums[last] - sums[first]
        return result

    def top(terms: Floats) -> Floats:
        sums = running_total(terms)
        result: Floats = sums[count] - sums[last]
        return result

    # The regressor is (time - foot) / length on the ramp, and 1 after it.
    sum_x, sum_xy = (
        (ramp(terms * time) - foot * ramp(terms)) / length + top(terms)
        for terms in (weight, weight * centred)
    )
    squares = ramp(weight * time**2) - 2 * foot * ramp(weight * time) + foot**2 * ramp(weight)
    spread = squares / length**2 + top(weight) - sum_x**2 / weight.sum()
    fits = divide(np.maximum(sum_xy, 0) ** 2, spread * (spread > 1e-9 * weight.sum())).max(axis=1)
    best = float(fits.max())
    if best <= 1e-18 * float(weight @ values**2):
        return Onset()
    freedom = max(int(np.count_nonzero(weight)) - 2, 1)
    noise = max(float(weight @ centred**2) - best, 1e-12 * best) / freedom
    near = np.flatnonzero(fits >= best * (1 - 1e-9) - RANGE_DEVIANCE * noise) + 1
    # Rounding must not choose between fits that are equally good.
    at = int((fits >= best * (1 - 1e-9)).argmax()) + 1
    return Onset(at, float(best / noise) ** 0.5, int(near[0]), int(near[-1]))
