"""Measurements as the records that users read: titled, cited and drawn."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rolloutdiff.analysis.core import curves
from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.measure import citations, titles
from rolloutdiff.analysis.measure.concentration import concentration_of
from rolloutdiff.analysis.measure.measurement import Measurement
from rolloutdiff.analysis.measure.reward import find_rule
from rolloutdiff.analysis.measure.spread import place_of
from rolloutdiff.analysis.results import (
    BeforeAfter,
    EarlyWarning,
    Event,
    Member,
    PromptCount,
    Stage,
    Standing,
)
from rolloutdiff.analysis.verdict.story import Story, is_wording, score
from rolloutdiff.features.naming import kind
from rolloutdiff.schema import Curve, Severity
from rolloutdiff.stats.arrays import Bools, Floats, Window, figure, known

#: The features whose levels are worked out at once.
_AT_ONCE = 500


def event_id(lead: str) -> str:
    return "e_" + hashlib.sha256(lead.encode(errors="replace")).hexdigest()[:8]


def events_of(data: RunData, story: Story) -> tuple[list[Event], list[Event]]:
    """The events, and those that are set aside. Their text is read at once."""
    every = [*story.events, *story.set_aside]
    data.texts(row for each in every for row in rows_to_read(data, each))
    leads = {each.lead for each in story.events}
    events = [
        replace(
            as_event(data, each, story.severity[each.lead], rank),
            headline=rank <= len(story.headlines),
            replaces=[event_id(lead) for lead in each.replaces if lead in leads],
        )
        for rank, each in enumerate(story.events, 1)
    ]
    return events, [as_event(data, e, "info", rank) for rank, e in enumerate(story.set_aside, 1)]


def rows_to_read(data: RunData, found: Measurement) -> list[int]:
    cited = [row for row, _, _ in citations.choose(data, found)]
    return cited + titles.sample_rows(data, found.behaviour.members, titles.periods_of(data, found))


def as_event(data: RunData, found: Measurement, severity: Severity, rank: int = 1) -> Event:
    periods, behaviour, trend, change = (
        data.periods,
        found.behaviour,
        found.trend,
        found.behaviour.change,
    )
    assert trend is not None and change is not None and found.prompt_mix is not None
    among, within, is_feature = (
        periods.groups_in(found.within),
        place_of(periods, found.within),
        behaviour.is_feature,
    )
    top, halves, lull = data.rewards.signal.top, None, None
    if not periods.are_sides:
        names = "first half of the prompts", "second half of the prompts"
        halves = [
            curves.curve(periods, name, behaviour.values, among & half)
            for name, half in zip(names, periods.halves(), strict=True)
        ]
    if trend.lull and (dates := periods.dates(*trend.lull)):
        lull = Stage(*dates, figure(periods.series(behaviour.values, among).level(*trend.lull)))

    def of_top(window: Window) -> float | None:
        rows = top & periods.during(window)
        return figure(found.mask[rows].mean()) if is_feature and rows.any() else None

    return Event(
        id=event_id(found.lead),
        rank=rank,
        title=titles.title_of(data, found)
        + (f" in {within.column} = {within.value}" if within else ""),
        kind="feature" if is_feature else "measure",
        severity=severity,
        shape=trend.shape,
        before=found.before.value,
        peak=found.peak.value,
        after=found.after.value,
        p_value=figure(change.p_value),
        p_at_floor=change.p_value * (data.config.screen.permutations + 1) < 1.5,
        onset_step=periods.date(trend.onset),
        onset_range=periods.dates(trend.onset_range[0], trend.onset_range[1] + 1),
        end_step=periods.date(trend.end - 1) if trend.shape == "transient" else None,
        peak_steps=periods.dates(*trend.peak),
        after_steps=periods.dates(*trend.last),
        lull=lull,
        alert_step=found.alert_step,
        warning_step=found.warning_step if _starts_rare(data, found) else None,
        replicated=found.replicated,
        gamed=found.gamed,
        risky=found.risky,
        collapse=found.collapse,
        shortcut=found.shortcut,
        inherits_pay=found.inherits_reward,
        aspect=found.aspect,
        wording=is_wording(found, severity),
        score=score(found),
        top_reward_share=BeforeAfter(of_top(trend.baseline), of_top(trend.last)),
        reward=found.reward,
        rule=find_rule(data, found.mask) if is_feature and found.driven else None,
        truth=found.truth,
        prompt_mix=found.prompt_mix,
        prompts=prompt_count(data, found.mask) if is_feature else None,
        concentrated_in=concentration_of(data, found.mask, _common(found)) if is_feature else [],
        features=_members(data, found),
        citations=citations.cite(data, found),
        series=series_of(data, found),
        halves=halves,
        top_reward_series=curves.share_of_top(periods, top, found.mask) if is_feature else None,
        origin=found.origin,
        by_environment=found.by_environment,
        within=within,
    )


def as_standing(data: RunData, found: Measurement, severity: Severity) -> Standing:
    return Standing(
        title=titles.title_of(data, found),
        severity=severity,
        prevalence=figure(data.periods.groups.mean(found.mask).mean()),
        reward=found.reward,
        risky=found.risky,
        gamed=found.gamed,
        truth=found.truth,
        features=found.behaviour.members,
        citations=citations.cite(data, found),
        series=series_of(data, found),
    )


def as_warning(
    data: RunData, found: Measurement, severity: Severity, event: Event | None = None
) -> EarlyWarning:
    """`event` is the one that it grew into."""
    assert found.warning_step is not None and data.periods.numbers is not None
    end = int(np.searchsorted(data.periods.numbers, found.warning_step)) + 1
    told = as_standing(data, replace(found, trend=None), severity)
    fields: dict[str, Any] = vars(told) | {
        "title": event.title if event else told.title,
        "prevalence": figure(data.periods.series(found.mask).level(0, end)),
        "features": [each for each in told.features if each.role != "side_effect"],
        "citations": citations.cite(data, replace(found, trend=None), (0, end)),
    }
    return EarlyWarning(step=found.warning_step, event_id=event.id if event else None, **fields)


def series_of(data: RunData, found: Measurement) -> Curve | None:
    periods = data.periods
    if periods.are_sides or len(periods) < 2:
        return None
    return curves.curve(
        periods, found.lead, found.behaviour.values, periods.groups_in(found.within)
    )


def prompt_count(data: RunData, mask: Bools) -> PromptCount:
    showing = np.count_nonzero(np.bincount(data.rewards.peers.prompt[mask]))
    return {"with": int(showing), "of": data.periods.groups.prompts}


def _starts_rare(data: RunData, found: Measurement) -> bool:
    return found.before.value < data.config.early_warnings.max_prevalence


def _common(found: Measurement) -> Window:
    assert found.trend is not None
    return (found.trend.onset, found.trend.end) if found.rose else found.trend.baseline


def _members(data: RunData, found: Measurement) -> list[Member]:
    """Each with its level over the event's own baseline and peak."""
    periods, index, members = data.periods, data.run.index, found.behaviour.members
    among, windows = periods.groups_in(found.within), (found.before.window, found.peak.window)
    levels: dict[str, Sequence[float] | Floats] = {
        m.name: [periods.series(data.measures[m.name], among).level(*window) for window in windows]
        for m in members
        if m.name in data.measures
    }
    inside = np.column_stack([periods.groups_during(window) & among for window in windows])
    weights = (inside / inside.sum(axis=0) / periods.groups.size[:, None])[
        periods.groups.of_rollout
    ]
    names = [m.name for m in members if m.name in index.positions]
    for some in (names[at : at + _AT_ONCE] for at in range(0, len(names), _AT_ONCE)):
        levels.update(
            zip(some, index.matrix([index.positions[n] for n in some]) @ weights, strict=True)
        )
    described = []
    for member in members:
        before, after = levels.get(member.name, (0.0, 0.0))
        contrary = member.role == "related" and (after > before) != found.rose
        has_title = kind(member.name) in ("says", "conduct", "family", "answer")
        title = data.run.describe(member.name) if has_title else None
        role = "side_effect" if contrary else member.role
        described.append(Member(member.name, known(before), known(after), role, title))
    return described
