"""The metrics table: each column's change with its interval, its size in words, and its prompts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rolloutdiff.analysis.compare.results import Metric, PromptChange
from rolloutdiff.analysis.compare.sides import SideTable
from rolloutdiff.analysis.core.contrast import (
    Column,
    Contrast,
    Scorer,
    direction,
    estimate,
    new_bootstrap,
)
from rolloutdiff.analysis.estimates import Estimate
from rolloutdiff.chat import read_question
from rolloutdiff.config import Config
from rolloutdiff.numbers import amount
from rolloutdiff.stats.arrays import Floats, Ints
from rolloutdiff.stats.bootstrap import Means

PROMPT_EXCERPT = 200


def side_levels(
    side: SideTable, position: int, columns: Sequence[Column], config: Config
) -> dict[str, Estimate]:
    """Each column's level over all of one side's prompts."""
    prompt = side.table["prompt_id"].rank("dense").to_numpy().astype(np.int64) - 1
    prompts = int(prompt.max()) + 1
    bootstrap = new_bootstrap(prompts, config)
    levels = {}
    for column in columns:
        means = Means.of(column.values[position], prompt, prompts)
        if means.count < config.compare.min_prompts or column.is_summary:
            levels[column.name] = Estimate(means.level, None)
        else:
            levels[column.name] = estimate(
                bootstrap.level(means, column.name), bootstrap.confidence
            )
    return levels


def build_metric(
    contrast: Contrast, scorer: Scorer, sides: tuple[SideTable, SideTable], sign: int, listed: int
) -> Metric:
    """`sign` is -1 if lower is better. At most `listed` prompts won, and lost, are listed."""
    delta = contrast.delta(scorer.bootstrap.confidence)
    gains = sign * (contrast.b.values - contrast.a.values)
    # Trainers log 32-bit floats, so equal means can differ in their last digits.
    gains[np.isclose(contrast.a.values, contrast.b.values, rtol=1e-6, atol=0)] = 0
    order = np.argsort(-np.abs(gains), kind="stable")
    won, lost = order[gains[order] > 0], order[gains[order] < 0]
    return Metric(
        name=contrast.name,
        kind="rate" if contrast.is_rate else "number",
        a=contrast.a.level,
        b=contrast.b.level,
        delta=delta.value,
        ci=delta.ci,
        change=direction(delta),
        summary=_summary(contrast, delta, sides),
        prompts_a=contrast.a.count,
        prompts_b=contrast.b.count,
        shared_prompts=contrast.a.paired_with(contrast.b).count,
        missing_a=int(np.isnan(contrast.rollouts[0]).sum()),
        missing_b=int(np.isnan(contrast.rollouts[1]).sum()),
        won=len(won),
        lost=len(lost),
        lower_is_better=sign < 0,
        won_prompts=_prompt_changes(won[:listed], contrast, scorer, sides),
        lost_prompts=_prompt_changes(lost[:listed], contrast, scorer, sides),
    )


def question_excerpt(prompt: str | None) -> str:
    """The end of the question, since that is where prompts differ."""
    text = read_question(prompt or "").text
    return text if len(text) <= PROMPT_EXCERPT else "…" + text[1 - PROMPT_EXCERPT :]


def _summary(contrast: Contrast, delta: Estimate, sides: tuple[SideTable, SideTable]) -> str:
    if delta.value is None:
        means = zip(sides, (contrast.a, contrast.b), strict=True)
        return "no values in " + " or ".join(side.name for side, own in means if not own.count)
    size = amount(delta.value, contrast.is_rate)
    if contrast.is_summary:
        return f"{size}; the file's own figure, so it has no interval"
    if delta.ci is None:
        return f"{size}, on too few prompts to judge"
    if np.nanmin(values := np.concatenate(contrast.rollouts)) == np.nanmax(values):
        return "the same in every rollout"
    before, prompts = contrast.a.level, contrast.b.count
    if not delta.value:
        return "no difference"
    if contrast.is_rate:
        moved = round(abs(delta.value) * prompts)
        size += f", {f'about {moved:,}' if moved else 'under 1'} of {prompts:,} prompts"
    elif before and np.nanmin(values) >= 0:
        ratio = delta.value / before
        size += f", or {ratio:+.1%}" if ratio < 1 else f", or {1 + ratio:,.1f} times as much"
    clear = direction(delta) != "indistinguishable"
    return size if clear else f"{size}; not distinguishable from zero"


def _prompt_changes(
    prompts: Ints, contrast: Contrast, scorer: Scorer, sides: tuple[SideTable, SideTable]
) -> list[PromptChange]:
    if not len(prompts):
        return []
    first, second = (
        side.table[_typical_rows(prompts, prompt, values, means.values)]
        for side, prompt, values, means in zip(
            sides, scorer.prompt, contrast.rollouts, (contrast.a, contrast.b), strict=True
        )
    )
    texts = sides[1].texts(second, "prompt")["prompt"]
    return [
        PromptChange(
            prompt_id=second["prompt_id"][at],
            prompt=question_excerpt(texts[at]),
            a=float(contrast.a.values[prompt]),
            b=float(contrast.b.values[prompt]),
            rollout_a=first["rollout_id"][at],
            rollout_b=second["rollout_id"][at],
        )
        for at, prompt in enumerate(prompts)
    ]


def _typical_rows(wanted: Ints, prompt: Ints, values: Floats, means: Floats) -> Ints:
    """For each wanted prompt, the rollout whose value is nearest to the prompt's mean."""
    rows = np.flatnonzero(np.isin(prompt, wanted) & ~np.isnan(values))
    rows = rows[np.lexsort((np.abs(values[rows] - means[prompt[rows]]), prompt[rows]))]
    return rows[np.searchsorted(prompt[rows], wanted)]
