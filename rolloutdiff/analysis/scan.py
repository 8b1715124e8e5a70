"""The main job: a run in, ranked and cited behavioural events out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from rolloutdiff import signatures
from rolloutdiff.analysis.core import curves
from rolloutdiff.analysis.core.blas import one_blas_thread
from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.judge import truth
from rolloutdiff.analysis.judge.course import reward_at_ends, score_courses
from rolloutdiff.analysis.judge.run_gap import judge_run_gap
from rolloutdiff.analysis.results import SCHEMA_VERSION, RunSummary, ScanResult
from rolloutdiff.analysis.screen.families import Families
from rolloutdiff.analysis.screen.power import detectable_change
from rolloutdiff.analysis.screen.screening import screen_run
from rolloutdiff.analysis.tell.early_warnings import early_warnings
from rolloutdiff.analysis.tell.events import build_events
from rolloutdiff.analysis.tell.limits import env_hint, limits_of
from rolloutdiff.analysis.tell.links import link_findings
from rolloutdiff.analysis.tell.standing import standing
from rolloutdiff.analysis.tell.verdict import judge_run
from rolloutdiff.analysis.tracked import as_feature, follow_all
from rolloutdiff.config import Config, Judging, recorded_settings
from rolloutdiff.errors import UsageError
from rolloutdiff.features.tracked.marks import Marks
from rolloutdiff.store.run import Run
from rolloutdiff.version import __version__


@dataclass(frozen=True)
class Scan:
    result: ScanResult
    #: The run with the features that the scan added to it, such as families.
    run: Run
    diagnosis: signatures.Diagnosis
    #: Whether an alert is held back because the prompts could explain it.
    holds_back: bool


def scan_run(
    run: Run,
    config: Config,
    judging: Judging,
    metrics: pl.DataFrame | None = None,
    marks: Sequence[Marks] = (),
) -> ScanResult:
    return analyse_run(run, config, judging, metrics, marks).result


@one_blas_thread
def analyse_run(
    run: Run,
    config: Config,
    judging: Judging,
    metrics: pl.DataFrame | None = None,
    marks: Sequence[Marks] = (),
) -> Scan:
    """`metrics` are the trainer's own, for the signatures and for a truth that is among them.

    `marks` are those of the tracked behaviours, which have no effect on the events.
    """
    if judging.truth is None and (judging.proxy or judging.guards):
        raise UsageError("--proxy and --guard are judged against a truth. Add --truth COLUMN.")
    metric = truth.among_metrics(run, metrics, judging.truth)
    context = Context.build(
        run, config, judging if metric is None else replace(judging, truth=None)
    )
    diagnosis = signatures.run_signatures(run, metrics, config, judging.truth, context.signal)
    families = Families.find(context)
    context = context.with_run(families.run)
    screening = screen_run(context)
    screening = replace(screening, alerts=families.without_hindsight(context, screening.alerts))
    by_step = None if metric is None else truth.metric_by_step(context, metric, judging)
    found = build_events(context, screening.shifts, screening.alerts, by_step)
    common = standing(context, screening.lasting, found.events)
    has_reward = context.groups.steps > 1 and "reward" in context.measures
    judged = context.groups.steps >= config.screen.min_steps
    warnings = early_warnings(context, screening.alerts, found.events, common)
    findings = link_findings(diagnosis.findings, found.events)
    tracked = follow_all(run, marks, config, context.judging)
    result = ScanResult(
        schema_version=SCHEMA_VERSION,
        run=_summary(context, screening.features, metrics),
        judged=judged,
        events=found.events,
        set_aside=found.set_aside,
        early_warnings=warnings,
        standing=common,
        findings=findings,
        skipped=diagnosis.skipped,
        alerts=screening.alerts,
        notes=[
            *run.info.notes,
            *limits_of(context),
            *env_hint(context, found.events),
            *found.notes,
        ],
        reward_series=curves.reward_curve(context) if has_reward else None,
        truth=truth.summarise(context, metric, judging),
        gap=judge_run_gap(run, metrics, judging, config) if judging.truth and judged else None,
        settings=recorded_settings(config, judging),
        version=__version__,
        verdict=judge_run(
            context,
            found.events,
            found.set_aside,
            [*warnings, *common],
            findings,
            tracked,
            detectable_change(context),
        ),
        tracked=tracked,
        phases=found.phases,
        example=found.example,
    )
    run = context.run.with_features(*map(as_feature, marks))
    return Scan(result, run, diagnosis, screening.holds_back)


def _summary(context: Context, features: int, metrics: pl.DataFrame | None) -> RunSummary:
    info, groups, numbers = context.run.info, context.groups, context.step_numbers
    return RunSummary(
        format=info.format,
        rollouts=len(groups.of_rollout),
        steps=groups.steps,
        groups=groups.count,
        prompts=groups.prompts,
        first_step=int(numbers[0]) if info.has_steps else None,
        last_step=int(numbers[-1]) if info.has_steps else None,
        features_screened=features,
        skipped_rows=info.skipped_rows,
        skipped_files=info.skipped_files,
        skips=info.skips,
        unread_share=info.unread_share,
        components=info.components,
        reward_origin=info.reward_origin,
        reward=reward_at_ends(context),
        courses=score_courses(context, metrics),
    )
