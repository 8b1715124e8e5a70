"""A score in two sets of rollouts, as one mean for each prompt, with resampled intervals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rolloutdiff.analysis.estimates import Estimate
from rolloutdiff.config import Config
from rolloutdiff.features.registry import TEXT_MEASURES
from rolloutdiff.stats.arrays import Floats, Ints, figure
from rolloutdiff.stats.bootstrap import Bootstrap, Draws, Means


@dataclass(frozen=True)
class Column:
    """A metric on all sides. Each may keep it under another prefix, or not at all."""

    name: str
    #: For each side, a value for each rollout, with NaN where there is none.
    values: list[Floats]
    is_component: bool = False
    #: One value for a whole file or step. It is no sample of rollouts, and gets no interval.
    is_summary: bool = False

    @property
    def is_score(self) -> bool:
        """Whether it looks like a grade: the reward, a part of it, or a column from 0 to 1."""
        is_share = not any(np.any((side < 0) | (side > 1)) for side in self.values)
        graded = is_share and self.name not in TEXT_MEASURES
        return graded or self.is_component or self.name == "reward"

    @property
    def is_rate(self) -> bool:
        if self.name in TEXT_MEASURES:
            return False
        return all(np.all((side == 0) | (side == 1) | np.isnan(side)) for side in self.values)


def direction(change: Estimate) -> Literal["up", "down", "indistinguishable", "unknown"]:
    if change.ci is None:
        return "unknown"
    return "up" if change.ci[0] > 0 else "down" if change.ci[1] < 0 else "indistinguishable"


def estimate(draws: Draws, confidence: float) -> Estimate:
    value = draws.value if abs(draws.value) > 1e-12 else 0.0
    low, high = map(figure, draws.interval(confidence))
    return Estimate(value, (min(low, value), max(high, value)))


def new_bootstrap(prompts: int, config: Config) -> Bootstrap:
    settings = config.compare
    return Bootstrap(prompts, settings.resamples, settings.confidence, config.screen.seed)


@dataclass(frozen=True)
class Contrast:
    """One column on two sides."""

    name: str
    is_rate: bool
    #: For each side, a value for each rollout.
    rollouts: tuple[Floats, Floats]
    a: Means
    b: Means
    #: Whether prompts that have a value on only one side were left out.
    shared_only: bool
    #: `b - a`; None if either side has too few prompts.
    change: Draws | None
    is_summary: bool = False

    def delta(self, confidence: float) -> Estimate:
        if self.change is not None:
            return estimate(self.change, confidence)
        a, b = self.a.level, self.b.level
        return Estimate(None if a is None or b is None else b - a, None)


class Scorer:
    """Contrasts two sets of rollouts, resampling the same prompts for every column."""

    def __init__(self, prompt_a: Ints, prompt_b: Ints, config: Config) -> None:
        """Prompts are numbered from 0 over both sets."""
        self.prompt = (prompt_a, prompt_b)
        self.prompts = int(max(prompt_a.max(), prompt_b.max())) + 1
        self.config = config
        self.bootstrap = new_bootstrap(self.prompts, config)

    def contrast(self, column: Column, a: int, b: int) -> Contrast:
        """If the sides share enough prompts, only those count, so the mix has no effect."""
        settings = self.config.compare
        rollouts = (column.values[a], column.values[b])
        first, second = self.means(rollouts)
        smaller, shared = min(first.count, second.count), first.paired_with(second).count
        shared_only = shared >= max(settings.min_prompts, settings.min_shared * smaller)
        if shared_only:
            first, second = first.paired_with(second), second.paired_with(first)
        change = None
        if smaller >= settings.min_prompts and not column.is_summary:
            change = self.bootstrap.difference(first, second, column.name)
        return Contrast(
            column.name,
            column.is_rate,
            rollouts,
            first,
            second,
            shared_only,
            change,
            column.is_summary,
        )

    def means(self, rollouts: Sequence[Floats]) -> list[Means]:
        return [
            Means.of(values, prompt, self.prompts)
            for values, prompt in zip(rollouts, self.prompt, strict=True)
        ]
