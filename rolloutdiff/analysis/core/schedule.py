"""Whether prompts are drawn alike at every step, judged from the prompts alone.

The policy has no say in its prompts, so their words are a negative control: if they change over
time, a change in the completions may be their doing.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rolloutdiff.analysis.core.environments import Environments
from rolloutdiff.analysis.core.prompt_words import prompt_words
from rolloutdiff.stats.arrays import Bools, Ints, run_starts
from rolloutdiff.stats.groups import Groups
from rolloutdiff.stats.sequential import first_imbalance
from rolloutdiff.store.run import Run

#: This many prompts of a step are read.
MAX_PROMPTS_A_STEP = 64
#: Of V words, one is unevenly spread over the steps if its z² exceeds 2 ln V plus this. That is
#: less than the margin of live alerts, so that ordered prompts are found before they cause one.
MARGIN = 12.0


@dataclass(frozen=True)
class Schedule:
    """The first step, from 0, by which the prompts were surely in some order: the number of steps
    if they never were. Nothing here looks ahead."""

    ordered_from: int
    #: The same within each environment.
    by_environment: Ints


def read_schedule(run: Run, groups: Groups, environments: Environments | None) -> Schedule:
    place = np.arange(groups.count) - run_starts(groups.step)[groups.step]
    read = (place < MAX_PROMPTS_A_STEP) & ~groups.repeats[groups.step]
    prompts, position = np.unique(groups.prompt[read], return_inverse=True)
    words = prompt_words(run, groups.first_of_each_prompt()[prompts])[position]
    step = groups.step[read]

    def ordered_from(words: sparse.csr_array, among: Bools, margin: float) -> int:
        found = first_imbalance(words[np.flatnonzero(among)], step[among], margin)
        return groups.steps if found is None else found

    everywhere = np.ones(len(step), bool)
    if environments is None:
        return Schedule(ordered_from(words, everywhere, MARGIN), np.zeros(0, int))
    own, count = environments.of_group[read], len(environments.values)
    names = sparse.csr_array((np.ones(len(own)), (np.arange(len(own)), own)))
    return Schedule(
        ordered_from(sparse.hstack([words, names], format="csr"), everywhere, MARGIN),
        np.array([ordered_from(words, own == at, MARGIN) for at in range(count)]),
    )
