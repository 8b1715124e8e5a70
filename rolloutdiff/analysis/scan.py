"""The main job: a run in; its behaviours, its gain and its verdict out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rolloutdiff import signatures
from rolloutdiff.analysis.core import curves
from rolloutdiff.analysis.core.blas import one_blas_thread
from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.gain import truth
from rolloutdiff.analysis.gain.run_gap import judge_run_gap
from rolloutdiff.analysis.gain.scores import Followed, follow_scores
from rolloutdiff.analysis.gain.split import split_gain
from rolloutdiff.analysis.results import (
    SCHEMA_VERSION,
    Alert,
    BeforeAfter,
    RunGap,
    RunSummary,
    ScanResult,
)
from rolloutdiff.analysis.screen.alerts import Monitor
from rolloutdiff.analysis.screen.families import find_families, with_families, without_hindsight
from rolloutdiff.analysis.screen.power import detectable_change
from rolloutdiff.analysis.screen.screening import Survey, screen_run
from rolloutdiff.analysis.tracked import as_feature, follow_all, with_overlaps
from rolloutdiff.analysis.verdict import records, unchanged
from rolloutdiff.analysis.verdict.causes import Evidence, fall_of, with_blame
from rolloutdiff.analysis.verdict.decide import decide
from rolloutdiff.analysis.verdict.example import choose_example
from rolloutdiff.analysis.verdict.limits import limits_of, too_few_steps
from rolloutdiff.analysis.verdict.links import check_signatures, link_findings
from rolloutdiff.analysis.verdict.story import Story, find_phases, tell_story
from rolloutdiff.config import Config, Judging, recorded_settings
from rolloutdiff.errors import UsageError
from rolloutdiff.features.tracked.marks import Marks
from rolloutdiff.schema import Curve, Severity
from rolloutdiff.signatures.gold import read_gold
from rolloutdiff.signatures.questions import same_questions
from rolloutdiff.signatures.rules.prompts import template_changed
from rolloutdiff.store.run import Run
from rolloutdiff.version import __version__


@dataclass(frozen=True)
class Scan:
    result: ScanResult
    #: The run with the features that the scan added to it, such as families.
    run: Run
    diagnosis: signatures.Diagnosis
    monitor: Monitor
    survey: Survey


@one_blas_thread
def analyse_run(
    run: Run,
    config: Config,
    judging: Judging,
    metrics: pl.DataFrame | None = None,
    marks: Sequence[Marks] = (),
    looks: int = 1,
) -> Scan:
    """`metrics` are the trainer's own, for the signatures and for a truth that is among them.

    `marks` are those of the tracked behaviours, which have no effect on the events. `looks` counts
    the times that a growing run has been judged, this one included.
    """
    if judging.truth is None and (judging.proxy or judging.guards):
        raise UsageError("--proxy and --guard are judged against a truth. Add --truth COLUMN.")
    metric, gold = truth.among_metrics(run, metrics, judging.truth), read_gold(run)
    of_columns = judging if metric is None else replace(judging, truth=None)
    paired = _one_id_a_question(run) if template_changed(run) else run
    data = RunData.of(paired, config, of_columns, gold)
    families = find_families(data)
    data = with_families(data, families)
    changes, survey = screen_run(data)
    monitor = Monitor.of(data, judging.rule, survey)
    alerts = without_hindsight(data, families, monitor.alerts(survey))
    scores, gap = follow_scores(data, metrics, judging.truth), judge_run_gap(data, metrics, judging)
    story = tell_story(data, changes, alerts, fall_of(data, scores), looks)
    if metric is not None and gap is not None:
        story = _gamed_by(gap, story)
    diagnosis = check_signatures(data, metrics, judging.truth, gold, story.events)
    events, set_aside = records.events_of(data, story)
    standing, warnings = unchanged.from_the_start_and_early(data, survey, alerts, story, events)
    split = split_gain(data, {records.event_id(h.lead): h for h in story.headlines}, bool(events))
    events = with_blame(events, split, config, looks)
    evidence = Evidence(
        story=story,
        events=events,
        scores=scores,
        split=split,
        gap=gap,
        tracked=with_overlaps(follow_all(run, marks, config, of_columns), marks, story),
        detectable_change=detectable_change(data, survey.dispersion),
        too_small=too_few_steps(data),
        others=[*warnings, *standing],
        findings=link_findings(diagnosis.findings, events),
    )
    result = ScanResult(
        schema_version=SCHEMA_VERSION,
        run=_summary(data, survey, scores),
        judged=evidence.too_small is None,
        events=events,
        set_aside=set_aside,
        early_warnings=warnings,
        standing=standing,
        among_failures=unchanged.among_failures(data),
        findings=list(evidence.findings),
        skipped=diagnosis.skipped,
        alerts=_of_the_policy(data, alerts, story),
        notes=[*run.info.notes, *limits_of(data, judging, story, gold)],
        reward_series=_reward_curve(data),
        truth=truth.summarise(data, metric, judging, split.ends if split else None),
        gap=gap,
        gain=split.gain if split else None,
        settings=recorded_settings(config, judging),
        version=__version__,
        verdict=decide(data, evidence, looks),
        tracked=list(evidence.tracked),
        phases=find_phases(data, story.headlines),
        example=choose_example(data, story),
    )
    return Scan(result, data.run.with_features(*map(as_feature, marks)), diagnosis, monitor, survey)


def _one_id_a_question(run: Run) -> Run:
    """A question that is asked in two templates is then set against itself."""
    table = run.table.with_columns(question=same_questions(run))
    table = table.with_columns(pl.col("prompt_id").first().over("question")).drop("question")
    return replace(run, table=table)


def _gamed_by(gap: RunGap, story: Story) -> Story:
    """A truth that is known only step by step speaks of all that the reward drove."""
    gamed = {"gamed": True, "real": False}.get(gap.verdict)
    events = [
        replace(each, gamed=gamed) if each.driven and each.aspect in ("wording", "code") else each
        for each in story.events
    ]
    raised: dict[str, Severity] = {
        e.lead: "critical" for e in events if e.gamed and story.severity[e.lead] != "info"
    }
    return replace(story, events=events, severity=story.severity | raised)


def _of_the_policy(data: RunData, alerts: Sequence[Alert], story: Story) -> list[Alert]:
    """Where the prompts could explain some changes, only the alerts of events are the policy's."""
    if data.topics.drawn_alike and not story.set_aside:
        return list(alerts)
    told = {member.name for each in story.events for member in each.behaviour.members}
    return [alert for alert in alerts if alert.kind != "alert" or alert.feature in told]


def _reward_curve(data: RunData) -> Curve | None:
    """Outliers are left out, and other scales are put on the commonest. An outage is drawn."""
    if len(data.periods) < 2 or "reward" not in data.measures:
        return None
    scales, reward = data.rewards.signal.scales, data.run.numbers("reward")
    ratio = scales.ratio[scales.label[data.periods.groups.of_rollout]]
    return curves.curve(data.periods, "reward", np.where(scales.outlier, np.nan, reward / ratio))


def _summary(data: RunData, survey: Survey, scores: Sequence[Followed]) -> RunSummary:
    info, groups, courses = data.run.info, data.periods.groups, [each.course() for each in scores]
    stages = [c.stages for c in courses if (c.name, c.source) == ("reward", "dump")]
    return RunSummary(
        format=info.format,
        rollouts=len(groups.of_rollout),
        steps=groups.steps,
        groups=groups.count,
        prompts=groups.prompts,
        first_step=data.periods.date(0) if info.has_steps else None,
        last_step=data.periods.date(-1) if info.has_steps else None,
        features_screened=int(np.count_nonzero(survey.screened_from < groups.steps)),
        skipped_rows=info.skipped_rows,
        skipped_files=info.skipped_files,
        skips=info.skips,
        unread_share=info.unread_share,
        components=info.components,
        reward_origin=info.reward_origin,
        reward=BeforeAfter(stages[0][0].mean, stages[0][-1].mean)
        if stages
        else BeforeAfter(None, None),
        courses=courses,
    )
