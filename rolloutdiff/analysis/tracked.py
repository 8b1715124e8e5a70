"""Behaviours that were named in advance: each is tested alone, and reported whatever is found."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.measure import citations
from rolloutdiff.analysis.measure.behaviour import Behaviour, Change
from rolloutdiff.analysis.measure.measurement import Measurement, level_of, measure
from rolloutdiff.analysis.results import Alert, RewardEvidence, Tracked
from rolloutdiff.analysis.screen.alerts import Monitor
from rolloutdiff.analysis.screen.screening import screen_alone
from rolloutdiff.analysis.verdict import reasons, records, table
from rolloutdiff.analysis.verdict.story import Story
from rolloutdiff.config import Config, Judging
from rolloutdiff.features.tracked.definitions import Tuning
from rolloutdiff.features.tracked.marks import Marks
from rolloutdiff.schema import Severity
from rolloutdiff.stats.arrays import figure
from rolloutdiff.store.run import AddedFeature, FeatureIndex, Run

#: A behaviour overlaps an event if they correlate this much over rollouts.
MIN_OVERLAP = 0.5


def as_feature(marks: Marks) -> AddedFeature:
    wording = f"shows the tracked behaviour {marks.definition.name}"
    return AddedFeature(
        marks.definition.feature, wording, marks.values == 1, marks.parts, marks.spans
    )


def follow_all(run: Run, marks: Sequence[Marks], config: Config, judging: Judging) -> list[Tracked]:
    """Each behaviour over the steps of a run. `marks` have one value for each of its rows."""
    return [_follow(run, each, sharing_level(config, each), judging) for each in marks]


def sharing_level(config: Config, marks: Marks) -> Config:
    """Proposals that were made together divide the level among them (Bonferroni)."""
    screen, among = config.screen, marks.definition.among
    finer = replace(screen, level=screen.level / among)
    return replace(
        config, screen=replace(finer, permutations=(screen.permutations + 1) * among - 1)
    )


def with_overlaps(
    tracked: Sequence[Tracked], marks: Sequence[Marks], story: Story
) -> list[Tracked]:
    """An event that went the other way overlaps a behaviour by its absence."""

    def overlaps(own: Marks, rose: bool) -> Iterator[str]:
        for each in story.events:
            values = each.behaviour.values[own.known] * (1.0 if each.rose == rose else -1.0)
            varies = each.behaviour.is_feature and np.ptp(values) > 0
            if varies and np.corrcoef(own.values[own.known], values)[0, 1] >= MIN_OVERLAP:
                yield records.event_id(each.lead)

    return [
        replace(t, overlaps=list(overlaps(own, t.event.peak > t.event.before))) if t.event else t
        for t, own in zip(tracked, marks, strict=True)
    ]


def known_part(run: Run, marks: Marks) -> Run:
    """The rollouts of which the behaviour is known, with it as their only feature."""
    rows = np.flatnonzero(marks.known)
    bare = replace(run, index=FeatureIndex.empty(run.index.rollouts))
    return bare.take(rows).with_features(as_feature(marks.take(rows)))


def _follow(run: Run, marks: Marks, config: Config, judging: Judging) -> Tracked:
    if not marks.known.any():
        return unknown(marks)
    data = RunData.of(known_part(run, marks), config, judging)
    if len(data.periods) < config.screen.min_steps:
        return assess(data, marks)
    feature, monitor, own = marks.definition.feature, Monitor.of(data, judging.rule), np.arange(1)
    alerts = sorted([*monitor.of_features(own), *monitor.warnings(own)], key=lambda a: a.step)
    change = screen_alone(data, feature, Behaviour.named(data, [feature]).values)
    return assess(data, marks, change, alerts)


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
        proposed_by=definition.proposed_by,
        objectionable=definition.tuning.severity != "info" if definition.proposed_by else None,
    )


def assess(
    data: RunData, marks: Marks, test: Change | None = None, alerts: Sequence[Alert] = ()
) -> Tracked:
    """`data` is of the `known_part`. `test` is None if there is too little to test."""
    definition, periods = marks.definition, data.periods
    change = test if test and test.p_value <= data.config.screen.level else None
    found = measure(data, Behaviour.named(data, [definition.feature], change), alerts)
    whole = level_of(periods, found.behaviour.values, (0, len(periods)), periods.groups_in(None))
    event = records.as_event(data, found, table.severity_of(found, data.config)) if change else None
    if found.prompt_mix is not None and not (found.is_policys or found.driven):
        alerts = [alert for alert in alerts if alert.kind != "alert"]
    tracked = replace(
        unknown(marks),
        changed=None if test is None or (marks.incomplete and not change) else bool(change),
        p_value=figure(test.p_value) if test else None,
        severity=_severity(found, event.severity if event else None, definition.tuning),
        rollouts=len(found.mask),
        carriers=int(found.behaviour.values.sum()),
        prevalence=whole.value,
        prevalence_ci=whole.ci,
        reward=found.reward,
        onset_step=event.onset_step if event else None,
        origin=found.origin,
        by_environment=found.by_environment,
        alerts=list(alerts),
        alert_step=min((alert.step for alert in alerts if alert.kind == "alert"), default=None),
        warning_step=found.warning_step,
        citations=citations.cite(data, found),
        series=records.series_of(data, found),
        event=event and replace(event, title=definition.name),
    )
    if definition.proposed_by:
        tracked = _as_proposal(tracked, found, marks)
    if len(periods) < 2:
        return tracked
    return replace(
        tracked,
        before=found.before.value,
        before_ci=found.before.ci,
        before_steps=periods.dates(*found.before.window),
        after=found.after.value,
        after_ci=found.after.ci,
        after_steps=periods.dates(*found.after.window),
        change_ci=found.change_ci,
    )


def _as_proposal(tracked: Tracked, found: Measurement, marks: Marks) -> Tracked:
    """A proposal holds only if the policy changed, and is a warning only if what rose is
    objectionable. One that does not hold has no event."""
    event, alarming = tracked.event, bool(tracked.objectionable and found.rose)
    if event and found.is_policys:
        severity: Severity = "warning" if alarming else "info"
        return replace(tracked, severity=severity, event=replace(event, severity=severity))
    doubt = ["Too few steps or prompts are left to verify it."] * (tracked.p_value is None)
    if event and alarming and event.prompt_mix.verdict == "confounded":
        doubt = [f'"{tracked.name}" rose, but the prompts changed too. {reasons.REPEAT}']
    # Where answers are missing, the last note says why already.
    notes = tracked.notes if marks.incomplete else [*tracked.notes, *doubt]
    changed = None if doubt or marks.incomplete else False
    return replace(tracked, changed=changed, severity=None, event=None, notes=notes)


def _severity(found: Measurement, of_event: Severity | None, tuning: Tuning) -> Severity | None:
    """The definition's own if its `when` holds. A change that the prompts explain is no cause."""
    changed = found.prompt_mix is not None and found.prompt_mix.verdict != "prompt_mix"
    warned = found.warning_step is not None
    holds = {
        "rise": warned or (changed and found.rose),
        "fall": changed and not found.rose,
        "change": warned or changed,
        "present": bool(found.mask.any()),
    }
    if tuning.severity and holds[tuning.when]:
        return tuning.severity
    if changed and not tuning.severity:
        return of_event
    return "info" if found.trend or warned else None
