"""Series over steps: their levels, their noise and how they changed."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from rolloutdiff import words
from rolloutdiff.numbers import number
from rolloutdiff.schema import Curve

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

#: A change is clear from this many standard errors, and absent under `FLAT_Z`.
CLEAR_Z = 4.0
FLAT_Z = 2.0
CURVE_POINTS = 200


@dataclass(frozen=True)
class Change:
    """The first third of a series against its last third."""

    before: float
    after: float
    error: float
    #: `from 0.23 in steps 1-26 to 0.04 in steps 55-80`. These are plain means, with any spikes.
    move: str = ""

    @property
    def gain(self) -> float:
        return self.after - self.before

    @property
    def z(self) -> float:
        return self.gain / self.error

    @property
    def rose(self) -> bool:
        return self.z >= CLEAR_Z

    @property
    def fell(self) -> bool:
        return self.z <= -CLEAR_Z


@dataclass(frozen=True)
class Series:
    """Values at increasing steps. Each pair is a point."""

    name: str
    source: Literal["dump", "metrics"]
    steps: NDArray[np.int64]
    values: Floats
    #: The last step of each point, where a point pools several.
    ends: NDArray[np.int64] | None = None

    def __len__(self) -> int:
        return len(self.steps)

    def where(self, keep: Flags | slice) -> Series:
        ends = None if self.ends is None else self.ends[keep]
        return replace(self, steps=self.steps[keep], values=self.values[keep], ends=ends)

    def quote(self, points: slice, write: Callable[[float], str] = number) -> str:
        """The mean of some points, with their steps: `0.23 in steps 1-26`."""
        part = self.where(points)
        last = (part.steps if part.ends is None else part.ends)[-1]
        return f"{write(float(part.values.mean()))} in {words.steps(int(part.steps[0]), int(last))}"

    def finite(self) -> Series:
        return self.where(np.isfinite(self.values))

    def at(self, steps: NDArray[np.int64]) -> Floats:
        """The values at other steps, interpolated."""
        return np.interp(steps, self.steps, self.values)

    def start(self, points: int) -> float:
        """The median of the first points."""
        return float(np.median(self.values[:points]))

    def now(self, points: int) -> float:
        """The median of the last points."""
        return float(np.median(self.values[-points:]))

    @cached_property
    def steady(self) -> Floats:
        """The values, with each lone spike put back among its neighbours."""
        if len(self) < 8:
            return self.values
        left, middle, right = self.values[:-2], self.values[1:-1], self.values[2:]
        inner = np.maximum(np.minimum(left, right), np.minimum(np.maximum(left, right), middle))
        smooth = np.concatenate([inner[:1], inner, inner[-1:]])
        usual = np.sort(np.abs(np.diff(self.values)))[3 * (len(self) - 1) // 4]
        spike = (np.abs(self.values - smooth) > 3 * usual) & (usual > 0)
        return np.where(spike, smooth, self.values)

    @cached_property
    def noise(self) -> float:
        """The standard deviation of one point. Second differences keep a trend out of it."""
        if len(self) < 3:
            return math.inf
        scatter = math.sqrt(float(np.mean(np.diff(self.steady, 2) ** 2)) / 6)
        return max(scatter, 1e-6 * float(np.abs(self.values).max()), 1e-300)

    def change(self, since: int | None = None) -> Change:
        """How the level moved over the whole series, or from just before the step `since`."""
        first = 0 if since is None else int(np.searchsorted(self.steps, since))
        first = min(first, len(self) - 1)
        third = max((len(self) - first) // 3, 1)
        begin = max(first - third, 0)
        # With little history before `since`, the baseline reaches a few points past it.
        early = slice(third) if since is None else slice(begin, max(first, begin + min(third, 8)))
        late = slice(-third, None)
        before, after = self.steady[early], self.steady[late]
        error = self.noise * math.sqrt(1 / len(before) + 1 / len(after))
        move = f"from {self.quote(early)} to {self.quote(late)}"
        return Change(float(before.mean()), float(after.mean()), error, move)

    def overall(self) -> Change:
        """How the level moved from the very start, which catches a quick early rise too."""
        return max(self.change(), self.change(int(self.steps[0])), key=lambda change: abs(change.z))

    def curve(self) -> Curve:
        known = self.finite()
        starts = np.arange(0, len(known), max(math.ceil(len(known) / CURVE_POINTS), 1))
        means = np.add.reduceat(known.values, starts) / np.diff(starts, append=len(known))
        values = [float(f"{mean:.6g}") for mean in means]
        return Curve(self.name, self.source, known.steps[starts].tolist(), values)


def trailing_sum(values: Floats | Flags, window: int) -> Floats:
    """At each point, the sum of the last `window` points."""
    total = np.cumsum(values, dtype=np.float64)
    total[window:] -= total[:-window].copy()
    return total


def trailing_median(values: Floats, window: int) -> Floats:
    """At each point, the median of the last `window` points, or of the first `window`."""
    window = min(window, len(values))
    medians = np.median(np.lib.stride_tricks.sliding_window_view(values, window), axis=1)
    return np.concatenate([np.full(window - 1, medians[0]), medians])


def median_so_far(values: Floats, window: int) -> Floats:
    """At each point, the median of what came before, refreshed as the series grows by a tenth."""
    medians = np.empty(len(values))
    begin, known = 0, window
    while begin < len(values):
        end = known + max(known // 10, window // 2, 1)
        medians[begin:end] = np.median(values[:known])
        begin = known = end
    return medians
