"""A chart's curves as they are drawn, in SVG and by matplotlib: averaged, and with their bands."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from rolloutdiff.report.blocks import Chart, Line, Marks
from rolloutdiff.stats.arrays import Floats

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
#: The dates that a marker points at: its colour, its shape by matplotlib's name, and its size.
#: The others get a dashed line.
POINTERS = {"early warning": ("orange", "v", 8), "live alert": ("ink", "D", 5.5)}
#: A chart is a few hundred pixels wide, so more points only add ink and bytes. A line without a
#: band gets the second figure.
MAX_POINTS, SMOOTH_POINTS = 200, 40
#: A noisy series is averaged until its noise is this share of its range, or few points are left.
CALM_NOISE, FEWEST_POINTS = 0.07, 20
#: The band is this many standard errors on either side: 95%.
BAND, BAND_OPACITY = 1.96, 0.17


@dataclass(frozen=True)
class Trace:
    line: Line
    steps: Floats
    values: Floats
    #: Its lower and its upper edge, or nothing.
    band: tuple[Floats, ...]

    @property
    def has_dots(self) -> bool:
        return len(self.steps) <= 12 and self.line.band


def dates(marks: Marks) -> dict[str, int]:
    """Name -> step, in the order in which they are drawn."""
    steps = marks.onset, marks.end, marks.warning, marks.alert
    named = zip(("start", "end", *POINTERS), steps, strict=True)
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


def trace(line: Line, chart: Chart) -> Trace:
    steps, values, errors = _points(line, chart.marks)
    if not (line.band and errors.any()):
        return Trace(line, steps, values, ())
    unknown = (0 if values.min() >= 0 else -np.inf, np.inf)
    band = np.array([values - BAND * errors, values + BAND * errors])
    band = band.clip(*((0, 1) if chart.share else line.curve.bounds or unknown))
    return Trace(line, steps, values, tuple(band))


def step_span(chart: Chart) -> tuple[int, int]:
    """The first and the last step that it must hold. They differ."""
    ends = [step for line in chart.lines for step in line.curve.steps]
    ends += [*dates(chart.marks).values(), *(chart.span or ())]
    first, last = min(ends, default=0), max(ends, default=1)
    return (first, last) if first < last else (first - 1, last + 1)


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
