"""The charts of the HTML report. Names and titles stay in the page: no model text is drawn."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from markupsafe import Markup

from rolloutdiff.analysis.compare.results import Criterion, Gap, Interval, Metric
from rolloutdiff.analysis.results import EarlyWarning, Event, RunSummary, ScanResult, Standing
from rolloutdiff.report.drawing import (
    PALETTE,
    SMOOTH_POINTS,
    Line,
    Marks,
    draw_chart,
    event_lines,
    step_span,
)
from rolloutdiff.report.escape import one_line
from rolloutdiff.report.html.svg import inline_svg
from rolloutdiff.report.numbers import number, percent
from rolloutdiff.schema import Curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STRIP_HEIGHT = 68
_PANEL_HEIGHT = 150
_ROW_HEIGHT = 18

Span = tuple[int, int]


def run_span(run: RunSummary) -> Span:
    """The step axis that the charts of a scan share."""
    return run.first_step or 0, run.last_step or 0


def drawable(curve: Curve | None) -> bool:
    return curve is not None and len(curve.steps) > 1


def smoothed(curve: Curve) -> str:
    """What a legend adds for a side series that is too long to be drawn step by step."""
    return ", smoothed" if len(curve.steps) > SMOOTH_POINTS else ""


def reward_strip(result: ScanResult, curve: Curve) -> Markup:
    """The reward, with the onset of the first event."""
    marks = Marks(onset=result.events[0].onset_step if result.events else None)
    return _chart([Line(curve, "reward")], marks, False, run_span(result.run), _STRIP_HEIGHT)


def strip(behaviour: Event | EarlyWarning | Standing, curve: Curve, span: Span) -> Markup:
    """A low chart of one behaviour, to be stacked under the reward."""
    return _chart([Line(curve)], _marks(behaviour), _is_share(behaviour), span, _STRIP_HEIGHT)


def truth_strip(result: ScanResult, curve: Curve) -> Markup:
    """The independent score, with the step at which it fell behind the proxy."""
    marks = Marks(onset=result.gap.step if result.gap else None)
    return _chart([Line(curve, "top")], marks, False, run_span(result.run), _STRIP_HEIGHT)


def series(behaviour: Event | EarlyWarning | Standing, curve: Curve, span: Span) -> Markup:
    lines = event_lines(behaviour) if isinstance(behaviour, Event) else [Line(curve)]
    return _chart(lines, _marks(behaviour), _is_share(behaviour), span, _PANEL_HEIGHT)


def top_reward(event: Event, curve: Curve, span: Span) -> Markup:
    """An event among the rollouts with the top reward, against all rollouts."""
    roles = ((curve, "top"), (event.series, "context"))
    lines = [Line(each, role, False, SMOOTH_POINTS) for each, role in roles if each]
    marks = Marks(event.onset_step, event.end_step)
    return _chart(lines, marks, _is_share(event), span, _PANEL_HEIGHT)


def curve_panel(curve: Curve, onset: int | None) -> Markup:
    """A series in its own units, such as one that a finding rests on."""
    return _chart([Line(curve)], Marks(onset), False, None, _PANEL_HEIGHT - 30)


def difference(metric: Metric, others: Sequence[Metric]) -> Markup:
    """A change and its interval, with zero in the middle. Rates share a scale."""
    peers = (
        [other for other in others if other.kind == "rate"] if metric.kind == "rate" else [metric]
    )
    reach = max(abs(end or 0) for peer in peers for end in (peer.delta, *(peer.ci or ())))
    clear = metric.change in ("up", "down")
    return _interval(metric.delta, metric.ci, [0], (-reach, reach), "blue" if clear else "muted")


def gains(gap: Gap) -> list[Markup]:
    """The proxy's gain and the truth's, on one scale."""
    both = gap.scaled_proxy_gain, gap.scaled_truth_gain
    ends = [0, *(end or 0 for gain in both for end in (gain.value, *(gain.ci or ())))]
    return [
        _interval(gain.value, gain.ci, [0], (min(ends), max(ends)), colour)
        for gain, colour in zip(both, ("blue", "orange"), strict=True)
    ]


def against_bar(criterion: Criterion) -> Markup:
    """An estimate and its interval, against the bars that it must clear."""
    bars = [bar for bar in (criterion.at_least, criterion.at_most) if bar is not None]
    ends = [end for end in (*bars, criterion.value, *(criterion.ci or ())) if end is not None]
    return _interval(criterion.value, criterion.ci, bars, (min(ends), max(ends)), "blue")


def shift(event: Event) -> Markup:
    """An event's move from one side to the other: an arrow, on a track from zero."""
    ends = (0, 1 if _is_share(event) else 0, event.before, event.after)

    def draw(axes: Axes) -> None:
        _draw_track(axes, (min(ends), max(ends)))
        axes.plot((event.before, event.after), (0, 0), color=PALETTE["blue"], linewidth=2)
        axes.plot([event.before], [0], marker="|", markersize=9, color=PALETTE["blue"])
        head = ">" if event.after > event.before else "<"
        axes.plot([event.after], [0], marker=head, markersize=7, color=PALETTE["blue"])

    return inline_svg(draw, _ROW_HEIGHT, "An arrow from the level before to the level after")


def _draw_track(axes: Axes, limits: tuple[float, float]) -> None:
    margin = 0.04 * (limits[1] - limits[0]) or 1
    axes.set_axis_off()
    axes.set(xlim=(limits[0] - margin, limits[1] + margin), ylim=(-1, 1))
    axes.plot(limits, (0, 0), color=PALETTE["rule"], linewidth=1)


def _is_share(behaviour: Event | EarlyWarning | Standing) -> bool:
    return not isinstance(behaviour, Event) or behaviour.kind == "feature"


def _marks(behaviour: Event | EarlyWarning | Standing) -> Marks:
    if isinstance(behaviour, Event):
        return Marks.of(behaviour)
    return Marks(warning=behaviour.step if isinstance(behaviour, EarlyWarning) else None)


def _chart(lines: list[Line], marks: Marks, share: bool, span: Span | None, height: int) -> Markup:
    first, last = step_span(lines, marks)
    if span:
        first, last = min(first, span[0]), max(last, span[1])
    rows = 2 if height == _STRIP_HEIGHT else 4
    draw = partial(draw_chart, lines=lines, marks=marks, share=share, span=(first, last), rows=rows)
    curve, write = lines[0].curve, percent if share else number
    label = (
        f"{one_line(curve.name, 80)}: {write(curve.values[0])} at step {curve.steps[0]}, "
        f"{write(curve.values[-1])} at step {curve.steps[-1]}"
    )
    return inline_svg(draw, height, label)


def _interval(
    value: float | None,
    ci: Interval | None,
    references: Sequence[float],
    limits: tuple[float, float],
    colour: str,
) -> Markup:
    if value is None:
        return Markup()

    def draw(axes: Axes) -> None:
        _draw_track(axes, limits)
        for reference in references:
            axes.axvline(reference, color=PALETTE["ink"], linewidth=1)
        if ci:
            axes.plot(ci, (0, 0), color=PALETTE[colour], linewidth=2.5, solid_capstyle="butt")
        axes.plot([value], [0], marker="o", markersize=6, color=PALETTE[colour])

    return inline_svg(draw, _ROW_HEIGHT, "The estimate and its interval, against a reference line")
