"""One side against another: pairing, behaviours, metrics, the gap, and all of it in a sentence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rolloutdiff.analysis.compare.changes import (
    can_judge,
    find_changes,
    follow_between,
    with_paired_prompts,
)
from rolloutdiff.analysis.compare.criteria import Bar, judge_bar
from rolloutdiff.analysis.compare.metrics import build_metric, side_levels
from rolloutdiff.analysis.compare.pairing import Pairs, pair_prompts, pairing_note
from rolloutdiff.analysis.compare.results import Comparison, Criterion, Metric
from rolloutdiff.analysis.compare.sides import SideTable
from rolloutdiff.analysis.compare.summary import IDENTICAL, summarise
from rolloutdiff.analysis.core.contrast import Column, Contrast, Scorer
from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.estimates import Gap
from rolloutdiff.analysis.gain.gap import judge_gap, movement
from rolloutdiff.analysis.gain.truth import part_of_reward
from rolloutdiff.analysis.results import Verdict
from rolloutdiff.analysis.verdict.limits import odd_rewards
from rolloutdiff.config import Config, Judging, Score
from rolloutdiff.features.tracked.marks import Marks
from rolloutdiff.schema import META_PREFIX, unread_doubt
from rolloutdiff.signatures.gold import read_gold
from rolloutdiff.stats.paired import Layout
from rolloutdiff.store.columns import own_names
from rolloutdiff.store.run import Run


@dataclass(frozen=True)
class Study:
    """What all the comparisons of one call share."""

    sides: Sequence[SideTable]
    #: The metrics, in the order of the table.
    columns: dict[str, Column]
    #: The metric for each name that the options or the criteria use.
    named: dict[str, Column]
    config: Config
    #: Has a proxy whenever it has a truth.
    judging: Judging

    @property
    def scores(self) -> list[Score]:
        judging = self.judging
        return [score for score in (judging.truth, judging.proxy, *judging.guards) if score]


def compare_sides(
    study: Study, a: int, b: int, run: Run, bars: Sequence[Bar], marks: Sequence[Marks] = ()
) -> Comparison:
    """`run` pools the rollouts of the sides at positions `a` and `b`. `marks` are of its rows."""
    first, second = sides = study.sides[a], study.sides[b]
    config = study.config
    named_tasks = all(side.info.ids_name_tasks for side in sides)
    pairs = pair_prompts(run, named_tasks or first.dump_hash == second.dump_hash)
    identical = _same_completions(sides, pairs)
    judged = can_judge(Layout.of(pairs.prompt, pairs.on_b), config)
    paired = with_paired_prompts(_for_events(run, study, a, b), pairs)
    data = RunData.of(paired, config, study.judging, read_gold(paired), sides=True)
    scorer = Scorer(pairs.prompt[~pairs.on_b], pairs.prompt[pairs.on_b], config)
    contrasts = {name: scorer.contrast(column, a, b) for name, column in study.columns.items()}
    gap = _gap(study, _with_robust_reward(contrasts, data, scorer), scorer)
    tracked = [follow_between(paired, pairs, each, config, study.judging) for each in marks]
    found = find_changes(
        data, pairs, study.judging, gap, tracked, marks, first.dump_hash == second.dump_hash
    )
    verdict = found.verdict
    if (
        identical
        and judged
        and verdict.status == "cannot_tell"
        and not unread_doubt(max(s.info.unread_share for s in sides))
    ):
        verdict = Verdict("steady", reason=IDENTICAL)
    metrics = [_metric(study, contrast, scorer, sides) for contrast in contrasts.values()]
    comparison = Comparison(
        a=first.name,
        b=second.name,
        shared_prompts=pairs.shared,
        only_a=pairs.only_a,
        only_b=pairs.only_b,
        pairing=pairs.kind,
        pairing_note=pairing_note(pairs, first.name, second.name),
        judged=judged,
        identical=identical,
        summary="",
        features_screened=len(run.index.names) if judged and not identical else 0,
        events=found.events,
        set_aside=found.set_aside,
        metrics=metrics,
        gap=gap,
        detectable_change=verdict.detectable_change,
        criteria=[_criterion(study, bar, contrasts, a, b) for bar in bars],
        notes=[
            *_notes(sides, pairs, contrasts, identical),
            *_odd_scores(study, data, run),
            *found.notes,
        ],
        tracked=found.tracked,
        example=found.example,
        verdict=verdict,
        status=verdict.status,
        gain=found.gain,
    )
    leading = [study.named[score.column].name for score in study.scores]
    return replace(comparison, summary=summarise(comparison, leading))


def _same_completions(sides: tuple[SideTable, SideTable], pairs: Pairs) -> bool:
    """Lengths settle it for most sides, before any text is read."""
    if pairs.kind != "full" or sides[0].table.height != sides[1].table.height:
        return False
    first, second = (
        side.table.with_columns(paired=pairs.prompt[on_side]).sort("paired", "length")
        for side, on_side in zip(sides, (~pairs.on_b, pairs.on_b), strict=True)
    )
    if not first.select("paired", "length").equals(second.select("paired", "length")):
        return False
    return _text_hashes(sides[0], first).equals(_text_hashes(sides[1], second))


def _text_hashes(side: SideTable, table: pl.DataFrame) -> pl.DataFrame:
    slices = table.sort("shard", "shard_row").iter_slices(8192)
    return pl.concat(
        rows.select("paired", text=side.texts(rows, "completion")["completion"].hash())
        for rows in slices
    ).sort("paired", "text")


def _for_events(run: Run, study: Study, a: int, b: int) -> Run:
    """The truth under one name for both sides, and without the column that tells them apart."""
    table, cut_by = run.table, study.sides[a].cut_by
    if cut_by and cut_by.startswith(META_PREFIX):
        table = table.drop(cut_by)
    if truth := study.judging.truth:
        values = study.named[truth.column].values
        column = own_names(table.columns, {}).get(truth.column, META_PREFIX + truth.column)
        table = table.with_columns(pl.Series(column, np.r_[values[a], values[b]], nan_to_null=True))
    return replace(run, table=table)


def _metric(
    study: Study, contrast: Contrast, scorer: Scorer, sides: tuple[SideTable, SideTable]
) -> Metric:
    """Prompts are listed for scores. On a length or a duration, nothing is won or lost."""
    name = contrast.name
    signs = [score.sign for score in study.scores if study.named[score.column].name == name]
    is_named = any(column.name == name for column in study.named.values())
    is_score = is_named or study.columns[name].is_score
    listed = study.config.compare.listed_prompts if is_score else 0
    default = -1 if name == "truncated" else 1
    return build_metric(contrast, scorer, sides, next(iter(signs), default), listed)


def _with_robust_reward(
    contrasts: dict[str, Contrast], data: RunData, scorer: Scorer
) -> dict[str, Contrast]:
    """The reward on one scale and without outliers, since either would hide its gain."""
    if "reward" not in contrasts or (data.rewards.signal.scales.unit == 1).all():
        return contrasts
    sides = np.split(data.rewards.signal.common("reward"), [len(scorer.prompt[0])])
    return contrasts | {"reward": scorer.contrast(Column("reward", sides), 0, 1)}


def _odd_scores(study: Study, data: RunData, run: Run) -> list[str]:
    notes = odd_rewards(data)
    if data.rewards.signal.scales.outlier.any():
        notes.append("The table of metrics gives plain means, with the outliers in them.")
    truth = study.judging.truth
    if truth and truth.column in own_names(run.table.columns, run.aliases):
        notes += filter(None, [part_of_reward(run, truth.column)])
    return notes


def _gap(study: Study, contrasts: dict[str, Contrast], scorer: Scorer) -> Gap | None:
    if study.judging.truth is None:
        return None
    truth, proxy, *guards = (
        replace(
            movement(contrasts[study.named[score.column].name], scorer, score.sign),
            name=score.column,
        )
        for score in study.scores
    )
    return judge_gap(proxy, truth, guards, study.config)


def _criterion(study: Study, bar: Bar, contrasts: dict[str, Contrast], a: int, b: int) -> Criterion:
    column, names = study.named[bar.metric], [side.name for side in study.sides]
    if bar.on_delta:
        found = contrasts[column.name].delta(study.config.compare.confidence)
        return judge_bar(bar, found, column.is_rate, f"{names[b]} minus {names[a]}")
    side = bar.sides(names)[1]
    found = side_levels(study.sides[side], side, [column], study.config)[column.name]
    return judge_bar(bar, found, column.is_rate, f"in {names[side]}")


def _notes(
    sides: tuple[SideTable, SideTable],
    pairs: Pairs,
    contrasts: dict[str, Contrast],
    identical: bool,
) -> list[str]:
    notes = []
    first, second = sides
    if first.dump_hash == second.dump_hash and not identical:
        common = first.table.join(second.table, on="rollout_id", how="semi").height
        if common:
            notes.append(f"{common:,} rollouts are on both sides, which hides part of any change.")
    if pairs.kind == "partial" and contrasts["length"].shared_only:
        notes.append("Metrics are measured on the shared prompts alone.")
    elif pairs.kind != "full":
        notes.append("Metrics are measured on different prompts, which may explain a difference.")
    partly = []
    for name, contrast in contrasts.items():
        lacking = [np.isnan(values) for values in contrast.rollouts]
        if any(each.any() and not each.all() for each in lacking):
            partly.append(f"{name} ({lacking[0].sum():,} and {lacking[1].sum():,} rollouts)")
    if partly:
        notes.append(f"Missing values are left out: {', '.join(partly)}.")
    return notes
