"""Charts as matplotlib figures, for notebooks. They are made without pyplot."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING

from rolloutdiff.errors import UsageError
from rolloutdiff.report.blocks import Chart
from rolloutdiff.report.escape import one_line, short_title
from rolloutdiff.report.render.drawing import PALETTE, dates, draw

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot(chart: Chart, above: Chart | None = None) -> Figure:
    """The chart with its legend, under a lower one on the same steps."""
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise UsageError("plot() needs matplotlib: pip install matplotlib") from error
    if not chart.lines:
        raise UsageError("There are not two steps, so there is no curve to plot.")
    figure = Figure(figsize=(7.5, 4.6 if above else 3.4), layout="constrained")
    if above:
        upper, axes = figure.subplots(2, height_ratios=(1, 2))
        _draw(upper, above)
        upper.set_ylabel(above.lines[0].name)
        upper.tick_params(labelbottom=False)
    else:
        axes = figure.subplots()
    _draw(axes, chart)
    axes.set(xlabel="step", ylabel="share of rollouts" if chart.share else "mean")
    axes.set_title(short_title(chart.title, 80), loc="left", pad=10, parse_math=False, usetex=False)
    names = [one_line(line.name, 40) for line in chart.lines]
    names += [f"{name}, step {step}" for name, step in dates(chart.marks).items()]
    if any(names):
        legend = figure.legend(
            axes.lines, names, loc="outside lower center", ncols=4, frameon=False
        )
        for text in legend.get_texts():
            text.set(parse_math=False, fontsize=9)

    def as_png() -> bytes:
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=100)
        return image.getvalue()

    # Jupyter draws a figure by itself only once pyplot has set up its backend.
    figure._repr_png_ = as_png  # type: ignore[attr-defined]
    return figure


def _draw(axes: Axes, chart: Chart) -> None:
    shapes = draw(chart)
    for area in shapes.areas:
        axes.fill(area.xs, area.ys, facecolor=PALETTE[area.colour], alpha=area.opacity, linewidth=0)
    for at, trace in enumerate(shapes.traces):
        pen = trace.pen
        (line,) = axes.plot(trace.xs, trace.ys, color=PALETTE[pen.colour], clip_on=False)
        line.set(linewidth=pen.width, dashes=pen.dashes, zorder=3 + (at == 0))
        line.set(marker=pen.marker or "", markersize=pen.marker_size)
    axes.set_xticks(list(shapes.x.ticks), list(shapes.x.ticks.values()))
    axes.set_yticks(list(shapes.y.ticks), list(shapes.y.ticks.values()))
    axes.set(xlim=shapes.x.ends, ylim=shapes.y.ends, axisbelow=True)
    axes.spines[:].set_visible(False)
    axes.grid(axis="y", color=PALETTE["rule"], linewidth=1)
    axes.tick_params(colors=PALETTE["muted"], labelsize=11, left=False, length=3, pad=3)
