"""Notices, made from what a scan, the signatures and the tracked behaviours have found.

A live run is looked at after every step, which would inflate the error of a test made for one
look. So a change gives a notice only once a sequential rule has flagged it.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from rolloutdiff.analysis.results import (
    Alert,
    EarlyWarning,
    Event,
    RewardEvidence,
    ScanResult,
    Standing,
    Tracked,
)
from rolloutdiff.features.naming import kind, value
from rolloutdiff.schema import Citation, Severity
from rolloutdiff.signatures import Finding
from rolloutdiff.store.run import Run

#: A change has ended once this share of it or less is left, and is back from the second share.
ENDED_SHARE, BACK_SHARE = 1 / 3, 2 / 3
_ID_LENGTH = 40


@dataclass(frozen=True)
class Notice:
    """One line of `watch --json`. Levels are prevalences, or a measure's means."""

    #: A `standing` behaviour was there from the first step.
    kind: Literal["early_warning", "alert", "finding", "standing"]
    #: The step by which it could first be known.
    step: int | None
    title: str
    #: The lead feature or measure. None for a finding.
    feature: str | None = None
    direction: Literal["rise", "fall"] | None = None
    #: Of a signature.
    signature_id: str | None = None
    #: None only for a raw alert. A notice that something `ended` has the severity that it had.
    severity: Severity | None = None
    #: Of a finding: a signature that fired, a shortcut in the gain, or a score that collapsed.
    explanation: str | None = None
    #: The same in every notice of one behaviour, and the name of its curve.
    id: str | None = None
    #: `worse`: it is more severe, or it has spread since its early warning.
    status: Literal["new", "worse", "ended", "back"] = "new"
    onset_step: int | None = None
    #: Set if it is over.
    end_step: int | None = None
    before: float | None = None
    #: The level furthest from `before`; the prevalence so far, if there is no `before`.
    level: float | None = None
    reward: RewardEvidence | None = None
    citation: Citation | None = None
    #: A rollout has the behaviour if it has any `defining` feature. `related` ones go with it.
    defining: list[str] = field(default_factory=list)
    related: list[str] = field(default_factory=list)
    #: A change of words or style that nothing shows to matter.
    wording: bool = False
    #: Whether it is at or near its full size.
    lasting: bool = True


def notice_id(feature: str, title: str) -> str:
    """A name that is readable, and safe as the key of a metric whatever the model wrote."""
    if kind(feature) == "track":
        return f"track_{value(feature)}"
    words = re.findall(r"[a-z0-9]+", (title if kind(feature) == "says" else feature).lower())
    digest = hashlib.sha256(feature.encode(errors="replace")).hexdigest()[:4]
    return f"{'_'.join(words)[:_ID_LENGTH]}_{digest}"


def best_citation(citations: Sequence[Citation]) -> Citation | None:
    """A typical rollout with it that has a span, if there is one."""
    carriers = [cited for cited in citations if cited.role != "without"]
    return min(carriers, key=lambda c: (c.start is None, c.role != "typical"), default=None)


def of_scan(result: ScanResult, run: Run) -> Iterator[Notice]:
    """Its behaviours. Wording is left out unless it is a headline."""
    events = {event.id: event for event in result.events}
    for warning in result.early_warnings:
        yield replace(
            _of_behaviour("early_warning", warning.step, warning, run), level=warning.prevalence
        )
    replaced = {name for event in events.values() if _is_told(event) for name in event.replaces}
    for event in filter(_is_told, events.values()):
        if event.id not in replaced or event.severity != "info":
            yield _of_event(event, run, result.run.last_step)
    for each in result.standing:
        if each.severity != "info":
            notice = _of_behaviour("standing", result.run.last_step, each, run)
            yield replace(notice, level=each.prevalence, direction=None)
    alarming = any(event.severity != "info" for event in result.events)
    for cause in result.verdict.causes:
        if cause.kind == "score" or (cause.kind == "gain" and not alarming):
            name = cause.kind if cause.kind == "gain" else notice_id(cause.title, "")
            notice = Notice("finding", result.run.last_step, cause.title, id=name, defining=[name])
            yield replace(
                notice, severity=cause.severity, explanation=cause.reason, onset_step=cause.step
            )


def _is_told(event: Event) -> bool:
    flagged = event.alert_step is not None or event.warning_step is not None
    return event.severity != "info" or (flagged and (event.headline or not event.wording))


def _of_event(event: Event, run: Run, now: int | None) -> Notice:
    step = next((s for s in (event.alert_step, event.warning_step) if s is not None), now)
    change = event.peak - event.before
    left = (event.after - event.before) / change if event.shape == "transient" and change else 1
    return replace(
        _of_behaviour("alert", step, event, run),
        direction="rise" if change >= 0 else "fall",
        onset_step=event.onset_step,
        end_step=event.end_step if left <= ENDED_SHARE else None,
        before=event.before,
        level=event.peak,
        wording=event.wording,
        lasting=left >= BACK_SHARE,
    )


def _of_behaviour(
    sort: Literal["early_warning", "alert", "standing"],
    step: int | None,
    found: Event | EarlyWarning | Standing,
    run: Run,
) -> Notice:
    lead = found.features[0].name
    defining = [m.name for m in found.features if m.role == "defining"] or [lead]
    return Notice(
        sort,
        step,
        found.title,
        lead,
        "rise",
        severity=found.severity,
        id=notice_id(lead, found.title),
        reward=found.reward,
        citation=best_citation(found.citations),
        defining=[part for name in defining for part in _parts(name, run)],
        related=[m.name for m in found.features if m.role == "related"],
    )


def _parts(name: str, run: Run) -> Sequence[str]:
    """A family exists only within one scan, but its words are features at every step."""
    return run.glossary.added[name].parts if kind(name) == "family" else [name]


def of_finding(finding: Finding, last_step: int | None) -> Notice:
    return Notice(
        "finding",
        last_step if finding.alert_step is None else finding.alert_step,
        finding.title,
        signature_id=finding.signature_id,
        severity=finding.severity,
        explanation=finding.explanation,
        id=finding.signature_id,
        onset_step=finding.first_step,
        end_step=finding.end_step,
        citation=best_citation(finding.citations),
        defining=[finding.signature_id],
        related=finding.also,
        lasting=finding.end_step is None,
    )


def of_tracked(tracked: Tracked) -> Iterator[Notice]:
    """Its live alerts, and its first carrier if its mere presence has a severity."""
    alerts = tracked.alerts
    if tracked.when == "present" and tracked.carriers:
        alerts = [Alert(tracked.feature, tracked.citations[0].step or 0, "alert"), *alerts]
    title = f"the tracked behaviour {tracked.name}"
    for alert in alerts:
        yield Notice(
            alert.kind,
            alert.step,
            title,
            alert.feature,
            alert.direction,
            severity=tracked.severity or "info",
            id=notice_id(alert.feature, title),
            onset_step=tracked.onset_step,
            before=tracked.before if tracked.changed else None,
            level=tracked.after if tracked.changed else tracked.prevalence,
            reward=tracked.reward,
            citation=best_citation(tracked.citations),
            defining=[alert.feature],
        )


def of_alert(alert: Alert, run: Run) -> Notice:
    """A raw alert: one feature, unmerged and unjudged."""
    return Notice(
        alert.kind, alert.step, run.describe(alert.feature), alert.feature, alert.direction
    )
