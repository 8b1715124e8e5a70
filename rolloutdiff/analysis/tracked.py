"""Behaviours that were named in advance: each is tested alone, and reported whatever is found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rolloutdiff.analysis.core import curves
from rolloutdiff.analysis.core.context import Context, figure
from rolloutdiff.analysis.core.levels import Window, outer_thirds, prevalence_in
from rolloutdiff.analysis.core.payoff import pay_of
from rolloutdiff.analysis.group.behaviours import Behaviour
from rolloutdiff.analysis.judge.evidence import Evidence
from rolloutdiff.analysis.judge.judgement import judge_behaviours
from rolloutdiff.analysis.judge.spread import spread_of
from rolloutdiff.analysis.results import Alert, Event, Member, RewardEvidence, Tracked
from rolloutdiff.analysis.screen.live import watch_run
from rolloutdiff.analysis.screen.screening import screen_alone
from rolloutdiff.analysis.tell import citations
from rolloutdiff.analysis.tell.events import tell
from rolloutdiff.config import Config, Judging
from rolloutdiff.features.tracked.definitions import Definition, Tuning
from rolloutdiff.features.tracked.marks import Marks
from rolloutdiff.schema import Severity
from rolloutdiff.stats.arrays import Bools
from rolloutdiff.stats.prevalence import newcombe
from rolloutdiff.store.run import AddedFeature, FeatureIndex, Run

#: One test costs little, so it gets at least this many permutations.
PERMUTATIONS = 999


def as_feature(marks: Marks) -> AddedFeature:
    name = marks.definition.name
    wording = f"shows the tracked behaviour {name}"
    return AddedFeature(
        marks.definition.feature, wording, marks.values == 1, marks.parts, marks.spans
    )


def follow_all(run: Run, marks: Sequence[Marks], config: Config, judging: Judging) -> list[Tracked]:
    """Each behaviour over the steps of a run. `marks` have one value for each of its rows."""
    return [_follow(run, each, for_one_test(config), judging) for each in marks]


def for_one_test(config: Config) -> Config:
    permutations = max(config.screen.permutations, PERMUTATIONS)
    return replace(config, screen=replace(config.screen, permutations=permutations))


def known_part(run: Run, marks: Marks) -> Run:
    """The rollouts of which the behaviour is known, with it as their only feature."""
    rows = np.flatnonzero(marks.known)
    bare = replace(run, index=FeatureIndex.empty(run.index.rollouts))
    return bare.take(rows).with_features(as_feature(marks.take(rows)))


def _follow(run: Run, marks: Marks, config: Config, judging: Judging) -> Tracked:
    if not marks.known.any():
        return unknown(marks)
    context = Context.build(known_part(run, marks), config, judging)
    feature, steps = marks.definition.feature, context.groups.steps
    if steps < config.screen.min_steps:
        return assess(context, marks)
    alerts = [alert for alert in watch_run(context).alerts() if alert.feature == feature]
    return assess(context, marks, screen_alone(context, context.mask([feature])), alerts)


def unknown(marks: Marks) -> Tracked:
    """The result where nothing is known."""
    definition = marks.definition
    return Tracked(
        name=definition.name,
        feature=definition.feature,
        method=definition.method,
        definition=definition.text,
        when=definition.tuning.when if definition.tuning.severity else None,
        reward=RewardEvidence("unknown", None, "reward"),
        notes=list(marks.notes),
    )


def assess(
    context: Context,
    marks: Marks,
    test: tuple[float, Window] | None = None,
    alerts: Sequence[Alert] = (),
) -> Tracked:
    """`context` is of the `known_part`. `test` is the p-value of a change and the periods that
    differ most from the rest; None if there is too little to test."""
    definition, periods = marks.definition, context.groups.steps
    mask = context.mask([definition.feature])
    among = context.groups_in(None)
    prevalence, prevalence_ci = prevalence_in(context, mask, (0, periods), among)
    found = replace(
        unknown(marks),
        rollouts=len(mask),
        carriers=int(mask.sum()),
        prevalence=prevalence,
        prevalence_ci=prevalence_ci,
        p_value=figure(test[0]) if test else None,
        changed=None if test is None or marks.incomplete else False,
        alerts=list(alerts),
        alert_step=min((a.step for a in alerts if a.kind == "alert"), default=None),
        warning_step=min((a.step for a in alerts if a.kind == "early_warning"), default=None),
    )
    if periods > 1 and not context.compared:
        found = replace(found, series=curves.curve(context, definition.feature, mask))
    before, after = outer_thirds(periods)
    if test and test[0] <= context.config.screen.level:
        behaviour = Behaviour.of(context, definition.feature, test[1], test[0])
        (evidence,) = judge_behaviours(context, [behaviour], alerts)
        found, among = _with_event(context, found, evidence), context.groups_in(evidence.within)
        before, after = (0, evidence.course.onset), (evidence.course.last, periods)
    else:
        found = _without_event(context, found, definition, mask)
    if periods > 1:
        found = _with_levels(context, found, mask, among, before, after)
    return replace(found, severity=_severity(found, definition.tuning))


def _with_event(context: Context, found: Tracked, evidence: Evidence) -> Tracked:
    (event,) = tell(context, [evidence])
    return replace(
        found,
        changed=True,
        onset_step=event.onset_step,
        alert_step=event.alert_step,
        warning_step=event.warning_step,
        origin=event.origin,
        by_environment=event.by_environment,
        series=event.series,
        reward=event.reward,
        citations=event.citations,
        event=replace(event, title=found.name),
    )


def _without_event(
    context: Context, found: Tracked, definition: Definition, mask: Bools
) -> Tracked:
    cited = []
    if mask.any():
        everywhere = np.ones(len(mask), bool)
        chosen = citations.choose(context, mask, everywhere, everywhere)
        cited = citations.cite(context, chosen, [Member(definition.feature, role="defining")])
    spread = spread_of(context, mask, mask, None)
    return replace(
        found, reward=pay_of(context, mask), citations=cited, by_environment=spread.by_environment
    )


def _with_levels(
    context: Context, found: Tracked, mask: Bools, among: Bools, before: Window, after: Window
) -> Tracked:
    early, late = (
        prevalence_in(context, mask, before, among),
        prevalence_in(context, mask, after, among),
    )
    low, high = newcombe(*early, *late)
    return replace(
        found,
        before=early[0],
        before_ci=early[1],
        before_steps=context.dates(*before),
        after=late[0],
        after_ci=late[1],
        after_steps=context.dates(*after),
        change_ci=(figure(low), figure(high)),
    )


def _severity(found: Tracked, tuning: Tuning) -> Severity | None:
    """The definition's own if its `when` holds. A change that the prompts explain is no cause."""
    event = found.event if found.event and _is_policys(found.event) else None
    holds = {
        "rise": found.warning_step is not None or bool(event and event.peak > event.before),
        "fall": bool(event and event.peak < event.before),
        "change": found.warning_step is not None or event is not None,
        "present": found.carriers > 0,
    }
    if tuning.severity and holds[tuning.when]:
        return tuning.severity
    if event and not tuning.severity:
        return event.severity
    return "info" if found.changed or found.warning_step is not None else None


def _is_policys(event: Event) -> bool:
    return event.prompt_mix.verdict != "prompt_mix"
