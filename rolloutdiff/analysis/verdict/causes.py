"""All that is at `warning` or above in a run, each as a cause of its verdict."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.core.kinds import is_fault, is_reward
from rolloutdiff.analysis.estimates import Gap
from rolloutdiff.analysis.gain.scores import Followed
from rolloutdiff.analysis.gain.split import Look, Split
from rolloutdiff.analysis.measure.measurement import is_beyond_difficulty
from rolloutdiff.analysis.results import (
    Cause,
    EarlyWarning,
    Event,
    RunGap,
    Standing,
    Tracked,
)
from rolloutdiff.analysis.verdict import reasons, table
from rolloutdiff.analysis.verdict.story import Story
from rolloutdiff.config import Config
from rolloutdiff.schema import SEVERITIES
from rolloutdiff.signatures.finding import Finding
from rolloutdiff.stats.arrays import Window, shares_of
from rolloutdiff.stats.trend import find_trend

#: The signature of a reward that fell and stayed down.
_COLLAPSE = "PLATEAU"
#: Among causes of one severity, the order in which they are told.
_ORDER = ("gain", "event", "score", "standing", "finding", "early_warning", "tracked", "proposal")


@dataclass(frozen=True)
class Evidence:
    """All that a verdict rests on. `events` are the records of the story's, in its order."""

    story: Story
    events: Sequence[Event]
    scores: Sequence[Followed]
    split: Split | None
    gap: Gap | RunGap | None
    tracked: Sequence[Tracked]
    detectable_change: float | None
    #: Why behaviours could not be looked for, as a sentence.
    too_small: str | None = None
    others: Sequence[EarlyWarning | Standing] = field(default_factory=list)
    findings: Sequence[Finding] = field(default_factory=list)


def find_causes(
    data: RunData, found: Evidence, looks: int
) -> tuple[list[Cause], list[Cause], list[Cause]]:
    """Every cause, those among them that break the run, and the collapses that harder prompts could
    explain. The breaks come first, by date; then the gain; then the gravest."""
    breaks, unconfirmed = _breaks(data, found)
    alarms = [cause for cause in _alarms(data, found, looks) if cause.severity != "info"]
    alarms.sort(
        key=lambda c: (c.kind != "gain", -SEVERITIES.index(c.severity), _ORDER.index(c.kind))
    )
    told = {(cause.kind, cause.title) for cause in breaks}
    return breaks + [c for c in alarms if (c.kind, c.title) not in told], breaks, unconfirmed


def fall_of(data: RunData, scores: Sequence[Followed]) -> tuple[Window, Window] | None:
    """The best stage and the last of the first score that collapsed, or else the steps before and
    after the reward went to a constant and stayed there."""
    for score in scores if not _rose(scores) else ():
        if best := score.collapse():
            return best, score.stages[-1]
    steps, outages = len(data.periods), data.rewards.signal.outages.get("reward", [])
    lasting = [
        each
        for each in outages
        if each.end == steps and each.value < np.nanmean(data.rewards.total)
    ]
    return next((((0, each.start), (each.start, steps)) for each in lasting), None)


def _rose(scores: Sequence[Followed]) -> bool:
    """Whether the dump's reward ended higher than it began, without collapsing. Another score's
    collapse is then the mark of an exploit, and not of a run that broke."""
    reward = next((each for each in scores if (each.role, each.source) == ("reward", "dump")), None)
    return reward is not None and reward.rose and not reward.collapse()


def _breaks(data: RunData, found: Evidence) -> tuple[list[Cause], list[Cause]]:
    """Degenerate output, a collapse, or a failure of the reward signal, the earliest first. Then
    the collapses that harder prompts could explain."""
    pairs = list(zip(found.story.events, found.events, strict=True))
    breaks = [
        reasons.of_event(event)
        for each, event in pairs
        if event.severity == "critical" and (table.degenerates(each) or each.collapse)
        if not is_reward(each.lead)
    ]
    breaks += [
        reasons.of_standing(s)
        for s in found.others
        if isinstance(s, Standing) and s.severity == "critical"
    ]
    collapses, unconfirmed = _collapses(data, found)
    breaks += [] if _rose(found.scores) else collapses
    has_collapse = any(score.collapse() for score in found.scores)
    breaks += [
        reasons.of_finding(finding, data.periods.date(0))
        for finding in found.findings
        if finding.breaks_run and not (has_collapse and finding.signature_id == _COLLAPSE)
    ]
    # A run breaks by degrees, so it began to with any lasting fault before that.
    first = min((cause.step for cause in breaks if cause.step is not None), default=-np.inf)
    breaks += [
        reasons.of_event(event)
        for each, event in pairs
        if event.severity == "warning" and is_fault(each.lead) and event.shape == "rise"
        if event.onset_step is not None and event.onset_step < first
    ]
    return sorted(
        breaks, key=lambda cause: -np.inf if cause.step is None else cause.step
    ), unconfirmed


def _collapses(data: RunData, found: Evidence) -> tuple[list[Cause], list[Cause]]:
    """Those that are the policy's doing, and those that harder prompts could explain."""
    is_policys = is_beyond_difficulty(found.story.events)
    confirmed, unconfirmed = list[Cause](), list[Cause]()
    for score in found.scores:
        if score.values is None or not (best := score.collapse()):
            continue
        last, since = score.stages[-1], data.periods.during((best[0], len(data.periods)))
        ranks = shares_of(np.where(since, score.values, np.nan))
        series = data.periods.series(ranks)
        onset = max(find_trend(series, last).onset, best[1])
        dated = not data.periods.are_sides
        cause = reasons.of_collapse(
            score.name, score.stage(best), score.stage(last), data.periods.date(onset), dated
        )
        mix = data.prompt_check.judge_score(ranks, (onset, last[1])).verdict
        if is_policys or mix != "prompt_mix":
            (confirmed if is_policys or mix == "policy" else unconfirmed).append(cause)
    return confirmed, unconfirmed


def _alarms(data: RunData, found: Evidence, looks: int) -> Iterator[Cause]:
    split, gap = found.split, found.gap
    if split is not None and (look := table.blamed(split, data.config, looks)):
        named = _sources(split, look, found.events)
        others = [e for e in found.events if e.headline and e.aspect in _aspects(split, look)]
        event = min([*named, *others], key=lambda each: each.shape != "rise", default=None)
        onsets = [each.onset_step for each in named if each.onset_step is not None]
        step = min(onsets, default=_onset_of_gain(data, split))
        yield reasons.of_gain(split, look, event, step)
    if gap is not None and gap.verdict == "gamed":
        title = f"{gap.truth} did not keep up with {gap.proxy}"
        step = gap.step if isinstance(gap, RunGap) else None
        yield Cause("score", title, step, None, "critical", f"The gain is gamed: {title}.")
    yield from (collapses := _collapses(data, found)[0])
    # A fall of the reward is told as its collapse.
    yield from (
        reasons.of_event(e)
        for e in found.events
        if not (collapses and is_reward(e.features[0].name))
    )
    for each in found.others:
        if isinstance(each, Standing):
            yield reasons.of_standing(each)
        elif each.event_id is None or not _is_alarming(found, each.event_id):
            yield reasons.of_warning(each)
    for finding in found.findings:
        if not (collapses and finding.signature_id == _COLLAPSE):
            yield reasons.of_finding(finding, data.periods.date(0))
    for tracked in found.tracked:
        flagged = tracked.when == "present" or {tracked.alert_step, tracked.warning_step} != {None}
        if tracked.severity and (looks == 1 or flagged):
            yield reasons.of_tracked(tracked, tracked.severity)


def _aspects(split: Split, look: Look) -> tuple[str, ...]:
    return ("length",) if look is split.longer else ("wording", "code")


def _sources(split: Split, look: Look, events: Sequence[Event]) -> list[Event]:
    """The events that each gave a quarter or more of what a look did."""
    parts = [part for part in split.gain.parts if part.kind in _aspects(split, look)]
    large = {part.event for part in parts if part.amount >= look.amount.value / 4}
    return [event for event in events if event.id in large]


def with_blame(
    events: Sequence[Event], split: Split | None, config: Config, looks: int = 1
) -> list[Event]:
    """The events, of which those behind a gain that is blamed are at least warnings."""
    look = split and table.blamed(split, config, looks)
    blamed = {each.id for each in _sources(split, look, events)} if split and look else set()
    return [
        replace(each, severity="warning", wording=False)
        if each.id in blamed and each.severity == "info"
        else each
        for each in events
    ]


def _is_alarming(found: Evidence, event_id: str) -> bool:
    return any(event.id == event_id and event.severity != "info" for event in found.events)


def _onset_of_gain(data: RunData, split: Split) -> int | None:
    values = (
        data.rewards.total if split.gain.score == "reward" or not data.skill else data.skill.values
    )
    return data.periods.date(
        find_trend(data.periods.series(shares_of(values)), split.ends[1]).onset
    )
