"""Charts as matplotlib figures, for notebooks. They are made without pyplot."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING

from rolloutdiff.errors import UsageError
from rolloutdiff.report.blocks import Chart
from rolloutdiff.report.escape import short_title
from rolloutdiff.report.render import drawing
from rolloutdiff.report.render.drawing import PALETTE, dates
from rolloutdiff.words import one_line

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
    """Its lines, and then its dates."""
    for each in (drawing.trace(line, chart) for line in chart.lines):
        colour, dots = PALETTE[each.line.colour], "." * each.has_dots
        axes.plot(each.steps, each.values, color=colour, linestyle=each.line.dash, marker=dots)
        if each.band:
            lower, upper = each.band
            axes.fill_between(
                each.steps, lower, upper, facecolor=colour, alpha=drawing.BAND_OPACITY
            )
    for name, step in dates(chart.marks).items():
        colour, marker, _ = drawing.POINTERS.get(name, ("muted", "", 0))
        style = {"linestyle": "" if marker else "dashed", "marker": marker, "markevery": [1]}
        axes.axvline(step, color=PALETTE[colour], linewidth=1, clip_on=False).set(**style)
    if chart.share:
        axes.set_ylim(bottom=0)
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    axes.set(xlim=drawing.step_span(chart), axisbelow=True)
    axes.locator_params("x", integer=True)
    axes.spines[:].set_visible(False)
    axes.grid(axis="y", color=PALETTE["rule"], linewidth=1)
    axes.tick_params(colors=PALETTE["muted"], left=False)
