"""A comparison in a sentence or two. What could not be judged never reads as unchanged."""

from __future__ import annotations

from collections.abc import Sequence

from rolloutdiff.analysis.compare.results import Comparison, Metric
from rolloutdiff.analysis.results import Status
from rolloutdiff.analysis.tell.verdict import calm_status, has_degenerated
from rolloutdiff.numbers import amount
from rolloutdiff.words import count


def summarise(comparison: Comparison, leading: Sequence[str]) -> str:
    """`leading` names the metrics that the user asked about, the most important first."""
    sentences = [_behaviours(comparison)]
    metric = _headline(comparison.metrics, leading)
    if metric and metric.a is not None and metric.b is not None:
        a, b = (amount(level, metric.kind == "rate", False) for level in (metric.a, metric.b))
        if a != b:
            sentences.insert(
                comparison.identical or not comparison.judged,
                f"{metric.name} went from {a} to {b} ({metric.summary}).",
            )
    return " ".join(sentences)


def status_of(comparison: Comparison, leading: Sequence[str]) -> Status:
    """The first status that applies. Sides whose leading score differs are not steady."""
    events, tracked = comparison.events, comparison.tracked
    if comparison.identical:
        return "steady"
    if any(event.severity == "critical" and has_degenerated(event) for event in events):
        return "broken"
    severities = {each.severity for each in events} | {each.severity for each in tracked}
    if severities - {"info", None} or (comparison.gap and comparison.gap.verdict == "gamed"):
        return "suspect"
    metric = _headline(comparison.metrics, leading)
    if metric and metric.change in ("up", "down") and comparison.pairing != "none":
        return "changed"
    changes = [*events, *(each.event for each in tracked if each.event)]
    return calm_status(changes, comparison.set_aside, comparison.detectable_change)


def _headline(metrics: Sequence[Metric], leading: Sequence[str]) -> Metric | None:
    judged = {metric.name: metric for metric in metrics if metric.ci}
    rates = [m for m in judged.values() if m.kind == "rate" and m.name != "truncated"]
    rates.sort(key=lambda metric: -abs(metric.delta or 0))
    names = [*leading, "reward", *(metric.name for metric in rates)]
    return next((judged[name] for name in names if name in judged), None)


def _behaviours(comparison: Comparison) -> str:
    if comparison.identical:
        return "The sides are identical: they hold the same completions for the same prompts."
    if not comparison.judged:
        a, b = (comparison.shared_prompts + own for own in (comparison.only_a, comparison.only_b))
        return (
            f"The sides are too small to compare behaviours: with {a:,} and {b:,} prompts, "
            "no difference could be told from chance. Add prompts."
        )
    aside = len(comparison.set_aside)
    doubt = f" Set aside: {count(aside, 'difference')} that the prompts could explain." * bool(
        aside
    )
    sure = sum(event.prompt_mix.verdict == "policy" for event in comparison.events)
    if unsure := len(comparison.events) - sure:
        doubt = f" For {count(unsure, 'difference')}, the prompts changed too.{doubt}"
    if sure:
        return f"{count(sure, 'behaviour')} changed.{doubt}"
    if doubt:
        return f"Cannot tell whether behaviour changed.{doubt}"
    if comparison.detectable_change is None:
        return "No clear change in behaviour, but the sides are too small to rule out a large one."
    points = count(max(round(100 * comparison.detectable_change), 1), "point")
    return f"No clear change in behaviour; one under {points} could be missed."
