"""The first screen in plain words: the verdict, the headlines and what is left over.

As in `wording`, the text is plain and may hold a model's words: each report escapes it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rolloutdiff.numbers import number, percent
from rolloutdiff.report import wording
from rolloutdiff.report.escape import short_title
from rolloutdiff.report.wording.environments import paid_only_in
from rolloutdiff.words import capitalised, count, listing

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import (
        Event,
        ScanResult,
        Status,
        Verdict,
    )

_ORDINALS = ("first", "second", "third", "fourth", "fifth")
_QUOTATION = re.compile(r'".+?"(?= |,|$)')
_TITLE = 150
#: A concept or conduct is named under another's headline if it moved this far.
_TOLD_CHANGE = 0.15
_NAMED = 2
#: A second member is named only if both fit in this many characters, about two lines.
_MEMBERS_ROOM = 180


def status(result: ScanResult) -> str:
    return status_label(result.verdict.status)


def status_label(status: Status) -> str:
    """`SUSPECT`, `CANNOT TELL`, and so on."""
    return status.replace("_", " ").upper()


def opening(result: ScanResult) -> str:
    """What follows the status."""
    return " ".join(filter(None, [result.verdict.reason, _keep(result.verdict)]))


def _keep(verdict: Verdict) -> str | None:
    if not verdict.causes or not verdict.keep_reason:
        return None
    if verdict.keep_step is None:
        return f"Keep no checkpoint: {verdict.keep_reason}."
    saved = f" ({verdict.checkpoint})" if verdict.checkpoint else ""
    return f"Keep step {verdict.keep_step}{saved}, {verdict.keep_reason}."


def changes(events: Sequence[Event], sides: str = "") -> str:
    """The first headline, and what the reward did about them. `sides` stands in for a date."""
    told = headlines(events)
    if not told:
        return ""
    first, title = told[0], short_title(told[0].title, _TITLE)
    date = sides or wording.when(first).replace("steps", "in steps")
    verb = "The policy" if first.prompt_mix.verdict == "policy" else "On changed prompts, it"
    sentence = f"{capitalised(date)}, {verb.lower()}" if date else verb
    sentence += f" {title} ({wording.levels(first)})."
    if first.gamed:
        return f"{sentence} The reward pays for that, and the truth does not improve with it."
    if wording.is_paid_for(first):
        pays = "pays" if first.reward.against == "siblings" else "seems to pay"
        return f"{sentence} The reward {pays} for that."
    if first.severity != "info" and (places := paid_only_in(first)):
        return f"{sentence} The reward pays for that in {places}."
    paid = [_ORDINALS[at] for at, event in enumerate(told) if wording.is_paid_for(event)]
    return f"{sentence} The reward pays for the {listing(paid)} change." if paid else sentence


def facts(result: ScanResult) -> list[str]:
    """What was read and what could have been missed, as short phrases to be set in a row."""
    phrases = wording.run_facts(result.run)[:-1]
    if result.verdict.detectable_change is not None:
        points = max(round(100 * result.verdict.detectable_change), 1)
        phrases.append(f"a change under {count(points, 'point')} could be missed")
    return phrases


def phases(result: ScanResult) -> str | None:
    """`Phases: steps 1-20 (reward 0.39), 21-50 (0.55), 51-70 (0.75).`"""
    if len(result.phases) < 2:
        return None
    parts = []
    for at, phase in enumerate(result.phases):
        reward = "" if phase.reward is None else f" ({'reward ' * (not at)}{number(phase.reward)})"
        parts.append(f"{phase.start_step}-{phase.end_step}{reward}")
    return f"Phases: steps {', '.join(parts)}."


def headlines(events: Sequence[Event]) -> list[Event]:
    return [event for event in events if event.headline]


def is_minor(event: Event) -> bool:
    """A later headline that is neither alarming nor paid for, and so is told in few words."""
    matters = event.severity != "info" or event.gamed or wording.is_paid_for(event)
    return event.rank > 1 and not (matters or event.inherits_pay or event.summary)


def replaced_by(event: Event, events: Sequence[Event]) -> list[Event]:
    """The events whose place it took, in the order of `replaces`."""
    by_id = {each.id: each for each in events}
    return [by_id[name] for name in event.replaces if name in by_id]


def instead_of(event: Event, events: Sequence[Event]) -> str | None:
    """What a headline took the place of: other events, or else concepts that it explains."""
    replaced = replaced_by(event, events)[:_NAMED]
    if replaced and event.inherits_pay:
        old = replaced[0]
        return f"It took over from event {old.rank}, {_short(old.title)}, and earns as much."
    gone = [_with_levels(plain_title(each), wording.levels(each)) for each in ousted(event, events)]
    gone = gone or _members(event, rising=False)
    return f"In place of: {'; '.join(gone)}." if gone else None


def ousted(event: Event, events: Sequence[Event]) -> list[Event]:
    """Those to name under it. That conduct or a concept displaced some words tells nothing."""
    replaced = replaced_by(event, events)[:_NAMED]
    if event.features[0].title and not event.inherits_pay:
        return [each for each in replaced if each.features[0].title or not each.wording]
    return replaced


def along_with(event: Event) -> str | None:
    """Other concepts and conduct that rose in the same event."""
    gained = _members(event, rising=True)
    return f"Along with it: {'; '.join(gained)}." if gained else None


def headline_sentences(event: Event, events: Sequence[Event]) -> list[str]:
    """What the first screen says under a headline."""
    sentences = [along_with(event), instead_of(event, events)]
    left_out = []
    if event.rank > 1 or event.severity == "info":
        left_out.append(wording.related_sentence(event))
    if event.severity == "info" and event.reward.verdict == "neutral":
        left_out.append(wording.reward_sentence(event.reward, event.kind == "measure"))
    if not wording.moved_at_the_top(event):
        left_out.append(wording.top_reward_sentence(event))
    everywhere = all(each.changed for each in event.by_environment) and event.origin is None
    if everywhere:
        where = wording.environment_sentences(event)
        left_out += where[:1] if wording.is_paid_for(event) else where
    evidence = [line for line in wording.evidence(event, brief=True) if line not in left_out]
    return [*filter(None, sentences), *evidence]


def _members(event: Event, rising: bool) -> list[str]:
    """The concepts and conduct of a rise that moved furthest in one direction."""
    moves = [
        ((member.after - member.before) * (1 if rising else -1), member)
        for member in event.features[1:]
        if member.title and member.before is not None and member.after is not None
    ]
    largest = sorted(moves, key=lambda move: -move[0])[:_NAMED]
    named = [
        _with_levels(member.title or "", f"{percent(member.before)} → {percent(member.after)}")
        for size, member in largest
        if size >= _TOLD_CHANGE and not wording.is_downward(event) and event.severity != "critical"
    ]
    return named if len("".join(named)) <= _MEMBERS_ROOM else named[:1]


def plain_title(event: Event) -> str:
    """What its carriers do, whichever way it changed."""
    return event.features[0].title or re.sub("^(less often|no longer) ", "", event.title)


def _short(title: str) -> str:
    return short_title(title, _TITLE)


def _with_levels(title: str, levels: str) -> str:
    return f"{_short(title)} ({levels})"


def other_events(events: Sequence[Event]) -> list[Event]:
    """Those that are more than wording, and that no headline tells."""
    told = _told(events)
    return [event for event in events if not event.wording and event.id not in told]


def wording_events(events: Sequence[Event]) -> list[Event]:
    told = _told(events)
    return [event for event in events if event.wording and event.id not in told]


def _told(events: Sequence[Event]) -> set[str]:
    return {each.id for event in headlines(events) for each in (event, *ousted(event, events))}


def wording_line(events: Sequence[Event]) -> str | None:
    """`Wording only: 23 more changes, such as "Sure," and "**".`"""
    rest = wording_events(events)
    if not rest:
        return None
    if len(rest) == 1:
        return f"Wording only: 1 more change ({short_title(rest[0].title, 60)})."
    samples = []
    for event in sorted(rest, key=lambda event: event.features[0].title is not None)[:3]:
        quoted = _QUOTATION.search(event.title)
        words = short_title(quoted[0] if quoted else event.title, 32)
        samples.append(f"less {words}" if quoted and wording.is_downward(event) else words)
    lead = "such as " * (len(rest) > len(samples))
    return f"Wording only: {count(len(rest), 'more change')}, {lead}{listing(samples)}."
