"""What every chart shares: the palette, and curves turned into shapes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from rolloutdiff.analysis.results import Event
from rolloutdiff.analysis.runs.results import RunsResult
from rolloutdiff.report import shapes
from rolloutdiff.report.shapes import Area, Axis, Chart, Floats, Pen, Trace
from rolloutdiff.schema import Curve

#: Role -> colour on a light page. The hues are from Okabe and Ito's palette, and no two roles in
#: one chart differ by hue alone. The HTML report has a CSS variable of each name.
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
LINES = {
    "main": Pen("blue", 1.8, layer=4),
    "reward": Pen("ink", 1.5, layer=4),
    "second": Pen("orange", 1.5, (3, 1.5), layer=4),
    "top": Pen("orange", 1.8, layer=4),
    "context": Pen("blue", 1.0, (3, 2), layer=3),
    "half1": Pen("green", 1.0, (4, 2), layer=3),
    "half2": Pen("purple", 1.2, (1, 1.5), layer=3),
}
_DATE = Pen("muted", dashes=(2, 2))
_WARNING = Pen("orange", 0, layer=5, marker="v", marker_size=8)
_ALERT = Pen("ink", 0, layer=5, marker="D", marker_size=5.5)
_LEVEL = Pen("ink", layer=5)

RUN_COLOURS = ("blue", "orange", "green", "purple", "ink")
#: A border's style in CSS -> its dashes.
RUN_DASHES = {"solid": (), "dashed": (4, 2), "dotted": (1, 1.5)}


def run_role(colour: str, dash: str) -> str:
    return f"{dash} {colour}"


LINES |= {
    run_role(colour, dash): Pen(colour, 1.8, dashes)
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


def line_chart(
    lines: Sequence[Line],
    marks: Marks,
    *,
    share: bool,
    span: tuple[int, int] | None = None,
    rows: int = 4,
    holding: ArrayLike = (),
) -> Chart:
    """Lines against steps. `share` values are shown in percent; `rows` bounds the grid's rows.

    The traces are the lines, then `marks.dates()`, then the levels. The axis also holds the values
    in `holding`, which the caller draws.
    """
    traces, bands = [], []
    for line in lines:
        steps, values, errors = _points(line, marks)
        has_markers = len(steps) <= 12 and line.band
        pen = replace(LINES[line.role], marker="o" if has_markers else None)
        traces.append(Trace(steps, values, pen))
        if line.band and errors.any():
            bands.append(_band(line, steps, values, errors, share))
    levels = _levels(lines[0], marks) if lines else []
    drawn: list[Trace | Area] = [*traces, *bands, *levels]
    held = np.concatenate([holding, *(each.ys for each in drawn)], dtype=float)
    x = shapes.step_axis(*(span or step_span(lines, marks)))
    y = (shapes.share_axis if share else shapes.value_axis)(held, rows)
    return Chart(x, y, [*traces, *_dates(marks, y), *levels], [*bands, *_shade(marks, x, y)])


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


def _levels(line: Line, marks: Marks) -> list[Trace]:
    """Each level as a flat line: the first up to the onset, the next from where it is reached."""
    steps, values, _ = _points(line, marks)
    if marks.onset is None or not marks.levels or not len(steps):
        return []
    first, last = line.curve.steps[0], line.curve.steps[-1]
    end = last if marks.end is None else marks.end
    before, level = marks.levels[:2]
    reached = steps[(steps >= marks.onset) & ((values - level) * (level - before) >= 0)]
    starts = [first, min(reached[0], end) if len(reached) else marks.onset, end]
    stretches = zip(starts, [marks.onset, end, last], marks.levels, strict=False)
    return [Trace([start, stop], [at, at], _LEVEL) for start, stop, at in stretches]


def _band(line: Line, steps: Floats, values: Floats, errors: Floats, share: bool) -> Area:
    band = np.array([values - BAND * errors, values + BAND * errors])
    unknown = (0 if values.min() >= 0 else -np.inf, np.inf)
    lower, upper = band.clip(*((0, 1) if share else line.curve.bounds or unknown))
    return Area(np.r_[steps, steps[::-1]], np.r_[lower, upper[::-1]], LINES[line.role].colour, 0.17)


def _dates(marks: Marks, y: Axis) -> list[Trace]:
    """A line across for the onset and the end, and a pointer at the top for the others."""
    lines = [step for step in (marks.onset, marks.end) if step is not None]
    pointers = (marks.warning, _WARNING), (marks.alert, _ALERT)
    return [Trace([step, step], y.ends, _DATE) for step in lines] + [
        Trace([step], [y.high], pen) for step, pen in pointers if step is not None
    ]


def _shade(marks: Marks, x: Axis, y: Axis) -> list[Area]:
    if not marks.chosen:
        return []
    left, right = max(marks.chosen[0] - 0.5, x.low), min(marks.chosen[1] + 0.5, x.high)
    return [Area([left, left, right, right], [*y.ends, y.high, y.low], "orange", 0.25)]
