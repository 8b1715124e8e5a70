"""The numbers of a comparison: its sides, its metrics, and the prompts that were won and lost."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rolloutdiff.analysis.estimates import Estimate, with_interval
from rolloutdiff.numbers import amount, interval
from rolloutdiff.report import blocks as b
from rolloutdiff.report.pages import quotes
from rolloutdiff.report.pages.context import Context, more
from rolloutdiff.schema import Citation
from rolloutdiff.words import count, one_line, steps

if TYPE_CHECKING:
    from rolloutdiff.analysis.compare.results import CompareResult, Comparison, Metric, Side

_METRICS, _PROMPTS, _PROMPTS_IN_DETAIL = 20, 3, 5
#: Two lengths are the same if they differ by less than this share.
_SAME_LENGTH = 0.02


def level(value: float | None, metric: Metric) -> str:
    return amount(value, metric.kind == "rate", change=False)


def side_facts(side: Side) -> list[str]:
    facts = [count(side.rollouts, "rollout"), count(side.prompts, "prompt")]
    span = side.first_step or 0, side.last_step or 0
    return facts + [steps(*span)] * (side.first_step != side.last_step)


def sides_table(result: CompareResult) -> b.Table:
    """With three sides or more, it charts the metric that leads."""
    rows: list[list[b.Cell]] = [
        [b.Styled(f"{at}  {side.name}", "strong"), b.Styled(" · ".join(side_facts(side)), "quiet")]
        for at, side in enumerate(result.sides, 1)
    ]
    name = result.across.metric if result.across else None
    for metric in (each for each in result.comparisons[0].metrics if each.name == name):
        levels = [side.levels[metric.name] for side in result.sides]
        ends = [0.0, *(end or 0.0 for own in levels for end in (own.value, *(own.ci or ())))]
        for row, own in zip(rows, levels, strict=True):
            figure = with_interval(own, metric.kind == "rate", change=False)
            row[1:1] = [b.Bar(own.value or 0, (min(ends), max(ends)), own.ci), figure]
        return b.Table(rows, ["side", "", b.Styled(f"{name} (interval)"), ""], flexible=[0, 3])
    return b.Table(rows, flexible=[0, 1])


def varying(metrics: Sequence[Metric]) -> list[Metric]:
    """Those worth a row. Where the answer is the whole response, its length is not one."""
    lengths = [(each.a or 0, each.b or 0) for each in metrics if each.name == "length"]

    def repeats_length(metric: Metric) -> bool:
        pairs = (zip((metric.a or 0, metric.b or 0), each, strict=True) for each in lengths)
        return any(
            all(math.isclose(*ends, rel_tol=_SAME_LENGTH) for ends in both) for both in pairs
        )

    return [
        metric
        for metric in metrics
        if metric.delta != 0 or metric.won or metric.lost
        if metric.name != "answer_length" or not repeats_length(metric)
    ]


def _moved(metric: Metric) -> bool:
    return metric.change in ("up", "down")


def table(pair: Comparison) -> Iterator[b.Block]:
    every = varying(pair.metrics)
    kept = sorted(every, key=lambda metric: not _moved(metric))[:_METRICS]
    rows = [
        [
            b.Styled(one_line(text), "" if _moved(metric) else "quiet")
            for text in (
                metric.name + " (lower is better)" * metric.lower_is_better,
                f"{level(metric.a, metric)} → {level(metric.b, metric)}",
                interval(metric.ci, metric.kind == "rate"),
                metric.summary,
            )
        ]
        for metric in every
        if metric in kept
    ]
    if rows:
        yield b.Heading("Metrics", b.Styled(f"{pair.a} → {pair.b}"))
        yield b.Table(rows, ["", "level", "interval of the change", "change"], [1, 2], [0, 3])
    yield from more(len(every), len(kept), "metric")


def by_side(result: CompareResult) -> Iterator[b.Block]:
    """Each side's level of every metric that varies."""
    every = {each.name: each for pair in result.comparisons for each in varying(pair.metrics)}
    unknown = Estimate(None, None)
    rows: list[list[b.Cell]] = [
        [
            b.Styled(name),
            *(level(side.levels.get(name, unknown).value, metric) for side in result.sides),
        ]
        for name, metric in list(every.items())[:_METRICS]
    ]
    if rows:
        header = ["metric", *(f"side {at}" for at in range(1, len(result.sides) + 1))]
        yield from (b.Heading("Metrics by side"), b.Table(rows, header, range(1, len(header)), [0]))


def _scores(pair: Comparison) -> list[Metric]:
    """Those on which prompts were won or lost: the truth first, if there is one."""
    moved = [metric for metric in pair.metrics if metric.won_prompts or metric.lost_prompts]
    return sorted(moved, key=lambda metric: not pair.gap or metric.name != pair.gap.truth)


def _tally(metric: Metric) -> str:
    return f"{metric.won:,} won, {metric.lost:,} lost, of {metric.shared_prompts:,} shared"


def won_and_lost(pair: Comparison, context: Context) -> Iterator[b.Block]:
    for metric in _scores(pair)[:1]:
        rows: list[list[b.Cell]] = [
            [
                b.Styled(way, link=context.links.moves(metric, way, at)),
                f"{level(move.a, metric)} → {level(move.b, metric)}",
                b.Styled(move.rollout_b[:12], "quiet", context.links.rollout(move.rollout_b)),
                b.Styled(one_line(move.prompt, 160)),
            ]
            for way, moves in (("won", metric.won_prompts), ("lost", metric.lost_prompts))
            for at, move in enumerate(moves[:_PROMPTS], 1)
        ]
        yield b.Heading(b.Styled(f"Prompts by {metric.name}"), _tally(metric))
        yield b.Table(rows, numbers=[1], flexible=[3], cut=True)


def moved_prompts(pair: Comparison, context: Context) -> Iterator[b.Block]:
    """The largest moves of each score, which open to a rollout of each side."""
    for metric in _scores(pair)[: max(context.limits.full // 3, 1)]:
        body: list[b.Block] = []
        for way, moves in (("won", metric.won_prompts), ("lost", metric.lost_prompts)):
            for move in moves[:_PROMPTS_IN_DETAIL]:
                levels = level(move.a, metric), level(move.b, metric)
                cited = [
                    Citation(each, None, None, None, "")
                    for each in (move.rollout_a, move.rollout_b)
                ]
                labels = [
                    b.Styled(f"{side}: {own}")
                    for side, own in zip((pair.a, pair.b), levels, strict=True)
                ]
                name = b.Styled(f"{way}, {' → '.join(levels)}: {one_line(move.prompt, 120)}")
                both = [quotes.side_by_side(cited, labels, context)] if context.transcripts else []
                body.append(b.Fold(name, both))
            if moves and (address := context.links.moves(metric, way)):
                body.append(b.Paragraph(b.Styled(f"Read those {way}, one by one", link=address)))
        yield b.Fold([b.Styled(metric.name, "strong"), f": {_tally(metric)}"], body)
