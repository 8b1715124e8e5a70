"""The charts of the HTML report. Names and titles stay in the page: no model text is drawn."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from markupsafe import Markup, escape

from rolloutdiff.analysis.compare.results import Criterion, Metric, Side
from rolloutdiff.analysis.estimates import Gap
from rolloutdiff.analysis.regrade.results import RegradeResult
from rolloutdiff.analysis.results import EarlyWarning, Event, RewardEvidence, RunSummary, Standing
from rolloutdiff.analysis.runs.results import RunsResult
from rolloutdiff.numbers import Interval, number, percent
from rolloutdiff.report.drawing import (
    SMOOTH_POINTS,
    Line,
    Marks,
    event_lines,
    line_chart,
    run_lines,
    run_styles,
    step_span,
)
from rolloutdiff.report.escape import one_line
from rolloutdiff.report.html.svg import inline_svg
from rolloutdiff.report.shapes import Axis, Chart, Marker, Pen, Trace
from rolloutdiff.schema import Curve

_STRIP_HEIGHT = 48
_CHOOSER_HEIGHT = 88
_PANEL_HEIGHT = 150
_ROW_HEIGHT = 18

#: The most stretches of a chart that can be clicked.
_ZONES = 100
_ONSET = Markup('<text class="onset" x="{:.2f}%" y="-4" text-anchor="{}">step {:,}</text>')
_RUN_KEY = Markup('<i style="border-top:2px {} var(--{})" aria-hidden="true"></i>')

StepRange = tuple[int, int]
#: The first and the last step of a stretch -> the address of its rollouts.
Link = Callable[[int, int], str] | None


def run_span(run: RunSummary) -> StepRange:
    """The step axis that the charts of a scan share."""
    return run.first_step or 0, run.last_step or 0


def drawable(curve: Curve | None) -> bool:
    return curve is not None and len(curve.steps) > 1


def smoothed(curve: Curve, side: bool = False) -> str:
    """What a legend adds for a series that is not drawn step by step."""
    width = Line(curve, points=SMOOTH_POINTS).width if side else Line(curve).width
    return ", smoothed" if width > 1 else ""


def run_strip(
    curve: Curve, role: str, onset: int | None, span: StepRange, link: Link = None
) -> Markup:
    """The reward or the truth, to be stacked above the behaviours."""
    return _chart([Line(curve, role)], Marks(onset), False, span, _STRIP_HEIGHT, link)


def strip(
    behaviour: Event | EarlyWarning | Standing, curve: Curve, span: StepRange, link: Link = None
) -> Markup:
    """A low chart of one behaviour, to be stacked under the reward."""
    return _chart([Line(curve)], _marks(behaviour), _is_share(behaviour), span, _STRIP_HEIGHT, link)


def series(event: Event, span: StepRange, link: Link = None) -> Markup:
    return _chart(event_lines(event), Marks.of(event), _is_share(event), span, _PANEL_HEIGHT, link)


def top_reward(event: Event, curve: Curve, span: StepRange, link: Link = None) -> Markup:
    """An event among the rollouts with the top reward, against all rollouts."""
    roles = ((curve, "top"), (event.series, "context"))
    lines = [Line(each, role, False, SMOOTH_POINTS) for each, role in roles if each]
    marks = Marks(event.onset_step, event.end_step)
    return _chart(lines, marks, _is_share(event), span, _PANEL_HEIGHT, link)


def curve_panel(curve: Curve, onset: int | None, link: Link = None) -> Markup:
    """A series in its own units, such as one that a finding rests on."""
    return _chart([Line(curve)], Marks(onset), False, None, _PANEL_HEIGHT - 30, link)


def chooser(
    curve: Curve,
    share: bool,
    span: StepRange,
    chosen: StepRange | None,
    link: Link,
    event: Event | None,
) -> Markup:
    """The chart above a list of rollouts, with the steps that are listed shaded."""
    marks = replace(Marks.of(event) if event else Marks(), chosen=chosen, warning=None, alert=None)
    line = Line(curve, "main" if share or event else "reward")
    return _chart([line], marks, share, span, _CHOOSER_HEIGHT, link)


def together(result: RunsResult, curves: Sequence[Curve | None], share: bool) -> Markup:
    """A curve for each run, on one pair of axes. Nothing if none has two steps."""
    if not (lines := list(run_lines(result, curves).values())):
        return Markup()
    chart = line_chart(lines, Marks(), share=share)
    return inline_svg(chart, _PANEL_HEIGHT - 30, "A line for each run, by training step")


def run_keys(result: RunsResult) -> list[Markup]:
    """A sample of each run's line."""
    return [_RUN_KEY.format(dash, colour) for colour, dash in run_styles(result)]


def by_side(sides: Sequence[Side], metric: Metric) -> Markup:
    """A metric's level and interval on each side. The sides are numbered from 1."""
    levels = {at: side.levels.get(metric.name) for at, side in enumerate(sides, 1)}
    known = {at: (e.value, e.ci) for at, e in levels.items() if e and e.value is not None}
    values = [value for value, _ in known.values()]
    ends = np.array([ci or (value, value) for value, ci in known.values()]).reshape(-1, 2)
    line = Line(Curve(metric.name, "dump", list(known), values), "context", band=False)
    chart = line_chart([line], Marks(), share=metric.kind == "rate", holding=ends.ravel())
    bars = [Trace([at, at], own, Pen("blue", 2)) for at, own in zip(known, ends, strict=True)]
    points = Trace(list(known), values, Pen("blue", 0, marker="o", marker_size=6))
    numbered = Axis(0.7, len(sides) + 0.3, {at: str(at) for at in levels})
    chart = Chart(numbered, chart.y, [*chart.traces, *bars, points])
    return inline_svg(chart, _PANEL_HEIGHT - 40, "The level on each side, with its interval")


def difference(metric: Metric, others: Sequence[Metric]) -> Markup:
    """A change and its interval, with zero in the middle. Rates share a scale."""
    peers = (
        [other for other in others if other.kind == "rate"] if metric.kind == "rate" else [metric]
    )
    reach = max(abs(end or 0) for peer in peers for end in (peer.delta, *(peer.ci or ())))
    clear = metric.change in ("up", "down")
    return _interval(metric.delta, metric.ci, [0], (-reach, reach), "blue" if clear else "muted")


def pay_reach(result: RegradeResult) -> float:
    """The widest pay of a regrading, so that all of it is drawn on one scale."""
    parts = [p for e in (*result.events, *result.now_favoured) for p in (e, e.blocked, e.rest) if p]
    pays = [each for part in parts for each in (part.was, part.now)]
    return max((abs(end) for each in pays for end in each.ci or [each.lift or 0.0]), default=1.0)


def pay(reward: RewardEvidence, reach: float, colour: str) -> Markup:
    return _interval(reward.lift, reward.ci, [0], (-reach, reach), colour)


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
    arrow = [
        Trace((event.before, event.after), (0, 0), Pen("blue", 2)),
        _point(event.before, "blue", "|", 9),
        _point(event.after, "blue", ">" if event.after > event.before else "<", 7),
    ]
    label = "An arrow from the level before to the level after"
    return _on_track(arrow, (min(ends), max(ends)), label)


def _point(value: float, colour: str, marker: Marker, size: int) -> Trace:
    return Trace([value], [0], Pen(colour, 0, marker=marker, marker_size=size))


def _on_track(traces: Sequence[Trace], limits: tuple[float, float], label: str) -> Markup:
    """One row: a faint line between the limits, at height 0, with traces over it."""
    margin = 0.04 * (limits[1] - limits[0]) or 1
    x, track = Axis(limits[0] - margin, limits[1] + margin), Trace(limits, (0, 0), Pen("rule"))
    return inline_svg(Chart(x, Axis(-1, 1), [track, *traces]), _ROW_HEIGHT, label)


def _is_share(behaviour: Event | EarlyWarning | Standing) -> bool:
    return not isinstance(behaviour, Event) or behaviour.kind == "feature"


def _marks(behaviour: Event | EarlyWarning | Standing) -> Marks:
    if isinstance(behaviour, Event):
        return Marks.of(behaviour)
    return Marks(warning=behaviour.step if isinstance(behaviour, EarlyWarning) else None)


def _chart(
    lines: list[Line], marks: Marks, share: bool, span: StepRange | None, height: int, link: Link
) -> Markup:
    first, last = step_span(lines, marks)
    if span:
        first, last = min(first, span[0]), max(last, span[1])
    rows = 2 if height < _PANEL_HEIGHT - 30 else 4
    chart = line_chart(lines, marks, share=share, span=(first, last), rows=rows)
    curve, write = lines[0].curve, percent if share else number
    label = (
        f"{one_line(curve.name, 80)}: {write(curve.values[0])} at step {curve.steps[0]}, "
        f"{write(curve.values[-1])} at step {curve.steps[-1]}"
    )
    over = list(_zones(curve, (first, last), write, link)) if link and first < last else []
    if marks.onset is not None and first < last:
        place = 100 * (marks.onset - first) / (last - first)
        over.append(_ONSET.format(place, "end" if place > 92 else "middle", marks.onset))
    return inline_svg(chart, height, label, over)


def _zones(
    curve: Curve, span: StepRange, write: Callable[[float], str], link: Callable[[int, int], str]
) -> Iterator[Markup]:
    """A link for each point, or for each few, that reaches halfway to its neighbours."""
    steps, width = curve.steps, math.ceil(len(curve.steps) / _ZONES)
    scale = 100 / (span[1] - span[0])
    for start in range(0, len(steps), width):
        end = min(start + width, len(steps))
        first, values = steps[start], curve.values[start:end]
        # A point of a long curve stands for every step up to the next point.
        last = steps[end] - 1 if end < len(steps) else max(span[1], steps[-1])
        left = (steps[start - 1] + first) / 2 if start else span[0]
        right = (steps[end - 1] + steps[end]) / 2 if end < len(steps) else span[1]
        named = f"step {first:,}" if first == last else f"steps {first:,}-{last:,}"
        title = f"{named}: {write(sum(values) / len(values))}"
        place = f'x="{(left - span[0]) * scale:.2f}%" width="{(right - left) * scale:.2f}%"'
        # `Markup.format` would take longer than all the rest of the chart.
        yield Markup(
            f'<a href="{escape(link(first, last))}" tabindex="-1"><rect {place} height="100%"/>'
            f"<title>{escape(title)}</title></a>"
        )


def _interval(
    value: float | None,
    ci: Interval | None,
    references: Sequence[float],
    limits: tuple[float, float],
    colour: str,
) -> Markup:
    if value is None:
        return Markup()
    traces = [Trace([at, at], (-1, 1), Pen("ink")) for at in references]
    if ci:
        traces.append(Trace(ci, (0, 0), Pen(colour, 2.5)))
    label = "The estimate and its interval, against a reference line"
    return _on_track([*traces, _point(value, colour, "o", 6)], limits, label)
