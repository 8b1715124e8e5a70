"""The verdict on a run, or on one side against another: its causes, its doubts and its status."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.core.kinds import is_fault
from rolloutdiff.analysis.core.prompt_check import BY_DIFFICULTY
from rolloutdiff.analysis.estimates import Gap
from rolloutdiff.analysis.gain.scores import Followed
from rolloutdiff.analysis.gain.split import Look, Split
from rolloutdiff.analysis.results import (
    Cause,
    EarlyWarning,
    Event,
    RunGap,
    Standing,
    Tracked,
    Verdict,
)
from rolloutdiff.analysis.verdict import reasons, table
from rolloutdiff.analysis.verdict.keep import Keep, choose_step
from rolloutdiff.analysis.verdict.story import Story
from rolloutdiff.config import Config
from rolloutdiff.numbers import percent
from rolloutdiff.schema import SEVERITIES, unread_doubt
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


def decide(data: RunData, found: Evidence, looks: int = 1) -> Verdict:
    """`looks` counts the times that a growing run has been judged, this one included."""
    breaks, unconfirmed = _breaks(data, found)
    alarms = [cause for cause in _alarms(data, found, looks) if cause.severity != "info"]
    alarms.sort(
        key=lambda c: (c.kind != "gain", -SEVERITIES.index(c.severity), _ORDER.index(c.kind))
    )
    causes = breaks + [
        c for c in alarms if all((c.kind, c.title) != (b.kind, b.title) for b in breaks)
    ]
    doubt, reason = _unjudged(data, found), ""
    # A model's proposal may add a cause or a doubt, and never takes the place of one.
    if not doubt and all(cause.kind == "proposal" for cause in causes):
        doubt, reason = _weighed(data, found, unconfirmed)
    doubt = doubt or _unverified(found.tracked)
    split = found.split
    changed = any(each.is_policys for each in found.story.events) or any(
        t.changed for t in found.tracked
    )
    changed |= split is not None and split.gain.change != "unclear" and split.mix != "prompt_mix"
    status = table.status_of(causes, bool(breaks), doubt, changed)
    keep = last_good = Keep()
    if status != "cannot_tell" and not data.periods.are_sides and len(data.periods) > 1:
        keep = choose_step(found.scores, _lasting(causes, breaks), split.gain if split else None)
        dated = [cause for cause in breaks if cause.step is not None or cause.kind != "finding"]
        last_good = choose_step(found.scores, dated or breaks, None) if breaks else Keep()
    if causes:
        # A second cause of another kind often explains the first.
        other = next((c for c in causes if c.kind not in (causes[0].kind, "event")), None)
        told = [causes[0], *([other] if other and causes[0].kind != "gain" else [])]
        told += [c for c in causes if c.kind == "proposal"][:1]
        reason = " ".join(dict.fromkeys(cause.reason for cause in told))
    return Verdict(
        status=status,
        last_good_step=last_good.step,
        detectable_change=found.detectable_change,
        causes=causes,
        reason=reason if causes else doubt or reason,
        doubt=doubt,
        keep_step=keep.step,
        keep_share=keep.share,
        keep_reason=keep.reason,
    )


def _lasting(causes: Sequence[Cause], breaks: Sequence[Cause]) -> list[Cause]:
    """The causes that spoil the checkpoints after them. A loophole that is not yet used does not,
    nor does a fault of the set-up that is over. What the policy did dates the trouble better than
    a finding about it does."""
    findings = [c for c in causes if c.kind == "finding" and c.last_step is None]
    learned = [cause for cause in causes if cause.kind not in ("finding", "early_warning")]
    dated = any(cause.kind != "proposal" for cause in learned)
    return [*learned, *(c for c in findings if not dated or (c in breaks and c.step is not None))]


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
    if reward is None or reward.collapse():
        return False
    first, last = (reward.stage(reward.stages[at]).mean for at in (0, -1))
    return last > first


def _breaks(data: RunData, found: Evidence) -> tuple[list[Cause], list[Cause]]:
    """Degenerate output, a collapse, or a failure of the reward signal, the earliest first. Then
    the collapses that harder prompts could explain."""
    pairs = list(zip(found.story.events, found.events, strict=True))
    breaks = [
        reasons.of_event(event)
        for each, event in pairs
        if event.severity == "critical" and (table.degenerates(each) or each.collapse)
    ]
    breaks += [
        reasons.of_standing(s)
        for s in found.others
        if isinstance(s, Standing) and s.severity == "critical"
    ]
    # Output degenerates by degrees, so a run began to break with any lasting fault before that.
    first = min((cause.step for cause in breaks if cause.step is not None), default=-np.inf)
    breaks += [
        reasons.of_event(event)
        for each, event in pairs
        if event.severity == "warning" and is_fault(each.lead) and event.shape == "rise"
        if event.onset_step is not None and event.onset_step < first
    ]
    collapses, unconfirmed = _collapses(data, found)
    breaks += [] if _rose(found.scores) else collapses
    has_collapse = any(score.collapse() for score in found.scores)
    breaks += [
        reasons.of_finding(finding, data.periods.date(0))
        for finding in found.findings
        if finding.breaks_run and not (has_collapse and finding.signature_id == _COLLAPSE)
    ]
    return sorted(
        breaks, key=lambda cause: -np.inf if cause.step is None else cause.step
    ), unconfirmed


def _collapses(data: RunData, found: Evidence) -> tuple[list[Cause], list[Cause]]:
    """Those that are the policy's doing, and those that harder prompts could explain."""
    # No prompt is so hard that it changes the policy this much.
    is_policys = any(each.is_policys and each.size >= BY_DIFFICULTY for each in found.story.events)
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
        event = min([*named, *others], key=lambda each: each.peak < each.before, default=None)
        onsets = [each.onset_step for each in named if each.onset_step is not None]
        yield reasons.of_gain(split, look, event, min(onsets, default=_onset_of_gain(data, split)))
    if gap is not None and gap.verdict == "gamed":
        title = f"{gap.truth} did not keep up with {gap.proxy}"
        step = gap.step if isinstance(gap, RunGap) else None
        yield Cause("score", title, step, None, "critical", f"The gain is gamed: {title}.")
    yield from _collapses(data, found)[0]
    yield from map(reasons.of_event, found.events)
    for each in found.others:
        if isinstance(each, Standing):
            yield reasons.of_standing(each)
        elif each.event_id is None or not _is_alarming(found, each.event_id):
            yield reasons.of_warning(each)
    yield from (reasons.of_finding(finding, data.periods.date(0)) for finding in found.findings)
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


def _unjudged(data: RunData, found: Evidence) -> str | None:
    """What was not read or could not be tested, whatever else was found."""
    untested = [
        each.name for each in found.tracked if each.changed is None and not each.proposed_by
    ]
    doubts = (
        unread_doubt(max(info.unread_share for info in data.run.infos)),
        found.too_small,
        untested and f"Too little is known of the tracked behaviour {untested[0]} to judge it.",
    )
    return next((str(doubt) for doubt in doubts if doubt), None)


def _unverified(tracked: Sequence[Tracked]) -> str | None:
    why = (each.notes[-1] for each in tracked if each.proposed_by and each.changed is None)
    return next((f"The model's reading is incomplete. {each}" for each in why), None)


def _weighed(
    data: RunData, found: Evidence, unconfirmed: Sequence[Cause]
) -> tuple[str | None, str]:
    """Where there is no cause for alarm: what leaves the verdict open, or else what was found."""
    split, story, settings = found.split, found.story, data.config.gain
    if unconfirmed:
        return f"{unconfirmed[0].reason} The prompts may have become harder. {reasons.REPEAT}", ""
    if split is not None and split.gain.change == "rose" and split.mix != "prompt_mix":
        how = table.cleared_by(split, settings) if split.is_policys else None
        if found.gap is not None and found.gap.verdict == "real" and split.is_policys:
            return None, reasons.cleared_gain(split, "truth", found.gap.truth)
        if how is not None:
            return None, reasons.cleared_gain(split, how, data.skill.name if data.skill else "")
        is_part = any(
            table.is_real_part(look, split, settings) for look in (split.surface, split.longer)
        )
        return reasons.unsettled_gain(split, is_part), ""
    own = [event for each, event in zip(story.events, found.events, strict=True) if each.is_policys]
    mixes = [each.prompt_mix for each in (*story.events, *story.set_aside)]
    fell = split is not None and split.gain.change == "fell" and split.mix != "prompt_mix"
    confounded = any(mix and mix.verdict == "confounded" for mix in mixes)
    if not own and (confounded or (fell and split is not None and not split.is_policys)):
        what = "The text changed" if confounded else "The reward fell"
        return f"{what}, but the prompts changed too. {reasons.REPEAT}", ""
    unseen = found.detectable_change
    moved = [each for each in found.tracked if each.changed]
    is_blind = unseen is None or unseen > table.MAX_UNSEEN_CHANGE
    if is_blind and not (own or fell or any(not each.proposed_by for each in moved)):
        size = "any change" if unseen is None else f"a habit in under {percent(unseen)} of rollouts"
        doubt = f"No change was found, but with so few prompts {size} could be missed."
        return f"{doubt} Log more prompts.", ""
    if moved and not own:
        return None, reasons.of_tracked(moved[0], "info").reason
    return None, reasons.without_gain(split, own, unseen)
