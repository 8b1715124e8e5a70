"""What every chart shares: the palette, and curves drawn on matplotlib axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rolloutdiff.analysis.results import Event
from rolloutdiff.schema import Curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Role -> colour on a light page. The hues are from Okabe and Ito's palette, and no two roles in
#: one chart differ by hue alone. The HTML report swaps each for the CSS variable of that name.
PALETTE = {
    "ink": "#1b1f24",
    "muted": "#5a6470",
    "rule": "#e1e4e8",
    "blue": "#0072b2",
    "orange": "#d55e00",
    "green": "#009e73",
    "purple": "#cc79a7",
}

#: Role -> how its line is drawn.
LINES: dict[str, dict[str, Any]] = {
    "main": {"color": PALETTE["blue"], "linewidth": 1.8, "zorder": 4},
    "reward": {"color": PALETTE["ink"], "linewidth": 1.5, "zorder": 4},
    "second": {"color": PALETTE["orange"], "linewidth": 1.5, "dashes": (3, 1.5), "zorder": 4},
    "top": {"color": PALETTE["orange"], "linewidth": 1.8, "zorder": 4},
    "context": {"color": PALETTE["blue"], "linewidth": 1.0, "dashes": (3, 2), "zorder": 3},
    "half1": {"color": PALETTE["green"], "linewidth": 1.0, "dashes": (4, 2), "zorder": 3},
    "half2": {"color": PALETTE["purple"], "linewidth": 1.2, "dashes": (1, 1.5), "zorder": 3},
}

#: A chart is a few hundred pixels wide, so more points than this only add ink and bytes.
MAX_POINTS = 200
#: For a series that rests on part of the rollouts, and would hide the main line in its noise.
SMOOTH_POINTS = 40
#: The band is this many standard errors on either side: 95%.
BAND = 1.96

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Line:
    curve: Curve
    #: A key of `LINES`.
    role: str = "main"
    band: bool = True
    #: Neighbouring steps are averaged until no more points than this are left.
    points: int = MAX_POINTS


@dataclass(frozen=True)
class Marks:
    """The steps that a chart points at."""

    onset: int | None = None
    end: int | None = None
    warning: int | None = None
    alert: int | None = None

    @classmethod
    def of(cls, event: Event) -> Marks:
        return cls(event.onset_step, event.end_step, event.warning_step, event.alert_step)

    def steps(self) -> list[int]:
        return [step for step in vars(self).values() if step is not None]


def event_lines(event: Event) -> list[Line]:
    """An event's series with its band, then its two halves."""
    halves = zip(event.halves or [], ("half1", "half2"), strict=False)
    main = [Line(event.series)] if event.series else []
    return [*main, *(Line(half, role, False, SMOOTH_POINTS) for half, role in halves)]


def step_span(lines: Sequence[Line], marks: Marks) -> tuple[int, int]:
    """The first and the last step that a chart must show."""
    steps = [step for line in lines for step in (*line.curve.steps[:1], *line.curve.steps[-1:])]
    steps += marks.steps()
    return min(steps, default=0), max(steps, default=1)


def draw_chart(
    axes: Axes,
    lines: Sequence[Line],
    marks: Marks,
    *,
    share: bool,
    span: tuple[int, int] | None = None,
    rows: int = 4,
) -> None:
    """Lines against steps. `share` values are shown in percent; `rows` bounds the grid's rows."""
    drawn = [_draw_line(axes, line, share) for line in lines]
    _scale_values(axes, np.concatenate([*drawn, []]), share, rows)
    _scale_steps(axes, *(span or step_span(lines, marks)))
    _draw_marks(axes, marks)
    axes.spines[:].set_visible(False)
    axes.set_axisbelow(True)
    axes.grid(axis="y", color=PALETTE["rule"], linewidth=1)
    axes.tick_params(colors=PALETTE["muted"], labelsize=11, left=False, length=3, pad=3)


def _points(curve: Curve, most: int) -> tuple[Floats, Floats, Floats]:
    """Steps, values and errors to draw: finite, and averaged down to `most` points."""
    table = np.array([curve.steps, curve.values, curve.se or [0] * len(curve.steps)], dtype=float)
    steps, values, errors = table[:, np.isfinite(table[1])]
    errors = np.where(np.isfinite(errors), errors, 0)
    if len(steps) <= most:
        return steps, values, errors
    bins = np.arange(len(steps)) // math.ceil(len(steps) / most)
    sizes = np.bincount(bins)
    return (
        np.bincount(bins, steps) / sizes,
        np.bincount(bins, values) / sizes,
        np.sqrt(np.bincount(bins, errors**2)) / sizes,
    )


def _draw_line(axes: Axes, line: Line, share: bool) -> Floats:
    """Returns the values that the axis must hold."""
    steps, values, errors = _points(line.curve, line.points)
    style = LINES[line.role]
    marker = "o" if len(steps) <= 12 and line.band else ""
    axes.plot(steps, values, clip_on=False, marker=marker, markersize=3, **style)
    if not (line.band and errors.any()):
        return values
    band = np.array([values - BAND * errors, values + BAND * errors])
    band = band.clip(0 if share or values.min() >= 0 else -np.inf, 1 if share else np.inf)
    outline = np.r_[steps, steps[::-1]], np.r_[band[0], band[1, ::-1]]
    axes.fill(*outline, facecolor=style["color"], alpha=0.17, linewidth=0)
    return band.ravel()


def _scale_values(axes: Axes, values: Floats, share: bool, rows: int) -> None:
    from matplotlib.ticker import MaxNLocator

    low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
    if share:
        top = next((top for top in (0.02, 0.04, 0.1, 0.2, 0.4, 0.6) if high <= top), 1.0)
        ticks = np.linspace(0, top, 3 if rows < 4 or top == 0.6 else 5)
        axes.set_yticks(ticks, [f"{100 * tick:.3g}%" for tick in ticks])
        axes.set_ylim(0, top)
        return
    if math.isclose(low, high):
        low, high = (0, 2 * high) if high > 0 else (low - 1, high + 1)
    elif 0 < low < high / 2:
        low = 0
    ticks = np.asarray(MaxNLocator(rows + 1, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high))
    # An end tick stays only if the data come near it, so the curve fills the chart.
    reach = 0.35 * (ticks[1] - ticks[0])
    near = ticks[(ticks >= low - reach) & (ticks <= high + reach)]
    ticks = near if len(near) > 1 else ticks
    axes.set_yticks(ticks, [_tick_label(tick) for tick in ticks])
    axes.set_ylim(min(low, ticks[0]), max(high, ticks[-1]))


def _scale_steps(axes: Axes, first: int, last: int) -> None:
    from matplotlib.ticker import MaxNLocator

    if first == last:
        first, last = first - 1, last + 1
    ticks = MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]).tick_values(first, last)
    inside = [tick for tick in ticks if first <= tick <= last]
    if inside[0] - first > 0.12 * (last - first):
        inside.insert(0, first)
    axes.set_xticks(inside, [f"{tick:,.0f}" for tick in inside])
    axes.set_xlim(first, last)


def _tick_label(value: float) -> str:
    value = float(f"{value:.9g}") + 0.0  # Drops rounding noise, and the sign of a zero.
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e4, "k")):
        if size <= abs(value) < 1e12:
            return f"{value / (1e3 if suffix == 'k' else size):g}{suffix}"
    return f"{value:g}".replace("e-0", "e-").replace("-", "−")


def _draw_marks(axes: Axes, marks: Marks) -> None:
    for step in (marks.onset, marks.end):
        if step is not None:
            axes.axvline(step, color=PALETTE["muted"], linewidth=1, dashes=(2, 2), clip_on=False)
    pointers: list[tuple[int | None, dict[str, Any]]] = [
        (marks.warning, {"marker": "v", "markersize": 8, "color": PALETTE["orange"]}),
        (marks.alert, {"marker": "D", "markersize": 5.5, "color": PALETTE["ink"]}),
    ]
    for step, style in pointers:
        if step is not None:
            top = axes.get_xaxis_transform()
            axes.plot([step], [1], transform=top, clip_on=False, linestyle="", zorder=5, **style)
