"""Matplotlib figures of an event or a curve, for notebooks. They are made without pyplot."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING

from rolloutdiff.analysis.results import Event
from rolloutdiff.analysis.runs.results import RunsBehaviour, RunsResult
from rolloutdiff.errors import UsageError
from rolloutdiff.report.drawing import (
    PALETTE,
    Line,
    Marks,
    event_lines,
    line_chart,
    run_lines,
    step_span,
)
from rolloutdiff.report.escape import one_line, short_title
from rolloutdiff.report.shapes import Chart
from rolloutdiff.schema import Curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot_event(event: Event, reward: Curve | None = None) -> Figure:
    """An event's series with its 95% band, halves and dates, under the reward if that is given."""
    if event.series is None:
        raise UsageError("An event of a comparison has no series to plot. Plot an event of a scan.")
    lines, marks = event_lines(event), Marks.of(event)
    figure = _figure(4.6 if reward else 3.4)
    if reward:
        above, axes = figure.subplots(2, height_ratios=(1, 2))
        span = step_span([*lines, Line(reward)], marks)
        dates = Marks(marks.onset, marks.end)
        _draw(above, line_chart([Line(reward, "reward")], dates, share=False, span=span, rows=2))
        above.set_ylabel("reward")
        above.tick_params(labelbottom=False)
    else:
        axes, span = figure.subplots(), None
    share = event.kind == "feature"
    _draw(axes, line_chart(lines, marks, share=share, span=span))
    _label(axes, event.title, share)
    names = ["all prompts", "one half", "the other half"][: len(lines)]
    names += [f"{name}, step {step}" for name, step in marks.dates().items()]
    named = axes.lines[: len(names)]
    figure.legend(named, names, loc="outside lower center", ncols=4, frameon=False, fontsize=9)
    return figure


def plot_curve(curve: Curve, share: bool = True) -> Figure:
    """A curve with its 95% band. `share` values, such as a prevalence, are shown in percent."""
    figure = _figure(3.0)
    axes = figure.subplots()
    _draw(axes, line_chart([Line(curve)], Marks(), share=share))
    _label(axes, curve.name, share)
    return figure


def plot_runs(result: RunsResult, behaviour: RunsBehaviour) -> Figure:
    """One behaviour, with a line for each run."""
    lines = run_lines(result, [cell.series for cell in behaviour.runs])
    if not lines:
        raise UsageError("No run has two steps, so there is no series to plot.")
    figure, share = _figure(3.6), behaviour.kind == "feature"
    axes = figure.subplots()
    _draw(axes, line_chart(list(lines.values()), Marks(), share=share))
    _label(axes, behaviour.title, share)
    names = [one_line(name, 40) for name in lines]
    legend = figure.legend(axes.lines, names, loc="outside lower center", ncols=4, frameon=False)
    for text in legend.get_texts():
        text.set(parse_math=False, fontsize=9)
    return figure


def _draw(axes: Axes, chart: Chart) -> None:
    for area in chart.areas:
        axes.fill(area.xs, area.ys, facecolor=PALETTE[area.colour], alpha=area.opacity, linewidth=0)
    for trace in chart.traces:
        pen = trace.pen
        (line,) = axes.plot(trace.xs, trace.ys, color=PALETTE[pen.colour], clip_on=False)
        line.set(linewidth=pen.width, dashes=pen.dashes, zorder=pen.layer)
        line.set(marker=pen.marker or "", markersize=pen.marker_size)
    axes.set_xticks(list(chart.x.ticks), list(chart.x.ticks.values()))
    axes.set_yticks(list(chart.y.ticks), list(chart.y.ticks.values()))
    axes.set(xlim=chart.x.ends, ylim=chart.y.ends, axisbelow=True)
    axes.spines[:].set_visible(False)
    axes.grid(axis="y", color=PALETTE["rule"], linewidth=1)
    axes.tick_params(colors=PALETTE["muted"], labelsize=11, left=False, length=3, pad=3)


def _label(axes: Axes, title: str, share: bool) -> None:
    axes.set(xlabel="step", ylabel="prevalence" if share else "mean")
    axes.set_title(short_title(title, 80), loc="left", pad=10, parse_math=False, usetex=False)


def _figure(height: float) -> Figure:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, height), layout="constrained")

    def as_png() -> bytes:
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=100)
        return image.getvalue()

    # Jupyter draws a figure by itself only once pyplot has set up its backend.
    figure._repr_png_ = as_png  # type: ignore[attr-defined]
    return figure
