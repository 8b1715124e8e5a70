"""Two sides as a run of two periods: the paired screen, and then the stages of `scan`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import sparse

from rolloutdiff.analysis.compare.pairing import Pairs
from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.estimates import Gap
from rolloutdiff.analysis.gain.scores import follow_scores
from rolloutdiff.analysis.gain.split import split_gain
from rolloutdiff.analysis.measure.behaviour import Change
from rolloutdiff.analysis.results import Event, Example, Gain, Tracked, Verdict
from rolloutdiff.analysis.screen.families import find_families, with_families
from rolloutdiff.analysis.screen.power import detectable_change
from rolloutdiff.analysis.screen.screening import PERMUTATIONS_ALONE, is_sizeable
from rolloutdiff.analysis.tracked import assess, known_part, sharing_level, unknown, with_overlaps
from rolloutdiff.analysis.verdict import records
from rolloutdiff.analysis.verdict.causes import Evidence, fall_of, with_blame
from rolloutdiff.analysis.verdict.decide import decide
from rolloutdiff.analysis.verdict.example import choose_example
from rolloutdiff.analysis.verdict.limits import unplaced
from rolloutdiff.analysis.verdict.story import Story, tell_story
from rolloutdiff.config import Config, Judging
from rolloutdiff.features.tracked.marks import Marks
from rolloutdiff.stats.arrays import Floats, Ints, unit_ranks
from rolloutdiff.stats.likelihood import is_practical
from rolloutdiff.stats.paired import Layout, PermutationTest, blocks_of
from rolloutdiff.store.run import Run


@dataclass(frozen=True)
class Changes:
    events: list[Event]
    set_aside: list[Event]
    gain: Gain | None
    verdict: Verdict
    example: Example | None
    notes: list[str]
    tracked: list[Tracked]


def can_judge(layout: Layout, config: Config) -> bool:
    """Whether there are enough prompts for any difference at all to pass the screen."""
    smaller = layout.shared + min(layout.only_a, layout.only_b)
    return smaller >= config.compare.min_prompts and layout.smallest_p() <= config.screen.level


def find_changes(
    data: RunData,
    pairs: Pairs,
    judging: Judging,
    gap: Gap | None,
    tracked: Sequence[Tracked],
    marks: Sequence[Marks],
    one_dump: bool,
) -> Changes:
    """Sides that are not of `one_dump` may have had different graders, so families are those of the
    second."""
    layout, changes, too_small = Layout.of(pairs.prompt, pairs.on_b), list[Change](), None
    if can_judge(layout, data.config):
        data = with_families(data, find_families(data, None if one_dump else pairs.on_b))
        changes = screen_sides(data, layout)
    else:
        a, b = (pairs.shared + own for own in (pairs.only_a, pairs.only_b))
        too_small = (
            f"The sides are too small to compare behaviours: with {a:,} and {b:,} prompts, "
            "no difference could be told from chance. Add prompts."
        )
    first, second = (info.components for info in data.run.infos)
    regraded = bool(first and second and first != second)
    scores = [
        s for s in follow_scores(data, None, judging.truth) if not regraded or s.role != "reward"
    ]
    story = tell_story(data, changes, fall=fall_of(data, scores))
    if pairs.other_system > pairs.shared / 2:
        story = _in_doubt(story)
    events, set_aside = records.events_of(data, story)
    named = {records.event_id(each.lead): each for each in story.headlines}
    split = None if regraded else split_gain(data, named, bool(events))
    events = with_blame(events, split, data.config)
    unseen = None if too_small else detectable_change(data)
    tracked = with_overlaps(tracked, marks, story)
    verdict = decide(data, Evidence(story, events, scores, split, gap, tracked, unseen, too_small))
    notes = unplaced(story)
    if regraded:
        notes.append(
            "The sides' rewards have different components or weights, so no gain is taken."
        )
    gain = split.gain if split else None
    return Changes(events, set_aside, gain, verdict, choose_example(data, story), notes, tracked)


def screen_sides(data: RunData, layout: Layout) -> list[Change]:
    """The features and measures that differ surely, and by a practical size. The clearest first."""
    index, settings, measures = data.run.index, data.config.screen, data.measures
    sizes = np.diff(index.indptr)
    level_a, level_b = _levels(data.run, layout, sizes)
    # Whether a feature could reach a practical size at all does not depend on the arrangement.
    prompts_a, prompts_b = layout.shared + layout.only_a, layout.shared + layout.only_b
    total = level_a * prompts_a + level_b * prompts_b
    least = min(settings.min_rare_change, settings.min_change) * min(prompts_a, prompts_b)
    features = np.flatnonzero((total >= least - 1e-6) & (total <= layout.units - least + 1e-6))
    ranks = sparse.csr_array(np.array([unit_ranks(values) for values in measures.values()]))

    def values(tested: Ints) -> sparse.csr_array:
        is_feature = tested < len(features)
        parts = (
            index.matrix(features[tested[is_feature]]),
            ranks[tested[~is_feature] - len(features)],
        )
        order = np.argsort(np.argsort(~is_feature, kind="stable"))
        return sparse.vstack(parts, format="csr")[order]

    test = PermutationTest(layout, settings.permutations, settings.seed)
    p_value, z = test.run(values, np.r_[sizes[features], np.diff(ranks.indptr)])
    practical = np.r_[
        is_practical(level_b[features], level_a[features], settings),
        [is_sizeable(data, own, Change(name, 0.0, 0.0)) for name, own in measures.items()],
    ]
    names = [*(index.names[feature] for feature in features), *measures]
    kept = np.flatnonzero(practical & (p_value <= settings.level))
    found = [Change(names[at], float(p_value[at]), abs(float(z[at]))) for at in kept]
    return sorted(found, key=lambda change: (-round(change.z, 4), change.name))


def follow_between(
    run: Run, pairs: Pairs, marks: Marks, config: Config, judging: Judging
) -> Tracked:
    """A tracked behaviour. `marks` have one value for each row of the pooled and paired `run`."""
    on_b, config = pairs.on_b[marks.known], sharing_level(config, marks)
    if on_b.all() or not on_b.any():
        return unknown(marks)
    data = RunData.of(known_part(run, marks), config, judging, sides=True)
    layout = Layout.of(np.unique(pairs.prompt[marks.known], return_inverse=True)[1], on_b)
    if not can_judge(layout, config):
        return assess(data, marks)
    index, permutations = data.run.index, max(config.screen.permutations, PERMUTATIONS_ALONE)
    test = PermutationTest(layout, permutations, config.screen.seed)
    (p_value,), (z,) = test.run(index.matrix, np.diff(index.indptr))
    return assess(data, marks, Change(marks.definition.feature, float(p_value), abs(float(z))))


def _levels(run: Run, layout: Layout, sizes: Ints) -> tuple[Floats, Floats]:
    """Each feature's prevalence on the two sides, each prompt counting once."""
    sides = np.column_stack([~layout.on_b, layout.on_b])
    weights = layout.averaging(np.ones(len(layout.unit), bool)) @ (sides / sides.sum(axis=0))
    levels = np.zeros((len(sizes), 2))
    for block in blocks_of(np.arange(len(sizes)), sizes):
        levels[block] = run.index.matrix(block) @ weights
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


def _in_doubt(story: Story) -> Story:
    """Another system prompt could be the cause. Events stay listed: that may be the experiment."""
    events = [
        replace(
            each,
            prompt_mix=replace(each.prompt_mix, verdict="confounded", reason="prompts_changed"),
        )
        for each in story.events
        if each.prompt_mix
    ]
    return replace(story, events=events)
