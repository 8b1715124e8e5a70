"""Comparisons in plain words."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rolloutdiff import numbers
from rolloutdiff.analysis.estimates import with_interval
from rolloutdiff.numbers import Interval, number, percent
from rolloutdiff.report import story, wording
from rolloutdiff.words import count, listing

if TYPE_CHECKING:
    from rolloutdiff.analysis.compare.results import CompareResult, Comparison, Metric, Side
    from rolloutdiff.analysis.estimates import Estimate, Guard

#: The longest bar, in characters, and the metrics that get a chart.
_BAR, _CHARTED = 24, 4
#: Two sides whose names are together longer than this would crowd the story out of its sentence.
_NAMES = 40
_SAME_LENGTH = 0.02
_GRAVEST_FIRST = ("broken", "suspect", "changed", "cannot_tell", "steady")


def title(comparison: Comparison) -> str:
    return f"{comparison.b} against {comparison.a}"


def gravest(result: CompareResult) -> Comparison:
    """The last side against the first, unless another comparison has a graver status."""
    candidates = [overall_comparison(result), *result.comparisons]
    return min(candidates, key=lambda each: _GRAVEST_FIRST.index(each.status))


def status(result: CompareResult) -> str:
    return story.status_label(gravest(result).status)


def opening(result: CompareResult) -> str:
    """What follows the status: the first headline, or else the summary."""
    return _story(result) or _summary(result)


def after_opening(result: CompareResult) -> str | None:
    """The summary, if the opening is not that."""
    return _summary(result) if _story(result) else None


def _story(result: CompareResult) -> str | None:
    """None if the first headline is only that the reward moved, which the summary tells better."""
    pair = gravest(result)
    named = len(result.sides) > 2 or len(pair.a + pair.b) <= _NAMES
    told = story.headlines(pair.events)
    if not told or told[0].features[0].name == "reward":
        return None
    sides = f"from {pair.a} to {pair.b}"
    return story.changes(pair.events, sides if named else "from the first side to the second")


def _summary(result: CompareResult) -> str:
    return (result.across or overall_comparison(result)).summary


def across_rows(result: CompareResult) -> list[tuple[str, str, str]]:
    """For each side: its name, a bar for the metric that leads, and its level with the interval."""
    name = result.across.metric if result.across else None
    if name is None:
        return []
    kind = next(m.kind for m in result.comparisons[0].metrics if m.name == name)
    found = [side.levels[name] for side in result.sides]
    ends = [0.0, *(each.value or 0.0 for each in found)]
    low, span = min(ends), (max(ends) - min(ends)) or 1.0
    return [
        (
            side.name,
            "█" * round(_BAR * ((each.value or 0.0) - low) / span),
            level(each.value, kind)
            + (f" ({' to '.join(level(end, kind) for end in each.ci)})" if each.ci else ""),
        )
        for side, each in zip(result.sides, found, strict=True)
    ]


def charted(result: CompareResult) -> list[Metric]:
    """The metrics to draw across the sides: the one that leads, then those that moved."""
    metrics = [m for each in result.comparisons for m in each.metrics]
    lead = [m for m in metrics if result.across and m.name == result.across.metric]
    chosen = {
        m.name: m for m in (*lead, *(m for m in varying(metrics) if m.change in ("up", "down")))
    }
    return list(chosen.values())[:_CHARTED]


def overall_comparison(result: CompareResult) -> Comparison:
    """The last side against the first."""
    return [each for each in result.comparisons if each.a == result.sides[0].name][-1]


def criteria_sentence(result: CompareResult) -> str | None:
    """`Criteria: NOT SUPPORTED (2 supported and 1 not supported).`"""
    verdicts = [bar.verdict for comparison in result.comparisons for bar in comparison.criteria]
    if not verdicts:
        return None
    tally = [f"{verdicts.count(name)} {name.lower()}" for name in dict.fromkeys(verdicts)]
    return f"Criteria: {result.criteria_verdict} ({listing(tally)})."


def is_constant(metric: Metric) -> bool:
    return metric.delta == 0 and metric.won == metric.lost == 0


def varying(metrics: Sequence[Metric]) -> list[Metric]:
    """Those worth a row. Where the answer is the whole response, its length is not one."""
    lengths = [metric for metric in metrics if metric.name == "length"]
    return [
        metric
        for metric in metrics
        if not is_constant(metric)
        if metric.name != "answer_length" or not any(_is_same(metric, each) for each in lengths)
    ]


def _is_same(first: Metric, second: Metric) -> bool:
    levels = (first.a, second.a), (first.b, second.b)
    return all(math.isclose(one or 0, other or 0, rel_tol=_SAME_LENGTH) for one, other in levels)


def constant_sentence(metrics: Sequence[Metric]) -> str | None:
    """Names the metrics that did not move at all."""
    names = [metric.name for metric in metrics if is_constant(metric)]
    return f"Exactly the same: {listing(names, 8)}." if names else None


def level(value: float | None, kind: str) -> str:
    """A metric's level. `kind` is `rate` or `number`."""
    return numbers.amount(value, kind == "rate", change=False)


def change(value: float | None, kind: str) -> str:
    return numbers.amount(value, kind == "rate")


def interval(ci: Interval | None, kind: str = "number") -> str:
    return numbers.interval(ci, kind == "rate")


def estimate(figure: Estimate) -> str:
    return with_interval(figure)


def guard_sentence(guard: Guard) -> str:
    share = guard.change.value
    size = f" ({percent(abs(share))} {'worse' if share < 0 else 'better'})" if share else ""
    verdict = "much worse" if guard.verdict == "collapsed" else guard.verdict
    return f"Guard {guard.column}: {verdict}, {number(guard.a)} → {number(guard.b)}{size}."


def side_facts(side: Side) -> list[str]:
    """What a side holds, as short phrases to be set in a row."""
    facts = [f"{side.format} dump", count(side.rollouts, "rollout"), count(side.prompts, "prompt")]
    if side.first_step != side.last_step:
        facts.append(f"steps {side.first_step}-{side.last_step}")
    return facts


def overlap_sentence(side: Side) -> str | None:
    """How many of a side's prompts occur in training. None if that was not asked."""
    overlap = side.train_overlap
    if overlap is None:
        return None
    if not overlap.prompt_ids:
        return f"No prompt of {side.name} occurs in training."
    return (
        f"Of the {count(side.prompts, 'prompt')} of {side.name}, training has {overlap.exact:,} "
        f"exactly and {overlap.normalised:,} more after normalising."
    )


def warnings(result: CompareResult) -> list[str]:
    """What a reader must know before trusting the figures: overlap with training, skipped rows."""
    sentences = [overlap_sentence(side) for side in result.sides]
    sentences += [
        f"{side.name}: {skipped}"
        for side in result.sides
        if (skipped := wording.skipped_input_sentence(side))
    ]
    return [sentence for sentence in sentences if sentence]
