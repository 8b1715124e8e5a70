"""A chart as plain shapes on two axes. A page writes them as SVG, and a notebook plots them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
#: By matplotlib's names: a disc, a diamond, and a triangle that points down.
Marker = Literal["o", "D", "v"]


@dataclass(frozen=True)
class Pen:
    #: A key of `drawing.PALETTE`.
    colour: str
    #: In pixels. With 0, only the markers are drawn.
    width: float = 1
    #: The lengths of a dash and of a gap, in widths.
    dashes: tuple[float, ...] = ()
    marker: Marker | None = None
    marker_size: float = 3


@dataclass(frozen=True)
class Trace:
    xs: ArrayLike
    ys: ArrayLike
    pen: Pen


@dataclass(frozen=True)
class Area:
    """A polygon, behind all traces."""

    xs: ArrayLike
    ys: ArrayLike
    colour: str
    opacity: float


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    #: Value -> label.
    ticks: Mapping[float, str] = field(default_factory=dict)

    @property
    def ends(self) -> tuple[float, float]:
        return self.low, self.high


@dataclass(frozen=True)
class Drawing:
    x: Axis
    y: Axis
    traces: Sequence[Trace]
    areas: Sequence[Area] = ()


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
    if first == last:
        first, last = first - 1, last + 1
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
