"""The verdict on a run, or on one side against another: its causes, its doubts and its status."""

from __future__ import annotations

from collections.abc import Sequence

from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.results import (
    Cause,
    Tracked,
    Verdict,
)
from rolloutdiff.analysis.verdict import reasons, table
from rolloutdiff.analysis.verdict.causes import Evidence, find_causes
from rolloutdiff.analysis.verdict.keep import Keep, choose_step
from rolloutdiff.numbers import percent
from rolloutdiff.schema import unread_doubt


def decide(data: RunData, found: Evidence, looks: int = 1) -> Verdict:
    """`looks` counts the times that a growing run has been judged, this one included."""
    causes, breaks, unconfirmed = find_causes(data, found, looks)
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
        gain = split.gain if split else None
        keep = choose_step(found.scores, _lasting(causes, breaks), gain, unchanged=not changed)
        dated = [cause for cause in breaks if cause.step is not None or cause.kind != "finding"]
        last_good = choose_step(found.scores, dated or breaks, None) if breaks else Keep()
    if causes:
        # A second cause of another kind often explains the first.
        alike = {causes[0].kind} | ({"event"} if causes[0].kind != "score" else set())
        other = next((c for c in causes if c.kind not in alike), None)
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
        columns = [each.name for each in found.scores if each.role == "score"]
        return reasons.unsettled_gain(split, is_part, columns), ""
    if split is None and (risen := [e.name for e in found.scores if e.role == "score" and e.rose]):
        return reasons.unjudged_gain(risen[0]), ""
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
