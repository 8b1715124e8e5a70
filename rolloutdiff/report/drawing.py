"""What every chart shares: the palette, and curves drawn on matplotlib axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rolloutdiff.analysis.results import Event
from rolloutdiff.analysis.runs.results import RunsResult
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

RUN_COLOURS = ("blue", "orange", "green", "purple", "ink")
#: A border's style in CSS -> its dashes.
RUN_DASHES = {"solid": (), "dashed": (4, 2), "dotted": (1, 1.5)}


def run_role(colour: str, dash: str) -> str:
    return f"{dash} {colour}"


LINES |= {
    run_role(colour, dash): {"color": PALETTE[colour], "linewidth": 1.8, "dashes": dashes}
    for colour in RUN_COLOURS
    for dash, dashes in RUN_DASHES.items()
}

#: A chart is a few hundred pixels wide, so more points than this only add ink and bytes.
MAX_POINTS = 200
#: For a series that rests on part of the rollouts, and would hide the main line in its noise.
SMOOTH_POINTS = 40
#: A noisy series is averaged until its noise is this share of its range, or few points are left.
CALM_NOISE = 0.07
FEWEST_POINTS = 20
#: The band is this many standard errors on either side: 95%.
BAND = 1.96

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Line:
    curve: Curve
    #: A key of `LINES`.
    role: str = "main"
    band: bool = True
    #: Neighbouring steps are averaged until about this many points, or fewer, are left.
    points: int = MAX_POINTS

    @property
    def width(self) -> int:
        """The points that are averaged into one, so that noise does not hide the course."""
        values = np.array(self.curve.values, dtype=float)
        values = values[np.isfinite(values)]
        least = max(math.ceil(len(values) / self.points), 1)
        if len(values) < 2 * FEWEST_POINTS or not np.ptp(values):
            return least
        noise = np.sqrt(np.mean(np.diff(values / np.ptp(values)) ** 2) / 2)
        return max(least, min(round((noise / CALM_NOISE) ** 2), len(values) // FEWEST_POINTS))


@dataclass(frozen=True)
class Marks:
    """The steps that a chart points at."""

    onset: int | None = None
    end: int | None = None
    warning: int | None = None
    alert: int | None = None
    #: The level before the onset, the level after it and, after the end, the last one.
    levels: tuple[float, ...] = ()
    #: The steps whose rollouts are being read.
    chosen: tuple[int, int] | None = None

    @classmethod
    def of(cls, event: Event) -> Marks:
        middle = () if event.end_step is None else (event.peak,)
        dates = event.onset_step, event.end_step, event.warning_step, event.alert_step
        return cls(*dates, levels=(event.before, *middle, event.after))

    def dates(self) -> dict[str, int]:
        """Name -> step, in the order in which they are drawn."""
        names = "onset", "end", "early warning", "alert"
        steps = self.onset, self.end, self.warning, self.alert
        return {name: step for name, step in zip(names, steps, strict=True) if step is not None}


def event_lines(event: Event) -> list[Line]:
    """An event's series with its band, then its two halves."""
    halves = zip(event.halves or [], ("half1", "half2"), strict=False)
    main = [Line(event.series)] if event.series else []
    return [*main, *(Line(half, role, False, SMOOTH_POINTS) for half, role in halves)]


def run_styles(result: RunsResult) -> list[tuple[str, str]]:
    """Each run's colour and dash. Under `--by`, the runs of a group share a colour."""
    colours, dashes = RUN_COLOURS, list(RUN_DASHES)
    places = {run.name: (at, at) for at, run in enumerate(result.runs)}
    for number, group in enumerate(result.by.groups if result.by else ()):
        places |= {name: (number, at) for at, name in enumerate(group.runs)}
    return [(colours[a % len(colours)], dashes[b % len(dashes)]) for a, b in places.values()]


def run_lines(result: RunsResult, curves: Sequence[Curve | None]) -> dict[str, Line]:
    """By run, from a curve for each. Bands are drawn only where a few cannot hide each other."""
    return {
        run.name: Line(curve, run_role(*style), band=len(curves) <= 3, points=SMOOTH_POINTS)
        for run, curve, style in zip(result.runs, curves, run_styles(result), strict=True)
        if curve and len(curve.steps) > 1
    }


def step_span(lines: Sequence[Line], marks: Marks) -> tuple[int, int]:
    """The first and the last step that a chart must show."""
    steps = [step for line in lines for step in (*line.curve.steps[:1], *line.curve.steps[-1:])]
    steps += marks.dates().values()
    return min(steps, default=0), max(steps, default=1)


def draw_chart(
    axes: Axes,
    lines: Sequence[Line],
    marks: Marks,
    *,
    share: bool,
    span: tuple[int, int] | None = None,
    rows: int = 4,
    holding: ArrayLike = (),
) -> None:
    """Lines against steps. `share` values are shown in percent; `rows` bounds the grid's rows.

    The axis also holds the values in `holding`, which the caller draws.
    """
    drawn = [_draw_line(axes, line, marks, share) for line in lines]
    drawn += [_draw_levels(axes, line, marks) for line in lines[:1]]
    _scale_values(axes, np.concatenate([*drawn, np.asarray(holding, float)]), share, rows)
    _scale_steps(axes, *(span or step_span(lines, marks)))
    _draw_marks(axes, marks)
    axes.spines[:].set_visible(False)
    axes.set_axisbelow(True)
    axes.grid(axis="y", color=PALETTE["rule"], linewidth=1)
    axes.tick_params(colors=PALETTE["muted"], labelsize=11, left=False, length=3, pad=3)


def _points(line: Line, marks: Marks) -> tuple[Floats, Floats, Floats]:
    """Steps, values and errors to draw. No average reaches across the onset or the end."""
    curve = line.curve
    table = np.array([curve.steps, curve.values, curve.se or [0] * len(curve.steps)], dtype=float)
    steps, values, errors = table[:, np.isfinite(table[1])]
    errors = np.where(np.isfinite(errors), errors, 0)
    if (width := line.width) == 1:
        return steps, values, errors
    after_end = None if marks.end is None else marks.end + 1
    cuts = np.searchsorted(steps, [step for step in (marks.onset, after_end) if step is not None])
    stretches = [part for part in np.split(np.arange(len(steps)), cuts) if len(part)]
    sizes = np.array(
        [len(b) for part in stretches for b in np.array_split(part, max(len(part) // width, 1))]
    )
    bins = np.repeat(np.arange(len(sizes)), sizes)
    return (
        np.bincount(bins, steps) / sizes,
        np.bincount(bins, values) / sizes,
        np.sqrt(np.bincount(bins, errors**2)) / sizes,
    )


def _draw_levels(axes: Axes, line: Line, marks: Marks) -> Floats:
    """Each level as a flat line: the first up to the onset, the next from where it is reached."""
    steps, values, _ = _points(line, marks)
    if marks.onset is None or not marks.levels or not len(steps):
        return np.array([])
    first, last = line.curve.steps[0], line.curve.steps[-1]
    end = last if marks.end is None else marks.end
    before, level = marks.levels[:2]
    reached = steps[(steps >= marks.onset) & ((values - level) * (level - before) >= 0)]
    starts = [first, min(reached[0], end) if len(reached) else marks.onset, end]
    count = len(marks.levels)
    ends = [marks.onset, end, last][:count]
    axes.hlines(marks.levels, starts[:count], ends, PALETTE["ink"], linewidth=1, zorder=5)
    return np.array(marks.levels)


def _draw_line(axes: Axes, line: Line, marks: Marks, share: bool) -> Floats:
    """Returns the values that the axis must hold."""
    from matplotlib.patches import Polygon

    steps, values, errors = _points(line, marks)
    style = LINES[line.role]
    marker = "o" if len(steps) <= 12 and line.band else ""
    axes.plot(steps, values, clip_on=False, marker=marker, markersize=3, **style)
    if not (line.band and errors.any()):
        return values
    band = np.array([values - BAND * errors, values + BAND * errors])
    unknown = (0 if values.min() >= 0 else -np.inf, np.inf)
    band = band.clip(*((0, 1) if share else line.curve.bounds or unknown))
    outline = np.r_[steps, steps[::-1]], np.r_[band[0], band[1, ::-1]]
    # `axes.fill` would spend most of a chart's time on limits, which are set by hand.
    axes.add_artist(
        Polygon(np.transpose(outline), facecolor=style["color"], alpha=0.17, linewidth=0)
    )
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
    if marks.chosen:
        first, last = marks.chosen
        low, high = axes.get_xlim()
        shaded = max(first - 0.5, low), min(last + 0.5, high)
        axes.axvspan(*shaded, facecolor=PALETTE["orange"], alpha=0.25, linewidth=0)
    pointers: list[tuple[int | None, dict[str, Any]]] = [
        (marks.warning, {"marker": "v", "markersize": 8, "color": PALETTE["orange"]}),
        (marks.alert, {"marker": "D", "markersize": 5.5, "color": PALETTE["ink"]}),
    ]
    for step, style in pointers:
        if step is not None:
            top = axes.get_xaxis_transform()
            axes.plot([step], [1], transform=top, clip_on=False, linestyle="", zorder=5, **style)
