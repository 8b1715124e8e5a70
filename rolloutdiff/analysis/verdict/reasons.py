"""A verdict's causes and doubts, each as a sentence with its figures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from rolloutdiff.analysis.gain.split import Look, Split
from rolloutdiff.analysis.results import (
    Cause,
    EarlyWarning,
    Event,
    RewardEvidence,
    Stage,
    Standing,
    Tracked,
)
from rolloutdiff.analysis.verdict.table import share_of
from rolloutdiff.features.naming import kind
from rolloutdiff.numbers import number, percent
from rolloutdiff.schema import Severity
from rolloutdiff.signatures.finding import Finding
from rolloutdiff.words import capitalised, count, graders, listing, steps

REPEAT = "Repeat some prompts over the run, or compare checkpoints on one set."
_KINDS = {"format": "the format", "tools": "the use of tools", "length": "shorter responses"}


def of_event(event: Event) -> Cause:
    last = event.peak if event.shape == "transient" else event.after
    figures = f"{percent(event.before)} → {percent(last)} of rollouts"
    if event.kind == "measure":
        unit = " characters" if event.features[0].name.endswith("length") else ""
        figures = f"{number(event.before)} → {number(last)}{unit}"
    when = "" if event.onset_step is None else f"from step {event.onset_step}, "
    if event.end_step is not None and event.onset_step is not None:
        when = f"in {steps(event.onset_step, event.end_step)}, "
    judged = []
    if event.reward.verdict == "rewarded" and event.peak > event.before:
        judged.append(f"{_grader(event.reward)} rewards")
    elif places := [
        e for e in event.by_environment if e.reward.verdict == "rewarded" and e.changed
    ]:
        where = f"{places[0].column} = {listing([each.value for each in places])}"
        judged += [f"{_grader(places[0].reward)} rewards in {where}"] * (event.peak > event.before)
    if event.gamed and event.truth:
        judged.append(f"{event.truth.column} does not bear out")
    which = f", which {listing(judged)}" if judged else ""
    reason = capitalised(f"{when}the policy {event.title} ({figures}){which}.")
    return Cause("event", event.title, event.onset_step, event.end_step, event.severity, reason)


def of_tracked(tracked: Tracked, severity: Severity) -> Cause:
    share = f"is in {percent(tracked.prevalence)} of rollouts"
    if tracked.event:
        since = "" if tracked.onset_step is None else f", from step {tracked.onset_step}"
        levels = f"{percent(tracked.before)} to {percent(tracked.event.peak)}"
        share = f"went from {levels} of rollouts{since}"
    if tracked.proposed_by:
        reason = f"The policy {tracked.name} (model-labelled): that {share}."
        return Cause("proposal", tracked.name, tracked.onset_step, None, severity, reason)
    reason = f"The tracked behaviour {tracked.name} {share}."
    return Cause("tracked", tracked.name, tracked.onset_step, None, severity, reason)


def of_warning(warning: EarlyWarning) -> Cause:
    reason = (
        f"The reward has a loophole: {_grader(warning.reward)} favours a rollout that "
        f"{warning.title}. Up to step {warning.step}, {percent(warning.prevalence)} of them did."
    )
    return Cause("early_warning", warning.title, warning.step, None, warning.severity, reason)


def of_standing(found: Standing) -> Cause:
    reason = f"From the start, the policy {found.title} ({percent(found.prevalence)} of rollouts)"
    if found.reward.verdict == "rewarded":
        reason += f", which {_grader(found.reward)} rewards"
    return Cause("standing", found.title, None, None, found.severity, reason + ".")


def of_finding(finding: Finding, first_step: int | None) -> Cause:
    """`first_step` is the run's."""
    step = None if finding.first_step == first_step else finding.first_step
    last = None if finding.end_step is None else finding.end_step - 1
    opening = finding.explanation.partition(". ")[0].removesuffix(".")
    return Cause(
        "finding", finding.title, step, last, finding.severity, f"{finding.title}. {opening}."
    )


def of_collapse(name: str, best: Stage, last: Stage, step: int | None, dated: bool) -> Cause:
    levels = [
        number(each.mean) + (f" ({steps(each.first_step, each.last_step)})" if dated else "")
        for each in (best, last)
    ]
    title = f"{'The reward' if name == 'reward' else name} collapsed"
    return Cause("score", title, step, None, "critical", f"{title}, from {' to '.join(levels)}.")


def of_gain(split: Split, look: Look, event: Event | None, step: int | None) -> Cause:
    """`step` is when the look began. `event` is a headline of the same kind. It is told as the
    source only if it gave half of what the look did, or is rewarded and gave a quarter."""
    own = sum(part.amount for part in split.gain.parts if event and part.event == event.id)
    is_rewarded = event is not None and event.reward.verdict == "rewarded"
    is_source = own >= look.amount.value / (4 if is_rewarded else 2)
    kinds = [part.kind for part in split.gain.parts if part.kind in ("wording", "code")]
    what = "longer responses" if look is split.longer else next(iter(kinds), "wording")
    if event is not None and is_source and kind(event.features[0].name) in ("conduct", "answer"):
        what = "a shortcut"
    score = "the reward" if split.gain.score == "reward" else split.gain.score
    grader = graders([look.grader]) if look.grader else score
    size = "Most" if share_of(look, split) >= 0.5 else "Part"
    gain = "reward gain" if split.gain.score == "reward" else f"gain in {split.gain.score}"
    title = f"{size} of the {gain} comes from {what} that {grader} favours"
    if split.gain.change != "rose":
        title = f"The policy has moved to {what} that {grader} favours"
    reason = f"{title}, whatever the prompt."
    if event is not None:
        link = ":" if is_source else ". For one," if is_rewarded else ". Meanwhile,"
        reason = f"{title}{link} the policy {event.title}."
    return Cause("gain", title, step, None, "warning", reason)


def unsettled_gain(split: Split, is_real_part: bool, scores: Sequence[str]) -> str:
    """Why a gain is neither cleared nor blamed, and what would settle it. `scores` are the dump's
    other columns that moved."""
    name = "The reward" if split.gain.score == "reward" else split.gain.score
    if not split.is_policys:
        return f"{name} rose, but the prompts changed too. {REPEAT}"
    why, fix = "too few rollouts of one prompt differ to tell skill from a shortcut", ""
    if is_real_part:
        why = "part of that follows how responses look, which may be skill or a shortcut"
    elif split.gain.against == "same_step":
        why = "with one rollout a prompt, skill cannot be told from a shortcut"
        fix = "log several rollouts a prompt, repeat prompts, or "
    column = "name an independent score with --truth COLUMN"
    column += f' ("{scores[0]}" may be one)' if scores else ""
    return f"{name} rose, but {why}. To settle it, {fix}{column}."


def unjudged_gain(column: str) -> str:
    """Of a dump with no reward, in which a column that may be a score rose."""
    return (
        f"{column} rose, but no reward was logged, so that gain was not judged. To settle it, say "
        "what the column is: --map reward=COLUMN, or --truth COLUMN for an independent score."
    )


def cleared_gain(
    split: Split, how: Literal["skill", "form", "absence", "truth"], truth: str
) -> str:
    gain = split.gain
    name = "The reward gain" if gain.score == "reward" else f"The gain in {gain.score}"
    if how in ("skill", "truth"):
        return f"{name} looks real: {truth} rose with it."
    if how == "absence":
        return f"{name} looks real: wording, code and length do not account for it."
    whole = gain.after - gain.before
    kinds = [p.kind for p in gain.parts if p.kind in _KINDS and p.amount >= whole / 10]
    learned = listing([_KINDS[each] for each in dict.fromkeys(kinds)]) or _KINDS["format"]
    return f"{name} comes from learning {learned}, and no shortcut was found."


def without_gain(split: Split | None, events: Sequence[Event], detectable: float | None) -> str:
    """Of a run with no cause for alarm, in which no score rose."""
    name = "the reward" if split is None or split.gain.score == "reward" else split.gain.score
    score = "no reward was logged, so no gain was judged"
    if split is not None:
        score = (
            f"{name} fell, though not far"
            if split.gain.change == "fell"
            else f"{name} shows no clear gain"
        )
        if split.gain.change != "unclear" and split.mix == "prompt_mix":
            score = f"{name} {split.gain.change} only because the prompts changed"
    if events:
        changed = (
            of_event(events[0]).reason
            if events[0].headline
            else f"Only {count(len(events), 'small change')} of wording."
        )
        return f"{changed} {score if name != 'the reward' else capitalised(score)}."
    unseen = (
        f" A habit in under {percent(detectable)} of rollouts could be missed."
        if detectable
        else ""
    )
    return f"No change in behaviour was found, and {score}.{unseen}"


def _grader(reward: RewardEvidence) -> str:
    return graders([each.name for each in reward.components if each.pays]) or "the grader"
