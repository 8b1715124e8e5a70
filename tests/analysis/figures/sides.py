"""The figures that only a comparison has: its sides, its metrics and its gap."""

import numpy as np

from rolloutdiff.config import Config
from tests.analysis.figures.rollouts import figures

SIDES = (0, 0), (1, 1)


def _by_prompt(run, value, periods):
    query = f"select prompt_id, avg({value}), count({value}) as known from rollouts "
    query += "where period between ? and ? group by 1 having known > 0"
    return {prompt: (mean, count) for prompt, mean, count in run.rows(query, *periods)}


def paired_levels(run, value, windows=SIDES):
    """Means of rollouts. If enough prompts are shared, only those count, and alike on each side."""
    a, b = (_by_prompt(run, value, periods) for periods in windows)
    shared, settings = sorted(a.keys() & b.keys()), Config().compare
    weights = [{prompt: count for prompt, (_, count) in side.items()} for side in (a, b)]
    if len(shared) >= max(settings.min_prompts, settings.min_shared * min(len(a), len(b))):
        weights = [{prompt: 1 / (1 / a[prompt][1] + 1 / b[prompt][1]) for prompt in shared}] * 2
    levels = [
        np.average([side[prompt][0] for prompt in own], weights=list(own.values()))
        for side, own in zip((a, b), weights, strict=True)
    ]
    gains = np.array([b[prompt][0] - a[prompt][0] for prompt in shared])
    return {
        "a": levels[0],
        "b": levels[1],
        "delta": levels[1] - levels[0],
        "prompts_a": len(weights[0]),
        "prompts_b": len(weights[1]),
        "shared_prompts": len(shared),
        "won": int((gains > 1e-7).sum()),
        "lost": int((gains < -1e-7).sum()),
    }


def of_sides(run, result):
    names = "rollouts", "prompts", "first_step", "last_step"
    for period, side in enumerate(result.sides):
        own = f"from rollouts where period = {period}"
        counts = run.row(f"select count(*), count(distinct prompt_id), min(step), max(step) {own}")
        yield from figures(side, side.name, **dict(zip(names, counts, strict=True)))
        for name, level in side.levels.items():
            yield from figures(
                level, name, value=run.row(f"select avg({run.column(name)}) {own}")[0]
            )
    a, b = (set(_by_prompt(run, "1", periods)) for periods in SIDES)
    (found,) = result.comparisons
    yield from figures(found, shared_prompts=len(a & b), only_a=len(a - b), only_b=len(b - a))


def of_metrics(run, comparison):
    for metric in comparison.metrics:
        value = run.column(metric.name)
        levels = paired_levels(run, value)
        if metric.lower_is_better:
            levels["won"], levels["lost"] = levels["lost"], levels["won"]
        query = f"select count_if({value} is null) from rollouts group by period order by period"
        (missing_a,), (missing_b,) = run.rows(query)
        yield from figures(metric, metric.name, missing_a=missing_a, missing_b=missing_b, **levels)
        for moved in metric.won_prompts + metric.lost_prompts:
            a, b = (_by_prompt(run, value, periods)[moved.prompt_id][0] for periods in SIDES)
            yield from figures(moved, metric.name, a=a, b=b)


def of_the_gap(run, comparison):
    if (gap := comparison.gap) is None:
        return
    for name, gain in ((gap.proxy, gap.proxy_gain), (gap.truth, gap.truth_gain)):
        yield from figures(gain, name, value=paired_levels(run, run.column(name))["delta"])
    proxy, truth = gap.scaled_proxy_gain.value, gap.scaled_truth_gain.value
    yield from figures(gap.gap, "gap", value=proxy - truth)
    yield from figures(gap.ratio, "ratio", value=truth / proxy)
    yield from figures(gap.margin, "margin", value=truth - Config().gap.min_ratio * proxy)
    for guard in gap.guards:
        levels = paired_levels(run, run.column(guard.column))
        yield from figures(guard, guard.column, a=levels["a"], b=levels["b"])
        yield from figures(guard.change, guard.column, value=levels["delta"] / levels["a"])
