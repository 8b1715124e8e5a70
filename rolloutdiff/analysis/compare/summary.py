"""A comparison in a sentence or two. What could not be judged never reads as unchanged."""

from __future__ import annotations

from collections.abc import Sequence

from rolloutdiff.analysis.compare.results import Comparison, Metric
from rolloutdiff.numbers import amount

IDENTICAL = "The sides are identical: they hold the same completions for the same prompts."


def summarise(comparison: Comparison, leading: Sequence[str]) -> str:
    """The verdict's reason, and then the metric that leads. `leading` names those that the user
    asked about, the most important first."""
    if comparison.identical and IDENTICAL not in (reason := comparison.verdict.reason):
        return f"{reason} {IDENTICAL}"
    sentences, metric = [comparison.verdict.reason], _headline(comparison.metrics, leading)
    if metric and metric.a is not None and metric.b is not None:
        a, b = (amount(level, metric.kind == "rate", False) for level in (metric.a, metric.b))
        name = "The reward" if metric.name == "reward" else metric.name
        sentences += [f"{name} went from {a} to {b} ({metric.summary})."] * (a != b)
    return " ".join(sentences)


def _headline(metrics: Sequence[Metric], leading: Sequence[str]) -> Metric | None:
    judged = {metric.name: metric for metric in metrics if metric.ci}
    rates = [m for m in judged.values() if m.kind == "rate" and m.name != "truncated"]
    rates.sort(key=lambda metric: -abs(metric.delta or 0))
    names = [*leading, "reward", *(metric.name for metric in rates)]
    return next((judged[name] for name in names if name in judged), None)
