"""Whom a rollout is compared with: its siblings or, if it has none, the others of its step."""

from __future__ import annotations

from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse

from rolloutdiff.analysis.core.prompt_words import prompt_words
from rolloutdiff.stats.advantage import Association, Outcome, associate
from rolloutdiff.stats.arrays import Bools, Ints
from rolloutdiff.stats.groups import Groups
from rolloutdiff.stats.within_steps import WithinSteps, indicators
from rolloutdiff.store.run import Run

#: Siblings are used if this share of the rollouts have one.
MIN_WITH_SIBLINGS = 0.2
#: Each prompt has an effect of its own if this share of the groups have a prompt that recurs.
MIN_RECURRING = 0.75
#: Otherwise words of the prompts are the covariates: this many at most, and one per this many
#: prompts.
MAX_WORDS, PROMPTS_A_WORD = 300, 8


class Peers:
    def __init__(self, run: Run, groups: Groups, environment: Ints | None) -> None:
        self.run, self.groups, self.environment = run, groups, environment
        with_siblings = groups.size[groups.size > 1].sum() / len(groups.of_rollout)
        self.kind: Literal["siblings", "same_step"] = (
            "siblings" if with_siblings >= MIN_WITH_SIBLINGS else "same_step"
        )
        self._fits: dict[bytes, WithinSteps] = {}

    def compare(
        self, mask: Bools, outcome: Outcome, steps: tuple[int, int] | None = None
    ) -> Association:
        """Carriers against their peers. Only siblings can be limited to some `steps`."""
        groups = self.groups
        if self.kind == "same_step" and outcome.known.any():
            return self._within_steps(outcome.known).associate(mask, outcome)
        cells = groups.cells_of(mask)
        step = groups.step[cells.group]
        used = None if steps is None else (step >= steps[0]) & (step < steps[1])
        return associate(cells, groups, outcome, used)

    def _within_steps(self, known: Bools) -> WithinSteps:
        key = np.packbits(known).tobytes()
        if key not in self._fits:
            stratum = self.groups.step
            if self.environment is not None:
                stratum = stratum * (self.environment.max() + 1) + self.environment
            self._fits[key] = WithinSteps(self.groups, known, stratum, self._traits)
        return self._fits[key]

    @cached_property
    def _traits(self) -> sparse.csr_array:
        """For each group, what is known of its prompt."""
        groups = self.groups
        if np.mean(np.bincount(groups.prompt)[groups.prompt] > 1) >= MIN_RECURRING:
            return indicators(groups.prompt)
        words = prompt_words(self.run, groups.first_of_each_prompt())
        counts, prompts = words.sum(axis=0), groups.prompts
        varied = np.flatnonzero((counts >= 2) & (counts <= prompts - 2))
        # The words that split the prompts most evenly come first.
        ranked = varied[np.argsort(np.abs(counts[varied] - prompts / 2), kind="stable")]
        return words[:, ranked[: min(MAX_WORDS, prompts // PROMPTS_A_WORD)]][groups.prompt]
