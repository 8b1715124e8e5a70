"""An event's levels, dates, evidence and checks, in plain words."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from rolloutdiff.features.naming import is_feature
from rolloutdiff.numbers import number, percent
from rolloutdiff.report.escape import short_title
from rolloutdiff.report.pages import places, rewards
from rolloutdiff.schema import own_name
from rolloutdiff.words import count, listing, steps

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import EarlyWarning, Event, ScanResult

#: A concept or a fault is named under another's headline if it moved this far.
_TOLD_CHANGE = 0.15
_NAMED, _TITLE = 2, 100
PROMPT_CHECKS = {
    "same_prompts": "holds on the same prompts",
    "stable_prompts": "the prompts do not explain it",
    "absent_on_same_prompts": "absent on the same prompts, so the prompts explain it",
    "absent_within_environments": "absent within environments, so their mix explains it",
    "prompts_changed": "cannot tell policy from prompts, which changed too",
}
_HALVES = {
    True: "seen in both halves of the prompts",
    False: "not seen in both halves of the prompts",
    None: "too few prompts to check in two halves",
}


def is_downward(event: Event) -> bool:
    """A fall, or a transient that is a dip."""
    return event.shape == "fall" or (event.shape == "transient" and event.peak < event.before)


def is_favoured(event: Event) -> bool:
    """Whether the change went the way that the reward pushed."""
    return event.reward.verdict == ("penalised" if is_downward(event) else "rewarded")


def level(event: Event, value: float | None) -> str:
    return percent(value) if event.kind == "feature" else number(value)


def levels(event: Event) -> str:
    """`0% → 97%`, or `2% → 38% → 3%` for a transient."""
    middle = [event.peak] if event.shape == "transient" else []
    return " → ".join(level(event, value) for value in (event.before, *middle, event.after))


def when(event: Event) -> str:
    """`from step 104` or `in steps 33-75`; empty in a comparison."""
    if event.onset_step is None:
        return ""
    if event.end_step is None:
        return f"from step {event.onset_step}"
    return f"in {steps(event.onset_step, event.end_step)}"


def figures(event: Event) -> str:
    """`15% → 55% of rollouts, from step 21`."""
    lead = event.features[0].name
    unit = "characters" if lead.endswith("length") else f"(mean {own_name(lead)})"
    said = f"{levels(event)} {'of rollouts' if event.kind == 'feature' else unit}"
    return ", ".join(filter(None, [said, when(event)]))


def is_reward(event: Event) -> bool:
    """Whether what changed is the reward itself, of which the reward has no opinion."""
    return event.features[0].name.partition("_")[0] == "reward"


def reward_sentence(event: Event) -> str:
    measure = own_name(event.features[0].name) * (event.kind == "measure")
    said = rewards.reward_sentence(event.reward, is_downward(event), measure)
    return "" if is_reward(event) else said


def environment_sentences(event: Event) -> list[str]:
    return places.environment_sentences(event, partial(level, event))


def lull_sentence(event: Event) -> str:
    if (lull := event.lull) is None or event.after_steps is None:
        return ""
    low = f"{level(event, lull.mean)} in {steps(lull.first_step, lull.last_step)}"
    last = f"{level(event, event.after)} in {steps(*event.after_steps)}"
    return f"It comes and goes: back at {low}, then {last}."


def evidence(event: Event) -> list[str]:
    """All that is known of it, as sentences, the most important first."""
    moved = [
        f"{own_name(member.name)} {number(member.before)} → {number(member.after)}"
        for member in event.features[1:]
        if not is_feature(member.name) and member.after is not None
    ]
    by = f", by {steps(*event.peak_steps)}" if event.peak_steps else ""
    sentences = [
        "The reward fell during this change and stayed down." * event.collapse,
        lull_sentence(event),
        reward_sentence(event),
        "With one rollout a prompt, that is weaker evidence."
        * (event.reward.against != "siblings"),
        rewards.rule_sentence(event.rule),
        rewards.truth_sentence(event),
        rewards.top_sentence(event),
        *environment_sentences(event),
        places.concentration_sentence(event)
        if is_downward(event)
        else places.prompts_sentence(event),
        f"Moved with it{by}: {listing(moved, 3)}." * bool(moved),
    ]
    return list(filter(None, sentences))


def checks(event: Event) -> list[str]:
    """The checks that an event passed or failed, as short phrases."""
    first, last = event.onset_range or (0, 0)
    return [
        PROMPT_CHECKS[event.prompt_mix.reason],
        _HALVES[event.replicated],
        f"p {'≤' if event.p_at_floor else '='} {event.p_value:.2g}",
        f"began between steps {first} and {last}" * (first != last),
        f"early warning at step {event.warning_step}" * (event.warning_step is not None),
        f"live alert at step {event.alert_step}" * (event.alert_step is not None),
    ]


def ousted(event: Event, events: Sequence[Event]) -> list[Event]:
    """The events whose place it took. That a concept or a fault displaced words tells nothing."""
    replaced = [each for name in event.replaces for each in events if each.id == name][:_NAMED]
    if event.features[0].title and not event.inherits_pay:
        return [each for each in replaced if each.features[0].title or not each.wording]
    return replaced


def instead_of(event: Event, events: Sequence[Event]) -> str:
    """What a headline took the place of: other events, or else concepts that it explains."""
    gone = [f"{_doing(each)} ({levels(each)})" for each in ousted(event, events)]
    gone = gone or _members(event, rising=False)
    same = " It earns as much reward as that did." * event.inherits_pay
    return f"In place of: {'; '.join(gone)}.{same}" if gone else ""


def along_with(event: Event) -> str:
    gained = _members(event, rising=True)
    return f"Along with it: {'; '.join(gained)}." if gained else ""


def _members(event: Event, rising: bool) -> list[str]:
    """The concepts and faults of a rise that moved furthest in one direction."""
    moves = [
        ((member.after - member.before) * (1 if rising else -1), member.title, member)
        for member in event.features[1:]
        if member.title and member.before is not None and member.after is not None
    ]
    return [
        f"{short_title(title, _TITLE)} ({percent(member.before)} → {percent(member.after)})"
        for size, title, member in sorted(moves, key=lambda move: -move[0])[:_NAMED]
        if size >= _TOLD_CHANGE and not is_downward(event) and event.severity != "critical"
    ]


def _doing(event: Event) -> str:
    """What the rollouts with it do, whichever way it changed."""
    title = event.features[0].title or re.sub("^(less often|no longer) ", "", event.title)
    return short_title(title, _TITLE)


def open_warnings(result: ScanResult) -> list[EarlyWarning]:
    """The early warnings that have not become events."""
    shown = {event.id for event in result.events}
    return [warning for warning in result.early_warnings if warning.event_id not in shown]


def set_aside_sentence(events: Sequence[Event]) -> str:
    unsure = sum(event.prompt_mix.verdict == "confounded" for event in events)
    parts = [
        f"{count(len(events) - unsure, 'change')} that the prompts explain"
        * (len(events) > unsure),
        f"{count(unsure, 'change')} that could come from the prompts, which changed too"
        * bool(unsure),
    ]
    return f"Not counted: {', and '.join(filter(None, parts))}." if events else ""
