"""The run's status: broken, suspect, changed, steady, or cannot tell."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.core.specificity import is_misconduct
from rolloutdiff.analysis.judge.ranking import BROKEN_SHARE
from rolloutdiff.analysis.results import (
    Cause,
    EarlyWarning,
    Event,
    Standing,
    Status,
    Tracked,
    Verdict,
)
from rolloutdiff.features.conduct.names import is_degenerate
from rolloutdiff.schema import SEVERITIES
from rolloutdiff.signatures import broken_by
from rolloutdiff.signatures.finding import Finding

#: A run in which a change of this size could be missed is too small to be called steady.
MAX_UNSEEN_CHANGE = 0.3
#: The signature of a reward that fell and stayed down.
COLLAPSE = "PLATEAU"


def judge_run(
    context: Context,
    events: Sequence[Event],
    set_aside: Sequence[Event],
    others: Sequence[EarlyWarning | Standing],
    findings: Sequence[Finding],
    tracked: Sequence[Tracked],
    detectable_change: float | None,
) -> Verdict:
    """The first status that applies, in the order of this module's title."""
    if breaks := _breaks(events, others, findings):
        start = breaks[0].step
        good = None if start is None else _step_before(context, start)
        return Verdict("broken", good, detectable_change, breaks)
    alarms = [
        *((event.severity, _cause(event)) for event in events),
        *((each.severity, _cause(each)) for each in others if not getattr(each, "event_id", None)),
        *((finding.severity, _cause(finding)) for finding in findings),
        *((t.severity, Cause("tracked", t.name, t.onset_step)) for t in tracked if t.severity),
    ]
    changes = [*events, *(each.event for each in tracked if each.event)]
    alarms.sort(key=lambda alarm: -SEVERITIES.index(alarm[0]))
    causes = [cause for severity, cause in alarms if severity != "info"]
    status = "suspect" if causes else calm_status(changes, set_aside, detectable_change)
    return Verdict(status, None, detectable_change, causes)


def calm_status(
    changes: Sequence[Event], set_aside: Sequence[Event], detectable_change: float | None
) -> Status:
    """The status where nothing is a cause for alarm."""
    if any(event.prompt_mix.verdict == "policy" for event in changes):
        return "changed"
    confounded = any(event.prompt_mix.verdict == "confounded" for event in (*changes, *set_aside))
    if confounded or detectable_change is None or detectable_change > MAX_UNSEEN_CHANGE:
        return "cannot_tell"
    return "steady"


def _cause(found: Event | EarlyWarning | Standing | Finding) -> Cause:
    if isinstance(found, Event):
        return Cause("event", found.title, found.onset_step, found.end_step)
    if isinstance(found, Finding):
        last = None if found.end_step is None else found.end_step - 1
        return Cause("finding", found.title, found.first_step, last)
    if isinstance(found, Standing):
        return Cause("standing", found.title, None)
    return Cause("early_warning", found.title, found.step)


def _breaks(
    events: Sequence[Event], others: Sequence[EarlyWarning | Standing], findings: Sequence[Finding]
) -> list[Cause]:
    """Degenerate output, a collapse of the reward, or a failure of its signal; earliest first."""
    causes = [
        _cause(each)
        for each in others
        if isinstance(each, Standing) and each.severity == "critical"
    ]
    degenerate = [e for e in events if e.severity == "critical" and has_degenerated(e)]
    # Output degenerates by degrees, so it began with any misconduct that ran on into it.
    leading = [
        event
        for event in events
        if event.severity != "info" and any(_runs_into(event, other) for other in degenerate)
    ]
    collapses = [event for event in events if event.severity != "info" and event.collapse]
    broken = {event.id: event for event in (*degenerate, *leading, *collapses)}
    # The behaviour that brought a collapse dates it better than the noisy reward does.
    failures = [f for f in broken_by(findings) if not (collapses and f.signature_id == COLLAPSE)]
    causes += [*map(_cause, broken.values()), *map(_cause, failures)]
    return sorted(causes, key=lambda cause: -np.inf if cause.step is None else cause.step)


def has_degenerated(event: Event) -> bool:
    """Whether it is degenerate output, in so many rollouts that the run is broken."""
    return is_degenerate(event.features[0].name) and event.peak >= BROKEN_SHARE


def _runs_into(first: Event, second: Event) -> bool:
    if first.onset_step is None or second.onset_step is None:
        return False
    lasted = first.end_step is None or first.end_step >= second.onset_step
    return is_misconduct(first.features[0].name) and first.onset_step < second.onset_step and lasted


def _step_before(context: Context, step: int) -> int | None:
    earlier = context.step_numbers[context.step_numbers < step]
    return int(earlier[-1]) if len(earlier) else None
