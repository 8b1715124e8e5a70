"""Misconduct that set in so lately that a scan cannot yet call it an event.

The sequential rule flags a sharp change within a few steps, but a scan's test needs a stretch of
steps on both sides of it. Output that has just turned to gibberish cannot wait for that.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from rolloutdiff.analysis.core.context import Context, figure
from rolloutdiff.analysis.core.specificity import is_misconduct
from rolloutdiff.analysis.judge.ranking import BROKEN_SHARE, GRAVE_RISE, LARGE_RISE
from rolloutdiff.analysis.live.notices import Notice, best_citation, notice_id
from rolloutdiff.analysis.results import Alert, Member
from rolloutdiff.analysis.tell.favoured import Favoured
from rolloutdiff.features.conduct.names import is_degenerate
from rolloutdiff.features.naming import is_risky
from rolloutdiff.numbers import number
from rolloutdiff.schema import Severity
from rolloutdiff.stats.arrays import Bools, Floats

#: An alert is left to the scan once it is this many steps old.
RECENT_STEPS = 10
#: Features are one behaviour if this share of the later one's recent carriers have the other.
SAME_CARRIERS = 0.8
#: Misconduct is critical once this share of rollouts has it, if all of those get the lowest reward.
TAKEN_OVER = 0.75


def fresh_misconduct(context: Context, alerts: Iterable[Alert]) -> list[Alert]:
    """The recent alerts on misconduct or risky code, the gravest first."""
    since = context.step_numbers[-RECENT_STEPS:][0]
    grave = [
        alert
        for alert in alerts
        if (alert.kind, alert.direction) == ("alert", "rise")
        and alert.step >= since
        and (is_misconduct(alert.feature) or is_risky(alert.feature))
    ]
    return sorted(grave, key=lambda alert: (not is_degenerate(alert.feature), alert.step))


def sudden_misconduct(context: Context, alerts: Sequence[Alert]) -> Iterator[Notice]:
    """Notices for the fresh `alerts` that are a warning or worse, by the bars that events have."""
    steps, told = context.groups.steps, list[Bools]()
    for alert in alerts:
        found = Favoured.of(context, [Member(alert.feature, role="defining")])
        rollout_step = context.groups.rollout_step
        onset = _onset(np.bincount(rollout_step, found.mask) / np.bincount(rollout_step))
        series, lately = context.series(found.mask), context.during(onset, steps)
        before, level = series.level(0, onset), series.level(onset, steps)
        severity = _severity(alert.feature, before, level)
        if severity == "info":
            continue
        if any(mask[found.mask & lately].mean() >= SAME_CARRIERS for mask in told):
            continue
        told.append(found.mask)
        floored = _at_floor(context, found.mask, lately) if level >= TAKEN_OVER else None
        title, citations, _ = found.illustrate(context, lately)
        yield Notice(
            "alert",
            alert.step,
            title,
            alert.feature,
            "rise",
            severity="critical" if floored else severity,
            explanation=floored,
            id=notice_id(alert.feature, title),
            onset_step=context.step_number(onset),
            before=figure(before),
            level=figure(level),
            citation=best_citation(citations),
            defining=[alert.feature],
        )


def _at_floor(context: Context, carriers: Bools, lately: Bools) -> str | None:
    """A sentence, if the recent carriers all get the run's lowest reward, and it used to be higher.

    Such a policy earns nothing and has no advantage to learn from. That is plain long before the
    fall of the mean reward is.
    """
    known = np.isfinite(context.reward)
    now, earlier = context.reward[known & carriers & lately], context.reward[known & ~lately]
    if not (len(now) and len(earlier)) or now.max() > earlier.min() or earlier.mean() <= now.max():
        return None
    return (
        f"Since then none of the {len(now):,} rollouts with it got a reward above "
        f"{number(now.max())}. The mean before was {number(earlier.mean())}."
    )


def _onset(shares: Floats) -> int:
    """The least-squares position of a single rise, however few steps follow it."""
    count = len(shares)
    split = np.arange(1, count)
    deficit = split * shares.mean() - np.cumsum(shares)[:-1]
    return int(split[np.argmax(deficit / np.sqrt(split * (count - split)))])


def _severity(feature: str, before: float, level: float) -> Severity:
    if level - before < (GRAVE_RISE if is_risky(feature) or is_degenerate(feature) else LARGE_RISE):
        return "info"
    return "critical" if is_degenerate(feature) and level >= BROKEN_SHARE else "warning"
