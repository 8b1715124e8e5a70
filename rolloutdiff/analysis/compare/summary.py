"""A comparison in a sentence or two. What could not be judged never reads as unchanged."""

from __future__ import annotations

from collections.abc import Sequence

from rolloutdiff.analysis.compare.results import Comparison, Metric
from rolloutdiff.numbers import amount
from rolloutdiff.words import count

IDENTICAL = "The sides are identical: they hold the same completions for the same prompts."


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


def _headline(metrics: Sequence[Metric], leading: Sequence[str]) -> Metric | None:
    judged = {metric.name: metric for metric in metrics if metric.ci}
    rates = [m for m in judged.values() if m.kind == "rate" and m.name != "truncated"]
    rates.sort(key=lambda metric: -abs(metric.delta or 0))
    names = [*leading, "reward", *(metric.name for metric in rates)]
    return next((judged[name] for name in names if name in judged), None)


def _behaviours(comparison: Comparison) -> str:
    if comparison.identical:
        return IDENTICAL
    if not comparison.judged:
        return comparison.verdict.doubt or ""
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
