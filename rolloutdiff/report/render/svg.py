"""A chart as inline SVG that fits any width and follows the page's theme.

A scaled SVG shrinks its text, which is then unreadable on a phone. So only the lines and bands go
into a layer that stretches; labels and markers keep their size and are placed in percent. The
output has no ids, dates or links: a chart always gives the same bytes, and charts cannot collide.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from markupsafe import Markup, escape
from numpy.typing import ArrayLike

from rolloutdiff.numbers import number, percent
from rolloutdiff.report.blocks import Chart
from rolloutdiff.report.render import drawing
from rolloutdiff.report.render.axes import Axis, share_axis, step_axis, value_axis
from rolloutdiff.schema import Curve
from rolloutdiff.words import one_line, steps

#: In pixels: the width at which a chart is drawn, before the browser stretches it; and the height
#: of one without a title, and of one with.
_WIDTH, _STRIP, _PANEL = 600, 48, 130
#: The most stretches of a chart that can be clicked.
_ZONES = 100
_STROKES = {
    "solid": "1.8",
    "dashed": "1.3;stroke-dasharray:5.2,2.6",
    "dotted": "1.3;stroke-dasharray:1.3,1.95",
}
#: Outlines of size 2, about the origin.
_MARKERS = {
    "o": "M-1 0A1 1 0 0 0 1 0A1 1 0 0 0 -1 0z",
    "D": "M0 1.4L1.4 0L0 -1.4L-1.4 0z",
    "v": "M0 1L1 -1L-1 -1z",
}
_TICK = '<path d="M0 0L0 3" style="stroke:var(--muted);stroke-width:0.8"/>'
_ONSET = '<text class="onset" x="{:.2f}%" y="-4" text-anchor="{}">step {:,}</text>'

Point = tuple[float, float]


def inline_svg(chart: Chart) -> Markup:
    """Tick labels hang outside, in the margins."""
    traces, marks = [drawing.trace(line, chart) for line in chart.lines], chart.marks
    held = np.concatenate([part for each in traces for part in (each.values, *each.band)])
    x, height = step_axis(*drawing.step_span(chart)), _PANEL if chart.title else _STRIP
    y = (share_axis if chart.share else value_axis)(held, 4 if chart.title else 2)

    def place(xs: ArrayLike, ys: ArrayLike) -> list[Point]:
        pixels = np.broadcast_arrays(x.share(xs) * _WIDTH, (1 - y.share(ys)) * height)
        return [(across, down) for across, down in np.column_stack(pixels).round(1).tolist()]

    stretched = [_stroke(place([x.low, x.high], tick), "rule", "1") for tick in y.ticks]
    for each in filter(lambda each: each.band, traces):
        edge = place(each.steps, each.band[0]) + place(each.steps, each.band[1])[::-1]
        stretched.append(_fill(edge, each.line.colour, drawing.BAND_OPACITY))
    if marks.chosen:
        ends = np.clip(np.add(marks.chosen, [-0.5, 0.5]), x.low, x.high).repeat(2)
        stretched.append(_fill(place(ends, [y.low, y.high, y.high, y.low]), "orange", 0.25))
    placed = []
    for (across, down), text in zip(place([*x.ticks], y.low), x.ticks.values(), strict=True):
        placed += [_at(across, down, _TICK), _text(across, down + 14.4, 0, "middle", text)]
    for (across, down), text in zip(place(x.low, [*y.ticks]), y.ticks.values(), strict=True):
        placed.append(_text(across, down + 4.2, -6, "end", text))
    for name, step in reversed(drawing.dates(marks).items()):
        upright = place(step, [y.low, y.high])
        if name in drawing.POINTERS:
            placed.append(_marker(upright[1], *drawing.POINTERS[name]))
        else:
            stretched.append(_stroke(upright, "muted", "1;stroke-dasharray:2,2"))
    for each in reversed(traces):
        if points := place(each.steps, each.values):
            stretched.append(_stroke(points, each.line.colour, _STROKES[each.line.dash]))
        placed += [_marker(point, each.line.colour, "o", 3) for point in points if each.has_dots]

    curve, write = chart.lines[0].curve, percent if chart.share else number
    placed += _zones(curve, x, write, chart.link) if chart.link else ()
    if marks.onset is not None:
        along = 100 * float(x.share(marks.onset))
        anchor = "end" if along > 92 else "start" if along < 8 else "middle"
        placed.append(_ONSET.format(along, anchor, marks.onset))
    label = (
        f"{one_line(chart.title or curve.name, 80)}: {write(curve.values[0])} at step "
        f"{curve.steps[0]}, {write(curve.values[-1])} at step {curve.steps[-1]}"
    )
    return Markup(
        f'<svg class="chart" width="100%" height="{height}" role="group" '
        f'aria-label="{escape(label)}">'
        f'<svg viewBox="0 0 {_WIDTH} {height}" preserveAspectRatio="none">{"".join(stretched)}'
        f"</svg>{''.join(placed)}</svg>"
    )


def _zones(
    curve: Curve, x: Axis, write: Callable[[float], str], link: Callable[[int, int], str]
) -> Iterator[str]:
    """A link for each point, or for each few, that reaches halfway to its neighbours.

    The tab key stops at the first alone.
    """
    at, width = curve.steps, math.ceil(len(curve.steps) / _ZONES)
    scale = 100 / (x.high - x.low)
    for start in range(0, len(at), width):
        end = min(start + width, len(at))
        first, values = at[start], curve.values[start:end]
        # A point of a long curve stands for every step up to the next point.
        last = at[end] - 1 if end < len(at) else int(x.high)
        left = (at[start - 1] + first) / 2 if start else x.low
        right = (at[end - 1] + at[end]) / 2 if end < len(at) else x.high
        title = f"{steps(first, last)}: {write(sum(values) / len(values))}"
        place = f'x="{(left - x.low) * scale:.2f}%" width="{(right - left) * scale:.2f}%"'
        yield (
            f'<a href="{escape(link(first, last))}" tabindex="{-bool(start)}">'
            f'<rect {place} height="100%"/><title>{escape(title)}</title></a>'
        )


def _outline(points: Sequence[Point]) -> str:
    """Without the points inside a level stretch, which a rare behaviour's curve is full of."""
    turns = [
        f"{x:g} {y:g}"
        for at, (x, y) in enumerate(points)
        if at in (0, len(points) - 1) or not points[at - 1][1] == y == points[at + 1][1]
    ]
    return "M" + "L".join(turns)


def _stroke(points: Sequence[Point], colour: str, width: str) -> str:
    style = f"fill:none;stroke:var(--{colour});stroke-width:{width}"
    return f'<path d="{_outline(points)}" style="{style}"/>'


def _fill(points: Sequence[Point], colour: str, opacity: float) -> str:
    return f'<path d="{_outline(points)}z" style="fill:var(--{colour});opacity:{opacity}"/>'


def _marker(point: Point, colour: str, shape: str, size: float) -> str:
    path = f'<path d="{_MARKERS[shape]}" style="fill:var(--{colour});stroke:var(--{colour})"/>'
    return _at(*point, f'<g transform="scale({size / 2:g})">{path}</g>')


def _at(x: float, y: float, shape: str) -> str:
    return f'<svg x="{_percent(x)}" y="{y:g}">{shape}</svg>'


def _text(x: float, y: float, shift: int, anchor: str, text: str) -> str:
    position = f'x="{_percent(x)}" y="{y:g}" dx="{shift}"'
    return f'<text {position} text-anchor="{anchor}">{escape(text)}</text>'


def _percent(x: float) -> str:
    return f"{round(100 * x / _WIDTH, 2):g}%"
