"""Runs the signatures on what a scan knows, and ties each finding to the event that explains it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.core.kinds import is_reward
from rolloutdiff.analysis.measure.measurement import Measurement, is_beyond_difficulty
from rolloutdiff.analysis.results import Event
from rolloutdiff.config import Score
from rolloutdiff.signatures import Diagnosis, Finding, run_signatures
from rolloutdiff.signatures.gold import Gold
from rolloutdiff.signatures.harm import NO_SIGNAL
from rolloutdiff.signatures.registry import load_signatures
from rolloutdiff.signatures.runner import by_severity
from rolloutdiff.stats.arrays import Floats, Window
from rolloutdiff.stats.trend import MADE

#: A behaviour must move this much prevalence to explain something about the whole run.
MIN_CHANGE = 0.2
MAX_RELATED = 2


def check_signatures(
    data: RunData,
    metrics: pl.DataFrame | None,
    truth: Score | None,
    gold: Gold | None,
    events: Sequence[Measurement] = (),
) -> Diagnosis:
    """With the scan's own reward and prompt check, so that the two cannot disagree."""
    changed = is_beyond_difficulty(events)

    def is_policys(shares: Floats, window: Window) -> bool:
        return changed or data.prompt_check.judge_score(shares, window).verdict == "policy"

    shared = {"signal": data.rewards.signal, "gold": lambda _: gold, "prompt_check": is_policys}
    return run_signatures(data.run, metrics, data.config, truth, **shared)


def link_findings(findings: Sequence[Finding], events: Sequence[Event]) -> list[Finding]:
    """The findings with their `related_events`, and a sentence that names the likeliest."""
    signatures = {each.id: each for each in load_signatures().signatures}
    linked = []
    for finding in findings:
        signature = signatures[finding.signature_id]
        related = [e for e in events if _bears_on(e, signature.follows) and _in_time(e, finding)]
        if related := sorted(related, key=lambda event: event.rank)[:MAX_RELATED]:
            lead = related[0]
            text = f"{finding.explanation} It goes with event {lead.rank} ({lead.title})."
            finding = replace(finding, explanation=text, related_events=[e.id for e in related])
            # What used up the signal was then no success.
            harmful = lead.gamed or lead.severity == "critical"
            if signature.fault == NO_SIGNAL and harmful and finding.end_step is None:
                finding = replace(finding, severity="warning")
        linked.append(finding)
    return by_severity(linked)


def _bears_on(event: Event, follows: Sequence[str]) -> bool:
    rose = event.peak > event.before
    if follows:
        return rose and any(member.name in follows for member in event.features)
    moved = event.kind != "feature" or abs(event.peak - event.before) >= MIN_CHANGE
    large = event.headline and moved
    driven = event.reward.verdict == ("rewarded" if rose else "penalised")
    return large and (driven or event.collapse) and not is_reward(event.features[0].name)


def _in_time(event: Event, finding: Finding) -> bool:
    """The event had begun by the alert, and was still under way shortly before the onset: by as
    long as the finding took to fire."""
    first, alert = finding.first_step, finding.alert_step
    if first is None or alert is None or event.series is None or event.onset_step is None:
        return False
    then = np.interp(2 * first - alert, event.series.steps, event.series.values)
    under_way = abs(then - event.before) < MADE * abs(event.peak - event.before)
    from_start = not finding.curves or first <= finding.curves[0].steps[0]
    return bool(event.onset_step <= alert and under_way and not from_start)
