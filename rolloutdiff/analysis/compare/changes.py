"""Behaviours gained and lost between two sides: the screen, and then the events of `scan`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import polars as pl
from scipy import sparse

from rolloutdiff.analysis.compare.pairing import Pairs
from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.results import Event
from rolloutdiff.analysis.screen.families import Families
from rolloutdiff.analysis.screen.screening import Shifts, measure_moved
from rolloutdiff.analysis.tell.events import Events, build_events
from rolloutdiff.config import Config, Judging
from rolloutdiff.stats.arrays import Floats, Ints, unit_ranks
from rolloutdiff.stats.likelihood import is_practical
from rolloutdiff.stats.paired import Layout, PermutationTest, blocks_of
from rolloutdiff.store.run import Run


def can_judge(pairs: Pairs, config: Config) -> bool:
    """Whether there are enough prompts for any difference at all to pass the screen."""
    smaller = pairs.shared + min(pairs.only_a, pairs.only_b)
    attainable = Layout.of(pairs.prompt, pairs.on_b).smallest_p() <= config.screen.level
    return smaller >= config.compare.min_prompts and attainable


def find_changes(run: Run, pairs: Pairs, config: Config, judging: Judging) -> Events:
    context = Context.of_sides(with_paired_prompts(run, pairs), config, judging)
    context = context.with_run(Families.find(context).run)
    found = build_events(context, screen_sides(context, pairs))
    if pairs.other_system > pairs.shared / 2:
        return replace(found, events=[_in_doubt(event) for event in found.events])
    return found


def screen_sides(context: Context, pairs: Pairs) -> Shifts:
    """The features and measures that differ surely, and by a practical size."""
    index, settings = context.run.index, context.config.screen
    layout = Layout.of(pairs.prompt, pairs.on_b)
    sizes = np.diff(index.indptr)
    level_a, level_b = _levels(context, layout, sizes)
    # Whether a feature could reach a practical size at all does not depend on the arrangement.
    prompts_a, prompts_b = layout.shared + layout.only_a, layout.shared + layout.only_b
    total = level_a * prompts_a + level_b * prompts_b
    least = min(settings.min_rare_change, settings.min_change) * min(prompts_a, prompts_b)
    features = np.flatnonzero((total >= least - 1e-6) & (total <= layout.units - least + 1e-6))

    measures = context.measures
    ranks = sparse.csr_array(np.array([unit_ranks(values) for values in measures.values()]))

    def values(tested: Ints) -> sparse.csr_array:
        is_feature = tested < len(features)
        parts = (
            index.matrix(features[tested[is_feature]]),
            ranks[tested[~is_feature] - len(features)],
        )
        return sparse.vstack(parts, format="csr")[
            np.argsort(np.argsort(~is_feature, kind="stable"))
        ]

    test = PermutationTest(layout, settings.permutations, settings.seed)
    p_value = test.p_values(values, np.r_[sizes[features], np.diff(ranks.indptr)])
    practical = np.r_[
        is_practical(level_b[features], level_a[features], settings),
        [measure_moved(context, name, pairs.on_b) for name in measures],
    ]
    names = [*(index.names[feature] for feature in features), *measures]
    kept = np.flatnonzero(practical & (p_value <= settings.level))
    return Shifts.between_sides([names[at] for at in kept], p_value[kept])


def _levels(context: Context, layout: Layout, sizes: Ints) -> tuple[Floats, Floats]:
    """Each feature's prevalence on the two sides, each prompt counting once."""
    sides = np.column_stack([~layout.on_b, layout.on_b])
    weights = layout.averaging(np.ones(len(layout.unit), bool)) @ (sides / sides.sum(axis=0))
    levels = np.zeros((len(sizes), 2))
    for block in blocks_of(np.arange(len(sizes)), sizes):
        levels[block] = context.run.index.matrix(block) @ weights
    return levels[:, 0], levels[:, 1]


def with_paired_prompts(run: Run, pairs: Pairs) -> Run:
    """The run, with an id that is equal exactly where two prompts were paired."""
    prompt = pl.Series("paired", pairs.prompt)
    table = run.table.with_columns(prompt).with_columns(
        prompt_id=pl.col("prompt_id").last().over("paired"),
        owner=pl.col("side").max().over("paired"),
    )
    clash = pl.col("paired").n_unique().over("prompt_id") > 1
    marked = pl.when(clash).then(pl.format("{} (side {})", "prompt_id", pl.col("owner") + 1))
    table = table.with_columns(prompt_id=marked.otherwise("prompt_id"))
    return replace(run, table=table.drop("paired", "owner"))


def _in_doubt(event: Event) -> Event:
    """Another system prompt could be the cause. It stays listed: that may be the experiment."""
    mix = replace(event.prompt_mix, verdict="confounded", reason="prompts_changed")
    return replace(event, prompt_mix=mix)
