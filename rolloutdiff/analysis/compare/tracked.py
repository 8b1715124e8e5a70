"""Tracked behaviours between two sides."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rolloutdiff.analysis.compare.changes import can_judge, with_paired_prompts
from rolloutdiff.analysis.compare.pairing import Pairs
from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.results import Tracked
from rolloutdiff.analysis.tracked import assess, for_one_test, known_part, unknown
from rolloutdiff.config import Config, Judging
from rolloutdiff.features.tracked.marks import Marks
from rolloutdiff.stats.paired import Layout, PermutationTest
from rolloutdiff.store.run import Run


def compare_all(
    run: Run, pairs: Pairs, marks: Sequence[Marks], config: Config, judging: Judging
) -> list[Tracked]:
    """`marks` have one value for each row of the pooled `run`."""
    paired = with_paired_prompts(run, pairs) if marks else run
    return [_compare(paired, pairs, each, for_one_test(config), judging) for each in marks]


def _compare(run: Run, pairs: Pairs, marks: Marks, config: Config, judging: Judging) -> Tracked:
    on_b = pairs.on_b[marks.known]
    if on_b.all() or not on_b.any():
        return unknown(marks)
    context = Context.of_sides(known_part(run, marks), config, judging)
    prompt = np.unique(pairs.prompt[marks.known], return_inverse=True)[1]
    layout = Layout.of(prompt, on_b)
    if not can_judge(Pairs(prompt, on_b, layout.shared, layout.only_a, layout.only_b), config):
        return assess(context, marks)
    index = context.run.index
    test = PermutationTest(layout, config.screen.permutations, config.screen.seed)
    (p_value,) = test.p_values(index.matrix, np.diff(index.indptr))
    return assess(context, marks, (p_value, (1, 2)))
