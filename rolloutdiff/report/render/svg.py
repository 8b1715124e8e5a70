"""A chart as inline SVG that fits any width and follows the page's theme.

A scaled SVG shrinks its text, which is then unreadable on a phone. So only the lines and bands go
into a layer that stretches; labels and markers keep their size and are placed in percent. The
output has no ids, dates or links: a chart always gives the same bytes, and charts cannot collide.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup, escape
from numpy.typing import ArrayLike

from rolloutdiff.report.render.shapes import Drawing, Marker, Pen, Trace

#: The width at which a chart is drawn, before the browser stretches it.
_WIDTH = 600
#: Outlines of size 2, about the origin.
_MARKERS: dict[Marker, str] = {
    "o": "M-1 0A1 1 0 0 0 1 0A1 1 0 0 0 -1 0z",
    "D": "M0 1.4L1.4 0L0 -1.4L-1.4 0z",
    "v": "M0 1L1 -1L-1 -1z",
}
_TICK = '<path d="M0 0L0 3" style="stroke:var(--muted);stroke-width:0.8"/>'

Point = tuple[float, float]


def inline_svg(chart: Drawing, height: int, label: str, over: Sequence[Markup] = ()) -> Markup:
    """`height` is in pixels. Tick labels hang outside, in the margins.

    `label` describes the chart to someone who cannot see it. `over` is SVG to lay on top.
    """

    def place(xs: ArrayLike, ys: ArrayLike) -> list[Point]:
        across = (np.asarray(xs) - chart.x.low) / (chart.x.high - chart.x.low) * _WIDTH
        down = (chart.y.high - np.asarray(ys)) / (chart.y.high - chart.y.low) * height
        pixels = np.column_stack(np.broadcast_arrays(across, down))
        return [(x, y) for x, y in pixels[np.isfinite(pixels).all(axis=1)].round(1).tolist()]

    grid = [Trace(chart.x.ends, tick, Pen("rule")) for tick in chart.y.ticks]
    stretched = [_stroke(place(line.xs, line.ys), line.pen) for line in grid]
    stretched += [
        _path(_outline(place(a.xs, a.ys)) + "z", f"fill:var(--{a.colour});opacity:{a.opacity}")
        for a in chart.areas
    ]
    placed = []
    for tick, text in chart.x.ticks.items():
        ((x, y),) = place(tick, chart.y.low)
        placed += [_at(x, y, _TICK), _text(x, y + 14.4, 0, "middle", text)]
    for tick, text in chart.y.ticks.items():
        ((x, y),) = place(chart.x.low, tick)
        placed.append(_text(x, y + 4.2, -6, "end", text))
    for trace in reversed(chart.traces):
        points, pen = place(trace.xs, trace.ys), trace.pen
        if pen.width and points:
            stretched.append(_stroke(points, pen))
        if pen.marker:
            placed += [_at(x, y, _marker(pen.marker, pen)) for x, y in points]
    return Markup(
        f'<svg class="chart" width="100%" height="{height}" role="group" '
        f'aria-label="{escape(label)}">'
        f'<svg viewBox="0 0 {_WIDTH} {height}" preserveAspectRatio="none">{"".join(stretched)}'
        f"</svg>{''.join(placed)}{Markup().join(over)}</svg>"
    )


def _outline(points: Sequence[Point]) -> str:
    """Without the points inside a level stretch, which a rare behaviour's curve is full of."""
    turns = [
        f"{x:g} {y:g}"
        for at, (x, y) in enumerate(points)
        if at in (0, len(points) - 1) or not points[at - 1][1] == y == points[at + 1][1]
    ]
    return "M" + "L".join(turns)


def _path(outline: str, style: str) -> str:
    return f'<path d="{outline}" style="{style}"/>'


def _stroke(points: Sequence[Point], pen: Pen) -> str:
    style = f"fill:none;stroke:var(--{pen.colour});stroke-width:{pen.width:g}"
    dashes = ",".join(f"{length * pen.width:g}" for length in pen.dashes)
    return _path(_outline(points), style + (f";stroke-dasharray:{dashes}" if dashes else ""))


def _marker(marker: Marker, pen: Pen) -> str:
    colour = f"var(--{pen.colour})"
    shape = _path(_MARKERS[marker], f"fill:{colour};stroke:{colour}")
    return f'<g transform="scale({pen.marker_size / 2:g})">{shape}</g>'


def _at(x: float, y: float, shape: str) -> str:
    return f'<svg x="{_percent(x)}" y="{y:g}">{shape}</svg>'


def _text(x: float, y: float, shift: int, anchor: str, text: str) -> str:
    position = f'x="{_percent(x)}" y="{y:g}" dx="{shift}"'
    return f'<text {position} text-anchor="{anchor}">{escape(text)}</text>'


def _percent(x: float) -> str:
    return f"{round(100 * x / _WIDTH, 2):g}%"
