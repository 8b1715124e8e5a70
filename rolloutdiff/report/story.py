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
from rolloutdiff.report.wording import tracked as tracked_words
from rolloutdiff.report.wording.environments import paid_only_in
from rolloutdiff.schema import COMPONENT_PREFIX
from rolloutdiff.words import capitalised, count, listing, steps

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import (
        Cause,
        Event,
        ScanResult,
        Status,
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
    """What follows the status. Missing evidence never reads as a clean run."""
    verdict = result.verdict
    if verdict.status == "broken":
        return " ".join([*map(cause_sentence, verdict.causes[:3]), _way_back(result)]).strip()
    others = []
    if all(cause.kind != "event" for cause in verdict.causes):
        others = [cause_sentence(cause) for cause in verdict.causes if cause.kind != "tracked"]
    return " ".join([*_tracked(result), *others[:_NAMED], _changes(result)])


def _tracked(result: ScanResult) -> list[str]:
    """Those that are a cause of the verdict, or that changed while nothing else did."""
    alarms = [cause.title for cause in result.verdict.causes if cause.kind == "tracked"]
    by_name = {each.name: each for each in result.tracked}
    told = [by_name[name] for name in alarms]
    if not result.events:
        told += [each for each in result.tracked if each.changed and each.name not in alarms]
    return [tracked_words.opening(each) for each in told[:_NAMED]]


def cause_sentence(cause: Cause) -> str:
    title = short_title(cause.title, _TITLE)
    if cause.kind == "early_warning":
        return f"By step {cause.step} the reward favours a rare behaviour: {title}."
    date = "from the start" if cause.step is None else f"from step {cause.step}"
    if cause.step is not None and cause.last_step is not None:
        date = f"in {steps(cause.step, cause.last_step)}"
    if cause.kind == "finding":
        return f"{title}." if cause.step is None else f"{title}, {date}."
    return f"{date.capitalize()}, the policy {title}."


def _way_back(result: ScanResult) -> str:
    verdict = result.verdict
    if verdict.last_good_step is None:
        return ""
    saved = f" (last checkpoint by then: {verdict.checkpoint})" if verdict.checkpoint else ""
    earlier = [
        event.title
        for event in headlines(result.events)
        if event.severity != "info"
        and event.features[0].name.startswith("conduct:")
        and (event.onset_step or 0) <= verdict.last_good_step
    ]
    though = f", though by then it already {_short(earlier[0])}" if earlier else ""
    return f"Last good step: {verdict.last_good_step}{saved}{though}."


def _changes(result: ScanResult) -> str:
    if not result.judged:
        return "There are too few steps to see a change, so this is only a snapshot."
    if any(event.prompt_mix.verdict == "policy" for event in result.events):
        return " ".join(filter(None, [changes(result.events), _what_it_means(result)]))
    found = (*result.events, *result.set_aside)
    if doubtful := [event for event in found if event.prompt_mix.verdict == "confounded"]:
        leads = {event.features[0].name for event in doubtful} - {"reward"}
        what = "reward" if all(name.startswith(COMPONENT_PREFIX) for name in leads) else "text"
        return f"Cannot tell whether the policy changed: the {what} did, but so did the prompts."
    if any(each.changed for each in result.tracked):
        return "No other change in the policy was found."
    if result.set_aside:
        return "No change in the policy was found: the prompt mix explains what changed."
    if result.verdict.status == "cannot_tell":
        return "No change in behaviour was found, but the run is too small to rule out a large one."
    return "No change in behaviour was found."


def _what_it_means(result: ScanResult) -> str | None:
    """`changed` alone does not say whether to look closer."""
    if result.verdict.status != "changed":
        return None
    if result.run.reward_origin == "none":
        return "With no reward to judge by, that may or may not be harmless: read the rollouts."
    return "Nothing raised a warning."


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
