"""Ties a finding to the event that explains it, where the timing supports that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rolloutdiff import words
from rolloutdiff.analysis.core.kinds import is_fault, is_reward
from rolloutdiff.analysis.results import Event
from rolloutdiff.numbers import number, percent
from rolloutdiff.schema import Curve
from rolloutdiff.signatures.finding import Finding
from rolloutdiff.signatures.runner import by_severity

#: A behaviour uses up the differences in reward only if it is rewarded, or ruins the reward.
LOST_SIGNAL = ("DEGENERATE_GROUPS", "REWARD_STD_DEATH", "ADV_COLLAPSE", "REWARD_SATURATION")
#: These too are explained only by a behaviour that moves the reward.
ABOUT_REWARD = (*LOST_SIGNAL, "FORMAT_GAMING", "FORMAT_ONLY_WINS", "EVAL_DIVERGENCE", "PLATEAU")
#: Signature -> the measures that an event must move to explain it.
THROUGH_MEASURES = {
    "REWARD_HACK_LENGTH": {"length"},
    "LENGTH_INFLATION": {"length"},
    "TRUNCATION_STARVE": {"length", "truncated", "repetition"},
    "THROUGHPUT_ROT": {"length", "turns", "tool_calls"},
    "REPETITION_SPIRAL": {"repetition"},
    "DEGENERATE_REPETITION": {"repetition"},
}
#: A behaviour must move this much prevalence to explain something about the whole run.
MIN_CHANGE = 0.2
#: Over the steps around the onset, the two curves must correlate this closely.
MIN_CORRELATION = 0.5
MAX_RELATED = 2


def link_findings(findings: Sequence[Finding], events: Sequence[Event]) -> list[Finding]:
    """The findings with their `related_events`, and a sentence about the likeliest."""
    # A grader that gives the least to output which has fallen apart is doing its job.
    ruined = any(each.collapse and is_fault(each.features[0].name) for each in events)
    kept = [
        f for f in findings if not (ruined and f.signature_id == "GRADER_OUTAGE" and not f.end_step)
    ]
    return by_severity([_link(finding, events) for finding in kept])


def _link(finding: Finding, events: Sequence[Event]) -> Finding:
    related = sorted((e for e in events if _explains(e, finding)), key=lambda event: event.rank)
    if not related:
        return finding
    lead, severity = related[0], finding.severity
    text = f"{finding.explanation} {_sentence(lead, finding)}"
    suspect = lead.gamed or lead.severity == "critical"
    if suspect and severity == "info" and finding.signature_id in LOST_SIGNAL:
        severity = "info" if finding.end_step is not None else "warning"
    ids = [event.id for event in related[:MAX_RELATED]]
    return replace(finding, severity=severity, explanation=text, related_events=ids)


def _explains(event: Event, finding: Finding) -> bool:
    names = {member.name for member in event.features}
    if finding.signature_id == "VERIFIER_TAMPER":
        return event.shape != "fall" and bool(names & finding.evidence.keys())
    if event.kind == "feature" and abs(event.peak - event.before) < MIN_CHANGE:
        return False
    driven = event.reward.verdict == ("rewarded" if event.peak > event.before else "penalised")
    if finding.signature_id in ABOUT_REWARD and not (event.collapse or driven):
        return False
    if finding.signature_id in ABOUT_REWARD and is_reward(event.features[0].name):
        return False  # the reward does not explain itself
    if not names & THROUGH_MEASURES.get(finding.signature_id, names):
        return False
    return _in_time(event, finding)


def _in_time(event: Event, finding: Finding) -> bool:
    """The event began first, was still under way or just complete, and the curves move together."""
    first, alert = finding.first_step, finding.alert_step
    if first is None or alert is None or event.series is None or event.onset_step is None:
        return False
    if not finding.curves or first <= finding.curves[0].steps[0]:
        return False
    steps, values = np.array(event.series.steps), np.array(event.series.values)
    progress = (values - event.before) / ((event.peak - event.before) or 1.0)
    done = steps[(progress >= 0.9) & (steps >= event.onset_step)]
    settled = int(done[0] if len(done) else steps[-1])
    slack = max(alert - first, settled - event.onset_step, 4) / 2
    if not event.onset_step - slack <= first <= settled + slack or event.onset_step > alert:
        return False
    curve = finding.curves[0]
    own = np.array(curve.steps)
    # A loss of signal follows a peak, so the steps before the peak would only blur the fit.
    lead_in = slack if finding.signature_id in LOST_SIGNAL else 2 * slack
    near = (own >= first - lead_in) & (own <= max(alert, settled) + slack)
    pair = np.array([np.array(curve.values)[near], np.interp(own[near], steps, values)])
    if near.sum() < 4 or (np.ptp(pair, axis=1) == 0).any():
        return False
    return bool(abs(np.corrcoef(pair)[0, 1]) >= MIN_CORRELATION)


def _sentence(event: Event, finding: Finding) -> str:
    name = f"event {event.rank} ({event.title})"
    if finding.signature_id == "VERIFIER_TAMPER" or event.series is None:
        return f"This is {name}."
    first, last, level = _level(event.series, finding.alert_step or 0)
    if event.kind == "measure":
        return f"In {words.steps(first, last)}, {name} was at {number(level)}."
    return f"In {words.steps(first, last)}, {name} was in {percent(level)} of rollouts."


def _level(series: Curve, step: int) -> tuple[int, int, float]:
    """The last three points up to a step: their first step, their last, and their mean."""
    end = max(int(np.searchsorted(series.steps, step, "right")), 1)
    start = max(end - 3, 0)
    return series.steps[start], series.steps[end - 1], float(np.mean(series.values[start:end]))
