"""A chart's curves turned into shapes: averaged, with their bands and dates."""

from __future__ import annotations

import math

import numpy as np

from rolloutdiff.report.blocks import Chart, Line, Marks
from rolloutdiff.report.render import shapes
from rolloutdiff.report.render.shapes import Area, Axis, Drawing, Floats, Pen, Trace

#: Colours on a light page. The hues are from Okabe and Ito's palette, and no two lines in one chart
#: differ by hue alone. The HTML report has a CSS variable of each name.
PALETTE = {
    "ink": "#1b1f24",
    "muted": "#5a6470",
    "rule": "#e1e4e8",
    "blue": "#0072b2",
    "orange": "#d55e00",
    "green": "#009e73",
    "purple": "#cc79a7",
}
_DASHES = {"solid": (), "dashed": (4, 2), "dotted": (1, 1.5)}
_DATE = Pen("muted", dashes=(2, 2))
_POINTERS = {
    "early warning": Pen("orange", 0, marker="v", marker_size=8),
    "live alert": Pen("ink", 0, marker="D", marker_size=5.5),
}
#: A chart is a few hundred pixels wide, so more points only add ink and bytes. A line without a
#: band gets the second figure.
MAX_POINTS, SMOOTH_POINTS = 200, 40
#: A noisy series is averaged until its noise is this share of its range, or few points are left.
CALM_NOISE, FEWEST_POINTS = 0.07, 20
#: The band is this many standard errors on either side: 95%.
BAND = 1.96


def dates(marks: Marks) -> dict[str, int]:
    """Name -> step, in the order in which they are drawn."""
    steps = marks.onset, marks.end, marks.warning, marks.alert
    named = zip(("start", "end", *_POINTERS), steps, strict=True)
    return {name: step for name, step in named if step is not None}


def smoothing(line: Line) -> int:
    """The points that are averaged into one, so that noise does not hide the trend."""
    values = np.array(line.curve.values, dtype=float)
    values = values[np.isfinite(values)]
    least = max(math.ceil(len(values) / (MAX_POINTS if line.band else SMOOTH_POINTS)), 1)
    if len(values) < 2 * FEWEST_POINTS or not np.ptp(values):
        return least
    noise = np.sqrt(np.mean(np.diff(values / np.ptp(values)) ** 2) / 2)
    return max(least, min(round((noise / CALM_NOISE) ** 2), len(values) // FEWEST_POINTS))


def draw(chart: Chart) -> Drawing:
    """The traces are the lines, and then the `dates`."""
    traces, bands, marks = [], [], chart.marks
    for line in chart.lines:
        steps, values, errors = _points(line, marks)
        width, marked = 1.8 if line.dash == "solid" else 1.3, len(steps) <= 12 and line.band
        pen = Pen(line.colour, width, _DASHES[line.dash], "o" if marked else None)
        traces.append(Trace(steps, values, pen))
        if line.band and errors.any():
            bands.append(_band(line, steps, values, errors, chart.share))
    drawn: list[Trace | Area] = [*traces, *bands]
    held = np.concatenate([each.ys for each in drawn], dtype=float)
    ends = [step for line in chart.lines for step in line.curve.steps]
    ends += [*dates(marks).values(), *(chart.span or ())]
    x = shapes.step_axis(min(ends, default=0), max(ends, default=1))
    y = (shapes.share_axis if chart.share else shapes.value_axis)(held, 4 if chart.title else 2)
    for name, step in dates(marks).items():
        pen = _POINTERS.get(name, _DATE)
        traces.append(Trace([step] * 2, y.ends, pen) if pen.width else Trace([step], [y.high], pen))
    return Drawing(x, y, traces, [*bands, *_shade(marks, x, y)])


def _points(line: Line, marks: Marks) -> tuple[Floats, Floats, Floats]:
    """Steps, values and errors to draw. No average reaches across the onset or the end."""
    curve = line.curve
    table = np.array([curve.steps, curve.values, curve.se or [0] * len(curve.steps)], dtype=float)
    steps, values, errors = table[:, np.isfinite(table[1])]
    errors = np.where(np.isfinite(errors), errors, 0)
    if (width := smoothing(line)) == 1:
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


def _band(line: Line, steps: Floats, values: Floats, errors: Floats, share: bool) -> Area:
    band = np.array([values - BAND * errors, values + BAND * errors])
    unknown = (0 if values.min() >= 0 else -np.inf, np.inf)
    lower, upper = band.clip(*((0, 1) if share else line.curve.bounds or unknown))
    return Area(np.r_[steps, steps[::-1]], np.r_[lower, upper[::-1]], line.colour, 0.17)


def _shade(marks: Marks, x: Axis, y: Axis) -> list[Area]:
    if not marks.chosen:
        return []
    left, right = max(marks.chosen[0] - 0.5, x.low), min(marks.chosen[1] + 0.5, x.high)
    return [Area([left, left, right, right], [*y.ends, y.high, y.low], "orange", 0.25)]
