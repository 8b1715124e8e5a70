"""The axes of a chart: their ends, and their round ticks."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rolloutdiff.stats.arrays import Floats


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    #: Value -> label.
    ticks: Mapping[float, str]

    def share(self, values: ArrayLike) -> Floats:
        """How far along it some values are, from 0 to 1."""
        return np.asarray(np.subtract(values, self.low) / (self.high - self.low))


def share_axis(values: Floats, rows: int) -> Axis:
    """From 0 to a round percentage. `rows` bounds the rows of the grid."""
    high = values.max() if len(values) else 1.0
    top = next((top for top in (0.02, 0.04, 0.1, 0.2, 0.4, 0.6) if high <= top), 1.0)
    ticks = np.linspace(0, top, 3 if rows < 4 or top == 0.6 else 5)
    return Axis(0, top, {tick: f"{100 * tick:.3g}%" for tick in ticks})


def value_axis(values: Floats, rows: int) -> Axis:
    low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
    if math.isclose(low, high):
        low, high = (0, 2 * high) if high > 0 else (low - 1, high + 1)
    elif 0 < low < high / 2:
        low = 0
    ticks = _round_values(low, high, rows + 1, (1, 2, 2.5, 5))
    # An end tick stays only if the data come near it, so the curve fills the chart.
    reach = 0.35 * (ticks[1] - ticks[0])
    ticks = ticks[(ticks >= low - reach) & (ticks <= high + reach)]
    return Axis(min(low, ticks[0]), max(high, ticks[-1]), {tick: _label(tick) for tick in ticks})


def step_axis(first: int, last: int) -> Axis:
    ticks = _round_values(first, last, min(6, last - first), (1, 2, 5))
    inside = [tick for tick in ticks if first <= tick <= last]
    if inside[0] - first > 0.12 * (last - first):
        inside.insert(0, first)
    return Axis(first, last, {tick: f"{tick:,.0f}" for tick in inside})


def _round_values(low: float, high: float, parts: int, leads: Sequence[float]) -> Floats:
    """Multiples of a round step that span a range, in at most `parts` parts if that leaves two of
    them inside it. A round step is one of `leads` times a power of ten."""
    least = (high - low) / parts
    power = 10.0 ** math.floor(math.log10(least))
    steps = np.outer([power / 10, power, power * 10], leads).ravel()
    for step in steps[np.argmax(steps >= least) :: -1]:
        first, last = round(low / step, 9), round(high / step, 9)
        if math.floor(last) > math.ceil(first):
            break
    return np.asarray(np.arange(math.floor(first), math.ceil(last) + 1) * step, np.float64)


def _label(value: float) -> str:
    value = float(f"{value:.9g}") + 0.0  # Drops rounding noise, and the sign of a zero.
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e4, "k")):
        if size <= abs(value) < 1e12:
            return f"{value / (1e3 if suffix == 'k' else size):g}{suffix}"
    return f"{value:g}".replace("e-0", "e-").replace("-", "−")
