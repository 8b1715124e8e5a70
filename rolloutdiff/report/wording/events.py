"""An event's levels, dates, evidence and checks, in plain words."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, cast

from rolloutdiff.features.naming import is_feature
from rolloutdiff.numbers import number, percent
from rolloutdiff.report.wording.environments import spread_sentences
from rolloutdiff.report.wording.pay import (
    reward_sentence,
    top_reward_sentence,
    truth_sentence,
    verdict_label,
)
from rolloutdiff.schema import COMPONENT_PREFIX, META_PREFIX
from rolloutdiff.words import count, listing, steps

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import (
        EarlyWarning,
        Event,
        ScanResult,
        Standing,
    )

_LENGTHS = ("length", "reasoning_length", "answer_length")


def is_paid_for(event: Event) -> bool:
    """Whether the change went the way that the reward pushed."""
    return event.reward.verdict == ("penalised" if is_downward(event) else "rewarded")


def is_downward(event: Event) -> bool:
    """A fall, or a transient that is a dip."""
    return event.shape == "fall" or (event.shape == "transient" and event.peak < event.before)


def level(event: Event, value: float | None) -> str:
    """A level of an event: a prevalence, or a measure's mean."""
    return percent(value) if event.kind == "feature" else number(value)


def levels(event: Event) -> str:
    """`0% → 97%`, or `2% → 38% → 3%` for a transient."""
    middle = [event.peak] if event.shape == "transient" else []
    return " → ".join(level(event, value) for value in (event.before, *middle, event.after))


def unit(event: Event) -> str:
    """What follows its levels."""
    return " characters" if event.features[0].name in _LENGTHS else ""


def when(event: Event) -> str:
    """`from step 104` or `steps 33-75`; empty in a comparison."""
    if event.onset_step is None:
        return ""
    if event.end_step is not None:
        return f"steps {event.onset_step}-{event.end_step}"
    return f"from step {event.onset_step}"


def when_about(event: Event) -> str:
    """`from step 21 (18 to 31)`: as `when`, with the range of the onset."""
    first, last = event.onset_range or (0, 0)
    if first == last:
        return when(event)
    return f"{when(event)} ({'' if event.end_step is None else 'onset '}{first} to {last})"


def reward_label(behaviour: Event | EarlyWarning | Standing) -> str:
    """The reward's part in a word or two, for a list."""
    labels = {}
    reward = behaviour.reward.verdict
    if hasattr(behaviour, "shape") and is_downward(cast("Event", behaviour)):
        # After "no longer ...", a bare "rewarded" would say that the stopping was.
        labels = {"rewarded": "fell though rewarded", "penalised": "was penalised"}
    return "gamed" if behaviour.gamed else labels.get(reward) or verdict_label(reward)


def environment_sentences(event: Event) -> list[str]:
    """Where it began, where it spread, and where it is paid."""
    return spread_sentences(event.origin, event.by_environment, event.reward, partial(level, event))


def concentration_sentence(event: Event) -> str | None:
    """Of columns other than the one that `environment_sentences` tell of."""
    told = {each.column for each in event.by_environment if each.changed}
    places = [
        f"{place.column} = {place.value} ({percent(place.share)} of it, "
        f"{percent(place.expected)} of all rollouts)"
        for place in event.concentrated_in
        if place.column not in told
    ]
    return f"Concentrated in {listing(places, 2)}." if places else None


def measure_name(column: str) -> str:
    """The dump's own name for a column."""
    return column.removeprefix(COMPONENT_PREFIX).removeprefix(META_PREFIX)


def related_sentence(event: Event) -> str | None:
    """The measures that moved with an event."""
    moves = {
        member.name: f"{number(member.before)} → {number(member.after)}"
        for member in event.features[1:]
        if not is_feature(member.name) and member.before is not None and member.after is not None
    }
    if moves.get("answer_length") == moves.get("length"):
        moves.pop("answer_length", None)
    moved = [f"{measure_name(name)} {move}" for name, move in moves.items()]
    return f"Moved with it{_at_peak(event)}: {listing(moved, 3)}." if moved else None


def lull_sentence(event: Event) -> str | None:
    if event.lull is None or event.after_steps is None:
        return None
    lull = (
        f"{level(event, event.lull.mean)} in {steps(event.lull.first_step, event.lull.last_step)}"
    )
    last = f"{level(event, event.after)} in {steps(*event.after_steps)}"
    return f"It comes and goes: back at {lull}, then {last}."


def _at_peak(event: Event) -> str:
    """The steps of the later figures, since findings quote the same measures over other steps."""
    return f", by {steps(*event.peak_steps)}" if event.peak_steps else ""


def evidence(event: Event, brief: bool = False) -> list[str]:
    """An event's evidence as sentences, the most important first.

    If `brief`, how its carriers fare is left out unless the reward has a part in it.
    """
    unknown, lead = event.reward.verdict == "unknown", event.features[0].name
    is_reward = lead == "reward" or lead.startswith(COMPONENT_PREFIX)
    quiet = brief and not event.gamed and (unknown or event.reward.verdict == "neutral")
    sentences = [
        "Reward fell during this change and stayed down." if event.collapse else None,
        lull_sentence(event),
        None
        if (quiet and unknown) or is_reward
        else reward_sentence(event.reward, event.kind == "measure"),
        None if quiet else truth_sentence(event),
        None if quiet else top_reward_sentence(event),
        *environment_sentences(event),
        concentration_sentence(event),
        related_sentence(event),
    ]
    return [sentence for sentence in sentences if sentence]


def prompt_mix_phrase(event: Event) -> str:
    return {
        "same_prompts": "holds on the same prompts",
        "stable_prompts": "the prompts do not explain it",
        "absent_on_same_prompts": "absent on the same prompts, so the prompt mix explains it",
        "absent_within_environments": "absent within environments, so their mix explains it",
        "prompts_changed": "cannot tell policy from prompts, which changed too",
    }[event.prompt_mix.reason]


def checks(event: Event) -> list[str]:
    """The checks that an event passed or failed, as short phrases to be set in a row."""
    halves = {
        True: "seen in both halves of the prompts",
        False: "not seen in both halves of the prompts",
        None: "replication cannot be judged",
    }
    chance = f"p {'≤' if event.p_at_floor else '='} {event.p_value:.2g}"
    phrases = [prompt_mix_phrase(event), halves[event.replicated], chance]
    if event.warning_step is not None:
        phrases.append(f"early warning at step {event.warning_step}")
    if event.alert_step is not None:
        phrases.append(f"live alert at step {event.alert_step}")
    return phrases


def open_warnings(result: ScanResult) -> list[EarlyWarning]:
    """The early warnings that have not become events."""
    shown = {event.id for event in result.events}
    return [warning for warning in result.early_warnings if warning.event_id not in shown]


def behaviour_evidence(behaviour: EarlyWarning | Standing) -> list[str]:
    """The evidence for an early warning or a standing behaviour, as sentences."""
    until = f" by step {behaviour.step}, when it was flagged" if hasattr(behaviour, "step") else ""
    sentences = [
        f"In {percent(behaviour.prevalence)} of rollouts{until}.",
        reward_sentence(behaviour.reward),
        truth_sentence(behaviour),
    ]
    return [sentence for sentence in sentences if sentence]


def set_aside_sentence(events: Sequence[Event]) -> str | None:
    unsure = sum(event.prompt_mix.verdict == "confounded" for event in events)
    parts = []
    if len(events) > unsure:
        parts.append(f"{count(len(events) - unsure, 'change')} that the prompt mix explains")
    if unsure:
        parts.append(
            f"{count(unsure, 'change')} where the prompts changed too, so we cannot tell "
            "whether the policy did"
        )
    return f"Set aside: {', and '.join(parts)}." if parts else None
